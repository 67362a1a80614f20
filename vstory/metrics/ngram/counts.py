"""The n-grams of hypotheses and their references, as sparse counts that BLEU and CIDEr share."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
from scipy.sparse import csr_array

ORDERS = 4

Ngram = tuple[str, ...]


def ngrams_of(tokens: list[str], order: int) -> list[Ngram]:
    return list(zip(*(tokens[start:] for start in range(order)), strict=False))


@dataclass(frozen=True)
class Overlap:
    """One order's counts, with a column per distinct n-gram."""

    hypotheses: csr_array  # [stories, n-grams]
    references: csr_array  # [references, n-grams]
    shared: csr_array  # [references, n-grams]: the smaller of its count and its hypothesis's


@dataclass(frozen=True)
class Ngrams:
    orders: list[Overlap]
    owner: np.ndarray  # [references]: each one's story
    lengths: np.ndarray  # [stories]
    reference_lengths: np.ndarray  # [references]

    @classmethod
    def count(cls, hypotheses: list[str], references: list[list[str]]) -> "Ngrams":
        texts = [text.split() for text in chain(hypotheses, *references)]
        lengths = np.array([len(words) for words in texts])
        numbers: dict[str, int] = defaultdict(count().__next__)
        words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int64)
        text_of = np.repeat(np.arange(len(texts)), lengths)
        owner = np.repeat(np.arange(len(hypotheses)), [len(each) for each in references])

        orders = []
        starts, grams, distinct = np.arange(len(words)), words, len(numbers)
        words_left = lengths.cumsum()[text_of] - starts
        for order in range(ORDERS):
            if order:  # an n-gram is the (n-1)-gram at its start, and one more word
                fits = words_left[starts] > order
                starts = starts[fits]
                grams = _ranks(grams[fits] * len(numbers) + words[starts + order])
                distinct = grams.max(initial=-1) + 1
            cells = (np.ones(len(starts)), (text_of[starts], grams))
            counts = csr_array(cells, shape=(len(texts), max(1, distinct)))
            ours, theirs = counts[: len(hypotheses)], counts[len(hypotheses) :]
            orders.append(Overlap(ours, theirs, ours[owner].minimum(theirs)))
        return cls(orders, owner, lengths[: len(hypotheses)], lengths[len(hypotheses) :])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones."""
    bits = len(values).bit_length()
    if int(values.max(initial=0)).bit_length() + bits > 63:
        return np.unique(values, return_inverse=True)[1]
    # With each value's place in its low bits, a plain sort does for a far slower argsort.
    packed, ranks = np.sort(values << bits | np.arange(len(values))), np.empty_like(values)
    ranks[packed & (1 << bits) - 1] = (np.diff(packed >> bits, prepend=-1) > 0).cumsum() - 1
    return ranks
