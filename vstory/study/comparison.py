"""Tests and intervals for a study's figures. Both treat a film or album as one observation."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from vstory.metrics.catalogue import Metric
from vstory.metrics.significance import Bootstrap

FEWEST_SOURCES = 6  # five signs fall all one way, or all the other, once in 16 times
_RESAMPLES = 10_000
_MEAN = Metric("mean", "ratings", scale=1)

# From weights [draws, observations] to a value per draw, which is NaN where it is undefined.
Statistic = Callable[[np.ndarray], np.ndarray]


def interval(statistic: Statistic, sources: Sequence[str]) -> tuple[float, float] | None:
    """A 95% bootstrap interval, given each observation's film or album.

    None where resampling would claim too much: with few films, or if every draw comes out alike.
    """
    _, source_of, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_SOURCES:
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
    """Two-sided, from one value per sequence and system; None within a single film or album.

    The values are means over raters, so that more votes on a sequence never pass as more sequences.
    """
    if len(set(sources)) < 2:
        return None
    bootstrap = Bootstrap(sources, _RESAMPLES)
    one, other = (
        bootstrap.resample(_MEAN, [np.column_stack([values, np.ones(len(values))])])
        for values in (first, second)
    )
    return one.minus(other).p
