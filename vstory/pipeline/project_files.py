"""The files of the DVC project. Their one source is the repository's root.

setup.py loads this module by its path to pack them into the wheel, so it imports nothing of vstory.
"""

from pathlib import Path
from zipfile import ZipFile, ZipInfo

LIBRARY = Path(__file__).parents[1]
# An archive, since DVC would take a loose dvc.yaml in a project's environment for a pipeline.
ARCHIVE = "project.zip"

_FILES = ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore")
_FOLDERS = ("stages", "storytellers", "docs")  # messages and params.yaml send users to docs/


def sources_in(folder: Path) -> dict[str, Path]:
    """The files below a folder by name, without what Python and editors leave there."""
    files = {f.relative_to(folder).as_posix(): f for f in folder.rglob("*") if f.is_file()}
    return {
        name: files[name]
        for name in sorted(files)
        if not name.endswith("~")
        and not any(part.startswith((".", "__pycache__")) for part in name.split("/"))
    }


def names_in_checkout() -> list[str]:
    inner = (f"{top}/{name}" for top in _FOLDERS for name in sources_in(LIBRARY.parent / top))
    return [*_FILES, *inner]


def _read_checkout() -> dict[str, bytes]:
    return {name: (LIBRARY.parent / name).read_bytes() for name in names_in_checkout()}


def pack(library: Path) -> None:
    with ZipFile(library / ARCHIVE, "w") as archive:
        for name, content in _read_checkout().items():
            archive.writestr(ZipInfo(name), content)


def read_project_files() -> dict[str, bytes]:
    """A built package has the archive; an editable install has the checkout around it."""
    if not (LIBRARY / ARCHIVE).is_file():
        return _read_checkout()
    with ZipFile(LIBRARY / ARCHIVE) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
