"""Reading the files that raters save, and holding them to the study's key."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from vstory.core.errors import InputError, counted
from vstory.study.documents import CURES, read_document
from vstory.study.key import Key
from vstory.study.questions import VOTES, question_names


class _Saved(BaseModel):
    study: str
    rater: str = Field(pattern=r"\S")
    ratings: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Rater:
    name: str
    file: Path
    # By item and question: 1, 0 or -1 for A, a tie or B; or the number of passages marked.
    answers: dict[str, dict[str, int]]

    def answers_to(self, question: str) -> dict[str, int]:
        return {item: given[question] for item, given in self.answers.items() if question in given}


def read_raters(paths: list[Path], key: Key) -> list[Rater]:
    """Every faulty file is named in one pass."""
    raters: dict[str, Rater] = {}
    faults: list[InputError] = []
    for path in paths:
        try:
            rater = _read_rater(path, key)
        except InputError as fault:
            faults.append(fault)
            continue
        first = raters.setdefault(unicodedata.normalize("NFKC", rater.name).lower(), rater)
        if first is not rater:
            faults.append(_twice(first, rater))
    if faults:
        *earlier, last = faults
        raise InputError("\n".join([*map(str, earlier), last.problem]), last.cure)
    if not any(rater.answers for rater in raters.values()):
        raise InputError(
            f"{', '.join(map(str, paths)) or 'there is only the key'}: nothing is rated.",
            "Give the files that the raters saved after rating.",
        )
    return [raters[name] for name in sorted(raters)]


def _twice(first: Rater, second: Rater) -> InputError:
    return InputError(
        f"{second.file}: rater {second.name!r}, with {counted(len(second.answers), 'item')}, "
        f"is also in {first.file}, with {len(first.answers)}.",
        'Give only the file that was saved last. If these are two people, change "rater" in one.',
    )


def _read_rater(path: Path, key: Key) -> Rater:
    saved = read_document(path, "ratings", _Saved)
    if saved.study != key.study:
        raise InputError(
            f"{path}: rates study {saved.study!r}, but the key is that of {key.study!r}.",
            "Leave the file out, or give the key that was made with its page.",
        )
    answers = {}
    for number, given in saved.ratings.items():
        try:
            if values := _values(given, number, key):
                answers[number] = values
        except ValueError as fault:
            raise InputError(f"{path}, item {number}: {fault}.", CURES["ratings"]) from None
    return Rater(" ".join(saved.rater.split()), path, answers)


def _values(given: dict[str, Any], number: str, key: Key) -> dict[str, int]:
    names = question_names(key.kind)
    if number not in key.items:
        raise ValueError(f"the study has only items 1 to {len(key.items)}")
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{unknown[0]!r} is none of {', '.join(names)}")
    if key.kind == "pairwise":
        return {name: _vote(name, vote) for name, vote in given.items()}
    return {name: _marks(name, given.get(name), key.items[number].passages) for name in names}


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
