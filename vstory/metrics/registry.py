"""The built-in metrics, and making metrics from their names and settings."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from pydantic import ValidationError

from vstory.core.components import load_class
from vstory.core.errors import InputError, listed, suggest
from vstory.core.settings import Settings
from vstory.metrics.base import BaseMetric, Metric, StoryMetric, ratio
from vstory.metrics.characters import CHARACTER_METRICS
from vstory.metrics.neural import NEURAL_METRICS
from vstory.metrics.ngram.overlap import NGRAM_METRICS
from vstory.metrics.reference_free import STYLE_METRICS

# In the order that they run: CM can refuse a story, and should before METEOR's long start.
_BUILT_IN = {kind.name: kind for kind in (*CHARACTER_METRICS, *NGRAM_METRICS, *STYLE_METRICS)}
ALL = tuple(_BUILT_IN)  # the neural metrics run only when they are named
_BUILT_IN |= {kind.name: kind for kind in NEURAL_METRICS}
_METRIC_OF_COLUMN = {
    column: name for name, kind in _BUILT_IN.items() for column in (name, *kind().columns("vist"))
}

# A model measures these itself, so only the pipeline has them.
_in_nats = partial(Metric, decimals=3, scale=1)
_XENT = "The model's cross-entropy on the references, in nats per {}."
_XENT_COLUMNS = {
    "xent": _in_nats("xent", "xent", _XENT.format("token"), lower_is_better=True, per_token=True),
    "xent_word": _in_nats("xent/word", "xent_word", _XENT.format("word"), lower_is_better=True),
    "xent_gap": _in_nats(
        heading="xent gap",
        source="xent_gap",  # nats and tokens with the wrong images, and then with the right ones
        description="xent with the wrong images minus xent: how much the model uses its pictures.",
        formula=lambda sums: ratio(sums[..., :2]) - ratio(sums[..., 2:]),
        has_best=False,
        per_token=True,
    ),
}
RESERVED_NAMES = {*_METRIC_OF_COLUMN, *_XENT_COLUMNS, "system", "id"}


def catalogue(protocol: str) -> dict[str, Metric]:
    """The built-in metrics' columns, in the order of the tables."""
    columns: dict[str, Metric] = {}
    for kind in NGRAM_METRICS:
        columns |= kind().columns(protocol)
    columns |= _XENT_COLUMNS
    for kind in (*CHARACTER_METRICS, *STYLE_METRICS):
        columns |= kind().columns(protocol)
    return columns


def make_metrics(
    names: Iterable[str], settings: Mapping[str, Mapping[str, Any]], origin: str
) -> dict[str, BaseMetric]:
    """Make metrics by name: a built-in by its own or any column's, and another as module:Class."""
    wanted: set[str] = set()
    users: dict[str, type[BaseMetric]] = {}
    for name in dict.fromkeys(filter(None, map(str.strip, names))):
        if ":" in name:
            kind = _users_class(name, RESERVED_NAMES | users.keys(), origin)
            users[kind.name] = kind
        elif name.lower() == "all":
            wanted.update(ALL)
        elif name.lower() in _METRIC_OF_COLUMN:
            wanted.add(_METRIC_OF_COLUMN[name.lower()])
        elif name.lower() == "coherence":
            raise InputError(
                f"{origin}: the metric coherence was removed, since it could not tell a story "
                "from its shuffled sentences reliably.",
                "Leave it out, with its settings. A human study can judge coherence.",
            )
        else:
            raise InputError(f"{origin}: '{name}' is unknown.", suggest(name, _BUILT_IN))
    kinds = {name: kind for name, kind in _BUILT_IN.items() if name in wanted} | users
    if strays := sorted(settings.keys() - kinds.keys()):
        fault = f"{origin}: lacks '{strays[0]}', which has settings."
        raise InputError(fault, suggest(strays[0], kinds))
    metrics = {}
    for name, kind in kinds.items():
        if absent := [package for package in kind.needs if find_spec(package) is None]:
            cure = "Run `pip install '.[neural]'` in vstory's folder."
            raise InputError(f"{origin}: {name} needs {listed(absent)}, not installed here.", cure)
        metrics[name] = kind(parse_settings(name, kind.Settings, settings.get(name, {})))
    return metrics


def _users_class(path: str, taken: set[str], origin: str) -> type[BaseMetric]:
    kind = load_class(path, StoryMetric, origin)  # type: ignore[type-abstract]
    name = str(getattr(kind, "name", ""))
    if inspect.isabstract(kind) or not re.fullmatch(r"\w[\w@ -]*", name) or name in taken:
        raise InputError(
            f"{origin}: {path} lacks `score(self, story)`, or a `name` of its own.",
            "Give it both. The name is a plain word that no other metric has.",
        )
    return kind


def parse_settings(metric: str, kind: type[Settings], given: Mapping[str, Any]) -> Settings:
    try:
        return kind.model_validate_json(json.dumps(dict(given), default=str))
    except ValidationError as error:
        first, keys = error.errors()[0], ", ".join(kind.model_fields) or "none"
        setting = ".".join(map(str, (metric, *first["loc"])))
        raise InputError(f"{setting}: {first['msg']}.", f"Its settings are: {keys}.") from None
