"""The settings that turn new pictures into features, where there is no params.yaml."""

import json
from collections.abc import Iterable
from typing import Any

from vstory.core.params import Params, merged
from vstory.store.layout import Provenance

_DEFAULTS: dict[str, Any] = {
    "detect": {"shortest_edge": 480, "top_k": 100, "min_score": 0.8},
    **{section: {} for section in ("runtime", "faces", "encoder", "cnn", "track")},
}


def preprocessing(
    device: str = "auto",
    faces: bool | None = None,
    stores: Iterable[Provenance] = (),
    noted: dict[str, Any] | None = None,
) -> Params:
    """The settings that made a bundle's `stores`, and otherwise those `noted` in it."""
    sections = _DEFAULTS | (noted or {})
    for store in stores:
        for key, value in json.loads(store.settings).items():
            section, _, name = key.partition(".")
            sections[section] = sections.get(section, {}) | {name: value} if name else value
    # This machine may lack the mixed precision that the features were made in.
    precision = "fp32" if sections["runtime"].get("precision") == "fp32" else "auto"
    here = {
        "runtime": {"device": device, "precision": precision},
        "faces": {"backend": "insightface"},  # new pictures come with no boxes
        "track": {} if faces is None else {"faces": faces},
    }
    return Params(merged(sections, here))
