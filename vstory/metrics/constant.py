"""A strong constant story: the training passages that together match most training n-grams."""

import math
from collections import Counter
from heapq import nlargest
from statistics import fmean, mode

from vstory.metrics.ngram.counts import ORDERS, Ngram, ngrams_of

_MOST_STORIES, _CANDIDATES, _ROUNDS = 5000, 300, 2


def _counts(text: str) -> Counter[Ngram]:
    words = text.split()
    return Counter(ngram for order in range(1, ORDERS + 1) for ngram in ngrams_of(words, order))


def best_constant(training: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Climbs, passage by passage, on an F-score of the n-grams shared with a training story."""
    training = training[:: len(training) // _MOST_STORIES + 1]
    texts = [" ".join(story) for story in training]
    # How many stories use an n-gram at least once, at least twice, and so on.
    uses = Counter((g, k) for text in texts for g, n in _counts(text).items() for k in range(n))
    usual_words, count = fmean(len(text.split()) for text in texts), mode(map(len, training))

    def fit(passages: list[str]) -> float:
        text, matches = " ".join(passages), [1e-9] * ORDERS
        for ngram, times in _counts(text).items():
            # Less one for the passage's own story, which would always match.
            matches[len(ngram) - 1] += sum(max(0, uses[ngram, k] - 1) for k in range(times))
        words = len(text.split()) + usual_words * len(passages) / count
        return math.prod(matches) ** (1 / ORDERS) / max(1, words)

    passages = dict.fromkeys(passage for story in training for passage in story)
    candidates = nlargest(_CANDIDATES, passages, key=lambda passage: fit([passage]))
    story: list[str] = []
    for turn in [*range(count)] * _ROUNDS:
        story = max(([*story[:turn], new, *story[turn + 1 :]] for new in candidates), key=fit)
    return tuple(story)
