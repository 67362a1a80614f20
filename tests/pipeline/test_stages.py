"""The DVC project, without training anything."""

import pytest

from tests.builders import three_splits, write_vwp
from tests.pipeline.project import Project

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def test_every_stage_depends_on_its_fingerprint_and_on_no_other_code(project):
    project.use("sample-all", "--add", "cast_oracle")  # it has every stage of trained runs
    written, stages = project.changed_fingerprints(), project.declared()
    del stages["fingerprint"]
    named = set()
    for name, (deps, _, _) in stages.items():
        files = [dep.relative_to(project.root) for dep in deps]
        assert {file.parts[0] for file in files} <= {"data", "results", "graph.yaml"}
        fingerprints = {file.stem for file in files if file.parent.name == "fingerprints"}
        assert set() < fingerprints <= {name, name.partition("@")[0]}
        named |= fingerprints
    assert named == written
    with next(project.root.glob("vstory/report/**/report.css")).open("a") as file:
        file.write("p { color: red }")
    assert project.changed_fingerprints() == {"report"}


def test_a_mistake_for_a_late_stage_or_a_bad_image_stops_before_any_model_loads(project, tmp_path):
    data = write_vwp(tmp_path / "vwp", three_splits(), flat=True)
    (data / "images/12_img1.jpg").write_text("<html>")
    project.use("vwp-small", "--data", data)
    for changes, message in [
        ({"vcl.alpha": -1}, "error: params.yaml, vcl.alpha: is -1"),
        ({"vcl.alpha": 1, "corpus.on_bad_image": "fail"}, "in story 12: is a web page"),
    ]:
        project.set(changes)
        done = project.attempt("dvc", "repro")
        assert (done.returncode != 0, message in done.stderr) == (True, True), done.stderr
        assert ("Traceback" in done.stderr, project.artifacts()) == (False, {})


def test_a_folder_that_no_stage_makes_goes_unless_the_user_has_a_file_in_it(project, tmp_path):
    project.set({"sample.test_films": 1, "sample.frames_per_film": 5})
    assert project.stages_run_by("dvc", "repro", "draw") == {"draw@sample"}
    project.use("vwp-small", "--data", "data/sample")
    assert "draw@sample" in project.declared()
    mine = project.root / "data/sample/mine.txt"
    mine.write_text("mine")
    project.use("vwp-small", "--data", write_vwp(tmp_path / "vwp", three_splits()))
    mine.unlink()
    project.use()
    assert not mine.parent.exists()
