"""Which segments the decoder reads before each passage, by `gpt.context`.

With F for an image's features and P for its passage, a story of three images is read as:

    story     F1 F2 F3 P1 P2 P3
    sliding   F1 P1 F2 P2 F3 P3
    image     F1 P1  |  F2 P2  |  F3 P3

When a row is full, a new one starts with the latest passages that fit in half of it.
"""

import logging
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from vstory.core.batching import cut
from vstory.core.errors import InputError
from vstory.models.batches import Batch

log = logging.getLogger(__name__)


class Segment(NamedTuple):
    """Neighbouring positions of a row. `image` is an image's index in the batch."""

    kind: Literal["start", "features", "passage"]
    image: int


START = Segment("start", 0)  # opens each row with the language model's start token, if it has one


def most_images(window: int) -> int:
    """How many images a row may have, so that each gets eight positions."""
    return window // 8


class Layout:
    """The rows of one batch. Lists have an entry per image, unless they say otherwise."""

    def __init__(
        self,
        context: str,
        lengths: tuple[int, ...],
        local_counts: tuple[int, ...],
        window: int,
        start_size: int,
    ) -> None:
        """`lengths` is the number of images of each story, and `local_counts` of local features."""
        if context == "story" and max(lengths) > most_images(window):
            raise InputError(
                f"a sequence has {max(lengths)} images, but a row fits {most_images(window)}.",
                "Set gpt.context: sliding, or lower corpus.max_images.",
            )
        images = list(range(len(local_counts)))
        stories = [[image] for image in images] if context == "image" else cut(images, lengths)
        self._features_first = context == "story"
        self._size = window - start_size
        self._stories = [story for story in stories for _ in story]
        # The images whose features are all in view at once. They share the row equally.
        self._groups = self._stories if self._features_first else [[image] for image in images]
        shares = [self._size // len(group) for group in self._groups]
        self.numbers = [image - self._groups[image][0] for image in images]
        # The local features come best first, and take a quarter of an image's share at most.
        self.local_counts = [min(local_counts[image], shares[image] // 4) for image in images]
        self._shares = shares

    def rows(self, tokens: list[list[int]]) -> list[list[Segment]]:
        """Lay out every passage. A row goes on for as long as it is the next passage's context."""
        rows: list[list[Segment]] = []
        for image in range(len(tokens)):
            row = [*self.context(image, tokens), Segment("passage", image)]
            if rows and row[: len(rows[-1])] == rows[-1]:
                rows.pop()
            rows.append(row)
        return rows

    def feature_rows(self) -> list[list[Segment]]:
        """Lay out the features alone, with no text."""
        groups = [group for image, group in enumerate(self._groups) if image == group[0]]
        return [[START, *(Segment("features", image) for image in group)] for group in groups]

    def context(self, image: int, tokens: list[list[int]]) -> list[Segment]:
        """List what stands before that image's passage. `tokens` are the passages so far."""
        story = self._stories[image]
        first = story[0]  # the earliest image whose passage is still in view
        for current in range(story[0] + 1, image + 1):
            sizes = [self._block_size(earlier, tokens) for earlier in range(first, current + 1)]
            first = current - self._blocks_kept(sizes[:-1], sizes[-1], self._text_size(image))
        segments = [START]
        if self._features_first:
            segments += [Segment("features", other) for other in story]
            segments += [Segment("passage", earlier) for earlier in range(first, image)]
        else:
            for earlier in range(first, image):
                segments += [Segment("features", earlier), Segment("passage", earlier)]
            segments.append(Segment("features", image))
        return segments

    def max_new_tokens(self, image: int, tokens: list[list[int]]) -> int:
        """How many tokens may be written for that image, whose own `tokens` are still empty."""
        if self._features_first:
            return self._shares[image] - 2 - self.local_counts[image]
        in_view = {segment.image for segment in self.context(image, tokens) if segment != START}
        return self._size - sum(self._block_size(other, tokens) for other in in_view)

    def truncate(self, tokens: list[list[int]]) -> list[list[int]]:
        """Cut any passage that does not fit in a row even alone."""
        fitted = []
        for image, passage in enumerate(tokens):
            excess = self._block_size(image, tokens) - self._text_size(image)
            if excess > 0:
                log.warning("warning: a passage is cut by %d tokens to fit the decoder.", excess)
                passage = passage[:-excess]
            fitted.append(passage)
        return fitted

    def _block_size(self, image: int, tokens: list[list[int]]) -> int:
        """The positions that leave the view with this passage: its own, and maybe its features'."""
        features = 0 if self._features_first else 1 + self.local_counts[image]
        return features + 1 + len(tokens[image])

    def _text_size(self, image: int) -> int:
        """The positions of a row that are left for such blocks."""
        if not self._features_first:
            return self._size
        return self._size - sum(1 + self.local_counts[other] for other in self._stories[image])

    def _blocks_kept(self, sizes: list[int], needed: int, room: int) -> int:
        """Count the latest blocks that stay in view of a new one of the `needed` size."""
        if not self._features_first:  # a passage that is being written needs room to grow
            needed = max(needed, room // 4)
        if sum(sizes) <= room - needed:
            return len(sizes)
        return sum(total <= min(room - needed, room // 2) for total in accumulate(reversed(sizes)))


def split_at_random(batch: Batch, chance: float) -> tuple[int, ...]:
    """Give the lengths of the stories' parts, if each passage starts a new part with this chance.

    Without the text before it, a passage must be learnt from its image.
    """
    lengths: list[int] = []
    for length, seed in zip(batch.pictures.lengths, batch.pictures.seeds, strict=True):
        is_break = np.random.default_rng([*batch.draw, seed]).random(length - 1) < chance
        starts = [0, *np.flatnonzero(is_break) + 1]
        lengths += np.diff([*starts, length]).tolist()
    return tuple(lengths)
