"""Measures that need no reference. Each gives a story's (sum, count), so that stories add up."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection
from functools import cache
from itertools import combinations, pairwise
from math import comb
from statistics import fmean
from typing import Any

import numpy as np

from vstory.core.batching import batched
from vstory.data.prepare import without_punctuation
from vstory.metrics.base import BaseMetric, Entry, Evaluation, Metric, Statistics
from vstory.metrics.ngram.overlap import ngrams_of
from vstory.text.words import sentences

Share = tuple[float, float]

_SLICE = 4
_ORDERS = {f"distinct_{order}": order for order in (1, 2, 3)}


def words(text: str) -> list[str]:
    return without_punctuation(text.lower()).split()


def _overlap(first: Counter[str], second: Counter[str]) -> float:
    """RoViST's Jaccard index, which counts every pair of equal tokens, and so can exceed 1."""
    return sum(n * second[token] for token, n in first.items()) / max(1, len(first | second))


@cache
def _nltk_tokenizers() -> tuple[Any, Any]:
    """RoViST's tokenizers. Punkt's trained model is a download, so it gets a short list instead."""
    from nltk.tokenize import NLTKWordTokenizer
    from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

    known = PunktParameters()
    known.abbrev_types = set("mr mrs ms dr prof st jr sr vs u.s a.m p.m".split())
    return PunktSentenceTokenizer(known), NLTKWordTokenizer()


def non_redundancy(text: str) -> Share:
    """RoViST-NR: 1 - the mean overlap between sentences, and between a sentence's 4-word slices."""
    by_sentence, by_word = _nltk_tokenizers()
    return _non_redundancy([by_word.tokenize(part)[:-1] for part in by_sentence.tokenize(text)])


def _non_redundancy(bodies: list[list[str]]) -> Share:
    if len(bodies) < 2:
        return 0, 0
    # Each distinct sentence once, since a model in a loop writes thousands of the same.
    kinds = [(Counter(body), n) for body, n in Counter(map(tuple, bodies)).items()]
    between = sum(_overlap(a, b) * m * n for (a, m), (b, n) in combinations(kinds, 2))
    between += sum(_overlap(a, a) * comb(n, 2) for a, n in kinds)
    slices = (pairwise(map(Counter, batched(body, _SLICE))) for body in bodies)
    within = [_overlap(*pair) for pairs in slices for pair in pairs]
    return max(0, 1 - (between / comb(len(bodies), 2) + fmean(within or [0])) / 2), 1


def _parts(text: str, passages: Collection[str] | None) -> list[str]:
    """A story's passages, or its sentences if it comes as one text, without case or stops."""
    parts = map(" ".join, sentences(text)) if passages is None else passages
    return [" ".join(tokens) for tokens in map(words, parts) if tokens]


def _training_parts(evaluation: Evaluation) -> set[str]:
    """The training stories' passages, and their sentences."""
    return {
        part
        for story in evaluation.options.training
        for passages in {story.passages, None}
        for part in _parts(story.text, passages)
    }


class _StyleMetric(BaseMetric):
    """One column, from each story's (sum, count). A story blind to the pictures may do best."""

    must_beat_controls = False

    @abstractmethod
    def share(self, story: Entry, evaluation: Evaluation) -> Share: ...

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        return {
            name: {self.name: np.array([self.share(c.story, evaluation) for c in cases], float)}
            for name, cases in evaluation.systems.items()
        }


class NonRedundancy(_StyleMetric):
    name, heading = "non_redundancy", "NR"
    description = "RoViST-NR: how little a story's sentences repeat one another's words."

    def share(self, story: Entry, evaluation: Evaluation) -> Share:
        if evaluation.has_punctuation:
            return non_redundancy(story.text)
        _, by_word = _nltk_tokenizers()  # without stops, a passage stands for a sentence
        return _non_redundancy([by_word.tokenize(text) for text in story.passages or () if text])


class Repetition(_StyleMetric):
    name, heading = "repetition", "repeats"
    lower_is_better = True
    description = "The share of word trigrams that their story has used before."

    def share(self, story: Entry, evaluation: Evaluation) -> Share:
        trigrams = ngrams_of(words(story.text), 3)
        return len(trigrams) - len(set(trigrams)), len(trigrams)


class Length(_StyleMetric):
    name = "length"
    scale = 1

    def columns(self, protocol: str) -> dict[str, Metric]:
        return {self.name: self.column(self.name, "words", "Words per story.", has_best=False)}

    def share(self, story: Entry, evaluation: Evaluation) -> Share:
        return len(words(story.text)), 1


class Copied(_StyleMetric):
    name = "copied"
    lower_is_better = True
    description = "The share of passages that are in the training stories word for word."

    def share(self, story: Entry, evaluation: Evaluation) -> Share:
        training = evaluation.shared(_training_parts)
        parts = _parts(story.text if evaluation.has_punctuation else "", story.passages)
        return sum(part in training for part in parts), len(parts)

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        if evaluation.options.training:
            return super().statistics(evaluation)
        note = "The share of copied passages is left out: no training stories are known."
        evaluation.notes.append(note)
        return {}


class Distinct(BaseMetric):
    name = "distinct"
    must_beat_controls = False

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = "The share of distinct {}-grams among all that a system wrote."
        return {
            key: self.column(key, f"dist-{order}", about.format(order), adds_up=False)
            for key, order in _ORDERS.items()
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        """A system's distinct n-grams are shared out among its stories."""
        statistics: dict[str, Statistics] = {name: {} for name in evaluation.systems}
        for name, cases in evaluation.systems.items():
            texts = [words(case.story.text) for case in cases]
            for key, order in _ORDERS.items():
                stories = [ngrams_of(text, order) for text in texts]
                uses = Counter(ngram for story in stories for ngram in story)
                shares = [(sum(1 / uses[ngram] for ngram in s), len(s)) for s in stories]
                statistics[name][key] = np.array(shares, float)
        return statistics


STYLE_METRICS: tuple[type[BaseMetric], ...] = (NonRedundancy, Repetition, Distinct, Length, Copied)
