"""Scores per story that another tool or a judge gave, read from a table."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from vstory.core import settings
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_file
from vstory.core.reading import as_id
from vstory.metrics.base import BaseMetric, Case, Evaluation, Statistics
from vstory.metrics.registry import RESERVED_NAMES, parse_settings
from vstory.scoring.fields import IDS, Wanted
from vstory.scoring.predictions import Item, read_items

Values = dict[str, dict[str, float]]  # by system and id

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "none", "null", "nan", "na", "n/a"), math.nan
)
_COMMA = re.compile(r"[-+]?\d+,\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SHAPE = "Give a table with the columns system and id, and a column of numbers per metric."


class ImportedMetric(BaseMetric):
    """One column of such a table. A story that one system lacks is left out for all."""

    scale = 1

    class Settings(settings.Settings):
        lower_is_better: bool = False
        decimals: int = Field(default=3, ge=1, le=10)

    def __init__(self, name: str, path: Path, values: Values, given: Mapping[str, Any]) -> None:
        super().__init__(parse_settings(name, self.Settings, given))
        self.name, self.description = name, f"From {path.name}."
        self.lower_is_better, self.decimals = self.settings.lower_is_better, self.settings.decimals
        self._path, self._values = path, values

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        return {self.name: f"imported-{hash_file(self._path)[:8]}"}

    def _value(self, system: str, case: Case) -> float:
        ids = (case.story.id, (case.sequence or case).id, case.id)
        return next((self._values[system][i] for i in ids if i in self._values[system]), math.nan)

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        ids = [case.id for case in evaluation.cases]
        values = {
            system: [self._value(system, case) for case in cases]
            for system, cases in evaluation.systems.items()
            if system in self._values
        }
        if lacking := [system for system in evaluation.judged if system not in values]:
            evaluation.notes.append(f"{self._path}: has no {self.name} for {listed(lacking)}.")
        kept = ~np.isnan(list(values.values())).any(0)  # [stories]
        if not kept.any():
            raise InputError(
                f"{self._path}: has {self.name} for no story that all its systems have.",
                f"Use the predictions' ids, such as {listed(ids, 3)}.",
            )
        if missing := [ids[index] for index in np.flatnonzero(~kept)]:
            evaluation.notes.append(
                f"{self.name} leaves out {counted(len(missing), 'story', 'stories')} that some "
                f"system has no value for in {self._path}: {listed(missing)}."
            )
        return {
            system: {self.name: np.column_stack([np.where(kept, values[system], 0), kept])}
            for system in values
        }


def read_imported(
    files: list[Path],
    systems: list[str],
    aliases: Mapping[str, str],
    settings: Mapping[str, Mapping[str, Any]],
    notes: list[str],
) -> dict[str, BaseMetric]:
    """Make a metric of each column of numbers. `aliases` gives each story's sequence."""
    metrics: dict[str, BaseMetric] = {}
    for path in files:
        rows = read_items(path, Wanted(ids=IDS)) or []
        if strays := [row for row in rows if not isinstance(row.value, Mapping)]:
            raise InputError(f"{strays[0].location}: is no record with fields.", _SHAPE)
        fields = list(dict.fromkeys(name for row in rows for name in row.value))
        id_field = next((name for name in IDS if name in fields), None)
        if id_field is None or ("system" not in fields and len(systems) > 1):
            raise InputError(f"{path}: its fields are {listed(fields) or 'none'}.", _SHAPE)
        names = [name for name in fields if name not in (*IDS, "system", "")]
        columns = {name: v for name in names if (v := _values(rows, name, id_field, systems[0]))}
        if not columns:
            raise InputError(f"{path}: has no column of numbers.", _SHAPE)
        if unread := [name for name in names if name not in columns]:
            notes.append(f"{path}: not read, for lack of numbers: {listed(unread)}.")
        for name, values in columns.items():
            if name in RESERVED_NAMES or name in metrics:
                raise InputError(f"{path}: another metric is called {name}.", "Rename the column.")
            if values.keys().isdisjoint(systems):
                fault = f"has {name} for {listed([*values])}, but for no system scored here"
                raise InputError(f"{path}: {fault}.", f"Call the systems {listed(systems)}.")
            for by_id in values.values():
                for story, number in list(by_id.items()):
                    by_id.setdefault(aliases.get(story, story), number)
            metrics[name] = ImportedMetric(name, path, values, settings.get(name, {}))
    return metrics


def _values(rows: list[Item], column: str, id_field: str, only_system: str) -> Values:
    values: Values = {}
    for row, number in zip(rows, _numbers(rows, column), strict=False):
        system = str(row.value.get("system", only_system)).strip()
        story = as_id(row.value.get(id_field))
        if math.isnan(number):
            continue
        if values.setdefault(system, {}).setdefault(story, number) != number:
            fault = f"{row.location}: a second value of {column} for story {story} of {system}."
            raise InputError(fault, "Keep one row per system and story.")
    return values


def _numbers(rows: list[Item], column: str) -> list[float]:
    """A column's numbers, with NaN for an empty cell. A column of text gives an empty list."""
    cells = [str(row.value.get(column)).strip().lower().rstrip("% \xa0") for row in rows]
    numbers = list(map(_number, cells))
    if all(number is None or math.isnan(number) for number in numbers):
        return []
    # 1,204 is doubtful except beside a number such as 0,5. 1.204 is so there, and beside 987.
    clear = [cell for cell in cells if cell not in _WORDS and not _THOUSANDS.fullmatch(cell)]
    has_decimal_commas = any(map(_COMMA.fullmatch, clear))
    are_counts = all(map(str.isdecimal, clear)) and any(100 < float(n) < 1000 for n in clear)
    is_doubtful = {",": not has_decimal_commas, ".": has_decimal_commas or are_counts}
    for row, cell, number in zip(rows, cells, numbers, strict=True):
        fault = f"{row.location}: {column} is '{row.value.get(column)}'"
        if number is None:
            raise InputError(f"{fault}, which is no finite number.", "Mend it, or leave it empty.")
        is_text = isinstance(row.value.get(column), str)  # JSON's numbers leave no doubt
        if is_text and _THOUSANDS.fullmatch(cell) and is_doubtful[cell[-4]]:
            cure = "Save the numbers with a decimal point, and without a thousands separator."
            raise InputError(f"{fault}, which could have decimals or thousands.", cure)
    return [number for number in numbers if number is not None]


def _number(cell: str) -> float | None:
    if cell in _WORDS:
        return _WORDS[cell]
    try:
        number = float(cell.replace(",", ".") if _COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
