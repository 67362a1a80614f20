"""What a score, and a difference between two, is worth: a paired bootstrap over clusters.

Stories from one film or album share frames and people, so they are resampled together. A test
set may then hold only a dozen clusters, where the plain bootstrap is too sure of itself. So the
intervals carry Student's correction, and the test is the wild bootstrap, which flips the sign of
each cluster's part in the difference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from vstory.metrics.catalogue import Metric, Statistics

Rows = dict[str, list[Statistics]]  # for each seed

LEVEL = 0.05
_DRAWS_AT_ONCE = 250


@dataclass(frozen=True)
class Estimate:
    value: float  # the mean over seeds
    low: float | None  # the 95% interval over the test stories
    high: float | None
    spread: float | None  # the standard deviation over seeds


@dataclass(frozen=True)
class Difference:
    value: float
    p: float | None  # two-sided
    lower_is_better: bool = False

    @property
    def is_gain(self) -> bool:
        """Whether the first side is significantly better."""
        is_better = self.value < 0 if self.lower_is_better else self.value > 0
        return is_better and self.p is not None and self.p < LEVEL


@dataclass(frozen=True)
class Resampled:
    """One metric of one system, on the test set and on each bootstrap draw from it."""

    seeds: np.ndarray
    draws: np.ndarray  # [draws, seeds]; NaN where a draw holds no story that counts
    sizes: np.ndarray  # per cluster: its stories that count
    parts: np.ndarray  # per cluster: its part in the value
    metric: Metric

    def estimate(self) -> Estimate:
        value = float(self.seeds.mean())
        spread = float(self.seeds.std(ddof=1)) if len(self.seeds) > 1 else None
        if np.count_nonzero(self.sizes) < 2:
            return Estimate(value, None, None, spread)
        # Kish's effective number: a few large films among small ones count as few.
        clusters = self.sizes.sum() ** 2 / (self.sizes**2).sum()
        tail = ndtr(stdtrit(clusters - 1, LEVEL / 2) * (clusters / (clusters - 1)) ** 0.5)
        low, high = np.nanquantile(self.draws.mean(1), [tail, 1 - tail]).tolist()
        return Estimate(value, low, high, spread)

    def minus(self, other: "Resampled") -> Difference:
        """The gap, against those that chance makes of the test stories and of the seeds."""
        gap = float(self.seeds.mean() - other.seeds.mean())
        if min(np.count_nonzero(side.sizes) for side in (self, other)) < 2:
            return Difference(gap, None)
        rng, parts, count = np.random.default_rng(0), self.parts - other.parts, len(self.draws)
        signs = (rng.integers(0, 2, (n, len(parts)), np.int8) * 2 - 1 for n in _chunks(count))
        chance = np.concatenate([each @ parts for each in signs])
        errors = [
            (v, len(side.seeds) - 1) for side in (self, other) if (v := side._seed_variance())
        ]
        if errors:
            variance = sum(part for part, _ in errors)
            chance += rng.normal(0, variance**0.5, count)
            # A few seeds give that variance only roughly: widen by Welch's degrees of freedom.
            freedom = chance.var() ** 2 / sum(part**2 / degrees for part, degrees in errors)
            chance /= (rng.chisquare(freedom, count) / freedom) ** 0.5
        p = (1 + int((np.abs(chance) >= abs(gap) - 1e-9).sum())) / (1 + count)
        return Difference(gap, p, self.metric.lower_is_better)

    def _seed_variance(self) -> float:
        """Of the mean over seeds, less the story-by-story noise that the bootstrap has already."""
        count = len(self.seeds)
        if count < 2:
            return 0
        apart = self.draws - self.draws.mean(1, keepdims=True)
        noise = np.nanvar(apart, axis=0).sum() / (count - 1)
        return max(0, self.seeds.var(ddof=1) - noise) / count


def _chunks(count: int) -> list[int]:
    return [min(_DRAWS_AT_ONCE, count - done) for done in range(0, count, _DRAWS_AT_ONCE)]


class Bootstrap:
    """One set of draws, shared by every system, so that their differences are paired."""

    def __init__(self, clusters: Sequence[str], resamples: int, seed: int = 0) -> None:
        names, self._cluster_of = np.unique(clusters, return_inverse=True)
        self._count = len(names)
        rng, even = np.random.default_rng(seed), np.full(self._count, 1 / self._count)
        self._draws = [
            rng.multinomial(self._count, even, n).astype(np.uint8) for n in _chunks(resamples)
        ]

    def resample(self, metric: Metric, seeds: Sequence[np.ndarray]) -> Resampled:
        """`seeds` holds each seed's statistics, [stories, k]."""
        by_story = np.stack(seeds, axis=1)
        sums = np.zeros((self._count, *by_story.shape[1:]))
        np.add.at(sums, self._cluster_of, by_story)
        draws = np.concatenate([np.tensordot(weights, sums, axes=1) for weights in self._draws])
        sizes = np.bincount(self._cluster_of, by_story.any(axis=(1, 2)) & metric.adds_up)
        values, shares = metric.value(sums.sum(0)), sizes / max(1, sizes.sum())
        # The jackknife's estimate. For a mean it is exact: the cluster's sum, over all stories.
        without = metric.value(sums.sum(0) - sums).mean(1)
        parts = values.mean() - (1 - shares) * without
        return Resampled(values, metric.value(draws), sizes, parts, metric)


class Summary:
    """Rows of systems, each over its seeds, with intervals and tests between any two."""

    def __init__(self, rows: Rows, metrics: dict[str, Metric], bootstrap: Bootstrap) -> None:
        self.metrics = metrics
        self._resampled = {
            row: {
                name: bootstrap.resample(metric, [seed[metric.source] for seed in seeds])
                for name, metric in metrics.items()
                if all(metric.source in seed and seed[metric.source].any() for seed in seeds)
            }
            for row, seeds in rows.items()
        }
        self.estimates: dict[str, dict[str, Estimate]] = {
            row: {name: each.estimate() for name, each in found.items()}
            for row, found in self._resampled.items()
        }
        scored = {name for found in self._resampled.values() for name in found}
        self.headings = {name: m.heading for name, m in metrics.items() if name in scored}

    def compare(self, first: str, second: str) -> dict[str, Difference]:
        """`first` minus `second`, in every metric that both have."""
        ours, theirs = self._resampled[first], self._resampled[second]
        return {name: ours[name].minus(theirs[name]) for name in ours if name in theirs}


def as_json(found: Any) -> Any:
    """Nested mappings of estimates or differences, as plain values."""
    if isinstance(found, Mapping):
        return {key: as_json(value) for key, value in found.items()}
    return {key: value for key, value in vars(found).items() if key != "lower_is_better"}
