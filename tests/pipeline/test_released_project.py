"""A project that the released vstory wrote and ran, on a tiny synthetic sample."""

import re
import shutil
import sys

import pytest

from tests.builders import write_tiny_swin
from tests.pipeline.project import Project
from tests.released import unpack_release
from vstory.corpus.stored import Corpus
from vstory.store.reader import Store

pytestmark = pytest.mark.pipeline

COMMAND = (sys.executable, "-c", "from vstory.cli.main import main; main()")
TELL = "import sys, vstory; print(vstory.load(sys.argv[1]).tell(sys.argv[2:]).passages)"


def test_it_runs_after_an_upgrade_with_its_params_unedited(tmp_path):
    release, project = unpack_release(tmp_path / "release"), Project(tmp_path / "lab")
    manual = (release / "docs/storytellers.md").read_text()
    code, entry = (re.search(f"(?s)```{kind}\n(.*?)```", manual)[1] for kind in ("python", "yaml"))
    project.root.mkdir()
    project.environment["PYTHONPATH"] = str(release)
    project.run(*COMMAND, "init", ".")
    (project.root / "storytellers/nearest.py").write_text(code)
    params = project.root / "params.yaml"
    params.write_text(re.sub(r"(?m)^runs:\n(  .*\n)+", entry, params.read_text()))
    project.set({f"sample.{split}_films": 2 for split in ("train", "val", "test")})
    project.set({"sample.sequences_per_film": 2, "analyses.probe": False})
    project.set({"swin.model": write_tiny_swin(tmp_path / "swin"), "swin.size": None})
    project.run(*COMMAND, "use")
    project.run("dvc", "repro", "generate@nearest-0")
    stories, settings = project.lines("results/stories/nearest-0.jsonl"), params.read_bytes()
    old = shutil.copytree(project.root / "data", tmp_path / "old")

    del project.environment["PYTHONPATH"]
    for command in (("python", "-m", "stages.prepare"), ("vstory", "use")):
        refused = project.attempt(*command).stderr
        assert ("vstory init --upgrade" in refused, "Traceback" in refused) == (True, False)
    project.run("vstory", "init", "--upgrade", ".")

    corpus = Corpus.read(old / "corpus")
    paths = {image.id: old / "sample" / image.path for image in corpus.images}
    images = [paths[image] for image in corpus.sequences_in("test")[0].images]
    told = project.run("python", "-c", TELL, old / "models/nearest-0", *images)
    assert told.strip() == str(stories[0]["passages"])
    scored = ("vstory", "score", "results/stories/nearest-0.jsonl", "--metrics", "bleu")
    assert "nearest-0" in project.run(*scored, "--references", old / "corpus")

    project.run("dvc", "repro")
    assert params.read_bytes() == settings
    assert project.lines("results/stories/nearest-0.jsonl") == stories
    stores = (Store(data / "features/global.h5") for data in (old, project.root / "data"))
    assert len({store.digest for store in stores}) == 1
    assert project.json("results/metrics.json")["nearest"]["bleu_1"] > 0
    assert not list(project.root.glob(".vstory/*.sha256"))
