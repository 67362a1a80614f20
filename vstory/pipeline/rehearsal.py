"""`vstory rehearse`: every stage of a paper's preset on stand-ins, and the full run's hours.

The stages are those of a new project, in DVC's order, and each has a process of its own. A
stopwatch around a stage's main loop gives its rate, without the loading of its model.
"""

import logging
import multiprocessing
import os
import re
import resource
import runpy
import shutil
import subprocess
import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import chdir
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from tabulate import tabulate
from tqdm import tqdm

from vstory.core import paths
from vstory.core.boxes import REGIONS
from vstory.core.devices import choose_hardware
from vstory.core.errors import InputError
from vstory.core.params import Params, merged
from vstory.core.settings import RuntimeSettings
from vstory.features.extraction import Job, Shard
from vstory.models.losses import Phase
from vstory.models.lstm.vocabulary import WordVocabulary
from vstory.pipeline import generating, stand_ins
from vstory.pipeline.presets import rewrite, use_preset
from vstory.pipeline.scaffold import render_project
from vstory.pipeline.validation import read_recipe
from vstory.training.batches import RankBatch
from vstory.training.loop import Trainer
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Paper:
    """The size of a paper's data set, and of the part that a CPU rehearses."""

    layout: str
    family: str  # the section of its storytellers
    train: int  # stories
    val: int
    test: int
    length: float  # of a story, in images
    words: int  # in a passage
    images: int
    persons: int  # in all images
    rehearsed_stories: int  # one batch
    rehearsed_pictures: int
    rehearsed_test_length: int


PAPERS = {
    "vwp-paper": Paper("vwp", "gpt", 11_200, 590, 850, 5.7, 15, 20_000, 40_000, 6, 2, 1),
    "vist-paper": Paper("vist", "lstm", 22_367, 2_300, 2_300, 5, 10, 135_000, 0, 16, 32, 2),
}
_WITH_FACES, _ITS_TWIN = "vcl_insightface", "vcl_body"  # which differ only in a store

_STEPS = 3  # of a training
_TESTED = 32  # sequences, which fill a batch of the decoder
_MORE_ON_A_GPU = 16  # times the pictures and the stories
_DISK_GB = 6
# Imported once, and not by each stage.
_PRELOADED = f"""{__name__} matplotlib.figure nltk scipy.stats torch._dynamo
    transformers.models.auto.processing_auto transformers.models.gpt2.modeling_gpt2""".split()


class Usage(NamedTuple):
    """What one stage took."""

    seconds: float
    memory: int  # the process's peak, in bytes
    gpu_memory: int
    rates: dict[str, float]  # seconds per item, by the part of the work


class Row(NamedTuple):
    stage: str
    speed: str
    memory: int
    gpu_memory: int
    hours: float  # in the full run, over all seeds


def write_models(folder: Path, paper: Paper) -> dict[str, Any]:
    """Write the paper's models at their real sizes, and give the settings that name them."""
    if paper.family == "lstm":
        cnn, bert = stand_ins.write_cnn(folder / "vgg16"), stand_ins.write_bert(folder / "bert")
        return {"cnn": {"model": cnn}, "bert": {"model": bert}}
    backbone = stand_ins.SWIN_B | {"embed_dims": 128, "window_size": 7}
    swin = stand_ins.SWIN_B | {"embed_dim": 128, "window_size": 12, "image_size": 384}
    return {
        "detect": {"model": stand_ins.write_cascade(folder / "cascade.pth", backbone, 256, 1024)},
        "encoder": {"model": stand_ins.write_swin(folder / "swin", **swin)},
        "gpt": {"model": stand_ins.write_gpt2(folder / "gpt2")},
    }


def rehearse(preset: str, folder: Path, settings: dict[str, Any], on_gpu: bool) -> list[Row]:
    """Run a preset's stages in a new project in `folder`, with these settings over the preset's."""
    paper, project = PAPERS[preset], folder / "project"
    for name, content in render_project().items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content)
    (project / ".dvc/config.local").write_text("[core]\nno_scm = true\n")
    with chdir(project):
        _write_data_set(folder / "data_set", paper, _MORE_ON_A_GPU if on_gpu else 1)
        full = use_preset(paths.PARAMS, preset, folder / "data_set")
        _shorten(full, paper, settings)
        environment = os.environ | {"DVC_SITE_CACHE_DIR": str(folder / "dvc")}
        dry_run = [sys.executable, "-m", "dvc", "repro", "--dry", "--force"]
        planned = subprocess.check_output(dry_run, env=environment, text=True)
        commands = re.findall(r"Running stage '(.*)':\s+> python -m (.*)", planned)
        usages = {}
        for stage, command in (progress := tqdm(commands, disable=None, leave=False)):
            progress.set_description(f"{preset}, {stage}")
            usages[stage] = _run_in_own_process(stage, command, on_gpu)
    return estimate(paper, full, usages)


def _write_data_set(folder: Path, paper: Paper, scale: int) -> None:
    sizes = {
        "train": (paper.rehearsed_stories * scale, round(paper.length)),
        "val": (1, 1),
        "test": (_TESTED, paper.rehearsed_test_length),
    }
    stories = [
        story
        for split, (count, length) in sizes.items()
        for story in stand_ins.random_stories(split, count, length, paper.words)
    ]
    stand_ins.write_data_set(folder, paper.layout, stories, paper.rehearsed_pictures * scale)


def _shorten(full: Params, paper: Paper, settings: dict[str, Any]) -> None:
    """Write the full run's settings with one seed and a few steps, and without the face pack."""
    # The weights must stay random, or a model would learn to end each passage at once.
    train = {"epochs": _STEPS, "validate_every": _STEPS, "warmup_steps": 0, "learning_rate": 1e-9}
    changes = {
        "seeds": [0],
        "corpus": {"split": "official"},
        "faces": {"backend": "given"},
        "decode": {"max_tokens": paper.words + 5},  # where a trained model would have ended
        paper.family: {"train": train},
    }
    values = merged(merged(full.document, changes), settings)
    values["runs"] = {name: run for name, run in values["runs"].items() if name != _WITH_FACES}
    rewrite(paths.PARAMS, values)
    use_preset(paths.PARAMS, None, None)


def _run_in_own_process(stage: str, command: str, on_gpu: bool) -> Usage:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    try:
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(_run_stage, command, on_gpu).result()
    except BrokenProcessPool:
        raise InputError(f"{stage}: was killed.", "Free some memory, and run again.") from None
    except SystemExit as stop:  # with the stage's own message
        problem = f"{stage}: {str(stop.code).removeprefix('error: ')}"
        raise InputError(problem, "The full run would stop here too.") from None


def _run_stage(command: str, on_gpu: bool) -> Usage:
    """Run a stage's script, without its output. This changes the process for good."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    module, *sys.argv[1:] = command.split()
    sys.argv[0] = "-m"
    sys.path.insert(0, str(Path.cwd()))
    _fill_up_vocabularies()
    stopwatch, start = _Stopwatch(on_gpu), time.perf_counter()
    runpy.run_module(module, run_name="__main__")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    memory = peak if sys.platform == "darwin" else peak * 1024
    return Usage(seconds, memory, torch.cuda.max_memory_reserved(), stopwatch.rates())


def _fill_up_vocabularies() -> None:
    """Repeat the few words of the drawn stories, so that an LSTM's layers have their real size."""
    build = WordVocabulary.build

    def filled(passages: list[str], size: int, min_count: int) -> WordVocabulary:
        return WordVocabulary(list(islice(cycle(build(passages, size, min_count).words), size)))

    WordVocabulary.build = filled  # type: ignore[method-assign, assignment]


class _Stopwatch:
    """Wraps the stages' main loops in this process, and notes their seconds per item."""

    def __init__(self, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._laps: dict[str, list[float]] = defaultdict(list)
        run, step = Job.run, Trainer.train_step
        write, read = generating.write_stories, generating.measure_xent

        def timed_run(job: Job, shards: list[Shard]) -> Any:
            items = sum(item.size for shard in shards for item in shard)
            return self._warm_lap("extract", items, lambda: list(run(job, shards)))

        def timed_step(trainer: Trainer, batch: RankBatch, phase: Phase) -> Any:
            # A phase counts by its share of the epochs, so that the phases' rates add up.
            passages = sum(len(part.passages) for part in batch.micro_batches) / phase.share
            return self._lap(phase.name, passages, lambda: step(trainer, batch, phase))

        def timed_write(*arguments: Any) -> Any:
            passages = sum(map(len, arguments[2].values()))
            return self._warm_lap("write", passages, lambda: write(*arguments))

        def timed_read(*arguments: Any) -> Any:
            passages = 2 * sum(len(story.passages) for story in arguments[3])  # right and wrong
            return self._warm_lap("read", passages, lambda: read(*arguments))

        Job.run, Trainer.train_step = timed_run, timed_step  # type: ignore[method-assign, assignment]
        generating.write_stories, generating.measure_xent = timed_write, timed_read  # type: ignore[assignment]

    def rates(self) -> dict[str, float]:
        """Of several laps the first is left out, since it also allocates and picks kernels."""
        return {part: fmean(laps[1:] or laps) for part, laps in self._laps.items()}

    def _warm_lap(self, part: str, items: float, work: Callable[[], Any]) -> Any:
        if self._on_gpu:  # whose start would outweigh so little work
            work()
        return self._lap(part, items, work)

    def _lap(self, part: str, items: float, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        if self._on_gpu:
            torch.cuda.synchronize()
        if items:
            self._laps[part].append((time.perf_counter() - start) / items)
        return result


def estimate(paper: Paper, full: Params, usages: dict[str, Usage]) -> list[Row]:
    """Scale each stage's rates to the paper's data set and to the `full` run's settings."""
    rows = []
    for stage, usage in usages.items():
        group, _, item = stage.partition("@")
        run, speed, seconds = item.removesuffix("-0"), f"{usage.seconds:.1f} s", 0.0
        if "extract" in usage.rates:
            count, unit = _extracted(stage, paper, full)
            speed = f"{1 / usage.rates['extract']:,.2f} {unit}/s"
            seconds = count * usage.rates["extract"]
        elif group == "train":
            schedule, decoding = read_recipe(full, run).schedule(), usages[f"generate@{item}"].rates
            per_story = sum(usage.rates.values()) * paper.length
            writing = decoding["write"] if schedule.keep_best == "meteor" else 0
            validation = paper.val * paper.length * (decoding["read"] + writing)
            speed = f"{1 / (per_story * schedule.batch_size):,.2f} steps/s"
            epoch = paper.train * per_story + validation / schedule.validate_every
            seconds = schedule.epochs * epoch
        elif group == "generate":
            speed = f"{1 / usage.rates['write']:,.2f} passages/s"
            seconds = paper.test * paper.length * (usage.rates["write"] + 2 * usage.rates["read"])
        times = len(full.read("seeds", list[int])) if item.endswith("-0") else 1
        if run == _ITS_TWIN:
            times *= 2
        hours = times * (usage.seconds + seconds) / 3600
        rows.append(Row(stage.removesuffix("-0"), speed, usage.memory, usage.gpu_memory, hours))
    return rows


def _extracted(stage: str, paper: Paper, full: Params) -> tuple[float, str]:
    """How many items an extraction stage has in the full run, and what they are."""
    return {
        "encode@obj": (paper.images * full.read("detect", DetectSettings).top_k, "crops"),
        "encode@body": (paper.persons, "crops"),
        "encode@regions": (paper.persons * len(REGIONS), "crops"),
        "embed_text@bert": ((paper.train + paper.val) * paper.length, "texts"),
    }.get(stage, (paper.images, "images"))


def describe(preset: str, rows: list[Row]) -> str:
    """Lay out the stages, and say what the estimate assumes and leaves out."""
    paper = PAPERS[preset]
    columns: dict[str, list[Any]] = {
        preset: [row.stage for row in rows],
        "speed": [row.speed for row in rows],
        "full run, hours": [row.hours for row in rows],
        "peak GB": [row.memory / 1e9 for row in rows],
    }
    if any(row.gpu_memory for row in rows):
        columns["on the GPU"] = [row.gpu_memory / 1e9 for row in rows]
    notes = (
        f"The full {preset} would take about {sum(row.hours for row in rows):,.1f} hours here, "
        f"with all seeds and one stage at a time. That assumes {paper.train:,} training stories "
        f"and {paper.images:,} images. A stage without a rate counts with its seconds here, "
        "and takes minutes at full size. The memory is without METEOR's Java."
    )
    if paper.persons:
        notes += (
            " Faces are left out, since insightface's networks exist only as a download. The "
            f"drawn faces' boxes stand in, and the hours of {_ITS_TWIN} include {_WITH_FACES}."
        )
    return f"{tabulate(columns, 'keys', floatfmt=',.2f')}\n\n{textwrap.fill(notes, 100)}\n"


def rehearse_at_full_size(presets: list[str], runtime: RuntimeSettings) -> Iterator[str]:
    """Rehearse each preset in a temporary folder, and yield its table."""
    on_gpu = choose_hardware(runtime).device.type == "cuda"
    for preset in presets:
        with TemporaryDirectory() as name:
            folder = Path(name)
            if shutil.disk_usage(folder).free < _DISK_GB * 1e9:
                problem = (
                    f"{folder.parent}: has less than the {_DISK_GB} GB that a rehearsal needs."
                )
                raise InputError(problem, "Free some space, or name another folder in $TMPDIR.")
            log.info("Rehearsing %s on random weights. This takes some minutes.", preset)
            settings = write_models(folder, PAPERS[preset]) | {"runtime": runtime.model_dump()}
            yield describe(preset, rehearse(preset, folder, settings, on_gpu))
