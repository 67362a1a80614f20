"""Scores for visual stories. Nothing here needs torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vstory.core.errors import InputError
    from vstory.metrics.base import StoryMetric
    from vstory.metrics.characters import character_match
    from vstory.scoring.api import score

__all__ = ["InputError", "StoryMetric", "character_match", "score"]

_HOMES = {
    "InputError": "vstory.core.errors",
    "StoryMetric": "vstory.metrics.base",
    "character_match": "vstory.metrics.characters",
    "score": "vstory.scoring.api",
}


def __getattr__(name: str) -> Any:
    # On first use, since every stage imports this package for its settings alone.
    if name not in _HOMES:
        raise AttributeError(f"module 'vstory.metrics' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
