"""Rows of systems, each over its seeds, with intervals and tests between any two."""

from dataclasses import replace

from vstory.metrics.catalogue import Metric, Statistics
from vstory.metrics.significance import Bootstrap, Difference, Estimate


class Summary:
    def __init__(
        self,
        rows: dict[str, list[Statistics]],
        metrics: dict[str, Metric],
        clusters: list[str],
        resamples: int,
    ) -> None:
        self.metrics = metrics
        bootstrap = Bootstrap(clusters, resamples)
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
        self.headings = {
            name: metric.heading
            for name, metric in metrics.items()
            if any(name in found for found in self._resampled.values())
        }

    def compare(self, first: str, second: str) -> dict[str, Difference]:
        """`first` minus `second`, in every metric that both have."""
        ours, theirs = self._resampled[first], self._resampled[second]
        return {
            name: replace(
                ours[name].minus(theirs[name]), lower_is_better=self.metrics[name].lower_is_better
            )
            for name in ours
            if name in theirs
        }
