"""The stages' time and memory at ten times the images, and at VIST's full size."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML
from transformers import SwinConfig, SwinModel, ViTImageProcessor

from benchmarks.generated import IMAGES, Generator
from benchmarks.timing import timed
from benchmarks.workload import FOLDER, Workload
from vstory.core import paths
from vstory.core.files import write_json, write_text
from vstory.core.params import parse_yaml
from vstory.pipeline.presets import rewrite, use_preset
from vstory.pipeline.validation import built_in_runs
from vstory.report.panels import write_insight

CHECKOUT = Path(__file__).parents[1]
_GRID = "extract", "encode@grid"
VIST = {"train": 33_000, "val": 4_000, "test": 5_000}  # sequences, so 210,000 images


def measure(_: Workload) -> dict[str, Any]:
    generator = Generator()
    growth = {f"{images}_images": _grids(generator, images) for images in (1_000, 10_000)}
    return growth | {"vist_size": _full_size(generator)}


@contextmanager
def _project() -> Iterator[Path]:
    with TemporaryDirectory(dir=FOLDER.absolute()) as folder, chdir(folder):
        shutil.copy(CHECKOUT / paths.PARAMS, folder)
        yield Path(folder, "vist")


def _configure(data: Path, **sections: Any) -> None:
    use_preset(paths.PARAMS, "vist-small", data)
    values = parse_yaml(paths.PARAMS, YAML(typ="safe", pure=True))
    values["corpus"]["split"] = "official"
    rewrite(paths.PARAMS, values | sections)
    use_preset(paths.PARAMS, None, None)


def _stage(*arguments: str) -> dict[str, float]:
    """In a process of its own, from its start to its end."""
    command = [sys.executable, "-m", f"stages.{arguments[0]}", *arguments[1:]]
    start, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, _peak_memory(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return {"seconds": time.perf_counter() - start, "peak_mb": peak / 1024}


def _peak_memory(process: int) -> int:
    """In kB. `getrusage` would count this process too, from which that one was forked."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def _grids(generator: Generator, images: int) -> dict[str, Any]:
    """ResNet-18's grids of photos of VIST's usual size; then again, with one photo changed."""
    with _project() as data:
        sequences = {"train": images // IMAGES - 2, "val": 1, "test": 1}
        generator.write_data_set(data, sequences, 0, (512, 360))
        _configure(data)
        figures: dict[str, Any] = {"prepare": _stage("prepare"), "encode": _stage(*_GRID)}
        with (data / "train/0.jpg").open("ab") as photo:
            photo.write(b"now another file")
        _stage("prepare")
        figures["encode_with_one_new_photo"] = _stage(*_GRID)
        return figures | {"store_mb": paths.store("grid").stat().st_size / 1e6}


def _full_size(generator: Generator) -> dict[str, Any]:
    with _project() as data:
        tested = generator.write_data_set(data, VIST, 50_000, (160, 120))
        config = SwinConfig(image_size=28, embed_dim=64, depths=[1], num_heads=[2])
        SwinModel(config).save_pretrained("tiny")
        ViTImageProcessor(size={"height": 28, "width": 28}).save_pretrained("tiny")
        runs = dict.fromkeys(("first", "second"), built_in_runs()["seq2seq"])
        _configure(data, runs=runs, encoder={"model": "tiny", "size": None, "batch_size": 64})
        for run in runs:  # as if it had been trained
            generator.write_predictions(paths.stories(run, 0), tested)
            write_insight(paths.insight(run, 0), None)
            write_json(paths.xent(run, 0), {"version": 1, "xent": {}})
            write_json(paths.plan(run), {"recipe": {"run": {"predictions": "generated"}}})
            for curve in (paths.curves(run, 0), paths.steps(run, 0)):
                write_text(curve, "step\n")
        stages = ["prepare", "extract encode@global", "score first 0", "score second 0", "controls"]
        figures = {name: _stage(*name.split()) for name in (*stages, "thumbnails", "report")}
        return figures | {"page": _page(paths.PAGE.absolute())}


def _page(path: Path) -> dict[str, float]:
    """Seconds until the stories are drawn: after opening the page, sorting it, and searching it."""
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        actions: dict[str, Any] = {
            "open": lambda: (page.goto(path.as_uri()), page.wait_for_selector("article")),
            "sort": lambda: page.select_option("#sort", "gap"),
            "search": lambda: page.fill("#search", "wedding"),
        }
        drawn = "Promise.all([...document.querySelectorAll('#list img')].map(i => i.decode()))"
        seconds = {
            name: timed(action)[0] + timed(lambda: page.evaluate(drawn))[0]
            for name, action in actions.items()
        }
    return seconds | {"mb": path.stat().st_size / 1e6}
