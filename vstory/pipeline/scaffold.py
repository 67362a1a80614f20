"""`vstory init`: writing the DVC project into a user's folder, pinning it, and upgrading it.

The pin says which vstory wrote a project outside the checkout, whose stages expect that one.
"""

import hashlib
import json
import logging
import os
import shutil
import subprocess
from contextlib import chdir
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ValidationError

from vstory.core import paths
from vstory.core.errors import InputError, listed
from vstory.core.files import atomic, remove, require_version, write_json, write_text
from vstory.core.fingerprints import code_fingerprint
from vstory.pipeline.graph import TRAINED_RUNS
from vstory.pipeline.presets import use_preset
from vstory.pipeline.project_files import LIBRARY, read_project_files, sources_in

log = logging.getLogger(__name__)

PIN = Path(".vstory/pin.json")
_OFFERS = PIN.parent / "new"  # vstory's versions of the files that were kept
_NEVER_REPLACED = ("params.yaml", "storytellers/")
_MUST_START_AS_OURS = ("dvc.yaml", "params.yaml", "graph.yaml", "stages/")
_OUTPUTS = (  # DVC deletes a stage's outputs before it runs
    *(f"data/{name}" for name in ("sample", "corpus", "features", "plans", "models", "scores")),
    *("data/given.jsonl", "data/detect.h5", "data/faces.h5", "data/controls.json", "results/*"),
    *("data/insights", "data/thumbnails.jsonl", "data/tracks", "data/xent", "data/fingerprints"),
)


class Pin(BaseModel):
    version: int = 1
    release: str = ""
    code: str = ""
    files: dict[str, str] = {}  # as vstory wrote them, to tell a user's edits from an old version

    @classmethod
    def read(cls, project: Path) -> "Pin":
        try:
            pin = cls.model_validate_json((project / PIN).read_bytes())
        except (FileNotFoundError, ValidationError):
            raise InputError(
                f"{project / PIN}: is missing or damaged.",
                f"Restore it from git, or delete it and run `vstory init --upgrade {project}`.",
            ) from None
        require_version(project / PIN, pin.version, cls().version)
        return pin

    @classmethod
    def of_installed_library(cls) -> "Pin":
        package = distribution("vstory")
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        commit = origin.get("vcs_info", {}).get("commit_id")
        files = (Path("vstory", name).with_suffix("") for name in sources_in(LIBRARY))
        return cls(
            release=f"{package.version}, commit {commit}" if commit else package.version,
            code=code_fingerprint(*(".".join(f.parts) for f in files if f.name != "__init__")),
        )


def require_pinned_library(project: Path) -> None:
    """Refuse other code than the pin's, so that no install reruns a project by surprise."""
    if not (project / PIN.parent).is_dir():
        return  # a checkout
    pinned, installed = Pin.read(project), Pin.of_installed_library()
    if pinned.code != installed.code:
        raise InputError(
            f"{project / PIN}: pins vstory {pinned.release}, but the code in {LIBRARY} "
            f"({installed.release}) differs.",
            f"Install the pinned vstory, or move the pin with `vstory init --upgrade {project}`: "
            "only the stages whose code changed will run again.",
        )


def render_project() -> dict[str, bytes]:
    """A new project's files. They have the preset `sample`, whatever the checkout was set to."""
    files = read_project_files()
    files["README.md"] = Path(__file__).with_name("project_readme.md").read_bytes()
    with TemporaryDirectory() as scratch:
        Path(scratch, "dvc.yaml").write_bytes(files["dvc.yaml"])
        Path(scratch, "params.yaml").write_text("{}")
        use_preset(Path(scratch, "params.yaml"), "sample", None, reset=True)
        names = ("dvc.yaml", "params.yaml", "graph.yaml")
        return files | {name: Path(scratch, name).read_bytes() for name in names}


def create_project(project: Path) -> None:
    if (project / PIN).exists():
        require_pinned_library(project)
        log.info("%s is a vstory project already. --upgrade refreshes its files.", project)
        return
    files = render_project()
    outputs = [path.relative_to(project) for name in _OUTPUTS for path in project.glob(name)]
    clashes = sorted(path.as_posix() for path in outputs)
    for name, content in files.items():
        is_different = _state(project / name) not in (None, _hash(content))
        if is_different and name.startswith(_MUST_START_AS_OURS):
            clashes.append(name)
    if clashes:
        raise InputError(
            f"{project}: has its own {listed(clashes)}, which the project would replace.",
            "Choose another folder (one inside this repository will do), or move those files.",
        )
    _write_project(project, files, {})
    log.info("Wrote the project. Next, in %s: dvc repro", project)


def upgrade_project(project: Path) -> None:
    if not (project / PIN.parent).is_dir():
        raise InputError(
            f"{project}: is no project that `vstory init` wrote, as it has no {PIN.parent}/.",
            "Check the path, or leave out --upgrade to start one.",
        )
    written = Pin.read(project).files if (project / PIN).exists() else {}
    _write_project(project, render_project(), written)
    log.info("Pinned the installed vstory. Next, in %s: dvc repro", project)


def _write_project(project: Path, files: dict[str, bytes], written: dict[str, str]) -> None:
    """Write the files, and the pin last, so that running again completes an interrupted write."""
    for folder in sorted(
        {above for name in (*files, str(PIN)) for above in (project / name).parents}
    ):
        if os.path.lexists(folder) and not folder.is_dir():
            cure = "Move it, or choose another folder."
            raise InputError(f"{folder}: is no folder, and the project needs one there.", cure)
    is_new_repository = _ensure_repository(project)
    write_text(project / PIN.parent / ".gitignore", "/new\n")
    has_params = (project / paths.PARAMS).exists()
    for name, content in files.items():
        if not (has_params and name in (paths.PARAMS.name, paths.GRAPH.name)):
            _refresh(project, name, content, written.get(name))
    for name in written.keys() - files.keys():
        _retire(project, name, written[name])
    if has_params:
        _update_graph(project)
    hashes = {name: _hash(content) for name, content in files.items()}
    write_json(project / PIN, Pin.of_installed_library().model_dump() | {"files": hashes})
    if ignored := _ignored(project, [*files, "dvc.lock", str(PIN)]):
        message = "git ignores %s, which a clone needs. `git check-ignore -v FILE` names the rule."
        log.warning(message, listed(ignored))
    elif is_new_repository:
        _commit(project, [name for name in files if not name.endswith(".md")] + [str(PIN.parent)])


def _update_graph(project: Path) -> None:
    try:
        with chdir(project):  # where the user's own classes are found
            use_preset(paths.PARAMS, None, None)
    except InputError as error:
        log.warning("%s\nThen run `vstory use` in %s.", error, project)


def _hash(content: bytes) -> str:
    """Hash a file, blind to its line endings and to the word of dvc.yaml that `vstory use` sets."""
    text = TRAINED_RUNS.sub("runs", content.decode("latin-1").replace("\r\n", "\n"))
    return hashlib.sha256(text.encode("latin-1")).hexdigest()


def _state(path: Path) -> str | None:
    """A file's hash; None for nothing; and "" for a link or folder, which vstory never writes."""
    if path.is_symlink() or path.is_dir():
        return ""
    return _hash(path.read_bytes()) if path.exists() else None


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def _refresh(project: Path, name: str, content: bytes, old_hash: str | None) -> None:
    """Write vstory's version of a file, or offer it for merging if the user has edited theirs."""
    path, offer = project / name, project / _OFFERS / f"{name}.new"
    state, new_hash = _state(path), _hash(content)
    if state == new_hash:
        remove(offer)
    elif state is None or (state == old_hash and not name.startswith(_NEVER_REPLACED)):
        _write(path, content)
        remove(offer)
    elif new_hash != old_hash or offer.exists():
        _write(offer, content)
        message = "Kept your %s. Take what you need from vstory's, %s, and delete it."
        log.warning(message, path, offer)
    else:
        log.info("Kept your %s: vstory's has not changed.", path)


def _retire(project: Path, name: str, old_hash: str) -> None:
    """Remove a file that vstory no longer has, unless the user has edited it."""
    path = project / name
    # Anyone may have edited the pin, so its names must stay in the project.
    if path.resolve().is_relative_to(project.resolve()) and _state(path) is not None:
        if _state(path) == old_hash and not name.startswith(_NEVER_REPLACED):
            remove(path)
        else:
            log.warning("Kept your %s, which vstory no longer has.", path)


def _ensure_repository(project: Path) -> bool:
    """Make the folder, and a repository unless one around it will track it. Says if it did."""
    if not shutil.which("git"):
        raise InputError("git is not on the PATH, and DVC needs it.", "Install git.")
    project.mkdir(parents=True, exist_ok=True)
    prefix = _git(project, "rev-parse", "--show-prefix", unless="not a git repository")
    is_below_root = bool(prefix.stdout.strip())
    if prefix.returncode or (is_below_root and _ignored(project, ["dvc.yaml"])):
        _git(project, "init", "--quiet")
        log.info("Made a git repository in %s.", project)
        return True
    return False


def _commit(project: Path, names: list[str]) -> None:
    """Make a new repository's first commit, since an experiment starts from one."""
    has_identity = _git(project, "config", "user.email").stdout.strip()
    identity = () if has_identity else ("-c", "user.name=vstory", "-c", "user.email=vstory@invalid")
    try:
        _git(project, "add", "--", *names)
        _git(project, *identity, "commit", "--quiet", "--message", "Start a vstory project")
    except InputError as error:
        log.warning("%s\nCommit the project before the first `dvc exp run`.", error.problem)


def _ignored(project: Path, names: list[str]) -> list[str]:
    return _git(project, "check-ignore", "--", *names).stdout.splitlines()


def _git(project: Path, *words: str, unless: str | None = None) -> subprocess.CompletedProcess[str]:
    """Run git. Status 1 is its "no". Above that it failed, `unless` it says these words."""
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(
        ["git", *words], cwd=project, env=environment, capture_output=True, errors="replace"
    )
    if done.returncode not in (0, 1) and not (unless and unless in done.stderr):
        cure = "Mend that, or choose another folder."
        raise InputError(f"{project}: git failed: {done.stderr.strip()}", cure)
    return done
