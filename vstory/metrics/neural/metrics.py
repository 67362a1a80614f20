"""Grounding, alignment and coherence. Each is a share of contests won, so chance is 50."""

import random
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from pydantic import Field

from vstory.core.errors import InputError, SettingError
from vstory.core.files import hash_text
from vstory.core.settings import RuntimeSettings
from vstory.metrics.base import Evaluation, Story, StoryMetric
from vstory.metrics.catalogue import Statistics
from vstory.metrics.controls import WRONG_IMAGES
from vstory.text.normalise import sentence_texts
from vstory.text.reading_form import for_a_reader

Tokens = tuple[int, ...]


class _ModelSettings(RuntimeSettings):
    model: str
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"  # never `auto`: it is in the signature


@lru_cache(maxsize=1)
def _load(kind: str, name: str, runtime: RuntimeSettings) -> Any:
    from vstory.metrics.neural import models

    setting = "coherence.model" if kind == "LanguageModel" else "grounding.model, alignment.model"
    try:
        return getattr(models, kind)(setting, name, runtime)
    except SettingError as error:  # a metric's setting may come from the command line too
        raise InputError(f"{error.setting}: {error.fault}", error.cure) from error


def _won(ours: Any, theirs: Any) -> float:
    """The share of contests won, from 0 to 100. A tie counts as half."""
    return float(50 * (1 + np.mean(np.sign(np.round(np.subtract(ours, theirs), 6)))))


class _NeuralMetric(StoryMetric):
    decimals = 2
    needs = ("torch", "torchvision", "transformers", "sentencepiece", "platformdirs")

    def load(self, kind: str) -> Any:
        runtime = RuntimeSettings(device=self.settings.device, precision=self.settings.precision)
        return _load(kind, self.settings.model, runtime)

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        given = (f"{k}={v}" for k, v in self.settings if k != "device" and v is not None)
        return {self.name: ",".join(given)}


class _PictureMetric(_NeuralMetric):
    class Settings(_ModelSettings):
        model: str = "google/siglip-base-patch16-224"

    def prepare(self, stories: list[Story]) -> None:
        self.stories = [story for story in stories if story.has_images]
        if self.stories:
            model = self.load("ImageTextModel")
            self._images = model.images(path for story in self.stories for path in story.images)
            self._texts = model.texts(part for story in self.stories for part in self.parts(story))

    def parts(self, story: Story) -> list[str]:
        """The story's passages, or its sentences if it comes as one text."""
        is_cut = len(story.passages) > 1 or len(story.images) == 1
        return story.passages if is_cut else sentence_texts(story.text) or [""]

    def image_vectors(self, story: Story) -> np.ndarray:
        return np.array([self._images[path] for path in story.images])

    def text_vectors(self, story: Story) -> np.ndarray:
        return np.array([self._texts[part] for part in self.parts(story)])


class Grounding(_PictureMetric):
    name = "grounding"
    description = "How often a story is closer to its own pictures than to another sequence's."

    def prepare(self, stories: list[Story]) -> None:
        super().prepare(stories)
        sequences = {tuple(story.images): story for story in self.stories}.values()
        vectors = [self.image_vectors(story) for story in sequences]
        self._sources = np.array([story.source for story in sequences])
        self._lengths = np.array([len(each) for each in vectors])
        most = self._lengths.max(initial=0)
        self._sequences = np.array([np.pad(v, ((0, most - len(v)), (0, 0))) for v in vectors])

    def score(self, story: Story) -> float | None:
        own, parts = self.image_vectors(story), self.text_vectors(story)
        others = self._sources != story.source
        if not others.any():
            return None
        # Parts are spread over the pictures in order. With one per picture, each keeps its own.
        steps = np.repeat(np.arange(len(parts)), len(own)).reshape(len(own), -1)
        texts = parts[steps].mean(1)
        # Sequences of different lengths are compared on as many pictures as both have.
        ours = np.cumsum((texts * own).sum(1))[np.minimum(self._lengths, len(own)) - 1]
        theirs = np.einsum("spd,pd->s", self._sequences[:, : len(own)], texts)
        return _won(ours[others], theirs[others])


class PassageAlignment(_PictureMetric):
    name = "alignment"
    description = "How often a passage is closer to its own picture than to another of its story."

    def score(self, story: Story) -> float | None:
        if not 1 < len(story.images) == len(self.parts(story)):
            return None
        cosines = self.text_vectors(story) @ self.image_vectors(story).T
        others = cosines[~np.eye(len(cosines), dtype=bool)].reshape(len(cosines), -1)
        return _won(cosines.diagonal()[:, None], others)


class Coherence(_NeuralMetric):
    name = "coherence"
    description = "How often a language model prefers a story to it with two sentences swapped."
    must_beat_controls = False

    class Settings(_ModelSettings):
        model: str = "distilbert/distilgpt2"
        swaps: int = Field(default=8, ge=1)  # tried per story, at most
        sample: int | None = Field(default=None, ge=1)  # score only this many sequences

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        ids = evaluation.alignment.ids
        # By hash, so that a larger sample takes in a smaller one.
        drawn = set(sorted(ids, key=hash_text)[: self.settings.sample])
        systems = {
            name: [
                c if i in drawn else replace(c, is_absent=True)
                for i, c in zip(ids, cases, strict=True)
            ]
            for name, cases in evaluation.systems.items()
            if not name.startswith(WRONG_IMAGES)  # the same stories, beside other pictures
        }
        return super().statistics(replace(evaluation, systems=systems))

    def prepare(self, stories: list[Story]) -> None:
        self._model = self.load("LanguageModel")
        contests = (contest for story in stories for contest in self._contests(story))
        self._likelihood = self._model.log_likelihoods(text for pair in contests for text in pair)

    def score(self, story: Story) -> float | None:
        found = [[self._likelihood[text] for text in pair] for pair in self._contests(story)]
        return _won(*np.transpose(found)) if found else None

    def _contests(self, story: Story) -> list[tuple[Tokens, Tokens]]:
        """The story's tokens in order, and with two neighbouring sentences swapped."""
        texts = [sentence for passage in story.passages for sentence in sentence_texts(passage)]
        texts = list(map(for_a_reader, texts))  # language models know no spaced punctuation
        sentences, window = list(map(self._model.tokens, texts)), self._model.window
        places = list(range(len(sentences) - 1))
        random.Random(" ".join(texts)).shuffle(places)
        contests = []
        for place in places[: self.settings.swaps]:
            first, second = (each[: window // 2] for each in sentences[place : place + 2])
            before, after = sum(sentences[:place], ()), sum(sentences[place + 2 :], ())
            # A story longer than the model's window loses its end first, then its start.
            before = before[max(0, len(before + first + second) - window) :]
            ordered, swapped = before + first + second + after, before + second + first + after
            contests.append((ordered[:window], swapped[:window]))
        return contests


NEURAL_METRICS: tuple[type[StoryMetric], ...] = (Grounding, PassageAlignment, Coherence)
