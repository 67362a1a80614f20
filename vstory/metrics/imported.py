"""Scores per story that another tool or a judge gave, read from a table."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from vstory.core import settings
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_file
from vstory.core.reading import as_id, read_json, read_json_lines, read_table, read_text
from vstory.metrics.base import BaseMetric, Evaluation
from vstory.metrics.catalogue import Statistics
from vstory.metrics.fields import IDS

_MISSING = ("", "none", "null", "nan", "na", "n/a")
_SHAPE = "Give a table with the columns system and id, and a column of numbers per metric."


class ImportedMetric(BaseMetric):
    """One column of such a table. A story that one system lacks is left out for all."""

    scale = 1
    path: Path
    values: dict[str, dict[str, float]]  # by system and id
    aliases: Mapping[str, str]  # a story's id to its sequence's

    class Settings(settings.Settings):
        lower_is_better: bool = False
        decimals: int = Field(default=3, ge=1, le=10)

    def __init__(self, settings: Any = None) -> None:
        super().__init__(settings)
        self.lower_is_better, self.decimals = self.settings.lower_is_better, self.settings.decimals

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        return {self.name: f"imported-{hash_file(self.path)[:8]}"}

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        ids, found = evaluation.alignment.ids, {}
        for system, cases in evaluation.systems.items():
            if (given := self.values.get(system)) is None:
                continue
            known = {self.aliases.get(key, key): v for key, v in reversed(given.items())} | given
            names = (
                (case.story.id, case.sequence.id if case.sequence else item, item)
                for item, case in zip(ids, cases, strict=True)
            )
            found[system] = [next((known[k] for k in keys if k in known), np.nan) for keys in names]
        if lacking := [name for name in evaluation.alignment.systems if name not in found]:
            evaluation.notes.append(f"{self.path}: has no {self.name} for {listed(lacking)}.")
        kept = np.atleast_1d(~np.isnan(list(found.values())).any(0))
        if not found or not kept.any():
            raise InputError(
                f"{self.path}: has {self.name} for no story that all its systems have.",
                f"Use the predictions' ids, such as {listed(ids, 3)}.",
            )
        if missing := [item for item, is_kept in zip(ids, kept, strict=True) if not is_kept]:
            evaluation.notes.append(
                f"{self.name} leaves out {counted(len(missing), 'story', 'stories')} that some "
                f"system has no value for in {self.path}: {listed(missing)}."
            )
        return {
            system: {self.name: np.column_stack([np.where(kept, values, 0), kept])}
            for system, values in found.items()
        }


def read_imported(
    path: Path, systems: Collection[str], aliases: Mapping[str, str]
) -> list[type[BaseMetric]]:
    """A metric for each column of numbers. Text, such as a judge's reasons, is not read."""
    rows = _rows(path)
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    key = next((name for name in IDS if name in names), None)
    if key is None or ("system" not in names and len(systems) > 1):
        raise InputError(f"{path}: its fields are {listed(names) or 'none'}.", _SHAPE)
    metrics: list[type[BaseMetric]] = []
    for column in (name for name in names if name not in (*IDS, "system", "")):
        numbers = [_number(row.get(column)) for _, row in rows]
        if all(number is None or math.isnan(number) for number in numbers):
            continue
        values: dict[str, dict[str, float]] = {}
        for (place, row), number in zip(rows, numbers, strict=True):
            system, story = str(row.get("system", next(iter(systems)))).strip(), as_id(row.get(key))
            if number is None:
                fault = f"{place}: {column} is '{row[column]}', which is no finite number."
                raise InputError(fault, "Mend it, or leave the cell empty.")
            if math.isnan(number):
                continue
            if values.setdefault(system, {}).setdefault(story, number) != number:
                fault = f"{place}: a second value of {column} for story {story} of {system}."
                raise InputError(fault, "Keep one row per system and story.")
        if not values.keys() & set(systems):
            fault = (
                f"{path}: has {column} for {listed(list(values))}, but for no system scored here."
            )
            raise InputError(fault, f"Call the systems {listed(list(systems))}.")
        about = {"name": column, "description": f"From {path.name}.", "aliases": aliases}
        metrics.append(type(column, (ImportedMetric,), about | {"path": path, "values": values}))
    if not metrics:
        raise InputError(f"{path}: has no column of numbers.", _SHAPE)
    return metrics


def _rows(path: Path) -> list[tuple[str, dict[str, Any]]]:
    start = read_text(path).lstrip()[:1]
    if start == "[":
        rows = [(f"{path}, item {n}", row) for n, row in enumerate(read_json(path), start=1)]
    elif start == "{":
        rows = [(f"{path}, line {n}", row) for n, row in read_json_lines(path)]
    else:
        table = read_table(path, lambda columns: len(columns) > 1 and bool({*columns} & {*IDS}))
        rows = [(f"{path}, row {r.number}", None if r.overflows else r.cells) for r in table or ()]
    for place in (place for place, row in rows if not isinstance(row, dict)):
        raise InputError(f"{place}: does not have one value for each field.", _SHAPE)
    return rows


def _number(cell: Any) -> float | None:
    """NaN for an empty cell, and None for one that holds something else."""
    text = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", str(cell).strip())  # a decimal comma
    if text.lower() in _MISSING:
        return math.nan
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
