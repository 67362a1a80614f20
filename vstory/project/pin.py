"""The pin: which vstory wrote a project outside the checkout, whose stages expect that one."""

import hashlib
import json
from importlib.metadata import distribution
from pathlib import Path

from pydantic import BaseModel

from vstory.core.errors import InputError
from vstory.core.files import write_json
from vstory.core.fingerprints import code_fingerprint
from vstory.project.project_files import LIBRARY, sources_in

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
            code=library_fingerprint(),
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


def library_fingerprint() -> str:
    parts = (Path("vstory", name).with_suffix("").parts for name in sources_in(LIBRARY))
    return code_fingerprint(*(".".join(each) for each in parts if each[-1] != "__init__"))


def require_pinned_library(project: Path) -> None:
    """Refuse other code than the pin's, so that no install reruns a project by surprise."""
    if not (project / FOLDER).is_dir():
        return  # a checkout
    pin, upgrade = Pin.read(project), f"`vstory init --upgrade {project}`"
    if pin.code != library_fingerprint():
        raise InputError(
            f"{project / RECORD}: pins vstory {pin.release}, but the code in {LIBRARY} "
            f"({_installed_release()}) differs.",
            f"Install the pinned vstory, or move the pin with {upgrade}: "
            "only the stages whose code changed will run again.",
        )


def _installed_release() -> str:
    package = distribution("vstory")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{package.version}, commit {commit}" if commit else package.version
