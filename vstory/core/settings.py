"""The base of every settings class, and the settings that are no one model's."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """Frozen and strict: an unknown key or a wrong type is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class RuntimeSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"


class ComputeSettings(Settings):
    """How the work is spread and kept safe. No stage depends on it, so a change reruns nothing."""

    engine: Literal["local", "ray"] = "local"
    processes: int = Field(default=1, ge=1)  # of one training, on this machine
    micro_batch: int | None = Field(default=None, ge=1)  # stories in one pass, at most
    loader_workers: int | None = Field(default=None, ge=0)
    checkpoint_seconds: float = Field(default=300, ge=0)
    trackers: list[Literal["tensorboard", "wandb"]] = []  # these get the training curves too


class ScoreSettings(Settings):
    protocol: Literal["vist", "coco"] = "vist"
    group: Literal["sequence", "source"] = "sequence"
    resamples: int = Field(default=2000, ge=100)
    metrics: list[str] = Field(default_factory=list)  # besides the built-in ones
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by a metric's name
