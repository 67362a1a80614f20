"""The `detect`, `faces`, `encoder`, `features`, `cnn` and `track` sections of params.yaml."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vstory.core.components import import_name, is_component, settings_class
from vstory.core.errors import SettingError, suggest
from vstory.core.hub import TRACKER_ENCODER
from vstory.core.params import validated
from vstory.core.settings import Settings


class DetectSettings(Settings):
    backend: Literal["transformers", "mmdet", "given"] = "transformers"
    model: str = "facebook/detr-resnet-50"  # for mmdet, a checkpoint
    config: str | None = None  # an mmdet config; without one, Cascade Mask R-CNN on Swin
    shortest_edge: int = Field(default=800, ge=32)
    longest_edge: int = Field(default=1333, ge=32)
    top_k: int = Field(default=20, ge=1)
    min_score: float = Field(default=0.5, ge=0, le=1)
    characters: list[str] = Field(default=["person"], min_length=1)  # of the detector's classes
    batch_size: int = Field(default=4, ge=1)

    def require_classes(self, labels: Iterable[str]) -> None:
        """Refuse `characters` that the detector doesn't know."""
        known = [label.lower() for label in labels]
        if unknown := [name for name in self.characters if name not in known]:
            raise SettingError(
                "detect.characters",
                f"'{self.model}' has no class '{unknown[0]}'.",
                suggest(unknown[0], sorted(set(known) - {"", "n/a"})),
            )


class EncoderSettings(Settings):
    model: str = "microsoft/swin-base-patch4-window12-384-in22k"  # or a class, as module:Class
    settings: dict[str, Any] = Field(default={}, exclude_if=lambda given: not given)  # the class's
    size: int | None = Field(default=None, ge=32)  # of the input; without one, the model's own
    batch_size: int = Field(default=4, ge=1)

    @model_validator(mode="after")
    def _has_no_unread_key(self) -> Self:
        if self.settings and not is_component(self.model):
            raise ValueError("only a class of your own, named as module:Class, has settings")
        return self

    def require_whole_patches(self, patch: object, section: str) -> None:
        if self.size and isinstance(patch, int) and self.size % patch:
            raise SettingError(
                f"{section}.size",
                f"{self.size} is no multiple of the model's patches of {patch}.",
                f"Use {self.size + -self.size % patch}, or null for the model's own size.",
            )


def custom_encoder_class(settings: EncoderSettings, section: str) -> tuple[Any, Settings]:
    """The user's class that `model` names, and its own settings."""
    cls = import_name(settings.model, f"params.yaml, {section}.model")
    if not (isinstance(cls, type) and hasattr(cls, "encode")):
        fault = f"{settings.model} is no class with a method `encode`."
        raise SettingError(f"{section}.model", fault, "Give it `encode(self, images)`.")
    return cls, validated(settings.settings, settings_class(cls), f"{section}.settings")


class CnnSettings(Settings):
    model: str = "timm/vgg16.tv_in1k"
    batch_size: int = Field(default=8, ge=1)


class FaceSettings(Settings):
    backend: Literal["insightface", "given"] = "insightface"
    pack: str | None = None  # a name or a folder; without one, $VSTORY_FACE_PACK, else buffalo_l
    size: int = Field(default=640, ge=64, multiple_of=32)  # of the detector's input
    min_score: float = Field(default=0.5, gt=0, le=1)


class TrackSettings(Settings):
    model: str = TRACKER_ENCODER
    faces: bool = True
    min_score: float = Field(default=0.8, ge=0, le=1)  # of a person box
    min_height: float = Field(default=0.15, ge=0, le=1)  # of a person box, over the image's
    # The probability from which two tracks are joined. By default it is the fitted one.
    threshold: float | None = Field(default=None, gt=0, lt=1)
    keep_labels: bool = False  # a sequence that the data set labels is not tracked
    sheets: int = Field(default=50, ge=0)

    @field_validator("model")
    @classmethod
    def _pin(cls, name: str) -> str:
        return TRACKER_ENCODER if name == TRACKER_ENCODER.partition("@")[0] else name
