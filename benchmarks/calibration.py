"""How often the paired test tells apart two systems that don't differ."""

import numpy as np

from vstory.metrics.catalogue import Metric
from vstory.metrics.scores import Scores
from vstory.metrics.significance import LEVEL, Bootstrap

_RESAMPLES = 500

# The clusters' sizes, and the seeds per system.
CASES = {
    "200_stories": ([1] * 200, 1),
    "12_films_of_16": ([16] * 12, 1),
    "12_uneven_films": ([100, 60, 20, 10, 8, 6, 5, 4, 3, 2, 1, 1], 1),
    "200_stories_3_seeds": ([1] * 200, 3),
}


def _rejects(
    bootstrap: Bootstrap, metric: Metric, first: list[np.ndarray], second: list[np.ndarray]
) -> bool:
    p = bootstrap.resample(metric, first).minus(bootstrap.resample(metric, second)).p
    return p is not None and p < LEVEL


def rejection_rate(case: str, trials: int) -> float:
    """On skewed scores, where a system is lucky on whole clusters, and a seed on all of them."""
    sizes, seeds = CASES[case]
    rng, metric = np.random.default_rng(0), Metric("mean", "mean")
    names = [str(cluster) for cluster, size in enumerate(sizes) for _ in range(size)]

    def system(difficulty: np.ndarray) -> list[np.ndarray]:
        level = difficulty + rng.normal(0, 0.3, len(sizes)).repeat(sizes)
        luck = rng.normal(0, 0.1 if seeds > 1 else 0, (seeds, 1)) + rng.normal(
            0, 0.5, (seeds, len(names))
        )
        return [np.column_stack([np.exp(level + each), np.ones(len(names))]) for each in luck]

    rejected = 0
    for trial in range(trials):
        difficulty = rng.normal(0, 0.5, len(names))
        bootstrap = Bootstrap(names, _RESAMPLES, seed=trial)
        rejected += _rejects(bootstrap, metric, system(difficulty), system(difficulty))
    return rejected / trials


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
