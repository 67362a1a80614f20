"""`vstory diff` between commits, experiments and the workspace, on runs of predictions."""

import json
import re

import pytest

from tests.builders import write_folders, write_lines
from tests.pipeline.project import Project

pytestmark = pytest.mark.pipeline

BOOKS = {"train": ["goat"], "val": ["cow"], "test": "ant bee cat dog eel fox gnu hog".split()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """HEAD scores a poor file. An experiment, and so the workspace, scores a perfect one."""
    home = tmp_path_factory.mktemp("diff")
    for split, names in BOOKS.items():
        write_folders(home / "books" / split, names)
    project = Project.create(home / "project")
    project.use("folder", "--data", home / "books")
    true = {f"test/{n}": (home / f"books/test/{n}/story.txt").read_text() for n in BOOKS["test"]}
    for name, stories in {"poor": dict.fromkeys(true, "Nothing."), "perfect": true}.items():
        lines = [{"id": key, "story": " ".join(text.split())} for key, text in stories.items()]
        write_lines(project.root / f"{name}.jsonl", lines)
    project.set({"runs": {name: {"predictions": "poor.jsonl"} for name in ("mine", "other")}})
    project.use()
    project.run("dvc", "repro")
    project.commit()
    project.run("dvc", "exp", "run", "-n", "better", "-S", "runs.mine.predictions=perfect.jsonl")
    return project


def test_the_changed_setting_and_run_are_named_with_a_paired_test(project):
    runs = json.loads(project.run("vstory", "diff", "--json"))["runs"]
    assert list(runs) == ["mine"]
    rouge = runs["mine"]["rouge_l"]
    assert rouge["a"] < 50
    assert rouge["b"] == pytest.approx(100)
    assert rouge["p"] < 0.05
    text = project.run("vstory", "diff", "HEAD", "better")
    assert ["runs.mine.predictions", "poor.jsonl", "perfect.jsonl"] in map(
        str.split, text.split("\n")
    )
    assert re.search(r"mine differs in \w.* \(p < 0\.05\)\.", text)
    assert "No run's scores differ" in project.run("vstory", "diff", "better")


@pytest.mark.parametrize(("revision", "message"), [("nope", "nope"), ("HEAD~1", "has no scores")])
def test_a_revision_without_results_is_named(project, revision, message):
    done = project.attempt("vstory", "diff", revision)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_other_test_stories_under_the_same_ids_are_refused(project):
    file = project.root / "data/corpus/stories.jsonl"
    file.write_text(file.read_text().replace("The hog", "A hog").replace("hog began", "hog ran"))
    assert "different test sets" in project.attempt("vstory", "diff").stderr
