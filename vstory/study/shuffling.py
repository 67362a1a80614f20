"""The order of a study's items, and their sides."""

from collections.abc import Sequence
from itertools import combinations
from random import SystemRandom

from vstory.study.questions import Kind

Showing = tuple[int, tuple[str, ...]]  # a sequence's place in the sample, and the systems shown

# Never seeded: a rater who guessed the seed could replay the draws and so rebuild the key.
chance = SystemRandom()


def shuffle(systems: Sequence[str], sequences: int, kind: Kind) -> list[Showing]:
    """In rounds that show each sequence once, so that a rater who stops early has seen most."""
    columns = [
        _balanced(group, sequences)
        for group in combinations(systems, 2 if kind == "pairwise" else 1)
    ]
    by_sequence = [chance.sample(row, len(row)) for row in zip(*columns, strict=True)]
    return [
        (place, by_sequence[place][turn])
        for turn in range(len(columns))
        for place in chance.sample(range(sequences), sequences)
    ]


def _balanced(group: tuple[str, ...], sequences: int) -> list[tuple[str, ...]]:
    """Each way round equally often. Chance decides the odd one."""
    return chance.sample([group, group[::-1]] * ((sequences + 1) // 2), sequences)
