"""MovieNet's `annotation/<imdb_id>.json` files."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pydantic import PositiveFloat, ValidationError

from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.reading import read_json
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.records import Record

_CURE = "Give MovieNet's unpacked annotation folder, with files such as tt0264395.json."


class Body(NamedTuple):
    actor: str | None  # an IMDb person id, or None for someone whom MovieNet doesn't identify
    box: Box  # in shares of the frame's width and height


class _Region(Record):
    bbox: Box | None = None


class _Entry(Record):
    shot_idx: int
    img_idx: int
    resolution: tuple[PositiveFloat, PositiveFloat]
    body: _Region | None = None
    pid: str | None = None


class _File(Record):
    cast: list[_Entry] | None


def find_films(path: Path) -> dict[str, Path]:
    """Each film's file, by its IMDb id. MovieNet's `meta` folder has files of the same names."""
    files = [path] if path.is_file() else FolderIndex(path).documents(".json")
    files.sort(key=lambda file: file.parent.name == "annotation")
    films = {file.stem: file for file in files if re.fullmatch(r"tt\d+", file.stem)}
    if not films:
        raise InputError(f"{path}: holds no annotation of a film.", _CURE)
    return films


def read_bodies(file: Path) -> dict[tuple[int, int], list[Body]]:
    """The people in each frame that has any, by the number of its shot and its own."""
    try:
        cast = _File.model_validate(read_json(file)).cast
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise InputError(f"{file}, at {place}: {first['msg']}.", _CURE) from None
    frames = defaultdict(list)
    for entry in cast or ():
        if entry.body and entry.body.bbox:
            sides = zip(entry.body.bbox, entry.resolution * 2, strict=True)
            box = Box(*(pixels / whole for pixels, whole in sides)).clip(1, 1)
            actor = entry.pid if re.fullmatch(r"nm\d+", entry.pid or "") else None
            if box.area:
                frames[entry.shot_idx, entry.img_idx].append(Body(actor, box))
    return dict(frames)
