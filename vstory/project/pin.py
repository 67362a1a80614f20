"""The pin: how a project outside the checkout depends on the installed library's code.

For each path of the library that dvc.yaml names, a stamp in .vstory/ holds its hash, and stages
depend on the stamp. It is committed, so dvc.lock means the same on every machine.
"""

import hashlib
import json
from collections import defaultdict
from importlib.metadata import distribution
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from vstory.core.errors import InputError
from vstory.core.files import hash_text, write_json
from vstory.core.reading import read_text
from vstory.project.project_files import ARCHIVE, LIBRARY, sources_in

FOLDER = ".vstory"
RECORD = f"{FOLDER}/pin.json"
_VERSION = 1


class Pin(BaseModel):
    version: int = _VERSION
    release: str
    code: str
    files: dict[str, str]  # as vstory wrote them, to tell a user's edits from an old version

    @classmethod
    def of_installed(cls, files: dict[str, bytes]) -> "Pin":
        return cls(
            release=_installed_release(),
            code=library_stamps()[stamp("vstory")],
            files={name: hash_content(content) for name, content in files.items()},
        )

    @classmethod
    def read(cls, project: Path) -> "Pin":
        path = project / RECORD
        try:
            document = json.loads(path.read_bytes())
            version = document["version"]
            if isinstance(version, int) and version > _VERSION:
                raise InputError(
                    f"{path}: has format version {version}, but this vstory reads {_VERSION}.",
                    "Install the newer vstory that wrote it.",
                )
            return cls.model_validate(document)
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{path}: is missing or damaged.",
                f"Restore it from git, or delete it and run `vstory init --upgrade {project}`.",
            ) from None

    def write(self, project: Path) -> None:
        write_json(project / RECORD, self.model_dump())


def hash_content(content: bytes) -> str:
    """Blind to line endings, which git changes on Windows."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def stamp(path: str) -> str:
    """Flat, since many a .gitignore hides every folder named models."""
    return f"{FOLDER}/{path.replace('/', '.')}.sha256"


def stamps_in(project: Path) -> dict[str, Path]:
    return {f"{FOLDER}/{file.name}": file for file in (project / FOLDER).glob("*.sha256")}


def library_stamps() -> dict[str, str]:
    """The hash of every file and folder of the installed library, by the name of its stamp."""
    listings: dict[str, str] = defaultdict(str)
    for name, file in sources_in(LIBRARY).items():
        if name != ARCHIVE:
            path = PurePosixPath("vstory", name)
            line = f"{hash_content(file.read_bytes())} {path}\n"
            for holder in (path, *path.parents[:-1]):
                listings[stamp(str(holder))] += line
    return {name: hash_text(listing) for name, listing in listings.items()}


def require_pinned_library(project: Path) -> None:
    """Refuse other code than the pin's, or dvc.lock would credit results to the wrong code."""
    if not (project / FOLDER).is_dir():
        return  # a checkout, where stages depend on the library's own files
    pin, installed = Pin.read(project), library_stamps()
    upgrade = f"`vstory init --upgrade {project}`"
    if pin.code != installed[stamp("vstory")]:
        raise InputError(
            f"{project / RECORD}: pins vstory {pin.release}, but the code in {LIBRARY} "
            f"({_installed_release()}) differs.",
            f"Install the pinned vstory, or move the pin with {upgrade}: "
            "only the stages whose code changed will run again.",
        )
    for name, file in stamps_in(project).items():
        if read_text(file).strip() != installed.get(name):
            raise InputError(f"{file}: does not match the pinned vstory.", f"Run {upgrade}.")


def _installed_release() -> str:
    package = distribution("vstory")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{package.version}, commit {commit}" if commit else package.version
