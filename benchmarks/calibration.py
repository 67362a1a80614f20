"""How often the paired test tells apart systems that are alike: python -m benchmarks.calibration"""

import json
from typing import NamedTuple

import numpy as np

from vstory.metrics.base import Metric
from vstory.metrics.registry import catalogue
from vstory.scoring.scores import Scores
from vstory.scoring.significance import LEVEL, Bootstrap

_RESAMPLES = 500


class Case(NamedTuple):
    sizes: list[int]  # of the clusters
    seeds: tuple[int, int] = (1, 1)  # of each system
    seed_luck: float = 0  # the spread of a seed's quality
    second_is_fixed: bool = False  # as someone's predictions are


CASES = {
    "200_stories": Case([1] * 200),
    "12_films_of_16": Case([16] * 12),
    "12_uneven_films": Case([100, 60, 20, 10, 8, 6, 5, 4, 3, 2, 1, 1]),
    "3_seeds_against_3": Case([1] * 200, (3, 3), 0.1),
    "3_seeds_against_1": Case([1] * 200, (3, 1), 0.1),
    "3_seeds_against_a_fixed_system": Case([1] * 200, (3, 1), 0.1, second_is_fixed=True),
}


def _rejects(
    bootstrap: Bootstrap,
    metric: Metric,
    first: list[np.ndarray],
    second: list[np.ndarray],
    second_is_fixed: bool = False,
) -> bool:
    other = bootstrap.resample(metric, second, second_is_fixed)
    p = bootstrap.resample(metric, first).minus(other).p
    return p is not None and p < LEVEL


def rejection_rate(case: Case, trials: int) -> float:
    """On skewed scores, where a system is lucky on whole clusters, and a seed on all of them."""
    rng, metric = np.random.default_rng(0), Metric("mean", "mean")
    names = [str(cluster) for cluster, size in enumerate(case.sizes) for _ in range(size)]

    def system(difficulty: np.ndarray, seeds: int, is_fixed: bool) -> list[np.ndarray]:
        level = difficulty + rng.normal(0, 0.3, len(case.sizes)).repeat(case.sizes)
        luck = rng.normal(0, case.seed_luck, (seeds, 1))
        if is_fixed:  # it is as good as the mean of all seeds
            luck[:] = case.seed_luck**2 / 2
        scores = np.exp(level + luck + rng.normal(0, 0.5, (seeds, len(names))))
        return [np.column_stack([seed, np.ones(len(names))]) for seed in scores]

    rejected = 0
    for trial in range(trials):
        difficulty = rng.normal(0, 0.5, len(names))
        first = system(difficulty, case.seeds[0], False)
        second = system(difficulty, case.seeds[1], case.second_is_fixed)
        bootstrap = Bootstrap(names, _RESAMPLES, seed=trial)
        rejected += _rejects(bootstrap, metric, first, second, case.second_is_fixed)
    return rejected / trials


def sparse_bleu_rejection_rate(stories: int, trials: int) -> float:
    """On BLEU-4 of stories of 12 words, of which a system has two 4-grams right on average."""
    rng, metric = np.random.default_rng(0), catalogue("vist")["bleu_4"]
    names, totals = list(map(str, range(stories))), np.tile([12, 11, 10, 9, 12, 12], (stories, 1))

    def system() -> list[np.ndarray]:
        matches = [rng.binomial(12, 0.5, stories)]
        for share in (0.3, 0.2, 2 / (stories * 12 * 0.5 * 0.3 * 0.2)):
            matches.append(rng.binomial(matches[-1], share))
        return [np.column_stack([*matches, totals])]

    bootstrap = Bootstrap(names, _RESAMPLES)
    return sum(_rejects(bootstrap, metric, system(), system()) for _ in range(trials)) / trials


def simulated(trials: int) -> dict[str, float]:
    sparse = {f"sparse_bleu_{n}_stories": sparse_bleu_rejection_rate(n, trials) for n in (30, 200)}
    return {name: rejection_rate(case, trials) for name, case in CASES.items()} | sparse


def rejection_rates_on(scores: Scores, trials: int) -> dict[str, float]:
    """On two real systems whose stories are dealt out between them by coin."""
    rng, metrics = np.random.default_rng(0), scores.columns
    first, second = scores.statistics.values()
    rejected = dict.fromkeys(next(iter(scores.systems.values())), 0)
    for trial in range(trials):
        bootstrap = Bootstrap(scores.clusters, _RESAMPLES, seed=trial)
        swap = rng.random((len(scores.ids), 1)) < 0.5
        for name in rejected:
            a, b = first[metrics[name].source], second[metrics[name].source]
            rejected[name] += _rejects(
                bootstrap, metrics[name], [np.where(swap, a, b)], [np.where(swap, b, a)]
            )
    return {name: count / trials for name, count in rejected.items()}


if __name__ == "__main__":
    print(json.dumps(simulated(4000), indent=2))
