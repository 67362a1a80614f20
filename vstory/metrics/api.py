"""`score`: what `vstory score` and the pipeline both call."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError
from vstory.corpus import records
from vstory.corpus.tracks import read_tracks
from vstory.metrics.alignment import align
from vstory.metrics.catalogue import DEFAULT
from vstory.metrics.controls import HUMAN, character_floors, control_systems
from vstory.metrics.fields import Wanted
from vstory.metrics.imported import read_imported
from vstory.metrics.notes import reading_notes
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
    metrics: str | Iterable[str] | None = None,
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
    id_field: str | None = None,
    text_field: str | None = None,
    reference_field: str | None = None,
    clean: bool = False,
    scores: File | Sequence[File] = (),
    controls: bool = False,
) -> Scores:
    """Score one or more systems. docs/scoring.md explains each option.

    `predictions` is a file, several, or {system: file or {id: text or passages}}.
    `references` is a file, a data set's folder, or {id: [texts]}.
    """
    if group is not None:
        require_choice("group", group, ("sequence", "source", "album"))
    ids = _listed(id_field)
    theirs = Wanted(True, ids, _listed(reference_field))
    if isinstance(references, Mapping):
        known = References.of_entries(entries_of(references, "references", theirs), "references")
    else:
        known = References.read(Path(references), names, theirs)
    systems = _systems(predictions, Wanted(False, ids, _listed(text_field)))
    if clean:
        systems = {name: [entry.cleaned() for entry in each] for name, each in systems.items()}
    if metrics is None:  # CM only where it can be had, so that its absence needs no warning
        has_cm = tracks or chains or any(s.appearances for s in known.sequences.values())
        metrics = [name for name in DEFAULT if name != "cm" or has_cm]
    given = _listed(metrics) if isinstance(metrics, str) else list(metrics)
    if "cm_tracked" in (name.strip().lower() for name in given) and tracks is None:
        raise InputError("--metrics: cm_tracked needs tracks.", "Add --tracks FILE.")
    imported = [m for file in _files(scores) for m in read_imported(file, systems, known.aliases)]
    wanted = make_metrics(given, settings or {}, "--metrics", imported)
    linked = None if chains is None else Chains.read(Path(chains))
    training = _training_stories(train, known, names) if controls or "copied" in wanted else []
    tracked = None if tracks is None else _tracks(Path(tracks), known)
    for_cm = people, plurals, on_bad_story, linked
    parts = training_parts(training if "copied" in wanted else [])
    options = Options(protocol, wanted, normalise, *for_cm, parts, tracked, clean)
    alignment = align(systems, known, "source" if group == "album" else group, subset)
    extra, notes = control_systems(alignment, known, training) if controls else ({}, [])
    for name in extra.keys() & systems.keys():
        raise InputError(f"--controls: a system is called {name}.", "Rename its file.")
    notes = [*alignment.notes, *reading_notes(alignment, options), *notes]
    found = score_alignment(replace(alignment, notes=notes), options, extra)
    if HUMAN in extra and found.statistics[HUMAN].keys() & {"cm", "cm_tracked"}:
        found.statistics.update(character_floors(extra[HUMAN], alignment.cases, options))
    return found


def _listed(names: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (names or "").split(","))))


def _files(given: File | Sequence[File]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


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
    if found.sequences and Path(train).is_dir():
        return found.training_stories()
    return [story for stories in found.stories.values() for story in stories]


def _systems(predictions: Predictions, wanted: Wanted) -> dict[str, list[Entry]]:
    if not isinstance(predictions, Mapping):
        predictions = name_systems(_files(predictions))
    if not predictions:
        raise InputError("no predictions were given.", "Name at least one file.")
    return {
        name: entries_of(given, name, wanted)
        if isinstance(given, Mapping)
        else read_entries(Path(given), wanted)
        for name, given in predictions.items()
    }


def name_systems(files: list[Path]) -> dict[str, File]:
    """By stem; files that share one get their folder's name too, or their whole path."""
    names = {file: file.stem for file in files}
    for longer in (lambda file: f"{file.absolute().parent.name}/{file.stem}", str):
        uses = Counter(names.values())
        names = {file: name if uses[name] == 1 else longer(file) for file, name in names.items()}
    return {name: file for file, name in names.items()}
