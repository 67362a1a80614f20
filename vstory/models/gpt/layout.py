"""Where each feature and token stands in GPT-2's window.

A row is `G1 o o  G2 o  ...  G1 w w w  G2 w w ...`: every image's global feature and objects,
then every passage, opened by its image's global feature. Positions are given as rows of one pool:
all the batch's global features, then its objects, then its tokens.
"""

from dataclasses import dataclass
from itertools import accumulate

from vstory.core.batching import cut
from vstory.core.errors import InputError

NO_TARGET = -100
_LEAST_SHARE = 8


def most_images(window: int) -> int:
    return window // _LEAST_SHARE


@dataclass(frozen=True)
class Prefix:
    images: list[int]  # their places in the batch
    positions: list[int]
    room: list[int]  # how many tokens each passage has


def prefixes(lengths: tuple[int, ...], objects: tuple[int, ...], window: int) -> list[Prefix]:
    """Each image has an equal share of the window; its best objects take a quarter at most."""
    if max(lengths) > most_images(window):
        raise InputError(
            f"a sequence has {max(lengths)} images, but GPT-2 fits {most_images(window)}.",
            "Set gpt.context: sliding, or lower corpus.max_images.",
        )
    first_object = list(accumulate(objects, initial=len(objects)))
    rows = []
    for images in cut(list(range(len(objects))), lengths):
        share = window // len(images)
        positions, room = [], []
        for image in images:
            kept = min(objects[image], share // 4)
            positions += [image, *range(first_object[image], first_object[image] + kept)]
            room.append(share - 2 - kept)
        rows.append(Prefix(images, positions, room))
    return rows


def overflows(prefix: Prefix, tokens: list[list[int]], window: int) -> bool:
    return len(prefix.positions) + sum(1 + len(tokens[image]) for image in prefix.images) > window


def with_text(
    rows: list[Prefix], tokens: list[list[int]], first_token: int, end: int, window: int
) -> tuple[list[list[int]], list[list[int]]]:
    """Each row's positions, and the token that each position should predict."""
    starts = list(accumulate(map(len, tokens), initial=first_token))
    all_positions, all_targets = [], []
    for prefix in rows:
        positions, targets = list(prefix.positions), [NO_TARGET] * len(prefix.positions)
        too_long = overflows(prefix, tokens, window)
        for image, room in zip(prefix.images, prefix.room, strict=True):
            passage = tokens[image][:room] if too_long else tokens[image]
            positions += [image, *range(starts[image], starts[image] + len(passage))]
            targets += [*passage, end]
        all_positions.append(positions)
        all_targets.append(targets)
    return all_positions, all_targets
