"""Intervals for a score, and paired tests for the difference between two.

Stories from one film or album share frames and people, so they count as one cluster. Intervals
come from a bootstrap over clusters, with Student's correction where those are few. The test is
approximate randomisation: it swaps whole clusters between two systems, and scores them again.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from vstory.core.errors import listed
from vstory.metrics.base import Metric, Statistics

Rows = dict[str, list[Statistics]]  # for each seed
Pair = tuple[str, str]

LEVEL = 0.05
FEWEST_CLUSTERS = 6  # five fall all one way, or all the other, once in 16 times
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
    is_testable: bool = True  # false if the clusters are too few for any p below the level

    @property
    def favours_first(self) -> bool:
        return self.value < 0 if self.lower_is_better else self.value > 0

    @property
    def is_gain(self) -> bool:
        """Whether the first side is significantly better."""
        return self.favours_first and self.p is not None and self.p < LEVEL


class Bootstrap:
    """One set of random draws, which all systems and all pairs of systems share."""

    def __init__(self, clusters: Sequence[str], resamples: int, seed: int = 0) -> None:
        names, self._cluster_of = np.unique(clusters, return_inverse=True)
        self._count, self.resamples = len(names), resamples
        rng, even = np.random.default_rng(seed), np.full(self._count, 1 / self._count)
        sizes = np.diff([*range(0, resamples, _DRAWS_AT_ONCE), resamples])
        # Both are [draws, clusters], in chunks: how often a cluster is drawn, and if it is swapped.
        self._weights = [rng.multinomial(self._count, even, n).astype(np.uint8) for n in sizes]
        self.swaps = [rng.integers(0, 2, (n, self._count), np.uint8) for n in sizes]

    def resample(
        self, metric: Metric, seeds: Sequence[np.ndarray], is_fixed: bool = False
    ) -> "Resampled":
        """`seeds` holds each seed's statistics [stories, k]. A fixed system depends on no seed."""
        by_story = np.stack(seeds, axis=1)  # [stories, seeds, k]
        sums = np.zeros((self._count, *by_story.shape[1:]))
        np.add.at(sums, self._cluster_of, by_story)
        draws = np.concatenate([np.tensordot(weights, sums, axes=1) for weights in self._weights])
        are_copies = len(seeds) > 1 and bool((sums == sums[:, :1]).all())
        return Resampled(
            seeds=metric.value(sums.sum(0)),
            draws=metric.value(draws),
            sizes=np.bincount(self._cluster_of, by_story.any(axis=(1, 2)) & metric.adds_up),
            sums=sums[:, 0] if are_copies else sums.mean(1),
            is_fixed=is_fixed or are_copies,
            metric=metric,
            bootstrap=self,
        )


@dataclass(frozen=True)
class Resampled:
    """One metric of one system, on the test set and on each bootstrap draw from it."""

    seeds: np.ndarray  # [seeds]
    draws: np.ndarray  # [draws, seeds]; NaN where a draw holds no story that counts
    sizes: np.ndarray  # [clusters]: the stories that count
    sums: np.ndarray  # [clusters, k]: the statistics, averaged over the seeds
    is_fixed: bool
    metric: Metric
    bootstrap: Bootstrap

    @property
    def clusters(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def estimate(self) -> Estimate:
        value = float(self.seeds.mean())
        spread = float(self.seeds.std(ddof=1)) if len(self.seeds) > 1 else None
        if self.clusters < FEWEST_CLUSTERS or len(self.draws) < 2:
            return Estimate(value, None, None, spread)
        # Kish's effective number: a few large films among small ones count as few.
        clusters = self.sizes.sum() ** 2 / (self.sizes**2).sum()
        tail = ndtr(stdtrit(clusters - 1, LEVEL / 2) * (clusters / (clusters - 1)) ** 0.5)
        low, high = np.nanquantile(self.draws.mean(1), [tail, 1 - tail]).tolist()
        return Estimate(value, low, high, spread)

    def minus(self, other: "Resampled", same_seeds: bool = False) -> Difference:
        """With `same_seeds`, each seed is one model on both sides, so that its luck is shared."""
        gap = float(self.seeds.mean() - other.seeds.mean())
        clusters = min(self.clusters, other.clusters)
        sides = [self, other]
        if same_seeds and len(self.seeds) == len(other.seeds):
            sides = [replace(self, seeds=self.seeds - other.seeds, draws=self.draws - other.draws)]
        p = self._p_value(other, sides) if clusters > 1 else None
        return Difference(gap, p, self.metric.lower_is_better, None, clusters >= FEWEST_CLUSTERS)

    @cached_property
    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        """For each random swap, the sums [draws, k] of the clusters that stay and of those that go.

        They are computed once per system, so that a pair costs little.
        """
        stay = np.concatenate([(1 - swaps) @ self.sums for swaps in self.bootstrap.swaps])
        return stay, np.concatenate([swaps @ self.sums for swaps in self.bootstrap.swaps])

    def _p_value(self, other: "Resampled", sides: list["Resampled"]) -> float:
        """How often chance, in the test stories and in the sides' seeds, makes a gap as large."""
        value, count = self.metric.value, self.bootstrap.resamples
        ours, theirs = value(self.sums.sum(0)), value(other.sums.sum(0))
        observed = abs(ours - theirs) - 1e-10 * max(abs(ours), abs(theirs))  # a tie counts
        differing = np.flatnonzero((self.sums != other.sums).any(1))
        is_exact = len(differing) <= np.log2(count)
        if is_exact:
            swaps = np.arange(2 ** len(differing))[:, None] >> np.arange(len(differing)) & 1
            same = np.delete(self.sums, differing, 0).sum(0)
            first = same + (1 - swaps) @ self.sums[differing] + swaps @ other.sums[differing]
            second = same + (1 - swaps) @ other.sums[differing] + swaps @ self.sums[differing]
        else:
            (our_stay, our_go), (their_stay, their_go) = self._halves, other._halves
            first, second = our_stay + their_go, their_stay + our_go
        gaps = value(first) - value(second)  # [swaps]
        variance, degrees = float(np.nanmean(gaps**2)), float(count)
        if seed_luck := _seed_luck(sides, variance):
            rng, is_exact = np.random.default_rng(0), False
            gaps = np.resize(gaps, count) + rng.normal(0, seed_luck.variance**0.5, count)
            variance, degrees = variance + seed_luck.variance, min(degrees, seed_luck.degrees)
            gaps /= (rng.chisquare(degrees, count) / degrees) ** 0.5
        # NaN, where a swap leaves one side no story, counts against the difference.
        as_large = int(np.count_nonzero(~(np.abs(gaps) < observed)))
        if is_exact:
            p = as_large / len(gaps)
        elif as_large:
            p = (1 + as_large) / (1 + count)
        else:  # counting says only that p is small, and Student's t gives the tail
            p = 2 * float(stdtr(degrees, -observed / variance**0.5))
        # By chance alone, the clusters fall all one way or all the other this often.
        least = 2.0 ** (1 - min(len(differing), self.clusters, other.clusters))
        return min(1.0, max(p, least))


@dataclass(frozen=True)
class _SeedLuck:
    variance: float  # that the choice of seeds adds to a gap
    degrees: float  # of freedom of the gap's whole variance


def _seed_luck(sides: list[Resampled], swap_variance: float) -> _SeedLuck | None:
    """Estimate the luck of training from the sides that have several seeds, if any has.

    A side with one seed had that luck too, unless it is a fixed system.
    """
    trained = [side for side in sides if not side.is_fixed]
    if not any(np.ptp(side.seeds) for side in trained):
        return None
    freedom = sum(len(side.seeds) - 1 for side in trained)
    weight = sum(1 / len(side.seeds) for side in trained) / freedom
    between_seeds = weight * sum(side.seeds.var() * len(side.seeds) for side in trained)
    # Seeds also differ story by story, which the swaps have already.
    apart = (side.draws - side.draws.mean(1, keepdims=True) for side in trained)
    noise = weight * sum(np.nanvar(draws, axis=0).sum() for draws in apart)
    # A few seeds give their variance only roughly. These are Satterthwaite's degrees of freedom,
    # with the seeds' share set high, since a variance that is low by chance lowers it too.
    high = between_seeds * (1 + 2 / freedom)
    share = high / (high + max(0, swap_variance - noise))
    return _SeedLuck(max(0, between_seeds - noise), freedom / max(share, 1e-3) ** 2)


class Summary:
    """Rows of systems, each over its seeds, with intervals and tests between any two."""

    def __init__(
        self,
        rows: Rows,
        metrics: dict[str, Metric],
        bootstrap: Bootstrap,
        fixed: Collection[str] = (),
        tokens: Mapping[str, str] | None = None,
    ) -> None:
        """`fixed` rows depend on no seed. `tokens` identifies the tokens of each row's model."""
        self.metrics, self.tokens = metrics, tokens or {}
        self._resampled = {
            row: {
                name: bootstrap.resample(metric, [s[metric.source] for s in seeds], row in fixed)
                for name, metric in metrics.items()
                if all(metric.source in seed and seed[metric.source].any() for seed in seeds)
            }
            for row, seeds in rows.items()
        }
        self.estimates: dict[str, dict[str, Estimate]] = {
            row: {name: resampled.estimate() for name, resampled in by_metric.items()}
            for row, by_metric in self._resampled.items()
        }

    def headings_of(self, rows: Iterable[str]) -> dict[str, str]:
        """By metric, for the metrics that any of these rows has."""
        scored = {name for row in rows for name in self.estimates[row]}
        return {name: metric.heading for name, metric in self.metrics.items() if name in scored}

    def compare(self, first: str, second: str, same_seeds: bool = False) -> dict[str, Difference]:
        """`first` minus `second`, in every metric that both have and that compares between them."""
        ours, theirs = self._resampled[first], self._resampled[second]
        same_tokens = self.tokens.get(first) == self.tokens.get(second)
        return {
            name: ours[name].minus(theirs[name], same_seeds)
            for name in ours
            if name in theirs and (same_tokens or not self.metrics[name].per_token)
        }

    def compare_pairs(self, pairs: Iterable[Pair]) -> dict[Pair, dict[str, Difference]]:
        """`compare` for each pair, with Holm's correction over the pairs of each metric."""
        tests = {pair: self.compare(*pair) for pair in pairs}
        for name in self.metrics:
            ps = {k: p for k, t in tests.items() if name in t and (p := t[name].p) is not None}
            for pair, corrected in zip(ps, holm(list(ps.values())), strict=True):
                tests[pair][name] = replace(tests[pair][name], p_holm=corrected)
        return tests

    def scarcity_notes(self, rows: Collection[str], headings: Mapping[str, str]) -> list[str]:
        """Name the columns in which these rows have too few clusters for intervals and tests."""
        scores = [(name, s) for row in rows for name, s in self._resampled[row].items()]
        scarce = {name for name, s in scores if 0 < s.clusters < FEWEST_CLUSTERS}
        if not (names := [heading for name, heading in headings.items() if name in scarce]):
            return []
        return [
            f"There is too little to test in {listed(names)}: intervals and p < {LEVEL} need "
            f"{FEWEST_CLUSTERS} films, albums or independent stories."
        ]


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's corrected p-values, in the given order."""
    order, corrected = np.argsort(ps), np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.sort(ps) * np.arange(len(ps), 0, -1))
    return np.minimum(1, corrected).tolist()


def as_json(value: Any) -> Any:
    """Nested mappings of estimates or differences, as plain values."""
    if isinstance(value, Estimate):
        return vars(value)
    if isinstance(value, Difference):
        corrected = {} if value.p_holm is None else {"p_holm": value.p_holm}
        return {"value": value.value, "p": value.p, **corrected}
    return {key: as_json(inner) for key, inner in value.items()}
