"""A study's stored formats: the key, which says who wrote what, and the files that raters save."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, model_validator

from vstory.core.errors import InputError, counted
from vstory.core.files import write_json
from vstory.core.reading import parse_json, read_text
from vstory.data.records import parse_record

VERSION = 2  # it only adds fields to version 1, and each has a default

Kind = Literal["pairwise", "errors"]
Document = TypeVar("Document", bound=BaseModel)

VOTES = {"A": 1, "tie": 0, "B": -1}
QUESTIONS: dict[Kind, tuple[str, ...]] = {
    "pairwise": ("relevance", "coherence", "expressiveness"),
    "errors": ("too_few", "too_many", "wrong"),
}
_RESTORE_KEY = "Restore the key that `vstory study new` wrote beside the page."
_SAVE_AGAIN = "Ask the rater to open the page and press Save: their browser keeps the ratings."


class Item(BaseModel):
    """One screen of the page."""

    sequence: str
    source: str  # its film or album
    systems: tuple[str, ...]  # A and B, or the one whose story is marked
    passages: int = Field(ge=1)  # the rows shown
    batch: int = 1
    aligned: bool | None = None  # a passage stood beside each picture; version 1 doesn't say


class Check(BaseModel):
    """An attention check: a screen on which one passage says what to answer."""

    passages: int = Field(ge=1)
    batch: int
    expected: dict[str, str | list[int]]  # by question, as in a rater's file

    def is_passed(self, given: dict[str, Any]) -> bool:
        """Whether the rater did as asked. Marks on the story's other passages don't matter."""
        rows = {row for marks in self.expected.values() if isinstance(marks, list) for row in marks}
        if rows:
            given = {name: [row for row in marks if row in rows] for name, marks in given.items()}
        return given == self.expected


class Key(BaseModel):
    """All that a report needs besides the ratings."""

    study: str
    kind: Kind
    seed: int
    systems: tuple[str, ...]
    items: dict[str, Item] = Field(min_length=1)  # by their number in the study
    checks: dict[str, Check] = {}  # numbered along with the items
    raters_per_item: int | None = None

    @property
    def batches(self) -> list[int]:
        return sorted({item.batch for item in self.items.values()})

    def items_in(self, batch: int) -> set[str]:
        return {number for number, item in self.items.items() if item.batch == batch}

    @model_validator(mode="after")
    def _items_name_its_systems(self) -> Self:
        wanted, words = (2, "two") if self.kind == "pairwise" else (1, "one")
        for number, item in self.items.items():
            if not len(item.systems) == len({*item.systems} & {*self.systems}) == wanted:
                raise ValueError(f"item {number} does not name {words} of the study's systems")
        return self


class Saved(BaseModel):
    """One rater's file for one batch. Everything in it is keyed by the item's number."""

    study: str
    rater: str = Field(pattern=r"\S")
    ratings: dict[str, dict[str, Any]]
    batch: int = 1
    unfinished: list[str] = []  # marked, but Done was not pressed
    seconds: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    consent: str | None = None  # when it was given


@dataclass
class Rater:
    """One person's work, over all the batches that they rated."""

    name: str
    batches: dict[int, Saved] = field(default_factory=dict)
    # By item and question: 1, 0 or -1 for A, a tie or B; or the number of passages marked.
    answers: dict[str, dict[str, int]] = field(default_factory=dict)
    finished: set[str] = field(default_factory=set)  # the items with every question answered
    checks: list[bool] = field(default_factory=list)  # whether each check that was due was passed

    def answers_to(self, question: str) -> dict[str, int]:
        return {item: given[question] for item, given in self.answers.items() if question in given}

    def add(self, saved: Saved, path: Path, key: Key) -> None:
        self.batches[saved.batch] = saved
        for number, given in saved.ratings.items():
            try:
                values = _values(given, number, key, saved.batch)
            except ValueError as fault:
                raise InputError(f"{path}, item {number}: {fault}.", _SAVE_AGAIN) from None
            if values and number in key.items and number not in saved.unfinished:
                self.answers[number] = values
                if len(values) == len(QUESTIONS[key.kind]):
                    self.finished.add(number)
        self.checks += self._grade_checks(saved, key)

    def _grade_checks(self, saved: Saved, key: Key) -> list[bool]:
        """Whether each check was passed. One that was skipped is failed.

        A rater who stopped early is not held to the checks that they never reached, except for
        the page's first: without it, nothing shows that they were reading.
        """
        items, grades = key.items_in(saved.batch), []
        answered = [int(number) for number in items & self.answers.keys()]
        checks = sorted((n for n in key.checks if key.checks[n].batch == saved.batch), key=int)
        for number in checks:
            given = {} if number in saved.unfinished else saved.ratings.get(number, {})
            is_answered = len(given) == len(QUESTIONS[key.kind])
            is_due = answered and (
                number == checks[0] or int(number) < max(answered) or items <= self.finished
            )
            if is_answered or is_due:
                grades.append(key.checks[number].is_passed(given))
        return grades


def write_key(path: Path, key: Key) -> None:
    write_json(path, {"version": VERSION, **key.model_dump(mode="json")})


def read_key(path: Path) -> Key:
    return _read_document(path, Key, "key", "items", _RESTORE_KEY)


def read_raters(paths: list[Path], key: Key) -> list[Rater]:
    """Read the raters' files, and join the batches of each. Every faulty file is named at once."""
    raters: dict[str, Rater] = {}
    files: dict[tuple[str, int], Path] = {}
    faults: list[InputError] = []
    for path in paths:
        try:
            saved = _read_saved(path, key)
            name = " ".join(saved.rater.split())
            spelling = unicodedata.normalize("NFKC", name).lower()
            rater = raters.setdefault(spelling, Rater(name))
            first = rater.batches.get(saved.batch)
            if first is None:
                files[spelling, saved.batch] = path
                rater.add(saved, path, key)
            elif (first.ratings, {*first.unfinished}) != (saved.ratings, {*saved.unfinished}):
                raise InputError(
                    f"{path}: rater {name!r}, with {counted(len(saved.ratings), 'item')}, "
                    f"is also in {files[spelling, saved.batch]}, with {len(first.ratings)}.",
                    "Their answers differ. Give only the file that was saved last, or load both "
                    'into the page to join them. If these are two people, change "rater" in one.',
                )
        except InputError as fault:
            faults.append(fault)
    if faults:
        *earlier, last = faults
        raise InputError("\n".join([*map(str, earlier), last.problem]), last.cure)
    if not any(saved.ratings for rater in raters.values() for saved in rater.batches.values()):
        raise InputError(
            f"{', '.join(map(str, paths)) or 'there is only the key'}: nothing is rated.",
            "Give the files that the raters saved after rating.",
        )
    return [raters[name] for name in sorted(raters)]


def _read_saved(path: Path, key: Key) -> Saved:
    saved = _read_document(path, Saved, "ratings", "ratings", _SAVE_AGAIN)
    if saved.study != key.study:
        raise InputError(
            f"{path}: rates study {saved.study!r}, but the key is that of {key.study!r}.",
            "Leave the file out, or give the key that was made with its page.",
        )
    if saved.batch not in key.batches:
        raise InputError(f"{path}: the study has no batch {saved.batch}.", _SAVE_AGAIN)
    return saved


def _read_document(
    path: Path, model: type[Document], noun: str, main_field: str, cure: str
) -> Document:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
            raise InputError(f"{path}: {twice[0]!r} stands twice in one object.", cure)
        return dict(pairs)

    text = read_text(path)
    if text.lstrip().startswith("<"):
        raise InputError(f"{path}: is a web page, not a study's {noun}.", cure)
    try:
        document = parse_json(text, path, object_pairs_hook=without_repeats)
    except InputError as error:
        raise InputError(error.problem, cure) from None
    if not isinstance(document, dict) or main_field not in document:
        raise InputError(
            f"{path}: holds no study's {noun}.",
            "Give the key first, and then the files that the raters saved from the page.",
        )
    version = document.get("version")
    if not isinstance(version, int | float):
        raise InputError(f'{path}: has no number under "version".', cure)
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"{path}: has format version {version!r}, but this vstory reads 1 to {VERSION}.",
            "Upgrade vstory.",
        )
    return parse_record(model, document, path, cure)


def _values(given: dict[str, Any], number: str, key: Key, batch: int) -> dict[str, int]:
    """One screen's answers as numbers. Raises ValueError if they don't fit the key."""
    names, screen = QUESTIONS[key.kind], key.items.get(number) or key.checks.get(number)
    if screen is None:
        raise ValueError(f"the study has only items 1 to {len(key.items) + len(key.checks)}")
    if screen.batch != batch:
        raise ValueError(f"it is in batch {screen.batch}, but the file is for batch {batch}")
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{unknown[0]!r} is none of {', '.join(names)}")
    if key.kind == "pairwise":
        return {name: _vote(name, vote) for name, vote in given.items()}
    return {name: _count_marks(name, given.get(name), screen.passages) for name in names}


def _vote(name: str, vote: Any) -> int:
    if not isinstance(vote, str) or vote not in VOTES:
        raise ValueError(f"{name} is {vote!r}, not one of {', '.join(VOTES)}")
    return VOTES[vote]


def _count_marks(name: str, marks: Any, passages: int) -> int:
    if not (
        isinstance(marks, list)
        and all(type(passage) is int and 1 <= passage <= passages for passage in marks)
        and len(set(marks)) == len(marks)
    ):
        shown = "missing" if marks is None else repr(marks)
        raise ValueError(f"{name} is {shown}, not a list of distinct passages from 1 to {passages}")
    return len(marks)
