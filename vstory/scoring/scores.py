"""The result of scoring: statistics per story, from which every figure follows."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vstory.core.files import require_version, write_text
from vstory.core.reading import read_json
from vstory.metrics.base import Metric, Statistics
from vstory.metrics.registry import catalogue
from vstory.scoring.controls import SHARED
from vstory.scoring.significance import Bootstrap, Summary
from vstory.scoring.tables import Table, as_text

if TYPE_CHECKING:
    import pandas

VERSION = 3  # 1 had no `added`, and 2 no `leak` or `vocabulary`


@dataclass(frozen=True, repr=False)
class Scores:
    signature: str
    protocol: str
    ids: list[str]
    clusters: list[str]
    statistics: dict[str, Statistics]  # by system
    notes: list[str]
    added: dict[str, dict[str, Any]] = field(default_factory=dict)  # columns that are not built in
    leak: str | None = None  # a sentence on what the test split shares with train
    vocabulary: str | None = None  # of the model whose `xent` this holds

    @cached_property
    def columns(self) -> dict[str, Metric]:
        return catalogue(self.protocol) | {name: Metric(**c) for name, c in self.added.items()}

    @cached_property
    def systems(self) -> dict[str, dict[str, float]]:
        """{system: {metric: value}}. An undefined score is left out."""
        return {
            system: {
                name: float(self.columns[name].value(rows.sum(0)))
                for name, rows in self._defined(system).items()
            }
            for system in self.statistics
        }

    def per_story(self, system: str) -> dict[str, dict[str, float]]:
        """{id: {metric: value}}"""
        stories: dict[str, dict[str, float]] = {story: {} for story in self.ids}
        for name, rows in self._defined(system).items():
            metric = self.columns[name]
            for story, value in zip(self.ids, metric.value(rows).tolist(), strict=True):
                if metric.adds_up and not math.isnan(value):
                    stories[story][name] = value
        return stories

    def summary(
        self,
        rows: dict[str, list[str]] | None = None,
        resamples: int = 2000,
        fixed: Collection[str] = (),
    ) -> Summary:
        """Intervals and paired tests. `rows` names the systems that are seeds of one run.

        A row of one system counts as one seed of a training, unless it is among the `fixed`.
        """
        rows = rows or {system: [system] for system in self.statistics}
        seeds = {row: [self.statistics[name] for name in names] for row, names in rows.items()}
        return Summary(seeds, self.columns, Bootstrap(self.clusters, resamples), {*fixed, *SHARED})

    def to_dataframe(self, per_story: bool = False) -> "pandas.DataFrame":
        """A column per metric, and a row per system or, with `per_story`, per system and id."""
        import pandas

        if not per_story:
            systems = pandas.Index(self.systems, name="system")
            return pandas.DataFrame(list(self.systems.values()), systems)
        index = pandas.MultiIndex.from_product([[*self.systems], self.ids], names=["system", "id"])
        rows = [story for system in self.systems for story in self.per_story(system).values()]
        return pandas.DataFrame(rows, index)

    def __repr__(self) -> str:
        summary = self.summary(resamples=1)
        headings = summary.headings_of(self.statistics)
        table = Table(headings, summary.estimates, self.signature, self.notes, metrics=self.columns)
        return as_text(table).rstrip()

    def _defined(self, system: str) -> dict[str, np.ndarray]:
        """The statistics [stories, k] of each column that the system has."""
        statistics = self.statistics[system]
        return {
            name: statistics[metric.source]
            for name, metric in self.columns.items()
            if metric.source in statistics and statistics[metric.source].any()
        }


def write_scores(path: Path, scores: Scores) -> None:
    fields = {name: getattr(scores, name) for name in Scores.__dataclass_fields__}
    text = json.dumps({"version": VERSION, **fields}, default=np.ndarray.tolist, allow_nan=False)
    write_text(path, text + "\n")


def read_scores(path: Path) -> Scores:
    fields = read_json(path)
    if (version := fields.pop("version", None)) not in (1, 2):
        require_version(path, version, VERSION)
    for statistics in fields["statistics"].values():
        statistics.update({source: np.array(rows) for source, rows in statistics.items()})
    return Scores(**fields)
