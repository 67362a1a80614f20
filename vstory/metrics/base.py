"""The base classes of metrics, built-in and users' alike."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from vstory.core import settings
from vstory.core.errors import InputError, counted, listed
from vstory.metrics.alignment import Alignment, Case
from vstory.metrics.catalogue import Metric, Statistics
from vstory.metrics.options import Options

T = TypeVar("T")


@dataclass
class Evaluation:
    """What a metric is given: all systems at once, so that a tool or model starts only once."""

    alignment: Alignment
    systems: dict[str, list[Case]]  # the alignment's, and any controls
    options: Options
    notes: list[str]
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, work: Callable[["Evaluation"], T]) -> T:
        """The result of work that several metrics need, done once."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]


class BaseMetric(ABC):
    """Gives statistics per story, and the columns whose values follow from their sum."""

    name: str
    heading = description = ""
    lower_is_better, must_beat_controls, decimals, scale = False, True, 2, 100
    needs: tuple[str, ...] = ()  # packages of the `neural` extra
    Settings: type[settings.Settings] = settings.Settings

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = settings or self.Settings()

    def columns(self, protocol: str) -> dict[str, Metric]:
        """By default one: the ratio of the two sums that the statistics give."""
        return {self.name: self.column(self.name, self.heading or self.name, self.description)}

    def column(self, source: str, heading: str, description: str, **rest: Any) -> Metric:
        rest |= {"scale": self.scale, "must_beat_controls": self.must_beat_controls}
        return Metric(heading, source, description, self.lower_is_better, self.decimals, **rest)

    @abstractmethod
    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        """By system. A system that can't be scored is absent."""

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        """What the signature must say for the scores to compare."""
        given = ",".join(f"{key}={value}" for key, value in self.settings)
        return {self.name: given} if given else {}


class MissingImagesError(Exception):
    """A story's image files are not all there."""


class Story:
    """A story to score, with its references and pictures. All text is as it was written."""

    def __init__(self, item: str, source: str, case: Case) -> None:
        story = case.story.as_written
        self.id, self.source, self.text, self._images = item, source, story.text, case.images
        self.passages = list(story.passages or [story.text])
        self.references = [reference.as_written.text for reference in case.references]

    @cached_property
    def has_images(self) -> bool:
        return bool(self._images) and all(path.is_file() for path in self._images)

    @property
    def images(self) -> list[Path]:
        if not self.has_images:
            raise MissingImagesError
        return list(self._images)


class StoryMetric(BaseMetric):
    """A metric with a value per story. A system's score is their mean."""

    decimals, scale = 3, 1

    @abstractmethod
    def score(self, story: Story) -> float | None:
        """The story's value. None or NaN leaves the story out."""

    def prepare(self, stories: list[Story]) -> None:
        """Called once with all systems' stories before any is scored: the place for batches."""

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        ids, sources = evaluation.alignment.ids, evaluation.alignment.clusters
        stories = {
            (system, place): Story(ids[place], sources[place], case)
            for system, cases in evaluation.systems.items()
            for place, case in enumerate(cases)
            if not case.is_absent
        }
        found = {system: np.zeros((len(ids), 2)) for system in evaluation.systems}
        no_images, undefined = set(), defaultdict[str, list[str]](list)
        try:
            self.prepare(list(stories.values()))
        except MissingImagesError:
            raise self._needs_images("some are missing") from None
        for (system, place), story in stories.items():
            try:
                found[system][place] = self._counted(story)
            except MissingImagesError:
                no_images.add(story.id)
            else:
                undefined[system] += [] if found[system][place, 1] else [story.id]
        if len(no_images) == len(ids):
            raise self._needs_images("no story's are all there")
        if missing := [item for item in ids if item in no_images]:
            sequences = f"{counted(len(missing), 'sequence')} with missing pictures"
            evaluation.notes.append(f"{self.name} leaves out {sequences}: {listed(missing)}.")
        systems = evaluation.alignment.systems
        if counts := [f"{len(undefined[s])} of {s}" for s in systems if undefined[s]]:
            evaluation.notes.append(
                f"{self.name} is undefined for some stories, and leaves out {listed(counts)}."
            )
        return {system: {self.name: rows} for system, rows in found.items()}

    def _needs_images(self, fault: str) -> InputError:
        cure = "Give the data set's folder, with its images, as the references."
        return InputError(f"{self.name}: needs the pictures, and {fault}.", cure)

    def _counted(self, story: Story) -> tuple[float, int]:
        value = self.score(story)
        if value is not None and (not isinstance(value, SupportsFloat) or math.isinf(value)):
            problem = f"{self.name}: gave {value!r} for story {story.id}."
            raise InputError(problem, "Return a finite number, or None to leave the story out.")
        return (0, 0) if value is None or math.isnan(value) else (float(value), 1)
