"""Scores for visual stories. Nothing here needs torch."""

from importlib import import_module
from typing import Any

__all__ = ["InputError", "StoryMetric", "character_match", "score"]

_HOMES = {
    "InputError": "vstory.core.errors",
    "StoryMetric": "vstory.metrics.base",
    "character_match": "vstory.metrics.characters",
    "score": "vstory.scoring.api",
}


def __getattr__(name: str) -> Any:
    # On first use, and with the types in __init__.pyi: an import here would put all the scoring
    # code into the fingerprint of `train`, which reads METEOR alone.
    if name not in _HOMES:
        raise AttributeError(f"module 'vstory.metrics' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
