"""Choosing the fields of a table or JSON file that hold each story and say what it is about."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vstory.core.errors import InputError, listed

Record = Mapping[str, Any]

# In order of precedence. In COCO's files `id` numbers the captions, and `image_id` is the key.
IDS = ("image_id", "id", "story_id", "sequence_id", "album_id")
CUT = ("passages", "segments", "sentences")  # a list under these names is always one story
_SINGLE = (*CUT, "story_text_normalized", "sep_story", "story", "text")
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


@dataclass(frozen=True)
class Wanted:
    """Which side to read, and the fields that the user named. A file needs one of each list."""

    references: bool = False
    ids: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()

    def is_header(self, columns: Sequence[str]) -> bool:
        """Whether a table's row is its header."""
        given = any(_plain(name) in columns for name in (*self.ids, *self.texts))
        is_keyed = any(map(_is_key, columns))
        return len(columns) > 1 and (given or (is_keyed and any(map(_is_story, columns))))

    def is_record(self, value: Record) -> bool:
        """Whether a JSON object has fields, rather than a story under each id."""
        given = any(get(value, name) is not None for name in (*self.ids, *self.texts))
        return given or any(n in (*IDS, *_STORIES) or (n.isalpha() and _side(n)) for n in value)


@dataclass(frozen=True)
class Fields:
    """The fields of one file."""

    ids: list[str]  # the first that a record has counts
    texts: list[str]  # likewise. They agree wherever a record has several
    passages: list[str]  # numbered columns, where there is no field for the whole story
    references: list[str]  # numbered columns that hold a whole story each
    photos: list[str]  # one that holds a list, or numbered columns
    order: str | None  # the photo's place, in a file with a row per photo
    lists_stories: bool  # a list of texts is several references

    @classmethod
    def choose(cls, records: Sequence[Record], wanted: Wanted, place: str, keyed: bool) -> "Fields":
        """`keyed` records stand under their ids, and need no field for them."""
        shapes = {tuple(record): record for record in records}
        sample = [*records[:_SAMPLED], *list(shapes.values())[:_SAMPLED]]
        names = list(dict.fromkeys(name for record in sample for name in _paths(record)))

        def refusal(fault: str, option: str) -> InputError:
            found = f"Its fields are: {listed(names, 40) or 'none'}"
            return InputError(f"{place}: {fault}. {found}.", f"Name the right one with {option}.")

        def present(given: Sequence[str]) -> list[str]:
            both = (name for each in given for name in (each, _plain(each)))
            return [name for name in both if any(get(r, name) is not None for r in sample)][:1]

        ids = present(wanted.ids)
        if wanted.ids and not (ids or wanted.references or keyed):
            raise refusal(f"has no field {' or '.join(wanted.ids)}", "--id-field")
        lists = [name for name in names if _PHOTO_LIST.fullmatch(name)]
        photos = lists[:1] or _numbered(names, _PHOTO_COLUMN)
        order = next(filter(_ORDER.fullmatch, names), None)
        known = ("story_id", *IDS) if order else IDS
        ids = ids or [name for name in known if name in names and not keyed]
        option = "--reference-field" if wanted.references else "--text-field"
        if not (ids or photos or keyed):
            raise refusal(
                "has no id field that vstory knows", f"--id-field, and the story's with {option}"
            )
        texts, passages = present(wanted.texts), _numbered(names, _PASSAGE_COLUMN)
        if wanted.texts and not texts:
            raise refusal(f"has no field {' or '.join(wanted.texts)}", option)
        columns = [name for name in names if _REFERENCE_COLUMN.fullmatch(name)]
        stems = {name.rstrip("_0123456789") for name in columns}
        if wanted.references and not texts and len(columns) > 1 and len(stems) == 1:
            return cls(ids, [], [], columns, photos, order, True)
        if not texts:
            texts, rivals = _story_fields(sample, names, wanted.references, bool(passages))
            if not texts and not passages:
                raise refusal("has no story field that vstory knows", option)
            if rivals:
                raise refusal(f"{' and '.join(rivals)} could each be the story", option)
        last = texts[0].rpartition(".")[2] if texts else CUT[0]
        is_plural = bool(wanted.texts) or last not in _SINGLE
        several = wanted.references and is_plural and last not in CUT
        return cls(ids, texts, [] if texts else passages, [], photos, order, several)


def get(record: Any, path: str) -> Any:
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
        items = (item for item in record if get(item, "role") not in _PROMPTERS)
        return [found for item in items if (found := get(item, path)) is not None] or None
    return get(value, rest) if rest else value


def _paths(value: Any, prefix: str = "") -> Iterator[str]:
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


def _story_fields(
    sample: Sequence[Record], names: list[str], references: bool, has_columns: bool
) -> tuple[list[str], list[str]]:
    """The fields that hold the story, and all candidates if they hold different texts."""
    texts = {name: [_text(get(record, name)) for record in sample] for name in names}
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
