"""`vstory init`: from a built package, outside the checkout, and through upgrades."""

import logging
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.builders import write_tiny_qwen
from tests.conftest import ROOT
from tests.pipeline.project import Project
from vstory.cli.project import init
from vstory.core.errors import InputError
from vstory.pipeline import scaffold
from vstory.pipeline.project_files import LIBRARY, names_in_checkout, sources_in
from vstory.pipeline.scaffold import create_project, render_project, upgrade_project

pytestmark = pytest.mark.slow

TINY = {f"sample.{split}_films": 1 for split in ("train", "val", "test")} | {
    "sample.sequences_per_film": 2,
    "analyses.probe": False,
    "runs": {"theirs": {"predictions": "README.md"}},  # whose checks need no torch
}
CHEAP_STAGES = {"draw@sample", "prepare"}
PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(folder, *command):
    environment = os.environ | {"PYTHONPATH": ""}
    words = list(map(str, command))
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout.strip()


def append(path, text="# edited\n"):
    path.write_text(path.read_text() + text)


def contents(folder):
    files = {f.relative_to(folder).as_posix(): f for f in folder.rglob("*") if f.is_file()}
    ignored = (".git/", "data/scratch/")
    return {name: f.read_bytes() for name, f in files.items() if not name.startswith(ignored)}


class Environment:
    """It borrows this one's packages by path, which leaves out the editable vstory's hook."""

    def __init__(self, root, requirement):
        venv.create(root, symlinks=True)
        self.bin = root / "bin"
        site = next(root.glob("lib/*/site-packages"))
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        python = self.bin / "python"
        assert subprocess.run([python, "-Ic", "import vstory"], capture_output=True).stderr
        run(root, python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", requirement)
        self.library = site / "vstory"
        imported = run(root, python, "-c", "import vstory; print(vstory.__file__)")
        assert Path(imported).parent == self.library

    def enter(self, folder):
        project = Project(folder)
        del project.environment["PYTHONPATH"]
        project.environment["PATH"] = f"{self.bin}{os.pathsep}{project.environment['PATH']}"
        return project

    def init(self, folder):
        run(folder.parent, self.bin / "vstory", "init", folder.name)
        return self.enter(folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that no build writes into the checkout."""
    root = tmp_path_factory.mktemp("build") / "source"
    library = (f"vstory/{name}" for name in sources_in(LIBRARY))
    for name in ("pyproject.toml", "setup.py", "README.md", *names_in_checkout(), *library):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    repository = Project(root)
    repository.run("git", "init", "-q")
    repository.commit()
    return root


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    """The wheel is built from the sdist, so both must carry the project."""
    folder = tmp_path_factory.mktemp("wheel")
    build = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    run(source, sys.executable, "-c", build, folder)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        sdist.extractall(folder / "sdist", filter="data")
    run(folder, *PIP, "wheel", *OFFLINE, next((folder / "sdist").iterdir()))
    return Environment(folder / "environment", next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("git"), f"git+{source.as_uri()}")


@pytest.fixture
def lab(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vstory")
    create_project(tmp_path / "lab")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    return tmp_path / "lab"


def test_a_wheel_has_every_file_of_the_library(from_wheel):
    names = set(sources_in(from_wheel.library))
    assert {"pipeline/presets.yaml", "py.typed"} < names
    assert names == {*sources_in(LIBRARY), "project.zip"}


def test_a_wheel_and_an_editable_install_write_the_same_project(from_wheel, lab, tmp_path):
    project = from_wheel.init(tmp_path / "from wheel")
    assert contents(project.root) == contents(lab)
    assert contents(lab)["stages/train.py"] == (ROOT / "stages/train.py").read_bytes()
    assert {"docs/settings.md", "storytellers/__init__.py", ".dvc/config"} < set(contents(lab))
    assert "train@vcl-0" in project.declared()


def test_a_project_from_git_runs_in_a_bigger_repository_and_on_another_install(
    source, from_git, from_wheel, tmp_path
):
    (tmp_path / "lab").mkdir()
    run(tmp_path / "lab", "git", "init", "-q")
    project = from_git.init(tmp_path / "lab/stories")
    assert not (project.root / ".git").exists()
    assert run(source, "git", "rev-parse", "HEAD") in project.json(scaffold.PIN)["release"]
    project.set(TINY)
    project.use()
    assert project.stages_run_by("dvc", "repro", "prepare") == CHEAP_STAGES
    project.run("git", "add", ".")
    project.run("git", "commit", "-qm", "first run")

    run(tmp_path, "git", "clone", "-q", "lab", "clone")
    clone = from_wheel.enter(tmp_path / "clone/stories")
    for folder in ("data", ".dvc/cache/files"):  # as `dvc pull` would
        shutil.copytree(project.root / folder, clone.root / folder)
    clone.run("vstory", "init", ".")
    assert clone.stages_run_by("dvc", "repro", "prepare") == set()


@pytest.mark.pipeline
def test_tell_works_outside_the_checkout(from_wheel, real_data, tmp_path):
    frame = real_data / "vwp/images/6921_img4.jpg"
    options = ["--model", write_tiny_qwen(tmp_path / "model"), "--no-faces"]
    story = run(tmp_path, from_wheel.bin / "vstory", "tell", frame, *options)
    assert len(story.split()) > 3


def test_an_upgrade_reruns_only_the_stages_whose_code_changed(from_wheel, tmp_path, request):
    project = from_wheel.init(tmp_path / "lab")
    project.set(TINY)
    project.use()
    # An experiment needs no commit of the user's.
    assert project.stages_run_by("dvc", "exp", "run", "prepare") == CHEAP_STAGES
    project.commit()

    checks, module = (from_wheel.library / f for f in ("pipeline/checks.py", "data/prepare.py"))
    originals = {file: file.read_text() for file in (checks, module)}
    request.addfinalizer(lambda: [file.write_text(text) for file, text in originals.items()])
    checks.write_text("")  # so that the stage's imports would fail
    for command in (("python", "-m", "stages.fingerprint"), ("vstory", "init", ".")):
        done = project.attempt(*command)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False)
        assert "move the pin with `vstory init --upgrade .`" in done.stderr

    checks.write_text(originals[checks])
    module.write_text(originals[module] + "LATER = 1\n")
    project.run("vstory", "init", "--upgrade", ".")
    assert project.stages_run_by("dvc", "repro", "prepare") == {"prepare"}
    project.commit()
    project.run("dvc", "exp", "run", "--temp", "-n", "other", "-S", "+sample.seed=1", "prepare")
    experiment = project.run("git", "for-each-ref", "--format=%(objectname)", "refs/exps/**/other")
    lock = YAML(typ="safe").load(project.run("git", "show", f"{experiment.strip()}:dvc.lock"))
    assert lock["stages"]["fingerprint"]["params"]["params.yaml"]["sample"]["seed"] == 1


def test_an_upgrade_refreshes_what_is_untouched_and_keeps_every_edit(lab, monkeypatch, caplog):
    edited = ["dvc.yaml", "stages/train.py", "stages/plan.py", "stages/score.py"]
    for name in edited:
        append(lab / name)
    (lab / "storytellers/mine.py").write_text("mine")
    before, later = contents(lab), render_project()
    for name in ("params.yaml", "dvc.yaml", "stages/train.py", "stages/draw.py"):
        later[name] += b"# later\n"
    del later["stages/plan.py"], later["stages/report.py"]
    monkeypatch.setattr(scaffold, "render_project", lambda: later | {"stages/new.py": b"new"})
    for _ in range(2):
        caplog.clear()
        upgrade_project(lab)
        after = contents(lab)
        for name in (*edited, "params.yaml", "storytellers/mine.py"):
            assert after[name] == before[name]
        offered = {name: after[f".vstory/new/{name}.new"] for name in edited[:2]}
        assert offered == {name: later[name] for name in offered}
        assert all(f"Kept your {lab / name}" in caplog.text for name in (*offered, edited[3]))
        assert (after["stages/draw.py"], after["stages/new.py"]) == (
            later["stages/draw.py"],
            b"new",
        )
        assert not {"stages/report.py", ".vstory/new/stages/score.py.new"} & set(after)
    scaffold.require_pinned_library(lab)


@pytest.mark.parametrize(
    "name",
    [
        "dvc.yaml",
        "params.yaml",
        "stages/train.py",
        "stages",
        "docs",
        "data/sample",
        "results/table.md",
    ],
)
def test_a_file_in_the_way_stops_init_before_it_writes(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        create_project(tmp_path)
    assert (contents(tmp_path), (tmp_path / ".git").exists()) == ({name: b"mine"}, False)


def test_a_repositorys_own_readme_and_ignore_rules_stay(tmp_path, caplog):
    mine = {"README.md": b"mine", ".gitignore": b"*.lock\n"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    create_project(tmp_path)
    assert mine.items() < contents(tmp_path).items()
    assert "Kept your" in caplog.text
    assert "git ignores dvc.lock" in caplog.text


@pytest.mark.parametrize(("name", "is_warned"), [("lab", False), ("Zoë's lab", True)])
def test_a_path_where_dvcs_queue_fails_is_warned_of(name, is_warned, tmp_path, caplog):
    init(tmp_path / name)
    assert ("DVC's queue" in caplog.text) == is_warned


def test_a_folder_that_the_repository_around_it_ignores_gets_its_own(tmp_path):
    run(tmp_path, "git", "init", "-q")
    (tmp_path / ".gitignore").write_text("/scratch/\n")
    create_project(tmp_path / "scratch/lab")
    assert (tmp_path / "scratch/lab/.git").is_dir()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (scaffold.PIN, "<<<<<<< HEAD", "missing or damaged"),
        (scaffold.PIN, "[]", "missing or damaged"),
        (scaffold.PIN, '{"version": 2}', "has format version 2"),
    ],
)
def test_a_spoilt_pin_is_refused_and_can_be_written_again(lab, name, text, message):
    before = contents(lab)
    (lab / name).write_text(text)
    with pytest.raises(InputError, match=message):
        scaffold.require_pinned_library(lab)
    (lab / scaffold.PIN).unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        scaffold.require_pinned_library(lab)
    upgrade_project(lab)
    assert contents(lab) == before


def test_windows_line_endings_are_no_edit(lab, monkeypatch):
    script, later = lab / "stages/draw.py", render_project() | {"stages/draw.py": b"later"}
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setattr(scaffold, "render_project", lambda: later)
    upgrade_project(lab)
    assert script.read_bytes() == b"later"


def test_nothing_is_written_without_a_project_to_upgrade_or_without_git(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="leave out --upgrade"):
        upgrade_project(tmp_path / "lab")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="Install git"):
        create_project(tmp_path / "lab")
    assert not (tmp_path / "lab").exists()
