"""The result of scoring: statistics per story, from which every figure follows."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vstory.core.files import require_version, write_text
from vstory.core.reading import read_json
from vstory.metrics.catalogue import Metric, Statistics
from vstory.metrics.registry import catalogue
from vstory.metrics.significance import Bootstrap, Summary

VERSION = 2  # 1 had no `added`


@dataclass(frozen=True)
class Scores:
    signature: str
    protocol: str
    ids: list[str]
    clusters: list[str]
    statistics: dict[str, Statistics]
    notes: list[str]
    added: dict[str, dict[str, Any]] = field(default_factory=dict)  # columns that are not built in

    @cached_property
    def columns(self) -> dict[str, Metric]:
        return catalogue(self.protocol) | {name: Metric(**c) for name, c in self.added.items()}

    @cached_property
    def systems(self) -> dict[str, dict[str, float]]:
        """{system: {metric: value}}. An undefined score is left out."""
        return {
            system: {name: float(m.value(rows.sum(0))) for name, m, rows in self._defined(system)}
            for system in self.statistics
        }

    def per_story(self, system: str) -> dict[str, dict[str, float]]:
        """{id: {metric: value}}"""
        stories: dict[str, dict[str, float]] = {story: {} for story in self.ids}
        for name, metric, rows in self._defined(system):
            for story, value in zip(self.ids, metric.value(rows).tolist(), strict=True):
                if metric.adds_up and not math.isnan(value):
                    stories[story][name] = value
        return stories

    def summary(self, rows: dict[str, list[str]] | None = None, resamples: int = 2000) -> Summary:
        """Intervals and paired tests. `rows` names the systems that are seeds of one run."""
        rows = rows or {system: [system] for system in self.statistics}
        seeds = {row: [self.statistics[name] for name in names] for row, names in rows.items()}
        return Summary(seeds, self.columns, Bootstrap(self.clusters, resamples))

    def _defined(self, system: str) -> list[tuple[str, Metric, np.ndarray]]:
        statistics = self.statistics[system]
        return [
            (name, metric, statistics[metric.source])
            for name, metric in self.columns.items()
            if metric.source in statistics and statistics[metric.source].any()
        ]


def write_scores(path: Path, scores: Scores) -> None:
    fields = {name: getattr(scores, name) for name in Scores.__dataclass_fields__}
    text = json.dumps({"version": VERSION, **fields}, default=np.ndarray.tolist, allow_nan=False)
    write_text(path, text + "\n")


def read_scores(path: Path) -> Scores:
    fields = read_json(path)
    if (version := fields.pop("version", None)) != 1:
        require_version(path, version, VERSION)
    for statistics in fields["statistics"].values():
        statistics.update({source: np.array(rows) for source, rows in statistics.items()})
    return Scores(**fields)
