"""The DVC project, without training anything."""

import pytest

from tests.builders import three_splits, write_vwp
from tests.pipeline.project import Project

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def test_every_stage_depends_on_its_fingerprint_and_on_no_other_code(project):
    project.use("sample-all", "--add", "cast_oracle")  # it has every stage
    written, stages = project.changed_fingerprints(), project.declared()
    del stages["fingerprint"]
    named = set()
    for name, (deps, _) in stages.items():
        places = [dep.relative_to(project.root) for dep in deps]
        assert {place.parts[0] for place in places} <= {"data", "results", "graph.yaml"}
        own = {place.stem for place in places if place.parent.name == "fingerprints"}
        assert set() < own <= {name, name.partition("@")[0]}
        named |= own
    assert named == written
    with (project.root / "vstory/report/page/report.css").open("a") as file:
        file.write("p { color: red }")
    assert project.changed_fingerprints() == {"report"}
    project.set({"encoder.batch_size": 2, "runtime.device": "cpu", "vcl.alpha": 0.5})
    assert project.changed_fingerprints() == {"plan@vcl", "plan@vcl_body"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vcl.alpha": -1}, "error: params.yaml, vcl.alpha: is -1"),
        ({"gpt.model": "/no/such/model"}, "error: params.yaml, gpt.model: can't load"),
    ],
)
def test_a_mistake_for_a_late_stage_stops_the_first(project, changes, message):
    project.set(changes)
    done = project.attempt("dvc", "repro")
    assert done.returncode != 0
    assert message in done.stderr
    assert ("Traceback" in done.stderr, project.artifacts()) == (False, {})


def test_a_bad_image_stops_the_run_before_any_model_loads(project, tmp_path):
    data = write_vwp(tmp_path / "vwp", three_splits(), flat=True)
    (data / "images/12_img1.jpg").write_text("<html>")
    project.use("vwp-small", "--data", data)
    project.set({"corpus.on_bad_image": "fail"})
    done = project.attempt("dvc", "repro")
    assert "12_img1.jpg, in story 12: is a web page" in done.stderr
    assert (done.returncode != 0, project.artifacts()) == (True, {})


def test_an_output_that_no_stage_makes_goes_once_it_is_safe(project, tmp_path):
    sizes = {f"sample.{split}_films": 1 for split in ("train", "val", "test")}
    project.set(sizes)
    assert project.stages_run_by("dvc", "repro", "prepare") == {"draw@sample", "prepare"}
    project.use("vwp-small", "--data", "data/sample")
    assert "draw@sample" in project.declared()
    data, mine = write_vwp(tmp_path / "vwp", three_splits()), project.root / "data/sample/mine.txt"
    mine.write_text("not in the cache")
    assert (
        "Kept data/sample" in project.attempt("vstory", "use", "vwp-small", "--data", data).stderr
    )
    mine.unlink()
    project.run("vstory", "use")
    assert not mine.parent.exists()


def test_a_data_set_may_move_or_be_absent_but_not_be_misspelt(project, tmp_path):
    data = write_vwp(tmp_path / "vwp", three_splits())
    project.use("vwp-small", "--data", data)
    assert "prepare" in project.changed_fingerprints()
    project.set({"corpus.dir": str(tmp_path / "moved")})
    assert f"It was {data}." in project.attempt("python", "-m", "stages.fingerprint").stderr
    data.rename(tmp_path / "moved")
    assert project.changed_fingerprints() == set()
    (tmp_path / "moved").rename(tmp_path / "gone")
    assert project.changed_fingerprints() == set()
