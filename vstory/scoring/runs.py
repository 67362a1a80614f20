"""Scoring a run's stories, and the controls, on the corpus's test split."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vstory.core import paths
from vstory.core.errors import InputError
from vstory.core.files import write_json_lines
from vstory.core.settings import ScoreSettings
from vstory.data.appearances import read_tracks
from vstory.data.records import Corpus
from vstory.metrics.base import Entry, Options
from vstory.metrics.registry import ALL, make_metrics
from vstory.scoring.api import assemble
from vstory.scoring.controls import WRONG_IMAGES, wrong_images_row
from vstory.scoring.matching import Alignment, References, align
from vstory.scoring.notes import reading_notes
from vstory.scoring.predictions import read_entries
from vstory.scoring.scores import Scores

log = logging.getLogger(__name__)


def _without_options(message: str) -> str:
    """Drop the sentences that advise an option of `vstory score`, which the pipeline lacks."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join(
        [first, *(sentence for sentence in rest if not re.search(" --[a-z]", sentence))]
    )


@contextmanager
def _cures_without_options() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.cure = _without_options(error.cure)
        raise


@_cures_without_options()
def import_predictions(file: Path, target: Path, corpus: Corpus) -> None:
    """Write a user's stories for the test sequences as a trained run would."""
    tested = Corpus(corpus.images, corpus.sequences_in("test"), corpus.stories_in("test"))
    references = References.of_corpus(tested, f"the test split of {paths.CORPUS}")
    # The stage `score` knows whether it needs every sequence, or one of each album.
    alignment = align({str(file): read_entries(file)}, references, None, subset=True)
    for note in alignment.notes + reading_notes(alignment, Options("vist", {})):
        log.warning("warning: %s", _without_options(note))
    lines = []
    for case in alignment.cases:
        story = case.story
        line: dict[str, Any] = {"id": (case.sequence or story).id}
        line |= {"passages": story.passages} if story.passages else {"text": story.text}
        lines.append(line | {"names": story.names} if story.names else line)
    write_json_lines(target, lines)


def _align(
    stories: list[Entry], corpus: Corpus, run: str, group: str, root: Path | None
) -> Alignment:
    references = References.of_prepared(corpus, str(paths.CORPUS), root)
    # Its only notes would count the later sequences of a source, which `group` drops on purpose.
    return replace(align({run: stories}, references, group, subset=False), notes=[])


def _assemble(alignment: Alignment, settings: ScoreSettings, tracks: Path | None) -> Scores:
    """Score a run beside its wrong images or, where there is no run, the shared controls."""
    references = alignment.references
    options = Options(
        protocol=settings.protocol,
        metrics=make_metrics([*ALL, *settings.metrics], settings.settings, "score.metrics"),
        normalise=True,
        tracks=read_tracks(tracks, references.sequences.values()) if tracks else None,
        training=references.training_stories(),
    )
    scores = assemble(alignment, options, wrong_images=True, shared=not alignment.systems)
    return replace(scores, notes=list(map(_without_options, scores.notes)))


@_cures_without_options()
def score_run(
    run: str,
    stories: Path,
    corpus: Corpus,
    settings: ScoreSettings,
    tracks: Path | None = None,
    *,
    xent: Mapping[str, Any] | None = None,
    root: Path | None = None,
) -> Scores:
    """Score one seed of a run. `xent` is what `measure_xent` gave."""
    entries = [entry.normalised() for entry in read_entries(stories)]
    alignment = _align(entries, corpus, run, settings.group, root)
    scores = _assemble(alignment, settings, tracks)
    statistics, xent = scores.statistics, xent or {}
    if wrong_images_row(run) in statistics:
        statistics[WRONG_IMAGES] = statistics.pop(wrong_images_row(run))
    for system, side in ((run, "right"), (WRONG_IMAGES, "wrong")):
        if xent.get(side) and system in statistics:
            statistics[system]["xent"] = _summed(xent[side], alignment)
            if words := xent.get("words"):
                per_word = {key: (nats, words[key]) for key, (nats, _) in xent[side].items()}
                statistics[system]["xent_word"] = _summed(per_word, alignment)
    if "xent" in statistics.get(WRONG_IMAGES, {}):
        both = statistics[WRONG_IMAGES]["xent"], statistics[run]["xent"]
        statistics[run]["xent_gap"] = np.column_stack(both)
    return replace(scores, vocabulary=xent.get("vocabulary"))


def _summed(by_sequence: Mapping[str, tuple[float, int]], alignment: Alignment) -> np.ndarray:
    """[cases, 2]. Where a case is a whole scene or album, its sequences are summed."""
    sums = {case.id: np.zeros(2) for case in alignment.cases}
    for key, counts in by_sequence.items():
        scene = alignment.references.sequences[key].scene
        sums[scene if alignment.group == "source" else key] += counts
    return np.array(list(sums.values()))


def without_tracked_cm(run: str, scores: Scores) -> Scores:
    """A run that was given the tracks would be measured against its own input."""
    statistics = {
        system: {source: rows for source, rows in by_source.items() if source != "cm_tracked"}
        for system, by_source in scores.statistics.items()
    }
    note = f"{run} was given the tracks, so it has no tracked CM."
    return replace(scores, statistics=statistics, notes=[*scores.notes, note])


@_cures_without_options()
def score_controls(
    corpus: Corpus, settings: ScoreSettings, tracks: Path | None = None, *, root: Path | None = None
) -> Scores:
    """Score the controls that all runs share."""
    blanks = [Entry(s.id, "", None, s.id) for s in corpus.sequences_in("test")]
    alignment = _align(blanks, corpus, "the test split", settings.group, root)
    return _assemble(replace(alignment, systems={}), settings, tracks)
