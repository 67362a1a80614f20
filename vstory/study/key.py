"""The key: which system wrote what. It is all that a report needs besides the ratings."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from vstory.core.files import write_json
from vstory.study.documents import VERSION, read_document
from vstory.study.questions import Kind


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


class Key(BaseModel):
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

    @model_validator(mode="after")
    def _items_name_its_systems(self) -> Self:
        wanted, words = (2, "two") if self.kind == "pairwise" else (1, "one")
        for number, item in self.items.items():
            if not len(item.systems) == len({*item.systems} & {*self.systems}) == wanted:
                raise ValueError(f"item {number} does not name {words} of the study's systems")
        return self


def read_key(path: Path) -> Key:
    return read_document(path, "key", Key)


def write_key(path: Path, key: Key) -> None:
    write_json(path, {"version": VERSION, **key.model_dump(mode="json")})
