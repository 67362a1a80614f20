"""Reading stories from tables, JSON and JSON Lines, in the layouts that docs/scoring.md lists."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from vstory.core import reading
from vstory.core.errors import InputError
from vstory.core.files import require_version
from vstory.core.reading import as_id, numbered_lines, parse_json
from vstory.metrics.base import Entry
from vstory.scoring.fields import IDS, Fields, Record, Wanted, choose_fields, list_or_text, value_at
from vstory.text.words import sentences

VERSION = 1  # of our JSON Lines; a line that names no version has this one

_MOST_WORDS, _LONGEST_ID = 50_000, 1000
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)  # as a spreadsheet shows VIST's albums
# A spreadsheet's quotes. Those that stand apart from the words are a tokenised story's own.
_QUOTED = re.compile(r'(?!" .* "$)"((?:[^"]|"")*)"')
_SEPARATOR = re.compile(r"\[se(?:nt|p)\]|<\|?se(?:nt|p)\|?>", re.IGNORECASE)
_PHOTOS = re.compile(r"[^\W\d_]*\d[^\W_]*([\W_]+[^\W\d_]*\d[^\W_]*)+")  # such as 11_12_13
_LAYOUTS = (
    'Use JSON Lines with {"id", "passages": [...]}, a CSV with id and story columns, '
    "or another layout from docs/scoring.md."
)


class Item(NamedTuple):
    """A record, or a bare story under a key."""

    value: Any
    location: str
    key: str | None = None
    photos: str | None = None  # the inner key of {album: {photos: story}}


def read_entries(path: Path, wanted: Wanted | None = None) -> list[Entry]:
    """Read every story in a file, in the file's order."""
    wanted = wanted or Wanted()
    if (items := read_items(path, wanted)) is not None:
        entries = _entries(items, wanted)
    else:
        lines = numbered_lines(reading.read_text(path))
        entries = [_from_tabs(line, f"{path}, line {number}") for number, line in lines]
    if not entries:
        raise InputError(f"{path}: holds no story.", _LAYOUTS)
    return entries


def entries_of(stories: Mapping[Any, Any], origin: str, wanted: Wanted) -> list[Entry]:
    """The stories of {id: story}."""
    return _entries(list(_keyed_items(stories.items(), origin)), wanted)


def read_items(path: Path, wanted: Wanted) -> list[Item] | None:
    """A file's items. None for text that is neither JSON nor a table with a header."""
    is_text = not reading.is_binary_table(path)
    text = reading.read_text(path) if is_text else ""
    if text.lstrip().startswith(("{", "[")):
        return list(_json_items(text, path, wanted))
    rows = reading.read_table(path, wanted.is_header)
    if rows is None and text.lstrip("\r\n").partition("\n")[0].strip().count("\t") != 1:
        rows = reading.read_table(path, _is_any_header)
    if rows is None:
        return None if is_text else []
    if overflowing := [row.number for row in rows if row.overflows]:
        fault = f"{path}, row {overflowing[0]}: more cells than the header has."
        raise InputError(fault, "Put each text in quotes.")
    return [Item(row.cells, f"{path}, row {row.number}") for row in rows]


def _is_any_header(columns: Collection[str]) -> bool:
    return len(columns) > 1 and all(re.fullmatch(r"([^\W\d][\w.:/]{0,40})?", c) for c in columns)


class _Pairs(dict[str, Any]):
    """A JSON object that remembers repeated keys, which a dict would drop without a word."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _json_items(text: str, path: Path, wanted: Wanted) -> Iterator[Item]:
    lines = list(numbered_lines(text))
    if len(lines) > 1 and _is_object(lines[0][1], path):
        yield from (Item(parse_json(line, path, n), f"{path}, line {n}") for n, line in lines)
        return
    document = parse_json(text, path, object_pairs_hook=_Pairs)
    if isinstance(document, dict):
        document = _unwrapped(document, wanted)
    if isinstance(document, list):
        for number, item in enumerate(document, start=1):
            # VIST puts each annotation in a list of its own.
            is_wrapped = isinstance(item, list) and item and isinstance(item[0], dict)
            for record in item if is_wrapped else [item]:
                yield Item(record, f"{path}, item {number}")
    elif wanted.is_record(document):
        yield Item(document, f"{path}, line {lines[0][0]}")
    else:
        yield from _keyed_items(document.pairs, str(path))


def _is_object(line: str, path: Path) -> bool:
    with suppress(InputError):
        return isinstance(parse_json(line, path), dict)
    return False


def _unwrapped(document: Record, wanted: Wanted) -> Any:
    """The stories of a JSON object that also holds other things, such as a team's name."""
    if any(isinstance(value_at(document, name), str | int) for name in (*IDS, *wanted.ids)):
        return document
    side = "references" if wanted.references else "predictions"
    for name in ("output_stories", "annotations", side):
        if isinstance(document.get(name), list | dict):
            return document[name]
    tables = [
        value
        for name, value in document.items()
        if name.isidentifier() and isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return tables[0] if len(tables) == 1 else document


def _keyed_items(pairs: Iterable[tuple[Any, Any]], origin: str) -> Iterator[Item]:
    for key, value in pairs:
        location, key = f"{origin}, id {str(key)[: _LONGEST_ID // 10]}", _id(key, origin)
        if isinstance(value, Mapping) and value and all(_PHOTOS.fullmatch(str(k)) for k in value):
            for photos, story in value.items():
                stripped = story.strip() if isinstance(story, str) else story
                yield Item(stripped, location, key, photos)
        elif isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            yield from (Item(record, location, key) for record in value)
        else:
            yield Item(value, location, key)


def _entries(items: list[Item], wanted: Wanted) -> list[Entry]:
    records = [item for item in items if isinstance(item.value, Mapping)]
    fields = None
    if records:
        values, first = [item.value for item in records], records[0]
        fields = choose_fields(values, wanted, first.location, is_keyed=first.key is not None)
    entries: list[Entry] = []
    for number, item in enumerate(items, start=1):
        if fields and isinstance(item.value, Mapping):
            entries += _from_record(item, fields, number)
        elif item.key is None:
            raise InputError(f"{item.location}: is no JSON object.", _LAYOUTS)
        else:
            photos = (item.photos,) if item.photos else ()
            blank = Entry(item.key, "", None, item.location, photos, may_repeat=bool(photos))
            entries += _stories(blank, list_or_text(item.value), wanted.references)
    if fields and fields.order and len(records) == len(entries):
        return _joined_rows([item.value for item in records], entries, fields.order)
    if fields and wanted.references and not (fields.lists_stories or fields.is_cut):
        _refuse_doubtful_lists(entries, records[0].value, fields)
    return entries


def _from_record(item: Item, fields: Fields, number: int) -> list[Entry]:
    record, location = item.value, item.location
    if isinstance(version := record.get("version"), int):  # in a table it is the model's
        require_version(location, version, VERSION)
    id_field = next((name for name in fields.ids if value_at(record, name) is not None), None)
    key = list_or_text(value_at(record, id_field)) if id_field else item.key
    photos: list[str] = []
    for cell in [key] if isinstance(key, list) else (value_at(record, n) for n in fields.photos):
        value = list_or_text(cell)
        in_cell = value if isinstance(value, list) else [value]
        photos += [as_id(photo) for photo in in_cell if photo is not None and as_id(photo)]
    if photos and (key is None or isinstance(key, list)):
        key = "_".join(map(photo_id, photos))
    if key is None and not (fields.ids or fields.photos):
        key = f"row {number}"
    album, names = record.get("album_id"), record.get("names")
    names = names if isinstance(names, Mapping) else {}
    blank = Entry(
        id=_id(key, location),
        text="",
        passages=None,
        location=location,
        photos=tuple(photos),
        album=None if album is None else as_id(album),
        may_repeat=id_field == "album_id",
        names={placeholder: name for placeholder, name in names.items() if isinstance(name, str)},
    )
    if fields.is_cut:
        return [_filled(blank, fields.story(record))]
    return _stories(blank, fields.story(record), fields.lists_stories)


def _stories(blank: Entry, value: Any, several: bool) -> list[Entry]:
    """With `several`, a list of texts is as many stories. Otherwise it is one story's passages."""
    unwrap = isinstance(value, list | tuple) and (several or len(value) == 1)
    return [_filled(blank, story) for story in (value if unwrap else [value])]


def _filled(blank: Entry, story: Any) -> Entry:
    """The entry with this text, or these passages."""
    if isinstance(story, str) and _SEPARATOR.search(story):
        story = [part.strip() for part in _SEPARATOR.split(story)]
        story = story[:-1] if not story[-1] else story
    if isinstance(story, str):
        entry = replace(blank, text=story)
    elif isinstance(story, list | tuple) and all(isinstance(passage, str) for passage in story):
        entry = replace(blank, text=" ".join(filter(None, story)), passages=tuple(story))
    else:
        fault = f"{blank.location}: the story is neither a text nor a list of texts."
        raise InputError(fault, _LAYOUTS)
    if len(entry.text) > _MOST_WORDS and len(entry.text.split(None, _MOST_WORDS)) > _MOST_WORDS:
        fault = f"{blank.location}: is over the limit of {_MOST_WORDS:,} words."
        raise InputError(fault, "Shorten it.")
    return entry


def _id(key: Any, location: str) -> str:
    if isinstance(key, bool | Mapping | list) or key is None or not (text := as_id(key)):
        raise InputError(f"{location}: has no id.", _LAYOUTS)
    if len(text) > _LONGEST_ID:
        fault = f"{location}: an id is over the limit of {_LONGEST_ID:,} characters."
        raise InputError(fault, "Shorten it, or name another field with --id-field.")
    if _ROUNDED.fullmatch(text):
        raise InputError(
            f"{location}: the id {key} has been rounded, as spreadsheets do to long numbers.",
            "Import the original file with the ids as text, and save it again.",
        )
    return text


def photo_id(photo: str) -> str:
    """The id of a photo that is given by its id, path or link."""
    if frame := re.search(r"(tt\d+).*/shot_(\d+)_img_(\d+)", photo):
        return "_".join(frame.groups())
    name = re.sub(r"\.[A-Za-z]{3,4}$", "", re.split(r"[/\\]", photo.partition("?")[0])[-1])
    return name.partition("_")[0] if "flickr.com/" in photo else name


def _joined_rows(records: list[Record], rows: list[Entry], order: str) -> list[Entry]:
    """One story from a row per photo. The rows hold its passages, or each repeats all of it."""
    stories: dict[str, dict[int, Entry]] = defaultdict(dict)  # by id and position
    photos: dict[Entry, str] = {}
    for record, entry in zip(records, rows, strict=True):
        number = as_id(record.get(order))
        if not re.fullmatch(r"\d{1,9}", number):
            fault = f"{entry.location}: {order} is '{number}'."
            raise InputError(fault, "Number the photos from 0.")
        if stories[entry.id].setdefault(int(number), entry).text != entry.text:
            fault = f"{entry.location}: story {entry.id} has two texts for photo {number}."
            raise InputError(fault, "Keep one row per story and photo.")
        if photo := record.get("photo_flickr_id"):
            photos[entry] = as_id(photo)
    if all(len({part.text for part in story.values()}) == 1 for story in stories.values()):
        return [story[min(story)] for story in stories.values()]
    entries = []
    for key, story in stories.items():
        numbers = sorted(story)
        first, parts = story[numbers[0]], [story[number] for number in numbers]
        if numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers):
            fault = f"{first.location}: story {key} has rows for photos {numbers} only."
            raise InputError(fault, "Add the missing rows.")
        passages = [part.text.strip() for part in parts]
        shown = tuple(photos[part] for part in parts if part in photos)
        entries.append(_filled(replace(first, photos=shown, may_repeat=False), passages))
    return entries


def _refuse_doubtful_lists(entries: list[Entry], first: Record, fields: Fields) -> None:
    """A list under `story` or `text` is passages, unless its texts are as long as stories."""
    lengths = [len(sentences(passage)) for e in entries[:100] for passage in e.passages or ()]
    if isinstance(fields.story(first), list) and lengths and median(lengths) > 2:
        field = fields.texts[0]
        raise InputError(
            f"{entries[0].location}: the list in {field} could be several references, or "
            "one story's passages.",
            f"For references, pass --reference-field {field}. Else name it passages.",
        )


def _from_tabs(line: str, location: str) -> Entry:
    key, tab, story = line.partition("\t")
    story = story.rstrip("\t")
    if not tab or "\t" in story:
        raise InputError(f"{location}: is in no layout that vstory knows.", _LAYOUTS)
    if quoted := _QUOTED.fullmatch(story):
        story = quoted[1].replace('""', '"')
    return _filled(Entry(_id(key.strip('"'), location), "", None, location, may_repeat=True), story)
