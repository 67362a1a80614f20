"""Reading the files that raters save, and holding them to the study's key."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from vstory.core.errors import InputError, counted
from vstory.study.attention import is_passed
from vstory.study.documents import CURES, read_document
from vstory.study.key import Key
from vstory.study.questions import VOTES, question_names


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
    name: str
    batches: dict[int, Saved] = field(default_factory=dict)
    # By item and question: 1, 0 or -1 for A, a tie or B; or the number of passages marked.
    answers: dict[str, dict[str, int]] = field(default_factory=dict)
    checks: list[bool] = field(default_factory=list)  # whether each answered check was passed

    def answers_to(self, question: str) -> dict[str, int]:
        return {item: given[question] for item, given in self.answers.items() if question in given}

    def add(self, saved: Saved, path: Path, key: Key) -> None:
        self.batches[saved.batch] = saved
        for number, given in saved.ratings.items():
            try:
                values = _values(given, number, key, saved.batch)
            except ValueError as fault:
                raise InputError(f"{path}, item {number}: {fault}.", CURES["ratings"]) from None
            if not values or number in saved.unfinished:
                continue
            if number in key.items:
                self.answers[number] = values
            elif len(values) == len(question_names(key.kind)):
                self.checks.append(is_passed(key.checks[number], given))


def read_raters(paths: list[Path], key: Key) -> list[Rater]:
    """Joins the batches of each rater. Every faulty file is named in one pass."""
    raters: dict[str, Rater] = {}
    files: dict[tuple[str, int], Path] = {}
    faults: list[InputError] = []
    for path in paths:
        try:
            saved = _read_saved(path, key)
            name = " ".join(saved.rater.split())
            spelling = unicodedata.normalize("NFKC", name).lower()
            rater = raters.setdefault(spelling, Rater(name))
            if first := rater.batches.get(saved.batch):
                raise InputError(
                    f"{path}: rater {name!r}, with {counted(len(saved.ratings), 'item')}, "
                    f"is also in {files[spelling, saved.batch]}, with {len(first.ratings)}.",
                    "Give only the file that was saved last, or join the two by loading both into "
                    'the page. If these are two people, change "rater" in one.',
                )
            files[spelling, saved.batch] = path
            rater.add(saved, path, key)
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
    saved = read_document(path, "ratings", Saved)
    if saved.study != key.study:
        raise InputError(
            f"{path}: rates study {saved.study!r}, but the key is that of {key.study!r}.",
            "Leave the file out, or give the key that was made with its page.",
        )
    if saved.batch not in key.batches:
        raise InputError(f"{path}: the study has no batch {saved.batch}.", CURES["ratings"])
    return saved


def _values(given: dict[str, Any], number: str, key: Key, batch: int) -> dict[str, int]:
    names, screen = question_names(key.kind), key.items.get(number) or key.checks.get(number)
    if screen is None:
        raise ValueError(f"the study has only items 1 to {len(key.items) + len(key.checks)}")
    if screen.batch != batch:
        raise ValueError(f"it is in batch {screen.batch}, but the file is for batch {batch}")
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{unknown[0]!r} is none of {', '.join(names)}")
    if key.kind == "pairwise":
        return {name: _vote(name, vote) for name, vote in given.items()}
    return {name: _marks(name, given.get(name), screen.passages) for name in names}


def _vote(name: str, vote: Any) -> int:
    if not isinstance(vote, str) or vote not in VOTES:
        raise ValueError(f"{name} is {vote!r}, not one of {', '.join(VOTES)}")
    return VOTES[vote]


def _marks(name: str, marked: Any, passages: int) -> int:
    if marked is None:
        raise ValueError(f"{name} is missing")
    if not (
        isinstance(marked, list)
        and all(type(passage) is int and 1 <= passage <= passages for passage in marked)
        and len(set(marked)) == len(marked)
    ):
        raise ValueError(
            f"{name} is {marked!r}, not a list of distinct passages from 1 to {passages}"
        )
    return len(marked)
