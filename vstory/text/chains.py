"""Mentions from any coreference system's chains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from vstory.core.errors import InputError
from vstory.core.reading import read_json_lines
from vstory.text import lexicon
from vstory.text.mentions import Mentions
from vstory.text.names import Name, NameFinder

_SHAPE = (
    'Give each line "tokens", a list of tokens per passage, and "clusters", chains of '
    "[first, last] token positions counted from 0 over the story."
)


class _Line(BaseModel):
    tokens: list[list[str]] = Field(validation_alias=AliasChoices("tokens", "sentences"))
    clusters: list[list[tuple[int, int]]]


def _spelling(passages: Iterable[str]) -> tuple[str, ...]:
    """What survives any tokenizer: each passage's letters and digits."""
    texts = (text.replace("[SENT]", "").lower() for text in passages)
    spelt = ["".join(filter(str.isalnum, text)) for text in texts]
    while spelt and not spelt[-1]:
        spelt.pop()
    return tuple(spelt)


@dataclass(frozen=True)
class Chains:
    """Found by the story's own text, so that no story can get another's chains."""

    path: Path
    by_text: dict[tuple[str, ...], _Line]

    @classmethod
    def read(cls, path: Path) -> "Chains":
        lines = [_parse(value, f"{path}, line {number}") for number, value in read_json_lines(path)]
        return cls(path, {_spelling(map("".join, line.tokens)): line for line in lines})

    def mentions(self, passages: Sequence[str], characters: Sequence[str]) -> Mentions | None:
        spelling = _spelling(passages)
        line = self.by_text.get(spelling) if spelling else _Line(tokens=[], clusters=[])
        if line is None:
            return None
        return _people(line, characters, len(passages))


def _parse(value: Any, place: str) -> _Line:
    try:
        line = _Line.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{place}: {where}: {first['msg']}.", _SHAPE) from None
    length = sum(map(len, line.tokens))
    for span in (span for chain in line.clusters for span in chain):
        if not 0 <= span[0] <= span[1] < length:
            raise InputError(f"{place}: {list(span)} is outside its {length} tokens.", _SHAPE)
    return line


def _people(line: _Line, characters: Sequence[str], passages: int) -> Mentions:
    """A chain is a person's if a mention in it is a name alone, or else he, she or "the man".

    It is a group's if a mention in it is several names and nothing more, as "Tom and Ann" is.
    """
    tokens = [token for passage in line.tokens for token in passage]
    passage_of = [number for number, passage in enumerate(line.tokens) for _ in passage]
    names = _names(line.tokens, characters)
    singly: dict[int, set[str]] = defaultdict(set)
    together: dict[int, set[str]] = defaultdict(set)
    for place, name in names.items():  # a name that is used once is in no chain
        singly[passage_of[place]].add(name.key)
    for number, chain in enumerate(line.clusters):
        named = [_only_names(tokens, names, first, last) for first, last in chain]
        owners = {key for keys in named if len(keys) == 1 for key in keys}
        group = {key for keys in named if len(keys) > 1 for key in keys}
        if not owners and not group and any(_is_personal(tokens[a : b + 1]) for a, b in chain):
            owners = {f"(chain {number})"}
        for first, _ in chain:
            singly[passage_of[first]] |= owners
            together[passage_of[first]] |= group
    return Mentions(
        [singly[number] for number in range(passages)],
        [together[number] for number in range(passages)],
        frozenset(name.key for name in names.values() if name.listed),
    )


def _is_personal(mention: list[str]) -> bool:
    """A pronoun, or a phrase whose head, before any "of" or "in", is a word for a person."""
    words = [token.lower() for token in mention]
    head = list(takewhile(lambda word: word not in lexicon.FUNCTION_WORDS, words[1:]))[-1:]
    if "'s" in words[:-1]:  # "the man's car"
        head = words[-1:]
    if len(words) == 1:
        return words[0] in lexicon.PRONOUNS
    return any(word in lexicon.PERSON_NOUNS for word in head)


def _names(passages: list[list[str]], characters: Sequence[str]) -> dict[int, Name]:
    """By the position of their first token in the story."""
    finder = NameFinder(passages, characters)
    names, start = {}, 0
    for passage in passages:
        place = 0
        while place < len(passage):
            if name := finder.at(passage, place):
                names[start + place] = name
            place += name.length if name else 1
        start += len(passage)
    return names


def _only_names(tokens: list[str], names: dict[int, Name], first: int, last: int) -> set[str]:
    """The people whom a span names; nobody if it holds more, as "Tom's office" does."""
    found, place = set(), first
    while place <= last:
        if place in names:
            found.add(names[place].key)
        elif tokens[place] not in ("and", ",", "'s"):
            return set()
        place += names[place].length if place in names else 1
    return found
