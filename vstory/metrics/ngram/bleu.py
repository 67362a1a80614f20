"""Corpus BLEU, with pycocoevalcap's smoothing and its closest reference length."""

import numpy as np

from vstory.metrics.ngram.counts import ORDERS, Ngrams

_TINY, _SMALL = 1e-15, 1e-9


def statistics(ngrams: Ngrams) -> np.ndarray:
    """[stories, 10]: matches per order, n-grams per order, length, and reference length."""
    stories = len(ngrams.lengths)
    matches = []
    for overlap in ngrams.orders:
        shared, kinds = overlap.shared.tocoo(), overlap.shared.shape[1]
        cells, cell_of = np.unique(
            ngrams.owner[shared.row] * kinds + shared.col, return_inverse=True
        )
        clipped = np.zeros(len(cells))
        np.maximum.at(clipped, cell_of, shared.data)
        matches.append(np.bincount(cells // kinds, clipped, stories))
    totals = [np.maximum(0, ngrams.lengths - order) for order in range(ORDERS)]
    gaps = np.abs(ngrams.reference_lengths - ngrams.lengths[ngrams.owner])
    nearest_first = np.lexsort((ngrams.reference_lengths, gaps, ngrams.owner))
    closest = nearest_first[np.searchsorted(ngrams.owner, np.arange(stories))]
    return np.column_stack([*matches, *totals, ngrams.lengths, ngrams.reference_lengths[closest]])


def value(order: int, sums: np.ndarray) -> np.ndarray:
    precisions = (sums[..., :order] + _TINY) / (sums[..., ORDERS : ORDERS + order] + _SMALL)
    ratio = (sums[..., -2] + _TINY) / (sums[..., -1] + _SMALL)
    return precisions.prod(-1) ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / ratio))
