"""Scoring a run's stories, and the controls, on the corpus's test split."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from vstory.core import paths
from vstory.corpus.stored import Corpus
from vstory.corpus.tracks import read_tracks
from vstory.metrics import controls
from vstory.metrics.alignment import Alignment, align
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry, read_entries
from vstory.metrics.reference_free import training_parts
from vstory.metrics.references import References
from vstory.metrics.registry import ALL, make_metrics
from vstory.metrics.scorer import score_alignment
from vstory.metrics.scores import Scores
from vstory.metrics.settings import ScoreSettings

CrossEntropy = Mapping[str, tuple[float, int]]  # by sequence: summed nats, and tokens


def _prepare(
    stories: dict[str, list[Entry]], known: References, settings: ScoreSettings, tracks: Path | None
) -> tuple[Alignment, Options]:
    alignment = align(stories, known, settings.group, subset=False)
    training = training_parts(known.training_stories())
    tracked = read_tracks(tracks, known.sequences.values()) if tracks else None
    metrics = make_metrics([*ALL, *settings.metrics], settings.settings, "score.metrics")
    options = Options(settings.protocol, metrics, normalise=True, training=training, tracks=tracked)
    # Its only notes would count the later sequences of a source, which `group` drops on purpose.
    return replace(alignment, notes=[]), options


def score_run(
    run: str,
    stories: Path,
    corpus: Corpus,
    settings: ScoreSettings,
    tracks: Path | None = None,
    *,
    xent: Mapping[str, CrossEntropy] | None = None,
    root: Path | None = None,
) -> Scores:
    """`xent` has the references' cross-entropy with the "right" pictures, and the "wrong" ones."""
    references = References.of_corpus(corpus, str(paths.CORPUS), root).normalised()
    entries = [entry.normalised() for entry in read_entries(stories)]
    alignment, options = _prepare({run: entries}, references, settings, tracks)
    cases, extra = alignment.systems[run], {}
    if len(cases) > 1:
        extra[controls.WRONG_IMAGES] = controls.wrong_images(cases, alignment.clusters)
    scores = score_alignment(alignment, options, extra)
    for system, pictures in ((run, "right"), (controls.WRONG_IMAGES, "wrong")):
        if xent and xent.get(pictures) and system in scores.statistics:
            scores.statistics[system]["xent"] = _by_item(xent[pictures], alignment, references)
    return scores


def _by_item(xent: CrossEntropy, alignment: Alignment, references: References) -> np.ndarray:
    """[items, 2]. Where an item is a whole scene or album, its sequences are summed."""
    sums = {item: np.zeros(2) for item in alignment.ids}
    for key, counts in xent.items():
        sums[references.sequences[key].scene if alignment.group == "source" else key] += counts
    return np.array(list(sums.values()))


def without_tracked_cm(run: str, scores: Scores) -> Scores:
    """A run that was given the tracks would be measured against its own input."""
    statistics = {
        system: {source: rows for source, rows in found.items() if source != "cm_tracked"}
        for system, found in scores.statistics.items()
    }
    note = f"{run} was given the tracks, so it has no tracked CM."
    return replace(scores, statistics=statistics, notes=[*scores.notes, note])


def score_controls(
    corpus: Corpus, settings: ScoreSettings, tracks: Path | None = None, *, root: Path | None = None
) -> Scores:
    references = References.of_corpus(corpus, str(paths.CORPUS), root).normalised()
    blanks = [Entry(s.id, "", None, s.id) for s in corpus.sequences_in("test")]
    alignment, options = _prepare({controls.CONSTANT: blanks}, references, settings, tracks)
    cases = controls.constant_story(alignment.cases, references.training_stories())
    human = controls.held_out_human(cases)
    extra = {controls.HUMAN: human} if any(case.references for case in cases) else {}
    scores = score_alignment(replace(alignment, systems={controls.CONSTANT: cases}), options, extra)
    floors = controls.character_floors(human, cases, options)
    return replace(scores, statistics=scores.statistics | floors)
