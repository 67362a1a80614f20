"""Choosing a data set's reader, and reading it."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vstory.core.components import load_class
from vstory.core.errors import InputError, listed, suggest
from vstory.data import appearances
from vstory.data.folder import FolderReader, passed_over
from vstory.data.listing import FolderIndex, Listing
from vstory.data.reader import Reader, gather
from vstory.data.vist import VistReader
from vstory.data.vwp import VwpReader

_READERS: dict[str, type[Reader]] = {"vwp": VwpReader, "vist": VistReader, "folder": FolderReader}


def reader_class(name: str, setting: str = "corpus.format") -> type[Reader]:
    """A built-in reader by its name, or any by `module:Class`."""
    if ":" in name:
        return load_class(name, Reader, setting)  # type: ignore[type-abstract]
    if name not in _READERS:
        cure = suggest(name, [*_READERS, "module:Class"])
        raise InputError(f"{setting}: there is no format '{name}'.", cure)
    return _READERS[name]


def make_reader(name: str, index: FolderIndex, settings: Mapping[str, Any]) -> Reader:
    kind = reader_class(name)
    try:
        return kind(index, kind.Settings(**settings))
    except ValidationError as error:
        first, keys = error.errors()[0], list(kind.Settings.model_fields)
        raise InputError(
            f"{'.'.join(map(str, ('corpus.settings', *first['loc'])))}: {first['msg']}.",
            f"The settings of {name} are: {listed(keys) or 'none'}.",
        ) from None


def recognise(index: FolderIndex, expected: str | None = None) -> str:
    """The name of the built-in layout that the folder has. A user's reader is taken on trust."""
    if expected and ":" in expected:
        return expected
    wanted = [reader_class(expected)] if expected else list(_READERS.values())
    if expected and wanted[0].benchmark and wanted[0](index).sources():
        return expected
    names = []
    for name, kind in _READERS.items():
        try:
            if kind(index).sources():
                names.append(name)
        except InputError:
            # Beside a user's own stories, an unreadable table is no part of the data set.
            if name == expected or not (expected or index.documents("story.txt")):
                raise
    if len(names) > 1 or all(kind.benchmark for kind in wanted):  # these have image folders too
        names = [name for name in names if _READERS[name].benchmark]
    cure = f"a folder with {', or '.join(kind.expects for kind in wanted)}."
    if not names:
        unread = "".join(f"\n{problem}" for problem in islice(passed_over(index.others), 3))
        raise InputError(
            f"{index.root}: holds no data set that vstory knows.{unread}", f"Give {cure}"
        )
    if len(names) > 1:
        raise InputError(
            f"{index.root}: holds both {' and '.join(names)}.", "Give the folder of one."
        )
    if expected not in (None, names[0]):
        problem = f"{index.root}: holds {names[0]}, not {expected}."
        raise InputError(problem, f"Use a {names[0]} preset, or give {cure}")
    return names[0]


def read_listing(
    root: Path, expected: str | None = None, settings: Mapping[str, Any] | None = None
) -> tuple[str, Listing]:
    """The format's name, and what its reader finds, with the labels beside it."""
    index = FolderIndex(root)
    name = recognise(index, expected)
    listing = gather(make_reader(name, index, settings or {}))
    if not listing.sequences and not listing.problems:
        raise InputError(f"{root}: {name} finds no record.", "Check the folder and the reader.")
    labels = [path for path in index.documents(".json") if path.name.lower() == appearances.FILE]
    if labels:
        appearances.add_appearances(listing, min(labels, key=lambda path: len(path.parts)))
    return name, listing
