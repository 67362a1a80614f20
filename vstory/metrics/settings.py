"""The `score` section of params.yaml."""

from typing import Any, Literal

from pydantic import Field

from vstory.core.settings import Settings


class ScoreSettings(Settings):
    protocol: Literal["vist", "coco"] = "vist"
    group: Literal["sequence", "source"] = "sequence"
    resamples: int = Field(default=2000, ge=100)
    metrics: list[str] = Field(default_factory=list)  # besides the built-in ones
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by a metric's name
