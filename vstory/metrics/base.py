"""What a metric is given, and the base classes of metrics, built-in and users' alike.

Every metric is two steps: statistics per story, then a value from their sum. Intervals and tests
resample the statistics, and so cost almost nothing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from vstory.core import settings
from vstory.core.errors import InputError, counted, listed
from vstory.data.records import Sequence
from vstory.text.mentions import Chains, find_mentions
from vstory.text.raw_answers import clean
from vstory.text.words import normalise

T = TypeVar("T")
Statistics = dict[str, np.ndarray]  # by source: [stories, k], all zeros where a story is left out


@dataclass(frozen=True)
class Entry:
    """A system's story or a reference, as it was read."""

    id: str
    text: str
    passages: tuple[str, ...] | None  # None if the story comes as one text
    location: str  # its file and line, for messages
    photos: tuple[str, ...] = ()
    album: str | None = None
    may_repeat: bool = False  # its id names an album, of which the first story counts
    names: Mapping[str, str] = field(default_factory=dict, hash=False)  # by placeholder
    original: "Entry | None" = None  # of a normalised story

    @property
    def as_written(self) -> "Entry":
        """The story with its capitals, by which CM finds names."""
        return self.original or self

    def normalised(self) -> "Entry":
        if self.passages is None:
            return replace(self, text=normalise(self.text), original=self.as_written)
        passages = tuple(map(normalise, self.passages))
        return replace(self, text=" ".join(passages), passages=passages, original=self.as_written)

    def cleaned(self) -> "Entry":
        """The story without what a language model wrote around it."""
        if self.passages is None:
            parts = clean(self.text)
        else:
            parts = [" ".join(clean(passage)) for passage in self.passages]
        passages = None if self.passages is None and len(parts) == 1 else tuple(parts)
        return replace(self, text=" ".join(filter(None, parts)), passages=passages)


@dataclass(frozen=True)
class Case:
    """One story to score, and all that it is scored against."""

    id: str  # of the sequence, or of the album where references are grouped by album
    source: str  # its film, album or book, or the id again where that is unknown
    story: Entry
    references: list[Entry]
    sequence: Sequence | None
    images: tuple[Path, ...] = ()  # empty where the files are unknown
    is_absent: bool = False  # a control has no story for this id


@dataclass(frozen=True)
class Options:
    """How to score. docs/scoring.md explains each option."""

    protocol: str
    metrics: Mapping[str, "BaseMetric"]
    normalise: bool | None = None  # None: if any text is not in the protocol's form
    clean: bool = False
    people: str = "all"
    plurals: bool = True
    on_bad_story: str = "fail"
    chains: Chains | None = None
    tracks: Mapping[str, Sequence] | None = None  # by id, with tracks in the place of labels
    training: list[Entry] = field(default_factory=list)

    def mentioned(self, case: Case, passages: tuple[str, ...]) -> list[set[str]]:
        """The people whom each passage of a case's story mentions."""
        names = [character.name for character in case.sequence.characters] if case.sequence else []
        if self.chains is None:
            mentions = find_mentions(passages, names)
        elif (chained := self.chains.mentions(passages, names)) is not None:
            mentions = chained
        else:
            raise InputError(
                f"{case.story.location}: no line of {self.chains.path} has this story's text.",
                "Give chains for every story, with one list of tokens per passage.",
            )
        return mentions.passages(self.plurals, listed_only=self.people == "listed")


@dataclass
class Evaluation:
    """What a metric is given: all systems at once, so that a tool or model starts only once."""

    cases: list[Case]  # for what all systems share: ids, sequences and references
    systems: dict[str, list[Case]]  # the controls too
    judged: list[str]  # the systems that are no controls
    options: Options
    has_punctuation: bool
    notes: list[str]
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, work: Callable[["Evaluation"], T]) -> T:
        """The result of work that several metrics need, done once."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]


def ratio(sums: np.ndarray) -> np.ndarray:
    """The first statistic divided by the second: [..., k] to [...]."""
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)


@dataclass(frozen=True)
class Metric:
    """One column of the tables."""

    heading: str
    source: str  # the key of its statistics
    description: str = ""  # one plain sentence
    lower_is_better: bool = False
    decimals: int = 2  # in tables
    formula: Callable[[np.ndarray], np.ndarray] = ratio
    scale: float = 100
    adds_up: bool = True  # false if a story's share depends on the others: no resampling then
    must_beat_controls: bool = True  # false if a story blind to the pictures can rightly do best
    has_best: bool = True  # false if neither more nor less is better
    per_token: bool = False  # if so, it compares only between models with the same tokens

    def value(self, sums: np.ndarray) -> np.ndarray:
        """The score from summed statistics [..., k]. It is NaN where no story counted."""
        return np.where(sums.any(-1), self.scale * self.formula(sums), np.nan)

    def text(self, value: float) -> str:
        return f"{value:.{self.decimals}f}"


class BaseMetric(ABC):
    """Gives statistics per story, and the columns whose values follow from their sum."""

    name: str
    heading = ""
    description = ""
    lower_is_better = False
    must_beat_controls = True
    decimals = 2
    scale = 100
    needs: tuple[str, ...] = ()  # packages of the `neural` extra
    Settings: type[settings.Settings] = settings.Settings

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = settings or self.Settings()

    def columns(self, protocol: str) -> dict[str, Metric]:
        """By default one: the ratio of the two sums that the statistics give."""
        return {self.name: self.column(self.name, self.heading or self.name, self.description)}

    def column(self, source: str, heading: str, description: str, **fields: Any) -> Metric:
        fields |= {"scale": self.scale, "must_beat_controls": self.must_beat_controls}
        return Metric(heading, source, description, self.lower_is_better, self.decimals, **fields)

    @abstractmethod
    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        """Each system's statistics. A system that can't be scored is absent."""

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        """What the signature must say for the scores to compare."""
        given = ",".join(f"{key}={value}" for key, value in self.settings)
        return {self.name: given} if given else {}


class MissingImagesError(Exception):
    """A story's image files are not all there."""


class StoryToScore:
    """What a `StoryMetric` sees of a case. All text is as it was written."""

    def __init__(self, case: Case, options: Options) -> None:
        self._case, self._options = case, options
        self.id, self.source = case.id, case.source
        self.text = case.story.as_written.text
        self.passages = list(case.story.as_written.passages or [self.text])
        self.references = [reference.as_written.text for reference in case.references]

    @cached_property
    def has_images(self) -> bool:
        return bool(self._case.images) and all(path.is_file() for path in self._case.images)

    @property
    def images(self) -> list[Path]:
        if not self.has_images:
            raise MissingImagesError
        return list(self._case.images)

    @cached_property
    def shown(self) -> list[set[str]] | None:
        """The characters in each image, by name where they have one. None without labels."""
        sequence = self._case.sequence
        if sequence is None or (shown := sequence.shown()) is None:
            return None
        names = {character.id: character.name for character in sequence.characters}
        return [{names.get(character, character) for character in image} for image in shown]

    @cached_property
    def mentioned(self) -> list[set[str]] | None:
        """The people in each passage, by name where they have one. None for an uncut story."""
        story, sequence = self._case.story, self._case.sequence
        if story.passages is None and not (sequence and len(sequence.images) == 1):
            return None
        mentioned = self._options.mentioned(self._case, tuple(self.passages))
        return [{story.names.get(person, person) for person in passage} for passage in mentioned]


class StoryMetric(BaseMetric):
    """A metric with a value per story. A system's score is their mean."""

    decimals = 3
    scale = 1

    @abstractmethod
    def score(self, story: StoryToScore) -> float | None:
        """The story's value. None or NaN leaves the story out."""

    def prepare(self, stories: list[StoryToScore]) -> None:
        """Called once with all systems' stories before any is scored: the place for batches."""

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        stories = {
            (system, index): StoryToScore(case, evaluation.options)
            for system, cases in evaluation.systems.items()
            for index, case in enumerate(cases)
            if not case.is_absent
        }
        try:
            self.prepare(list(stories.values()))
        except MissingImagesError:
            raise self._needs_images("some are missing") from None
        rows = {system: np.zeros((len(evaluation.cases), 2)) for system in evaluation.systems}
        no_images: dict[str, None] = {}  # an ordered set of ids
        undefined = dict.fromkeys(evaluation.systems, 0)
        for (system, index), story in stories.items():
            try:
                value = self._checked_score(story)
            except MissingImagesError:
                no_images[story.id] = None
                continue
            if value is None:
                undefined[system] += 1
            else:
                rows[system][index] = value, 1
        if len(no_images) == len(evaluation.cases):
            raise self._needs_images("no story's are all there")
        if no_images:
            sequences = f"{counted(len(no_images), 'sequence')} with missing pictures"
            evaluation.notes.append(f"{self.name} leaves out {sequences}: {listed([*no_images])}.")
        if counts := [f"{undefined[s]} of {s}" for s in evaluation.judged if undefined[s]]:
            evaluation.notes.append(
                f"{self.name} is undefined for some stories, and leaves out {listed(counts)}."
            )
        return {system: {self.name: rows[system]} for system in rows}

    def _needs_images(self, fault: str) -> InputError:
        cure = "Give the data set's folder, with its images, as the references."
        return InputError(f"{self.name}: needs the pictures, and {fault}.", cure)

    def _checked_score(self, story: StoryToScore) -> float | None:
        value = self.score(story)
        if value is not None and (not isinstance(value, SupportsFloat) or math.isinf(value)):
            problem = f"{self.name}: gave {value!r} for story {story.id}."
            raise InputError(problem, "Return a finite number, or None to leave the story out.")
        return None if value is None or math.isnan(value) else float(value)
