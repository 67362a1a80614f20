"""Bringing VIST's story-in-sequence files into the data set's folder."""

import filecmp
import logging
import re
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath

from vstory.core.errors import InputError
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.listing import split_named
from vstory.corpus.vist import VistReader, read_stories
from vstory.corpus.vwp import VwpReader
from vstory.fetch.saving import save

log = logging.getLogger(__name__)

_ENDING = "story-in-sequence.json"
_CURE = (
    "Get SIS-with-labels.tar.gz from visionandlanguage.net/VIST, and give it, "
    f"or its *.{_ENDING} files, with --sis."
)


def provide_sis_files(root: Path, given: list[Path]) -> None:
    """Copy what is `given`: SIS files, folders with them, or tar archives of them."""
    index = FolderIndex(root)
    if VwpReader(index).sources():
        raise InputError(f"{root}: holds VWP.", "Give VIST a folder of its own.")
    present = {_name(file).lower(): file for file in VistReader(index).sources()}
    if not present and not given:
        raise InputError(f"{root}: holds no *.{_ENDING} file.", _CURE)
    with tempfile.TemporaryDirectory() as scratch:
        new = []
        for number, source in enumerate(given):
            for file in _files_of(source, Path(scratch, str(number))):
                twin = present.setdefault(_name(file).lower(), file)
                if twin is file:
                    read_stories(file)  # a broken file is refused where it lies, not copied
                    new.append(file)
                elif not filecmp.cmp(twin, file, shallow=False):
                    raise InputError(
                        f"{source}: its {file.name} differs from {twin}.", "Keep only one of them."
                    )
        for file in new:
            save(root / "sis" / _name(file), file.read_bytes())
            log.info("Wrote %s.", root / "sis" / _name(file))


def _name(file: Path) -> str:
    """With the split in it, where only the file's folder gave that."""
    split = split_named(file.parent.name)
    named = split_named(*re.split(r"[\W_]", file.name))
    return file.name if named or not split else f"{split}.{file.name}"


def _files_of(source: Path, scratch: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.", "Check the path after --sis.")
    if source.is_dir():
        files = VistReader(FolderIndex(source)).sources()
    elif source.name.lower().endswith(_ENDING):
        files = [source]
    else:
        files = _unpack(source, scratch)
    if not files:
        raise InputError(f"{source}: holds no *.{_ENDING} file.", _CURE)
    return files


def _unpack(archive: Path, scratch: Path) -> list[Path]:
    files = []
    try:
        with tarfile.open(archive) as tar:
            for number, member in enumerate(tar):
                path = PurePosixPath(member.name)
                is_sis = path.name.lower().endswith(_ENDING) and not path.name.startswith(".")
                if is_sis and member.isfile() and (content := tar.extractfile(member)):
                    files.append(scratch / str(number) / _name(Path(path)))
                    save(files[-1], content.read())
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError(
            f"{archive}: is neither a *.{_ENDING} file nor a whole tar archive.", _CURE
        ) from None
    return files
