"""A story's mentions, each tied to the character whom CM matches it with."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from vstory.core.assignment import everyone, pair_scores, presence
from vstory.text.mentions import Span, find_mentions
from vstory.text.normalise import tokenise

Piece = str | tuple[str, list[int]]  # plain text, or a mention with its characters' numbers


def mark_story(
    passages: Sequence[str], names: Sequence[str], shown: np.ndarray | None
) -> list[list[Piece]]:
    """Characters are numbered by `shown`'s columns, and those who match none count on from there.

    `shown` is V [images, characters], or None where nobody is known to be shown.
    """
    mentions = find_mentions(passages, names)
    numbers = {}
    if shown is not None and len(shown) <= len(passages):
        rows = mentions.passages()[: len(shown)]
        people, mentioned = everyone(rows), presence(rows)
        pairs = zip(
            *linear_sum_assignment(pair_scores(shown, mentioned), maximize=True), strict=True
        )
        numbers = {people[column]: int(slot) for slot, column in pairs if column < len(people)}
    spare = count(0 if shown is None else shown.shape[1])
    for person in everyone(mentions.passages()):
        if person not in numbers:
            numbers[person] = next(spare)
    return [_pieces(*p, numbers) for p in zip(passages, mentions.spans, strict=True)]


def _pieces(passage: str, spans: list[Span], numbers: dict[str, int]) -> list[Piece]:
    tokens = tokenise(passage)
    if "".join(tokens) != "".join(passage.split()):  # tokenising changed a character
        passage = " ".join(tokens)
    starts, end = [], 0
    for token in tokens:
        starts.append(passage.index(token, end))
        end = starts[-1] + len(token)
    pieces: list[Piece] = []
    end = 0
    for span in spans:
        start, last = starts[span.start], span.start + span.length - 1
        pieces.append(passage[end:start])
        end = starts[last] + len(tokens[last])
        pieces.append((passage[start:end], sorted({numbers[person] for person in span.people})))
    return [piece for piece in (*pieces, passage[end:]) if piece]
