"""Finding the fields of a file's records that hold the id, the photos and the story."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vstory.core.errors import InputError, listed

Record = Mapping[str, Any]

# In order of precedence. In COCO's files `id` numbers the captions, and `image_id` is the key.
IDS = ("image_id", "id", "story_id", "sequence_id", "album_id")
_CUT = ("passages", "segments", "sentences")  # a list under these names is always one story
_SINGLE = (*_CUT, "story_text_normalized", "sep_story", "story", "text")
_STORIES = (*_SINGLE, "stories", "caption", "captions")
# One file may hold both sides. A field that names its side is read for that side alone.
_PREDICTION = re.compile(r"(^|_)(pred(s|ict\w*)?|hyp(s|othes.s)?|generat\w+|outputs?)\d*(_|$)")
_REFERENCE = re.compile(r"(^|_)(ref|reference|target|gold|gt|ground_?truth|human)s?\d*(_|$)")
_REFERENCE_COLUMN = re.compile(r"ref(erence)?_?\d*")
_NO_STORY = re.compile(
    "prompt|question|instruction|input|title|description|reason|thinking|note|comment|original|"
    "anonymi|name|path|file|signature|config|date|time|_(at|by|id|dir|type|format)$"
)
_PHOTO = r"(?:photo|image|img|frame|link|url)"
_PHOTO_LIST = re.compile(rf"{_PHOTO}(s|_?(ids|urls|links|paths|files|sequence|list|id_list))")
_PHOTO_COLUMN = re.compile(rf"{_PHOTO}(?:_?(?:id|url|link|path))?_?(\d+)")
_PASSAGE_COLUMN = re.compile(r"(?:passage|text|sentence|segment)_?(\d+)")
_ORDER = re.compile(r"(\w+_)?(photo|image|frame|passage|sentence)_(order|position)")
_PROSE = re.compile(r"\w\s+\S+\s+\S+\s+\w|[^\0-\x7f]{8}")  # four words, or a script without spaces
_PROMPTERS = ("system", "developer", "user", "tool")
_SAMPLED = 50
_MOST_WORDS, _LONGEST_ID = 50_000, 1000
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)  # as a spreadsheet shows VIST's albums
# A spreadsheet's quotes. Those that stand apart from the words are a tokenised story's own.
_QUOTED = re.compile(r'(?!" .* "$)"((?:[^"]|"")*)"')
_SEPARATOR = re.compile(r"\[se(?:nt|p)\]|<\|?se(?:nt|p)\|?>", re.IGNORECASE)
_LIST = re.compile(r"""\s*\[[\[\s]*(['"].*['"])?[\s,\]]*\]\s*""", re.DOTALL)
_LIST_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\])(\s+(?=['"\[]))?""")


@dataclass(frozen=True)
class Wanted:
    """Which side to read, and the fields that the user named. A file needs one of each list."""

    references: bool = False
    ids: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    number_rows: bool = False  # where there are no ids

    def is_header(self, columns: Collection[str]) -> bool:
        """Whether a table's row is its header."""
        is_named = any(_plain(name) in columns for name in (*self.ids, *self.texts))
        is_known = any(map(_is_key, columns)) and any(map(_is_story, columns))
        return len(columns) > 1 and (is_named or is_known)

    def is_record(self, value: Record) -> bool:
        """Whether a JSON object has fields, rather than a story under each id."""
        is_named = any(value_at(value, name) is not None for name in (*self.ids, *self.texts))
        return is_named or any(n in (*IDS, *_STORIES) or (n.isalpha() and _side(n)) for n in value)


@dataclass(frozen=True)
class Fields:
    """The fields of one file."""

    ids: list[str]  # the first that a record has counts
    photos: list[str]  # one that holds a list, or numbered columns
    order: str | None  # the photo's position, in a file with a row per photo
    texts: list[str]  # the first that a record has counts, unless they are numbered columns
    are_columns: bool
    lists_stories: bool  # a list of texts is several references

    @property
    def is_cut(self) -> bool:
        """Whether a list of texts is surely one story's passages."""
        return (self.are_columns and not self.lists_stories) or self.texts[0] in _CUT

    def story(self, record: Record) -> Any:
        """What the record holds in the place of a story, which should be a text or a list."""
        cells = [value_at(record, name) for name in self.texts]
        if not self.are_columns:
            return list_or_text(next((cell for cell in cells if cell is not None), None))
        if self.lists_stories:
            return [list_or_text(cell) for cell in cells if cell]
        passages = [str(cell or "").strip() for cell in cells]
        while passages and not passages[-1]:
            passages.pop()
        return passages


def choose_fields(records: list[Record], wanted: Wanted, location: str, is_keyed: bool) -> Fields:
    """Find the fields, or say which the user must name. Keyed records stand under their ids."""
    shapes = {tuple(record): record for record in records}
    sample = [*records[:_SAMPLED], *list(shapes.values())[:_SAMPLED]]
    names = list(dict.fromkeys(name for record in sample for name in _paths(record)))
    option = "--reference-field" if wanted.references else "--text-field"

    def refusal(fault: str, cure: str) -> InputError:
        fields = f"Its fields are: {listed(names, 40) or 'none'}."
        return InputError(f"{location}: {fault}. {fields}", cure)

    def first_present(given: Sequence[str]) -> list[str]:
        spellings = (spelling for name in given for spelling in (name, _plain(name)))
        return [n for n in spellings if any(value_at(r, n) is not None for r in sample)][:1]

    ids = first_present(wanted.ids)
    if wanted.ids and not (ids or wanted.references or is_keyed):
        raise refusal(f"has no field {' or '.join(wanted.ids)}", "Name one with --id-field.")
    photos = [n for n in names if _PHOTO_LIST.fullmatch(n)][:1] or _numbered(names, _PHOTO_COLUMN)
    order = next(filter(_ORDER.fullmatch, names), None)
    if not (ids or is_keyed):
        ids = [name for name in (("story_id", *IDS) if order else IDS) if name in names]
    if not (ids or photos or is_keyed or wanted.number_rows):
        raise refusal(
            "has no id field that vstory knows",
            f"Call one id. Or name it with --id-field, and the story's with {option}. "
            "A file that holds both sides needs no ids if it is given as --references too.",
        )

    texts = first_present(wanted.texts)
    if wanted.texts and not texts:
        raise refusal(f"has no field {' or '.join(wanted.texts)}", f"Name one with {option}.")
    columns = [name for name in names if _REFERENCE_COLUMN.fullmatch(name)]
    stems = {name.rstrip("_0123456789") for name in columns}
    if wanted.references and not texts and len(columns) > 1 and len(stems) == 1:
        return Fields(ids, photos, order, columns, are_columns=True, lists_stories=True)
    if not texts:
        passages = _numbered(names, _PASSAGE_COLUMN)
        texts, rivals = _story_fields(sample, names, wanted.references, bool(passages))
        cure = f"Keep one, and call it story. Or name the right one with {option}."
        if not texts and not passages:
            raise refusal("has no story field that vstory knows", cure)
        if rivals:
            raise refusal(f"{' and '.join(rivals)} could each be the story", cure)
        if not texts:
            return Fields(ids, photos, order, passages, are_columns=True, lists_stories=False)
    singular = _CUT if wanted.texts else _SINGLE
    lists_stories = wanted.references and texts[0].rpartition(".")[2] not in singular
    return Fields(ids, photos, order, texts, are_columns=False, lists_stories=lists_stories)


def _story_fields(
    sample: Sequence[Record], names: list[str], references: bool, has_columns: bool
) -> tuple[list[str], list[str]]:
    """The fields that hold the story, and all candidates if they hold different texts."""
    texts = {name: [_text(value_at(record, name)) for record in sample] for name in names}
    prose = [name for name in names if any(map(_PROSE.search, texts[name]))]
    side = "references" if references else "predictions"
    sided = [
        n for n in names if _side(n) == side and any(type(r.get(n)) in (str, list) for r in sample)
    ]
    chosen = [name for name in sided if name in prose] or sided
    # A few words under a name such as `output` don't rule out a whole story under `text`.
    others = [] if set(chosen) & set(prose) else [name for name in prose if name in _STORIES]
    if not chosen:
        chosen = [name for name in _STORIES if name in names]
        others = [n for n in prose if not (_is_story(n) or _is_key(n) or _NO_STORY.search(n))]
    if not chosen:
        return [], ["the numbered columns", *others] if has_columns and others else []

    def letters(text: str) -> str:
        return re.sub(r"\[se(nt|p)\]|[\W_]", "", text.lower())

    def differs(name: str) -> bool:
        pairs = zip(texts[chosen[0]], texts[name], strict=True)
        return any(a and b and letters(a) != letters(b) for a, b in pairs)

    rivals = [name for name in (*chosen[1:], *others) if differs(name)]
    return chosen, rivals and [chosen[0], *rivals]


def value_at(record: Any, path: str) -> Any:
    """The value at a dotted path such as `choices.0.text`, or None."""
    if isinstance(record, Mapping) and path in record:
        return record[path]
    head, _, rest = re.sub(r"\[(-?\d+)\]", r".\1", path).partition(".")
    if isinstance(record, Mapping):
        value = record.get(head)
    elif not isinstance(record, list):
        return None
    elif re.fullmatch(r"-?\d{1,9}", head):
        value = record[int(head)] if -len(record) <= int(head) < len(record) else None
    else:  # a name after a list is looked up in each of its items, but not in a chat's prompts
        items = (item for item in record if value_at(item, "role") not in _PROMPTERS)
        return [inner for item in items if (inner := value_at(item, path)) is not None] or None
    return value_at(value, rest) if rest else value


def _paths(value: Any, prefix: str = "") -> Iterator[str]:
    """The dotted path of each field in a record."""
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            yield from _paths(inner, f"{prefix}{name}.")
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from _paths(value[0], f"{prefix}0.")
    elif prefix[:-1]:
        yield prefix[:-1]


def _plain(name: str) -> str:
    """A column's name as `read_table` spells it."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _side(name: str) -> str | None:
    """Which side a field holds, references or predictions, if its name says so."""
    name = _plain(name)
    if not name.isidentifier() or _NO_STORY.search(name):
        return None
    return "references" if _REFERENCE.search(name) else _PREDICTION.search(name) and "predictions"


def _is_key(name: str) -> bool:
    return name in IDS or bool(_PHOTO_LIST.fullmatch(name) or _PHOTO_COLUMN.fullmatch(name))


def _is_story(name: str) -> bool:
    return name in _STORIES or bool(_side(name) or _PASSAGE_COLUMN.fullmatch(name))


def _numbered(names: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    numbers = {name: int(match[1]) for name in names if (match := pattern.fullmatch(name))}
    return sorted(numbers, key=numbers.__getitem__)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return value if isinstance(value, str) else ""


def list_or_text(cell: Any) -> Any:
    """A text may hold a list: as JSON, as Python writes it, or as numpy does, without commas."""
    if isinstance(cell, str) and _LIST.fullmatch(cell):
        with_commas = _LIST_ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell.strip())
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                return parse(with_commas)
    return cell
