"""CIDEr as pycocoevalcap computes it: the clipped, length-penalised CIDEr-D."""

import numpy as np

from vstory.metrics.ngram.counts import ORDERS, Ngrams

_SIGMA = 6


def per_story(ngrams: Ngrams) -> np.ndarray:
    stories, owner = len(ngrams.lengths), ngrams.owner
    cosines = np.zeros(len(owner))
    for overlap in ngrams.orders:
        cells, kinds = overlap.references.tocoo(), overlap.references.shape[1]
        seen = np.sort(owner[cells.row] * kinds + cells.col)
        once_per_story = seen[np.diff(seen, prepend=-1) > 0]
        frequency = np.bincount(once_per_story % kinds, minlength=kinds)
        weights = (np.log(stories) - np.log(np.maximum(1, frequency))) ** 2
        ours, theirs = (c.power(2) @ weights for c in (overlap.hypotheses, overlap.references))
        norms = np.sqrt(ours[owner] * theirs)
        cosines += (overlap.shared * overlap.references) @ weights / np.where(norms > 0, norms, 1)
    # The reference code measures length in bigrams.
    ours, theirs = (np.maximum(0, n - 1) for n in (ngrams.lengths, ngrams.reference_lengths))
    penalised = cosines * np.exp(-((ours[owner] - theirs) ** 2) / (2 * _SIGMA**2))
    return 10 / ORDERS * np.bincount(owner, penalised) / np.bincount(owner)
