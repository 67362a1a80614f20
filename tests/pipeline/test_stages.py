"""The DVC project, without training anything."""

import ast

import pytest

from tests.builders import three_splits, write_vwp
from tests.pipeline.project import Project
from vstory.core import fingerprints


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def has_code(file):
    return len(ast.parse(file.read_text()).body) > 1


def test_each_stage_depends_on_all_the_code_that_it_imports(project, monkeypatch):
    # These only refuse bad input, or export names lazily: they shape no output.
    exempt = {"vstory.experiment.validation", "vstory", "vstory.metrics", "stages"}
    imports = fingerprints._imports
    monkeypatch.setattr(fingerprints, "_imports", lambda m, f: [] if m in exempt else imports(m, f))
    monkeypatch.chdir(project.root)
    project.use("sample-all")  # it has every stage
    in_every_plan = fingerprints.imported_files("vstory.models.storyteller")
    scripts = {name.partition("@")[0]: deps for name, (deps, _) in project.declared().items()}
    assert scripts.keys() == {file.stem for file in (project.root / "stages").glob("[a-z]*.py")}
    lacking = []
    for script, deps in scripts.items():
        assert "vstory.core.errors" in fingerprints.imported_files(f"stages.{script}")
        for module, file in fingerprints.imported_files(f"stages.{script}").items():
            if has_code(file) and module not in exempt:
                path = project.root / (module.replace(".", "/") + ".py")
                planned = script in ("train", "generate", "analyse") and module in in_every_plan
                if not planned and not any(map(path.is_relative_to, deps)):
                    lacking.append(f"{script} lacks {module}")
    assert not lacking, "\n".join(lacking)


def test_a_plan_holds_its_own_familys_code_alone():
    code = fingerprints.imported_files("vstory.models.gpt.model")
    assert {"vstory.models.gpt.coherence", "vstory.models.data", "vstory.store.reader"} < set(code)
    assert not any("lstm" in module or "metrics" in module for module in code)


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
