"""Reading stories from tables, JSON and JSON Lines, by a few rules that docs/scoring.md lists."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from vstory.core.errors import InputError
from vstory.core.files import require_version
from vstory.core.reading import as_id, numbered_lines, parse_json, read_table, read_text
from vstory.metrics.fields import CUT, IDS, Fields, Record, Wanted, get
from vstory.text.normalise import normalise, sentences
from vstory.text.raw_answers import clean

VERSION = 1  # of our JSON Lines; a line that names no version has this one

_MOST_WORDS, _LONGEST_ID = 50_000, 1000
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)  # as a spreadsheet shows VIST's albums
# A spreadsheet's quotes. Those that stand apart from the words are a tokenised story's own.
_QUOTED = re.compile(r'(?!" .* "$)"((?:[^"]|"")*)"')
_SEPARATOR = re.compile(r"\[se(?:nt|p)\]|<\|?se(?:nt|p)\|?>", re.IGNORECASE)
_LIST = re.compile(r"""\s*\[[\[\s]*(['"].*['"])?[\s,\]]*\]\s*""", re.DOTALL)
_LIST_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\])(\s+(?=['"\[]))?""")
_PHOTOS = re.compile(r"[^\W\d_]*\d[^\W_]*([\W_]+[^\W\d_]*\d[^\W_]*)+")  # such as 11_12_13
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
    album: str | None = None

    @property
    def as_written(self) -> "Entry":
        """The story with its capitals, by which CM finds names."""
        return self.original or self

    def cleaned(self) -> "Entry":
        """Without what a language model wrote around the story."""
        if self.passages is None:
            parts = clean(self.text)
            passages = tuple(parts) if len(parts) > 1 else None
        else:
            parts = [" ".join(clean(passage)) for passage in self.passages]
            passages = tuple(parts)
        return replace(self, text=" ".join(filter(None, parts)), passages=passages)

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


class _Item(NamedTuple):
    """A record, or a bare story under a key."""

    value: Any
    place: str
    key: str | None = None
    photos: str | None = None  # the inner key of {album: {photos: story}}


def read_entries(path: Path, wanted: Wanted | None = None) -> list[Entry]:
    """Every story in a file, in the file's order."""
    wanted = wanted or Wanted()
    items = _items(path, wanted)
    if isinstance(items, str):
        entries = [_from_tabs(line, f"{path}, line {n}") for n, line in numbered_lines(items)]
    else:
        entries = _entries(items, wanted)
    if not entries:
        raise InputError(f"{path}: holds no story.", _LAYOUTS)
    return entries


def entries_of(stories: Mapping[Any, Any], origin: str, wanted: Wanted) -> list[Entry]:
    """The stories of {id: story}."""
    return _entries(list(_keyed_items(stories.items(), origin)), wanted)


def _items(path: Path, wanted: Wanted) -> list[_Item] | str:
    """A file's records, or its text if that is an id, a tab and a story on each line."""
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        return list(_json_items(text, path, wanted))
    rows = read_table(path, lambda columns: wanted.is_header(list(columns)))
    if rows is None and text.lstrip("\r\n").partition("\n")[0].strip().count("\t") != 1:
        rows = read_table(path, lambda columns: _is_any_header(list(columns)))
    for row in (row for row in rows or () if row.overflows):
        fault = f"{path}, row {row.number}: more cells than the header has."
        raise InputError(fault, "Put the story in quotes.")
    return text if rows is None else [_Item(r.cells, f"{path}, row {r.number}") for r in rows]


def _is_any_header(columns: list[str]) -> bool:
    return len(columns) > 1 and all(re.fullmatch(r"([^\W\d][\w.:/]{0,40})?", c) for c in columns)


def _json_items(text: str, path: Path, wanted: Wanted) -> Iterator[_Item]:
    lines = list(numbered_lines(text))
    if len(lines) > 1 and _is_object(lines[0][1], path):
        yield from (_Item(parse_json(line, path, n), f"{path}, line {n}") for n, line in lines)
        return
    document = parse_json(text, path, object_pairs_hook=_Pairs)
    if isinstance(document, dict):
        document = _unwrapped(document, wanted)
    if isinstance(document, list):
        for number, item in enumerate(document, start=1):
            # VIST puts each annotation in a list of its own.
            is_wrapped = isinstance(item, list) and item and isinstance(item[0], dict)
            yield from (
                _Item(i, f"{path}, item {number}") for i in (item if is_wrapped else [item])
            )
    elif wanted.is_record(document):
        yield _Item(document, f"{path}, line {lines[0][0]}")
    else:
        yield from _keyed_items(document.pairs, str(path))


def _is_object(line: str, path: Path) -> bool:
    with suppress(InputError):
        return isinstance(parse_json(line, path), dict)
    return False


def _unwrapped(document: Record, wanted: Wanted) -> Any:
    """The stories of a JSON object that also holds other things, such as a team's name."""
    if any(isinstance(get(document, name), str | int) for name in (*IDS, *wanted.ids)):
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


def _keyed_items(pairs: Iterable[tuple[Any, Any]], origin: str) -> Iterator[_Item]:
    for key, value in pairs:
        place, key = f"{origin}, id {str(key)[: _LONGEST_ID // 10]}", _id(key, origin)
        if isinstance(value, Mapping) and value and all(_PHOTOS.fullmatch(str(k)) for k in value):
            for photos, story in value.items():
                yield _Item(story.strip() if isinstance(story, str) else story, place, key, photos)
        elif isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            yield from (_Item(record, place, key) for record in value)
        else:
            yield _Item(value, place, key)


def _entries(items: list[_Item], wanted: Wanted) -> list[Entry]:
    for item in items:
        if item.key is None and not isinstance(item.value, Mapping):
            raise InputError(f"{item.place}: is no JSON object.", _LAYOUTS)
    fields = None
    if records := [item for item in items if isinstance(item.value, Mapping)]:
        place, keyed = records[0].place, records[0].key is not None
        fields = Fields.choose([item.value for item in records], wanted, place, keyed)
    entries, orders = [], []
    for item in items:
        if fields and isinstance(item.value, Mapping):
            entries += (found := _from_record(item, fields))
            orders += [(item.value, found[0])] if fields.order and found else []
        else:
            rest = {"photos": (item.photos,), "may_repeat": True} if item.photos else {}
            entries += _stories(item.key, item.value, item.place, wanted.references, **rest)
    if fields and fields.order and len(orders) == len(entries):
        return _joined_rows(orders, fields.order)
    if fields and wanted.references and not fields.lists_stories:
        _refuse_doubtful_lists(entries, [item.value for item in records], fields)
    return entries


def _from_record(item: _Item, fields: Fields) -> list[Entry]:
    record, place = item.value, item.place
    if isinstance(version := record.get("version"), int):  # in a table it is the model's
        require_version(place, version, VERSION)
    name = next((name for name in fields.ids if get(record, name) is not None), None)
    key = _list_or_text(get(record, name)) if name else item.key
    given = [key] if isinstance(key, list) else [get(record, column) for column in fields.photos]
    listed = (value if isinstance(value, list) else [value] for value in map(_list_or_text, given))
    photos = tuple(as_id(p) for each in listed for p in each if p is not None and as_id(p))
    if photos and (key is None or isinstance(key, list)):
        key = "_".join(map(photo_id, photos))
    story = next(
        (found for field in fields.texts if (found := get(record, field)) is not None), None
    )
    if fields.passages:
        story = [str(record.get(column) or "").strip() for column in fields.passages]
        while story and not story[-1]:
            story.pop()
    album = None if record.get("album_id") is None else as_id(record["album_id"])
    rest = {"photos": photos, "album": album, "may_repeat": name == "album_id"}
    if fields.references:
        cells = filter(None, (get(record, column) for column in fields.references))
        return [entry for cell in cells for entry in _stories(key, cell, place, False, **rest)]
    if _is_cut(fields):
        return [_entry(key, _list_or_text(story), place, **rest)]
    return _stories(key, story, place, fields.lists_stories, **rest)


def _is_cut(fields: Fields) -> bool:
    return bool(fields.passages) or fields.texts[0] in CUT


def _stories(key: Any, value: Any, place: str, several: bool, **rest: Any) -> list[Entry]:
    """With `several`, a list of texts is as many stories. Otherwise it is one story's passages."""
    value = _list_or_text(value)
    unwrap = isinstance(value, list | tuple) and (several or len(value) == 1)
    return [_entry(key, story, place, **rest) for story in (value if unwrap else [value])]


def _entry(key: Any, story: Any, place: str, **rest: Any) -> Entry:
    key = _id(key, place)
    if isinstance(story, str) and _SEPARATOR.search(story):
        story = [part.strip() for part in _SEPARATOR.split(story)]
        story = story[:-1] if not story[-1] else story
    if isinstance(story, str):
        entry = Entry(key, story, None, place, **rest)
    elif isinstance(story, list | tuple) and all(isinstance(passage, str) for passage in story):
        entry = Entry(key, " ".join(filter(None, story)), tuple(story), place, **rest)
    else:
        raise InputError(f"{place}: the story is neither a text nor a list of texts.", _LAYOUTS)
    if len(entry.text) > _MOST_WORDS and len(entry.text.split(None, _MOST_WORDS)) > _MOST_WORDS:
        raise InputError(f"{place}: is over the limit of {_MOST_WORDS:,} words.", "Shorten it.")
    return entry


def _id(key: Any, place: str) -> str:
    if isinstance(key, bool | Mapping | list) or key is None or not (found := as_id(key)):
        raise InputError(f"{place}: has no id.", _LAYOUTS)
    if len(found) > _LONGEST_ID:
        fault = f"{place}: an id is over the limit of {_LONGEST_ID:,} characters."
        raise InputError(fault, "Shorten it, or name another field with --id-field.")
    if _ROUNDED.fullmatch(found):
        raise InputError(
            f"{place}: the id {key} has been rounded, as spreadsheets do to long numbers.",
            "Import the original file with the ids as text, and save it again.",
        )
    return found


def photo_id(photo: str) -> str:
    """The id of a photo that is given by its id, path or link."""
    if frame := re.search(r"(tt\d+).*/shot_(\d+)_img_(\d+)", photo):
        return "_".join(frame.groups())
    name = re.sub(r"\.[A-Za-z]{3,4}$", "", re.split(r"[/\\]", photo.partition("?")[0])[-1])
    return name.partition("_")[0] if "flickr.com/" in photo else name


def _joined_rows(rows: list[tuple[Record, Entry]], order: str) -> list[Entry]:
    """One story from a row per photo. The rows hold its passages, or each repeats all of it."""
    stories: dict[str, dict[int, tuple[Record, Entry]]] = defaultdict(dict)
    for record, entry in rows:
        number = as_id(record.get(order))
        if not re.fullmatch(r"\d{1,9}", number):
            raise InputError(f"{entry.place}: {order} is '{number}'.", "Number the photos from 0.")
        if stories[entry.id].setdefault(int(number), (record, entry))[1].text != entry.text:
            fault = f"{entry.place}: story {entry.id} has two texts for photo {number}."
            raise InputError(fault, "Keep one row per story and photo.")
    is_whole = all(
        len({entry.text for _, entry in each.values()}) == 1 for each in stories.values()
    )
    entries = []
    for each in stories.values():
        records, parts = zip(*(each[number] for number in sorted(each)), strict=True)
        if is_whole:
            entries.append(parts[0])
            continue
        if min(each) > 1 or max(each) - min(each) >= len(each):
            fault = (
                f"{parts[0].place}: story {parts[0].id} has rows for photos {sorted(each)} only."
            )
            raise InputError(fault, "Add the missing rows.")
        photos = tuple(as_id(r["photo_flickr_id"]) for r in records if r.get("photo_flickr_id"))
        passages = [part.text.strip() for part in parts]
        entries.append(
            _entry(parts[0].id, passages, parts[0].place, photos=photos, album=parts[0].album)
        )
    return entries


def _refuse_doubtful_lists(entries: list[Entry], records: list[Record], fields: Fields) -> None:
    """A list under `story` or `text` is passages, unless its texts are as long as stories."""
    if _is_cut(fields) or not isinstance(_list_or_text(get(records[0], fields.texts[0])), list):
        return
    lengths = [len(sentences(passage)) for e in entries[:100] for passage in e.passages or ()]
    if lengths and median(lengths) > 2:
        raise InputError(
            f"{entries[0].place}: the list in {fields.texts[0]} could be several references, or "
            "one story's passages.",
            f"For references, pass --reference-field {fields.texts[0]}. Else name it passages.",
        )


def _list_or_text(cell: Any) -> Any:
    """A text may hold a list: as JSON, as Python writes it, or as numpy does, without commas."""
    if isinstance(cell, str) and _LIST.fullmatch(cell):
        with_commas = _LIST_ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell.strip())
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                return parse(with_commas)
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
