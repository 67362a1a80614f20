"""A window that slides over a story of any length: `gpt.context: sliding`.

Each image and its passage form a block, `G o o G w w w`, and blocks follow one another. When less
than a quarter of the window is free, or the next block does not fit, a new window starts with the
latest blocks that fit in half of it. They are context there, and are not scored again.
"""

from itertools import accumulate

import numpy as np
from torch import Tensor, cat

from vstory.core.batching import cut
from vstory.models.batches import Batch
from vstory.models.gpt.layout import NO_TARGET
from vstory.models.gpt.writer import GptWriter

Rows = list[list[int]]


def blocks_kept(sizes: list[int], needed: int, window: int) -> int:
    """How many of the latest blocks stay in view of one that needs this many places."""
    free = window - max(needed, window // 4)
    if sum(sizes) <= free:
        return len(sizes)
    return sum(total <= min(free, window // 2) for total in accumulate(reversed(sizes)))


def broken_up(batch: Batch, dropout: float) -> tuple[int, ...]:
    """The lengths of the stories' parts, if each passage starts a new one with this chance.

    Without the text before it, a passage must be learnt from its image.
    """
    lengths: list[int] = []
    for length, seed in zip(batch.pictures.lengths, batch.pictures.seeds, strict=True):
        breaks = np.random.default_rng([*batch.draw, seed]).random(length - 1) < dropout
        lengths += np.diff([0, *np.flatnonzero(breaks) + 1, length]).tolist()
    return tuple(lengths)


def slide(blocks: Rows, targets: Rows, lengths: tuple[int, ...], window: int) -> tuple[Rows, Rows]:
    """Join each sequence's blocks, and their targets, into windows."""
    all_positions: Rows = []
    all_targets: Rows = []
    for story in cut(list(zip(blocks, targets, strict=True)), lengths):
        seen: Rows = []
        for block, wanted in story:
            kept = blocks_kept(list(map(len, seen)), len(block), window)
            if not seen or kept < len(seen):
                seen = seen[len(seen) - kept :]
                all_positions.append([position for each in seen for position in each])
                all_targets.append([NO_TARGET] * len(all_positions[-1]))
            seen.append(block)
            all_positions[-1] += block
            all_targets[-1] += wanted
    return all_positions, all_targets


class SlidingWriter(GptWriter):
    """Keeps its keys and values from passage to passage, and reads again only when it slides."""

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        if not turn:
            self._seen: list[list[Tensor]] = [[] for _ in before]
        openings = {}
        for row, (prefix, _) in self._start_turn(turn).items():
            openings[row] = self._pool[self._index([*prefix.positions, prefix.images[0]])]
            self._advance(row, turn, before[row], openings[row])
        logits = self._pool.new_zeros(len(before), self._decoder.config.vocab_size)
        for place in range(max(map(len, openings.values()))):
            rows = [row for row, opening in openings.items() if place < len(opening)]
            inputs = cat([openings[row][place : place + 1] for row in rows])
            logits[self._index(rows)] = self._read_next(inputs, rows)
        return logits

    def room(self, turn: int) -> list[int]:
        return [self._decoder.config.n_positions - length for length in self._lengths]

    def _advance(self, row: int, turn: int, passage: list[int], opening: Tensor) -> None:
        """Finish the row's last block with `passage`, slide if need be, and start the next."""
        seen = self._seen[row]
        if turn:
            image = self._turns[row][turn - 1][0].images[0]
            seen[-1] = cat([seen[-1], self._decoder.wte(self._index(passage)) + self._marks[image]])
        kept = blocks_kept(list(map(len, seen)), len(opening), self._decoder.config.n_positions)
        if kept < len(seen):
            del seen[: len(seen) - kept]
            self._lengths[row] = 0
            if seen:
                self._read_first(cat(seen), [sum(map(len, seen))], [row])
        seen.append(opening)
