"""A study's tests, intervals and measures of agreement. A film or album is one observation."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import correlation

import numpy as np
from scipy.special import ndtr, stdtrit

from vstory.metrics.base import Metric
from vstory.scoring.significance import FEWEST_CLUSTERS, Bootstrap

Answers = Sequence[int]
# From weights [draws, observations] to a value per draw, which is NaN where it is undefined.
Statistic = Callable[[np.ndarray], np.ndarray]


class UndefinedError(Exception):
    """Says why a statistic has no value."""


def interval(statistic: Statistic, sources: Sequence[str]) -> tuple[float, float] | None:
    """A 95% bootstrap interval, given each observation's film or album.

    None where resampling would claim too much: with few films, or if every draw comes out alike.
    """
    _, source_of, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_CLUSTERS:
        return None
    rng = np.random.default_rng(0)
    weights = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), 2000)
    # Few films make the plain percentiles too narrow, so widen them as the scorer does.
    films = sizes.sum() ** 2 / (sizes**2).sum()
    tail = ndtr(stdtrit(films - 1, 0.025) * (films / (films - 1)) ** 0.5)
    low, high = np.nanquantile(statistic(weights[:, source_of]), [tail, 1 - tail]).tolist()
    return None if np.isclose(low, high) else (low, high)


def mean_of(values: Sequence[float]) -> Statistic:
    return lambda weights: weights @ np.array(values) / weights.sum(1)


def paired_p(
    first: Sequence[float], second: Sequence[float], sources: Sequence[str]
) -> float | None:
    """The scorer's two-sided test, on one value per sequence. None within a single film or album.

    The values are means over raters, so that more votes on a sequence never pass as more sequences.
    """
    if len(set(sources)) < 2:
        return None
    bootstrap, mean = Bootstrap(sources, 10_000), Metric("mean", "ratings", scale=1)
    one, other = (
        bootstrap.resample(mean, [np.column_stack([values, np.ones(len(values))])])
        for values in (first, second)
    )
    return one.minus(other).p


def krippendorff_alpha(items: Sequence[Answers], interval_scale: bool) -> Statistic:
    """Alpha over items that each have two answers or more, from any raters."""
    values, counts = _tally(items)
    gaps = np.subtract.outer(values, values)
    distance = gaps**2 if interval_scale else gaps != 0  # [values, values]
    within = (counts @ distance * counts).sum(1) / (counts.sum(1) - 1)  # [items]

    def alpha(weights: np.ndarray) -> np.ndarray:
        totals = weights @ counts  # [draws, values]
        expected = (totals @ distance * totals).sum(1) / (totals.sum(1) - 1)
        return 1 - _ratio(weights @ within, expected)

    return alpha


def fleiss_kappa(items: Sequence[Answers]) -> Statistic:
    """Kappa over the same items. Each weighs the same, however many raters answered it."""
    _, counts = _tally(items)
    raters = counts.sum(1)
    disagreeing = 1 - (counts * (counts - 1)).sum(1) / (raters * (raters - 1))  # [items]

    def kappa(weights: np.ndarray) -> np.ndarray:
        shares = weights @ (counts / raters[:, None]) / weights.sum(1, keepdims=True)
        return 1 - _ratio(weights @ disagreeing / weights.sum(1), 1 - (shares**2).sum(1))

    return kappa


def cohen_kappa(first: Answers, second: Answers) -> float:
    _require_variety(list(zip(first, second, strict=True)))
    observed = sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
    chance = sum(n * second.count(answer) for answer, n in Counter(first).items()) / len(first) ** 2
    return (observed - chance) / (1 - chance)


def pearson_r(first: Answers, second: Answers) -> float:
    _require_variety(list(zip(first, second, strict=True)))
    if len(set(first)) == 1 or len(set(second)) == 1:
        raise UndefinedError("one rater's answer never varies")
    return correlation(first, second)


def _tally(items: Sequence[Answers]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct answers, and how often each item got each: [items, values]."""
    _require_variety(items)
    values = sorted({answer for answers in items for answer in answers})
    return np.array(values), np.array([[a.count(value) for value in values] for a in items], float)


def _ratio(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return observed / np.where(expected > 0, expected, np.nan)


def _require_variety(items: Sequence[Answers]) -> None:
    if len(items) < 2:
        raise UndefinedError("the raters have fewer than two items in common")
    if len({answer for answers in items for answer in answers}) == 1:
        raise UndefinedError("every answer is the same")
