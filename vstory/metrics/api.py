"""`score`: what `vstory score` and the pipeline both call."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError
from vstory.corpus import records
from vstory.corpus.tracks import read_tracks
from vstory.metrics.alignment import align
from vstory.metrics.catalogue import DEFAULT
from vstory.metrics.options import Options, require_choice
from vstory.metrics.predictions import Entry, entries_of, read_entries
from vstory.metrics.reference_free import training_parts
from vstory.metrics.references import References
from vstory.metrics.registry import make_metrics
from vstory.metrics.scorer import score_alignment
from vstory.metrics.scores import Scores
from vstory.text.chains import Chains

File = str | os.PathLike[str]
Stories = Mapping[Any, Any]
Predictions = File | Sequence[File] | Mapping[str, File | Stories]


def score(
    predictions: Predictions,
    references: File | Stories,
    *,
    protocol: str = "vist",
    metrics: str | Iterable[str] = DEFAULT,
    group: str | None = None,
    normalise: bool = False,
    subset: bool = False,
    names: bool = False,
    chains: File | None = None,
    people: str = "all",
    plurals: bool = True,
    on_bad_story: str = "fail",
    train: File | None = None,
    tracks: File | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> Scores:
    """Score one or more systems. docs/scoring.md explains each option.

    `predictions` is a file, several, or {system: file or {id: text or passages}}.
    `references` is a file, a data set's folder, or {id: [texts]}.
    """
    if group is not None:
        require_choice("group", group, ("sequence", "source", "album"))
    if isinstance(references, Mapping):
        entries = entries_of(references.items(), "references", several=True)
        known = References.of_entries(entries, "references")
    else:
        known = References.read(Path(references), names)
    given = metrics.split(",") if isinstance(metrics, str) else list(metrics)
    if "cm_tracked" in (name.strip().lower() for name in given) and tracks is None:
        raise InputError("--metrics: cm_tracked needs tracks.", "Add --tracks FILE.")
    wanted = make_metrics(given, settings or {}, "--metrics")
    linked = None if chains is None else Chains.read(Path(chains))
    training = training_parts(_training_stories(train, known, names) if "copied" in wanted else [])
    tracked = None if tracks is None else _tracks(Path(tracks), known)
    for_cm = people, plurals, on_bad_story, linked
    options = Options(protocol, wanted, normalise, *for_cm, training, tracked)
    grouping = "source" if group == "album" else group
    return score_alignment(align(_systems(predictions), known, grouping, subset), options)


def _tracks(path: Path, references: References) -> dict[str, records.Sequence]:
    if not references.sequences:
        raise InputError(
            f"{path}: tracks need the sequences, which {references.origin} does not have.",
            "Give the data set's folder as the references.",
        )
    return read_tracks(path, references.sequences.values(), references.aliases)


def _training_stories(train: File | None, references: References, names: bool) -> list[Entry]:
    if train is None:
        return references.training_stories()
    found = References.read(Path(train), names and Path(train).is_dir())
    if found.sequences:
        return found.training_stories()
    return [story for stories in found.stories.values() for story in stories]


def _systems(predictions: Predictions) -> dict[str, list[Entry]]:
    if not isinstance(predictions, Mapping):
        files = [predictions] if isinstance(predictions, str | os.PathLike) else predictions
        predictions = name_systems([Path(file) for file in files])
    if not predictions:
        raise InputError("no predictions were given.", "Name at least one file.")
    return {
        name: entries_of(given.items(), name, several=False)
        if isinstance(given, Mapping)
        else read_entries(Path(given))
        for name, given in predictions.items()
    }


def name_systems(files: list[Path]) -> dict[str, File]:
    """By stem; files that share one get their folder's name too, or their whole path."""
    names = {file: file.stem for file in files}
    for longer in (lambda file: f"{file.absolute().parent.name}/{file.stem}", str):
        uses = Counter(names.values())
        names = {file: name if uses[name] == 1 else longer(file) for file, name in names.items()}
    return {name: file for file, name in names.items()}
