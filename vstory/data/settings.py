"""The `corpus` and `sample` sections of params.yaml."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.core.settings import Settings

SAMPLE_DIR = "data/sample"
FORMATS = ("vwp", "vist", "folder")


class CorpusSettings(Settings):
    format: str = "vwp"  # or vist, folder, or a reader as module:Class
    settings: dict[str, Any] = Field(default={}, exclude_if=lambda given: not given)  # the reader's
    dir: str = Field(default=SAMPLE_DIR, min_length=1)
    split: Literal["official", "validation", "source"] = "official"
    val_share: float = Field(default=0.1, gt=0, lt=1)
    test_share: float = Field(default=0.2, gt=0, lt=1)
    split_seed: int = 0
    folds: int | None = Field(default=None, ge=2)  # with split: source, in place of test_share
    fold: int = Field(default=0, ge=0)  # the one that is the test split
    on_leak: Literal["fail", "drop", "keep"] = "fail"
    on_bad_image: Literal["fail", "skip"] = "fail"
    on_bad_story: Literal["fail", "skip"] = "fail"
    max_megapixels: float = Field(default=MAX_MEGAPIXELS, gt=0)
    max_images: int = Field(default=MAX_IMAGES, ge=1)
    max_words: int | None = Field(default=None, ge=1)  # in one passage
    punctuation: Literal["keep", "remove"] = "keep"

    @field_validator("format")
    @classmethod
    def _is_a_reader(cls, name: str) -> str:
        if ":" not in name and name not in FORMATS:
            raise ValueError(f"should be {', '.join(FORMATS)} or module:Class")
        return name

    @model_validator(mode="after")
    def _splits_can_be_drawn(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on")
        if self.folds and self.split != "source":
            raise ValueError("folds needs split: source")
        if self.fold >= (self.folds or 1):
            raise ValueError("fold counts from 0, and must be below folds")
        return self


class SampleSettings(Settings):
    seed: int = Field(default=0, ge=0)
    train_films: int = Field(default=48, ge=1)
    val_films: int = Field(default=4, ge=1)
    test_films: int = Field(default=12, ge=1)
    cast: int = Field(default=3, ge=2, le=4)
    chance_to_stay: float = Field(default=0.3, ge=0, le=1)  # that a frame keeps the last's people
    newcomer_leaves: float = Field(default=0.25, ge=0, le=1)  # when one of two people leaves
    frames_per_film: int = Field(default=7, ge=1)
    images_per_sequence: int = Field(default=5, ge=1, le=10)
    sequences_per_film: int = Field(default=16, ge=1)
    stories_per_sequence: int = Field(default=2, ge=1)

    @model_validator(mode="after")
    def _films_are_long_enough(self) -> Self:
        if self.images_per_sequence > self.frames_per_film:
            raise ValueError("images_per_sequence is larger than frames_per_film")
        return self
