"""The settings that turn new pictures into features, where there is no params.yaml."""

import json
import logging
import os
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from vstory.core.params import Params, merged
from vstory.store.layout import Provenance
from vstory.vision.face_pack import DEFAULT_PACK, VARIABLE, pending_download
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

_DEFAULTS: dict[str, Any] = {
    "detect": {"shortest_edge": 480, "top_k": 100, "min_score": 0.8},
    **{section: {} for section in ("runtime", "faces", "encoder", "cnn", "track")},
}


def faces_by_default(has_portraits: bool) -> bool:
    """Whether `tell` tracks by faces. It fetches a face pack only for portraits, and says so."""
    if has_portraits or os.environ.get(VARIABLE):
        return True
    if find_spec("insightface") and not pending_download(FaceSettings()):
        return True
    log.info(
        "Tracking without faces, since no face pack is installed. --faces downloads %s, which is "
        "for non-commercial research only.",
        DEFAULT_PACK,
    )
    return False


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
