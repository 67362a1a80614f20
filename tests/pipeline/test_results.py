"""What `dvc repro` does to results/ and to the user's files there, on runs of predictions."""

import json
import shutil

import pytest

from tests.builders import write_folders, write_lines
from tests.pipeline.project import Project

pytestmark = pytest.mark.pipeline

BOOKS = {"train": ["goat", "hen"], "val": ["cow"], "test": ["ant", "bee"]}
MINE = ("stories/mine.jsonl", "plots/mine.png", "curves/notes.txt", "notes.txt")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    home = tmp_path_factory.mktemp("results")
    for split, names in BOOKS.items():
        write_folders(home / "books" / split, names)
    project = Project.create(home / "project")
    project.use("folder", "--data", home / "books")
    for name in MINE:
        (project.root / "results" / name).parent.mkdir(parents=True, exist_ok=True)
        stories = [{"id": f"test/{book}", "story": f"The {book} began."} for book in BOOKS["test"]]
        write_lines(project.root / "results" / name, stories)
    runs = {name: {"predictions": f"results/{MINE[0]}"} for name in ("first", "second")}
    project.set({"seeds": [0, 1, 2], "runs": runs, "score.resamples": 100})
    project.use()
    project.run("dvc", "repro")
    project.commit()
    return project


def stories(project):
    return {file.name for file in project.root.glob("results/stories/*")}


def test_a_run_that_is_not_trained_has_no_training_no_bundle_and_no_seeds(project):
    assert not [stage for stage in project.declared() if stage.startswith(("train", "encode"))]
    assert not (project.root / "data/models").exists()
    assert stories(project) == {"first-0.jsonl", "second-0.jsonl", "mine.jsonl"}
    assert project.json("results/metrics.json")["first"]["rouge_l"] > 0
    assert not any(json.loads(trace.read_text())["torch"] for trace in project.traces.iterdir())


def test_dvc_names_a_changed_setting_before_any_stage_has_run(project):
    project.set({"decode.beam": 3})
    assert "decode.beam" in project.run("dvc", "params", "diff", "--deps")
    assert "decode" in project.run("dvc", "status")
    project.run("git", "checkout", "params.yaml")


def test_an_edit_never_reaches_the_cache(project):
    table = project.root / "results/table.tex"
    before = table.read_text()
    for _ in range(2):  # as the stage wrote it, and as DVC restored it
        with table.open("a") as file:
            file.write("% mine\n")
        project.run("dvc", "checkout", "--force", "report")
        assert table.read_text() == before
    files = [file for file in project.root.glob("results/**/*") if file.is_file()]
    assert {(file.stat().st_nlink, file.is_symlink()) for file in files} == {(1, False)}


def test_edited_outputs_are_moved_aside_and_the_users_files_stay(project):
    edited = ("table.tex", "stories/first-0.jsonl")
    before = {name: (project.root / "results" / name).read_text() for name in edited}
    for name in edited:
        (project.root / "results" / name).write_text("mine")
    assert "moved to results/kept/table.tex" in project.attempt("dvc", "repro").stderr
    for name, text in before.items():
        assert (project.root / "results" / name).read_text() == text
        assert (project.root / "results/kept" / name).read_text() == "mine"
    assert all((project.root / "results" / name).exists() for name in MINE)


def test_predictions_where_a_stage_writes_are_refused_and_stay(project):
    params = (project.root / "params.yaml").read_text()
    file = project.root / "results/stories/theirs-0.jsonl"
    shutil.copy(project.root / "results" / MINE[0], file)
    project.set({"runs.theirs": {"predictions": "results/stories/theirs-0.jsonl"}})
    project.use()
    assert "runs.theirs.predictions: lies where" in project.attempt("dvc", "repro").stderr
    (project.root / "params.yaml").write_text(params)
    project.use()
    assert file.read_text() == (project.root / "results" / MINE[0]).read_text()
    file.unlink()


def test_a_removed_runs_stories_go_unless_a_run_reads_them(project):
    project.set({"runs": {"renamed": {"predictions": "results/stories/first-0.jsonl"}}})
    assert "same command again" in project.attempt("dvc", "repro").stderr
    project.run("dvc", "repro")
    assert stories(project) == {"renamed-0.jsonl", "first-0.jsonl", "mine.jsonl"}
    assert list(project.json("results/metrics.json")) == ["renamed"]
    project.set({"seeds": [5]})
    project.use()
    assert "renamed-0.jsonl" not in stories(project)
    project.set({"seeds": [0]})
    project.run("dvc", "checkout", "generate_once")
    # Back to a commit whose dvc.lock has never heard of that run.
    project.run("git", "checkout", ".")
    project.run("dvc", "repro", "fingerprint")
    assert stories(project) == {"first-0.jsonl", "mine.jsonl"}
    assert all((project.root / "results" / name).exists() for name in MINE)
