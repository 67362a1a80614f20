"""A project that `vstory init` wrote at 59368b5, with the examples of its own docs."""

import re
from zipfile import ZipFile

import pytest
from ruamel.yaml import YAML

from tests.builders import write_lines, write_tiny_gpt, write_tiny_vit
from tests.pipeline.project import Project
from tests.pipeline.test_presets import RELEASED_PROJECT
from vstory.core.params import merged
from vstory.pipeline.presets import rewrite

pytestmark = pytest.mark.pipeline

RUNS = ["matching", "nearest", "with_vit", "with_colours", "theirs"]


def test_it_runs_after_an_upgrade(tmp_path):
    project = Project(tmp_path / "lab")
    with ZipFile(RELEASED_PROJECT) as archive:
        archive.extractall(project.root)
    project.run("git", "init", "-q")
    manual = "".join((project.root / f"docs/{p}.md").read_text() for p in ("tutorial", "extending"))
    files = "matching.py", "storytellers/nearest.py", "colours.py"
    for file, code in zip(files, re.findall("(?s)```python\n(.*?)```", manual), strict=True):
        (project.root / file).write_text(code)
    values = project.params() | {"runs": {}}
    for example in re.findall("(?s)```yaml\n(.*?)```", manual):
        values = merged(values, YAML(typ="safe").load(example))
    rewrite(project.root / "params.yaml", values)
    vit = write_tiny_vit(tmp_path / "vit")
    project.set({"encoder.model": vit, "features.vit.model": vit, "encoder.size": None})
    project.set({"gpt.model": write_tiny_gpt(tmp_path / "gpt"), "gpt.train.warmup_steps": 0})
    project.set({f"sample.{split}_films": 2 for split in ("train", "val", "test")})
    project.set({"sample.sequences_per_film": 2, "decode.max_tokens": 6})
    (project.root / "theirs.jsonl").touch()
    settings = (project.root / "params.yaml").read_bytes()

    upgrade = project.attempt("vstory", "init", "--upgrade", ".")
    assert (upgrade.returncode, "Kept" in upgrade.stderr) == (0, False), upgrade.stderr
    assert project.stages_run_by("dvc", "repro", "prepare") == {"draw@sample", "prepare"}
    tested = [s["id"] for s in project.lines("data/corpus/sequences.jsonl") if s["split"] == "test"]
    write_lines(project.root / "theirs.jsonl", [{"id": key, "story": "He ran."} for key in tested])
    project.run_stages()
    assert list(project.json("results/metrics.json")) == RUNS
    assert (project.root / "params.yaml").read_bytes() == settings
