"""The built-in metrics, and making metrics from their names and settings."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from pydantic import ValidationError

from vstory.core.components import load_class
from vstory.core.errors import InputError, listed, suggest
from vstory.metrics import reference_free
from vstory.metrics.base import BaseMetric, StoryMetric
from vstory.metrics.catalogue import XENT, Metric
from vstory.metrics.characters.metrics import CHARACTER_METRICS
from vstory.metrics.neural.metrics import NEURAL_METRICS
from vstory.metrics.ngram.metrics import NGRAM_METRICS

# In the order that they run: CM can refuse a story, and should before METEOR's long start.
_BUILT_IN = {m.name: m for m in (*CHARACTER_METRICS, *NGRAM_METRICS, *reference_free.METRICS)}
ALL = tuple(_BUILT_IN)  # the neural metrics run only when they are named
_BUILT_IN |= {metric.name: metric for metric in NEURAL_METRICS}


def catalogue(protocol: str) -> dict[str, Metric]:
    """The built-in metrics' columns, in the order of the tables."""
    columns = [kind().columns(protocol) for kind in NGRAM_METRICS] + [{"xent": XENT}]
    columns += [kind().columns(protocol) for kind in (*CHARACTER_METRICS, *reference_free.METRICS)]
    return {name: column for each in columns for name, column in each.items()}


def make_metrics(
    names: Iterable[str],
    settings: Mapping[str, Mapping[str, Any]],
    origin: str,
    imported: Iterable[type[BaseMetric]] = (),
) -> dict[str, BaseMetric]:
    """By name. A built-in is named by itself or any of its columns, another as module:Class."""
    owners = {c: name for name, m in _BUILT_IN.items() for c in (name, *m().columns("vist"))}
    wanted, own = set(), dict[str, type[BaseMetric]]()
    for name in dict.fromkeys(filter(None, map(str.strip, names))):
        if ":" in name:
            kind = _own_class(name, {*owners, *own, "xent", "system", "id"}, origin)
            own[kind.name] = kind
        elif name.lower() in (*owners, "all"):
            wanted |= set(ALL) if name.lower() == "all" else {owners[name.lower()]}
        else:
            raise InputError(f"{origin}: '{name}' is unknown.", suggest(name, _BUILT_IN))
    for kind in imported:
        if kind.name in (*owners, *own, "xent"):
            raise InputError(
                f"--scores: another metric is called {kind.name}.", "Rename the column."
            )
        own[kind.name] = kind
    kinds = {name: kind for name, kind in _BUILT_IN.items() if name in wanted} | own
    for name in settings.keys() - kinds.keys():
        raise InputError(f"{origin}: lacks '{name}', which has settings.", suggest(name, kinds))
    for name, kind in kinds.items():
        if absent := [package for package in kind.needs if find_spec(package) is None]:
            cure = "Run `pip install '.[neural]'` in vstory's folder."
            raise InputError(f"{origin}: {name} needs {listed(absent)}, not installed here.", cure)
    return {name: kind(_settings(kind, settings.get(name, {}))) for name, kind in kinds.items()}


def _own_class(path: str, taken: set[str], origin: str) -> type[BaseMetric]:
    kind = load_class(path, StoryMetric, origin)  # type: ignore[type-abstract]
    name = str(getattr(kind, "name", ""))
    if inspect.isabstract(kind) or not re.fullmatch(r"\w[\w@ -]*", name) or name in taken:
        raise InputError(
            f"{origin}: {path} lacks `score(self, story)`, or a `name` of its own.",
            "Give it both. The name is a plain word that no other metric has.",
        )
    return kind


def _settings(kind: type[BaseMetric], given: Mapping[str, Any]) -> Any:
    try:
        return kind.Settings.model_validate_json(json.dumps(dict(given), default=str))
    except ValidationError as error:
        first, keys = error.errors()[0], ", ".join(kind.Settings.model_fields) or "none"
        place = ".".join(map(str, (kind.name, *first["loc"])))
        raise InputError(f"{place}: {first['msg']}.", f"Its settings are: {keys}.") from None
