"""A story's mentions, each tied to the character whom CM matches it with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from vstory.core.assignment import best_assignment, everyone, namesakes, presence
from vstory.text.mentions import Span, find_mentions
from vstory.text.normalise import token_spans

Piece = str | tuple[str, list[int]]  # plain text, or a mention with its characters' numbers


@dataclass(frozen=True)
class MarkedStory:
    passages: list[list[Piece]]
    against_names: list[tuple[str, int]]  # where CM overrules a name: the words, and their number


def mark_story(
    passages: Sequence[str], cast: Sequence[str | None], shown: np.ndarray | None
) -> MarkedStory:
    """Number people by their place in `cast`. Those who match nobody count on from its end.

    `shown` is V [images, the first characters of `cast`], or None if CM doesn't apply. `cast` has
    None for a character without a name.
    """
    mentions = find_mentions(passages, [name for name in cast if name])
    people = everyone(mentions.passages())
    numbers: dict[str, int] = {}
    visible = 0 if shown is None else shown.shape[1]
    if shown is not None:
        rows = mentions.passages()[: len(shown)]
        same_name = namesakes(cast[:visible], everyone(rows))
        pairs = zip(*best_assignment(shown, presence(rows), same_name), strict=True)
        numbers = {people[column]: int(character) for character, column in pairs}
    spare = count(len(cast))
    for person in people:
        if person not in numbers:
            numbers[person] = (
                cast.index(person, visible) if person in cast[visible:] else next(spare)
            )
    marked = [_pieces(*each, numbers) for each in zip(passages, mentions.spans, strict=True)]
    return MarkedStory(marked, _against_names(marked, numbers, cast))


def _against_names(
    passages: list[list[Piece]], numbers: dict[str, int], cast: Sequence[str | None]
) -> list[tuple[str, int]]:
    """Cast names that went to someone else, and the people who took their characters."""
    matched = dict(enumerate(cast))
    moved = {p for p, number in numbers.items() if p in cast and matched.get(number) != p}
    mentions = [piece for passage in passages for piece in passage if not isinstance(piece, str)]
    first_words = {own[0]: words for words, own in reversed(mentions) if len(own) == 1}
    return [
        (person if person in cast else first_words[number], number)
        for person, number in numbers.items()
        if person in moved or matched.get(number) in moved
    ]


def _pieces(passage: str, spans: list[Span], numbers: dict[str, int]) -> list[Piece]:
    tokens = token_spans(passage) if spans else []
    pieces: list[Piece] = []
    end = 0
    for span in spans:
        start = max(end, tokens[span.start][0])
        pieces.append(passage[end:start])
        end = tokens[span.start + span.length - 1][1]
        pieces.append((passage[start:end], sorted({numbers[person] for person in span.people})))
    return [piece for piece in (*pieces, passage[end:]) if piece]
