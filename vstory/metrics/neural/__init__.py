"""Grounding and alignment. Each is a share of contests won, so chance is 50.

They run an image-text model. torch is imported only once one of them is used.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from vstory.core.errors import InputError, SettingError
from vstory.core.hub import pinned
from vstory.core.limits import MAX_MEGAPIXELS
from vstory.core.settings import RuntimeSettings
from vstory.metrics.base import Evaluation, StoryMetric, StoryToScore
from vstory.text.words import sentence_texts

if TYPE_CHECKING:
    from vstory.metrics.neural.models import ImageTextModel

_MODEL_SETTING = "grounding.model, alignment.model"


@lru_cache(maxsize=1)
def _load(name: str, runtime: RuntimeSettings) -> "ImageTextModel":
    from vstory.metrics.neural.models import ImageTextModel

    return ImageTextModel(_MODEL_SETTING, name, runtime)


def _share_won(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of contests won, from 0 to 100. A tie counts as half."""
    return float(50 * (1 + np.sign(np.round(ours - theirs, 6)).mean()))


def _parts(story: StoryToScore) -> list[str]:
    """The story's passages, or its sentences if it comes as one text."""
    is_cut = len(story.passages) > 1 or len(story.images) == 1
    return story.passages if is_cut else sentence_texts(story.text) or [""]


class _PictureMetric(StoryMetric):
    decimals = 2
    needs = ("torch", "torchvision", "transformers", "sentencepiece", "platformdirs")

    class Settings(RuntimeSettings):
        model: str = "google/siglip-base-patch16-224"
        precision: Literal["fp32", "bf16", "fp16"] = "fp32"  # never `auto`: it is in the signature
        max_megapixels: float = Field(default=MAX_MEGAPIXELS, gt=0)

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        model = pinned(_MODEL_SETTING, self.settings.model)
        return {self.name: f"precision={self.settings.precision},model={model}"}

    def prepare(self, stories: list[StoryToScore]) -> None:
        self.stories = [story for story in stories if story.has_images]
        if not self.stories:
            return
        runtime = RuntimeSettings(device=self.settings.device, precision=self.settings.precision)
        try:
            model = _load(self.settings.model, runtime)
        except SettingError as error:  # a metric's setting may come from the command line too
            raise InputError(f"{error.setting}: {error.fault}", error.cure) from error
        paths = [path for story in self.stories for path in story.images]
        limit_setting = f"{self.name}.max_megapixels"
        self._images = model.images(paths, self.settings.max_megapixels, limit_setting)
        self._texts = model.texts(part for story in self.stories for part in _parts(story))

    def image_vectors(self, story: StoryToScore) -> np.ndarray:
        """[images, width]"""
        return np.array([self._images[path] for path in story.images])

    def text_vectors(self, story: StoryToScore) -> np.ndarray:
        """[parts, width]"""
        return np.array([self._texts[part] for part in _parts(story)])


class Grounding(_PictureMetric):
    name = "grounding"
    description = "How often a story is closer to its own pictures than to another sequence's."

    def prepare(self, stories: list[StoryToScore]) -> None:
        super().prepare(stories)
        sequences = {tuple(story.images): story for story in self.stories}.values()
        self._sources = np.array([story.source for story in sequences])
        self._lengths = np.array([len(story.images) for story in sequences])
        longest = self._lengths.max(initial=0)
        padded = [
            np.pad(vectors, ((0, longest - len(vectors)), (0, 0)))
            for vectors in map(self.image_vectors, sequences)
        ]
        self._sequences = np.array(padded)  # [sequences, longest, width]

    def score(self, story: StoryToScore) -> float | None:
        images, parts = self.image_vectors(story), self.text_vectors(story)
        rivals = self._sources != story.source
        if not rivals.any():
            return None
        # Parts are spread over the pictures in order. With one per picture, each keeps its own.
        spread = np.repeat(np.arange(len(parts)), len(images)).reshape(len(images), -1)
        texts = parts[spread].mean(1)  # [images, width]
        # Sequences of different lengths are compared on as many pictures as both have.
        ours = np.cumsum((texts * images).sum(1))[np.minimum(self._lengths, len(images)) - 1]
        theirs = np.einsum("spd,pd->s", self._sequences[:, : len(images)], texts)
        return _share_won(ours[rivals], theirs[rivals])


class PassageAlignment(_PictureMetric):
    name = "alignment"
    description = "How often a passage is closer to its own picture than to another of its story."

    def score(self, story: StoryToScore) -> float | None:
        if not 1 < len(story.images) == len(_parts(story)):
            return None
        cosines = self.text_vectors(story) @ self.image_vectors(story).T  # [passages, images]
        rivals = cosines[~np.eye(len(cosines), dtype=bool)].reshape(len(cosines), -1)
        return _share_won(cosines.diagonal()[:, None], rivals)


NEURAL_METRICS: tuple[type[StoryMetric], ...] = (Grounding, PassageAlignment)
