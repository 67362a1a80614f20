"""Reading stories in the layouts that the field publishes them in."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError
from vstory.core.files import require_version
from vstory.core.reading import Row, as_id, numbered_lines, parse_json, read_table, read_text
from vstory.text.normalise import normalise

VERSION = 1  # of our JSON Lines; a line that names no version has this one

# In order of precedence. In COCO's files `id` numbers the captions, and `image_id` is the key.
_IDS = ("image_id", "id", "story_id", "sequence_id", "album_id")
_TEXTS = ("passages", "segments", "story_text_normalized", "sep_story", "story", "text", "caption")
# One file may hold both sides. A field that names its side is read for that side alone.
_PREDICTIONS = ("prediction", "hypothesis", "generated")
_REFERENCES = ("references", "reference")
_FIELDS = (*_PREDICTIONS, *_REFERENCES, *_TEXTS)
_PASSAGE_COLUMN = re.compile(r"(?:passage|text|sentence|segment)_?(\d+)")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)  # as a spreadsheet shows VIST's albums
# A spreadsheet's quotes. Those that stand apart from the words are a tokenised story's own.
_QUOTED = re.compile(r'(?!" .* "$)"((?:[^"]|"")*)"')
_LAYOUTS = (
    'Use JSON Lines with {"id", "passages": [...]}, a CSV with id and story columns, '
    "or another layout from docs/scoring.md."
)


@dataclass(frozen=True)
class Entry:
    id: str
    text: str
    passages: tuple[str, ...] | None  # None if the story comes as one text
    place: str
    photos: tuple[str, ...] = ()
    may_repeat: bool = False  # the layout names albums, of which the first story counts
    original: "Entry | None" = None  # of a normalised story

    @property
    def as_written(self) -> "Entry":
        """The story with its capitals, by which CM finds names."""
        return self.original or self

    def normalised(self) -> "Entry":
        if self.passages is None:
            return replace(self, text=normalise(self.text), original=self.as_written)
        passages = tuple(map(normalise, self.passages))
        return replace(self, text=" ".join(passages), passages=passages, original=self.as_written)


class _Pairs(dict[str, Any]):
    """A JSON object that remembers repeated keys, which a dict would drop without a word."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_entries(path: Path, several: bool = False) -> list[Entry]:
    """With `several`, as for references, a list of texts under an id is as many stories."""
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        entries = _from_json(text, path, several)
    elif (rows := read_table(path, _is_header)) is not None:
        entries = [e for row in rows for e in _from_row(row, f"{path}, row {row.number}", several)]
    else:
        entries = [_from_tabs(line, f"{path}, line {n}") for n, line in numbered_lines(text)]
    if not entries:
        raise InputError(f"{path}: holds no story.", _LAYOUTS)
    return entries


def entries_of(stories: Iterable[tuple[Any, Any]], origin: str, several: bool) -> list[Entry]:
    entries = []
    for key, value in stories:
        place = f"{origin}, id {key}"
        unwrap = isinstance(value, list | tuple) and (several or len(value) == 1)
        entries += [_entry(key, story, place) for story in (value if unwrap else [value])]
    return entries


def _entry(key: Any, story: Any, place: str, **rest: Any) -> Entry:
    if isinstance(key, bool | Mapping | list) or key is None or not as_id(key):
        raise InputError(f"{place}: has no id.", _LAYOUTS)
    if _ROUNDED.fullmatch(as_id(key)):
        raise InputError(
            f"{place}: the id {key} has been rounded, as spreadsheets do to long numbers.",
            "Import the original file with the ids as text, and save it again.",
        )
    if isinstance(story, Mapping):
        story = story.get(_text_field(story, several=False))
    if isinstance(story, str) and "[SENT]" in story:
        story = [part.strip() for part in story.strip().removesuffix("[SENT]").split("[SENT]")]
    if isinstance(story, str):
        return Entry(as_id(key), story, None, place, **rest)
    if isinstance(story, list | tuple) and all(isinstance(passage, str) for passage in story):
        text = " ".join(passage for passage in story if passage)
        return Entry(as_id(key), text, tuple(story), place, **rest)
    raise InputError(f"{place}: the story is neither a text nor a list of texts.", _LAYOUTS)


def _from_json(text: str, path: Path, several: bool) -> list[Entry]:
    lines = list(numbered_lines(text))
    if _is_record(lines[0][1]):
        records = ((parse_json(line, path, n), f"{path}, line {n}") for n, line in lines)
    else:
        document = parse_json(text, path, object_pairs_hook=_Pairs)
        if isinstance(document, _Pairs):
            nested = document.get("output_stories", document.get("annotations"))
            if nested is None and not _has_id(document):
                return entries_of(document.pairs, str(path), several)
            document = nested if isinstance(nested, list) else [document]
        records = ((item, f"{path}, item {n}") for n, item in enumerate(document, start=1))
    return [entry for record in records for entry in _from_record(*record, several)]


def _text_field(names: Collection[str], several: bool) -> str | None:
    wanted = (*(_REFERENCES if several else _PREDICTIONS), *_TEXTS)
    return next((name for name in wanted if name in names), None)


def _has_id(names: Collection[str]) -> bool:
    return any(name in names for name in _IDS)


def _is_record(line: str) -> bool:
    try:
        value = json.loads(line, strict=False)
    except json.JSONDecodeError:
        return False
    return isinstance(value, dict) and (_has_id(value) or any(name in value for name in _FIELDS))


def _from_record(record: Any, place: str, several: bool) -> list[Entry]:
    if not isinstance(record, dict):
        is_sis = isinstance(record, list) and "photo_flickr_id" in str(record)
        cure = "For VIST's own files, give the folder that holds them." if is_sis else _LAYOUTS
        raise InputError(f"{place}: is no JSON object.", cure)
    require_version(place, record.get("version", VERSION), VERSION)
    name, field = next((n for n in _IDS if n in record), "id"), _text_field(record, several)
    story, photos = record.get(field), record.get("photo_sequence")
    return [
        _entry(
            record.get(name),
            each,
            place,
            photos=tuple(map(as_id, photos)) if isinstance(photos, list) else (),
            may_repeat=name == "album_id",
        )
        for each in (story if field in _REFERENCES and isinstance(story, list) else [story])
    ]


def _is_header(columns: Collection[str]) -> bool:
    return _has_id(columns) and any(c in _FIELDS or _PASSAGE_COLUMN.fullmatch(c) for c in columns)


def _from_row(row: Row, place: str, several: bool) -> list[Entry]:
    if row.overflows:
        raise InputError(f"{place}: more cells than the header has.", "Put the story in quotes.")
    record: dict[str, Any] = {name: row[name] for name in _IDS if name in row.cells}
    if field := _text_field(row.cells, several):
        record[field] = _list_or_text(row.cells[field])
    elif numbered := {int(m[1]): row[c] for c in row.cells if (m := _PASSAGE_COLUMN.fullmatch(c))}:
        record["passages"] = passages = [numbered[number] for number in sorted(numbered)]
        while passages and not passages[-1]:
            passages.pop()
    return _from_record(record, place, several)


def _list_or_text(cell: str) -> Any:
    """A cell may hold a list, as JSON or as pandas writes it."""
    if re.fullmatch(r"""\s*\[\s*(['"].*['"])?\s*\]\s*""", cell, re.DOTALL):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                return parse(cell.strip())
    return cell


def _from_tabs(line: str, place: str) -> Entry:
    cells = line.rstrip("\t").split("\t")
    if "\t" not in line:
        raise InputError(f"{place}: is in no layout that vstory knows.", _LAYOUTS)
    if len(cells) > 2:
        raise InputError(f"{place}: has more than an id and a story.", "Add a header: id, story.")
    story = "".join(cells[1:])
    if quoted := _QUOTED.fullmatch(story):
        story = quoted[1].replace('""', '"')
    return _entry(cells[0].strip('"'), story, place, may_repeat=True)
