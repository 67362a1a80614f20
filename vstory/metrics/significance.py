"""What a score, and a difference between two, is worth.

Stories from one film or album share frames and people, so they count as one cluster. Intervals
come from a bootstrap over clusters, with Student's correction where those are few. The test is
approximate randomisation: it swaps whole clusters between two systems, and scores them again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from vstory.metrics.catalogue import Metric, Statistics

Rows = dict[str, list[Statistics]]  # for each seed
Pair = tuple[str, str]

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
    p_holm: float | None = None  # corrected for the other comparisons in its metric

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
    sums: np.ndarray  # [clusters, k]: the statistics, averaged over the seeds
    metric: Metric

    def estimate(self) -> Estimate:
        value = float(self.seeds.mean())
        spread = float(self.seeds.std(ddof=1)) if len(self.seeds) > 1 else None
        if np.count_nonzero(self.sizes) < 2 or len(self.draws) < 2:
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
        rng, count = np.random.default_rng(0), len(self.draws)
        differ = (self.sums != other.sums).any(1)
        ours, theirs, same = self.sums[differ], other.sums[differ], self.sums[~differ].sum(0)

        def gaps(swapped: np.ndarray) -> np.ndarray:
            first, second = (
                self.metric.value(same + (1 - swapped) @ own + swapped @ others)
                for own, others in ((ours, theirs), (theirs, ours))
            )
            return first - second

        is_exact = len(ours) <= np.log2(count)
        swaps = _all_swaps(len(ours)) if is_exact else _random_swaps(len(ours), count, rng)
        chance = np.concatenate([gaps(each) for each in swaps])
        if np.ptp(self.seeds) or np.ptp(other.seeds):
            seeded = [side for side in (self, other) if len(side.seeds) > 1]
            chance, is_exact = _with_luck(np.resize(chance, count), seeded, rng), False
        # NaN, where a swap leaves one side no story, counts against the difference.
        extreme = int((~(np.abs(chance) < abs(gaps(np.zeros(len(ours)))) - 1e-9)).sum())
        p = extreme / len(chance) if is_exact else (1 + extreme) / (1 + count)
        return Difference(gap, p, self.metric.lower_is_better)


def _all_swaps(clusters: int) -> Iterator[np.ndarray]:
    yield np.arange(2**clusters)[:, None] >> np.arange(clusters) & 1


def _random_swaps(clusters: int, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    return (rng.integers(0, 2, (n, clusters), np.int8).astype(float) for n in _chunks(count))


def _with_luck(chance: np.ndarray, sides: list[Resampled], rng: np.random.Generator) -> np.ndarray:
    """The gaps that swapping makes, widened by those that the luck of a seed makes."""
    freedom = sum(len(side.seeds) - 1 for side in sides)
    weight = sum(1 / len(side.seeds) for side in sides) / freedom
    seeds = weight * sum(side.seeds.var() * len(side.seeds) for side in sides)
    # Seeds also differ story by story, which the swaps have already.
    apart = (side.draws - side.draws.mean(1, keepdims=True) for side in sides)
    noise = weight * sum(np.nanvar(each, axis=0).sum() for each in apart)
    # A few seeds give their variance only roughly. These are Satterthwaite's degrees of freedom,
    # with the seeds' share set high, since a variance that is low by chance lowers it too.
    high = seeds * (1 + 2 / freedom)
    share = high / (high + max(0, np.nanvar(chance) - noise))
    degrees, count = freedom / max(share, 1e-3) ** 2, len(chance)
    luck = rng.normal(0, max(0, seeds - noise) ** 0.5, count)
    return (chance + luck) / (rng.chisquare(degrees, count) / degrees) ** 0.5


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
        values = metric.value(sums.sum(0))
        return Resampled(values, metric.value(draws), sizes, sums.mean(1), metric)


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

    def compare_pairs(self, pairs: Iterable[Pair]) -> dict[Pair, dict[str, Difference]]:
        """`compare` for each pair, with Holm's correction over the pairs of each metric."""
        tests = {pair: self.compare(*pair) for pair in pairs}
        for name in self.metrics:
            ps = {k: p for k, t in tests.items() if name in t and (p := t[name].p) is not None}
            for pair, corrected in zip(ps, holm(list(ps.values())), strict=True):
                tests[pair][name] = replace(tests[pair][name], p_holm=corrected)
        return tests


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's corrected p-values, in the given order."""
    order, corrected = np.argsort(ps), np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.sort(ps) * np.arange(len(ps), 0, -1))
    return np.minimum(1, corrected).tolist()


def as_json(found: Any) -> Any:
    """Nested mappings of estimates or differences, as plain values."""
    if isinstance(found, Mapping):
        return {key: as_json(value) for key, value in found.items()}
    hidden = {"lower_is_better"} | ({"p_holm"} if getattr(found, "p_holm", 0) is None else set())
    return {key: value for key, value in vars(found).items() if key not in hidden}
