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
                pairs = grams[fits] * len(numbers) + words[starts + order]
                kinds, grams = np.unique(pairs, return_inverse=True)
                distinct = len(kinds)
            cells = (np.ones(len(starts)), (text_of[starts], grams))
            counts = csr_array(cells, shape=(len(texts), max(1, distinct)))
            ours, theirs = counts[: len(hypotheses)], counts[len(hypotheses) :]
            orders.append(Overlap(ours, theirs, ours[owner].minimum(theirs)))
        return cls(orders, owner, lengths[: len(hypotheses)], lengths[len(hypotheses) :])
