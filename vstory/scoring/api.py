"""`score`, which reads a user's files, and `assemble`, where all scores are put together."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from vstory.core.errors import InputError, suggest
from vstory.core.files import hash_text
from vstory.data.appearances import read_tracks
from vstory.data.prepare import without_punctuation
from vstory.metrics.base import Case, Entry, Evaluation, Options, Statistics
from vstory.metrics.ngram.overlap import PROTOCOLS
from vstory.metrics.registry import ALL, make_metrics
from vstory.scoring import notes
from vstory.scoring.controls import character_floors, shared_controls, wrong_image_controls
from vstory.scoring.fields import Wanted
from vstory.scoring.imported import read_imported
from vstory.scoring.matching import Alignment, References, align
from vstory.scoring.predictions import entries_of, read_entries
from vstory.scoring.scores import Scores
from vstory.text.mentions import Chains

File = str | os.PathLike[str]
Stories = Mapping[Any, Any]


def score(
    predictions: File | Sequence[File] | Mapping[str, File | Stories],
    references: File | Stories,
    *,
    protocol: str = "vist",
    metrics: str | Iterable[str] | None = None,
    group: str | None = None,
    normalise: bool | None = None,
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
    require_choice("protocol", protocol, tuple(PROTOCOLS))
    require_choice("group", group or "sequence", ("sequence", "source", "album"))
    require_choice("people", people, ("all", "listed"))
    require_choice("on-bad-story", on_bad_story, ("fail", "skip"))
    if not isinstance(predictions, Mapping):
        predictions = name_systems(_files(predictions))
    if not predictions:
        raise InputError("no predictions were given.", "Name at least one file.")

    ours = Wanted(False, _split(id_field), _split(text_field))
    theirs = Wanted(True, _split(id_field), _split(reference_field))
    known, systems = _read_both_sides(predictions, references, ours, theirs, names)
    if clean:
        systems = {name: list(map(Entry.cleaned, entries)) for name, entries in systems.items()}
    if tracks is not None and not known.sequences:
        raise InputError(
            f"{tracks}: tracks need the sequences, which {known.origin} does not have.",
            "Give the data set's folder as the references.",
        )
    sequences = known.sequences.values()

    if metrics is None:  # CM only where it can be had, so that its absence needs no warning
        has_cm = tracks or chains or any(sequence.appearances for sequence in sequences)
        metrics = "bleu,meteor,rouge_l,cider,cm" if has_cm else "bleu,meteor,rouge_l,cider"
    metrics = _split(metrics if isinstance(metrics, str) else ",".join(metrics))
    if "cm_tracked" in map(str.lower, metrics) and tracks is None:
        raise InputError("--metrics: cm_tracked needs tracks.", "Add --tracks FILE.")
    settings = settings or {}
    unread: list[str] = []
    imported = read_imported(_files(scores), list(systems), known.aliases, settings, unread)
    other_settings = {name: settings[name] for name in settings if name not in imported}
    wanted = make_metrics(metrics, other_settings, "--metrics")
    if twice := sorted(wanted.keys() & imported.keys()):
        raise InputError(f"--scores: another metric is called {twice[0]}.", "Rename the column.")

    options = Options(
        protocol=protocol,
        metrics=wanted | imported,
        normalise=normalise,
        clean=clean,
        people=people,
        plurals=plurals,
        on_bad_story=on_bad_story,
        chains=None if chains is None else Chains.read(Path(chains)),
        tracks=None if tracks is None else read_tracks(Path(tracks), sequences, known.aliases),
        training=_training_stories(train, known, names) if controls or "copied" in wanted else [],
    )
    alignment = align(systems, known, "source" if group == "album" else group, subset)
    alignment.notes.extend(notes.reading_notes(alignment, options))
    result = assemble(alignment, options, wrong_images=controls, shared=controls)
    return replace(result, notes=result.notes + unread)


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"--{option}: '{value}' is unknown.", suggest(value, choices))


def name_systems(files: list[Path]) -> dict[str, File]:
    """Name each file by its stem. Files that share one get their folder too, or their path."""
    names = stems = {file: Path(file.name.removesuffix(".gz")).stem for file in files}
    for longer in (lambda file: f"{file.absolute().parent.name}/{stems[file]}", str):
        uses = Counter(names.values())
        names = {file: name if uses[name] == 1 else longer(file) for file, name in names.items()}
    return {name: file for file, name in names.items()}


def _split(names: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (names or "").split(","))))


def _files(given: File | Sequence[File]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def _read_both_sides(
    predictions: Mapping[str, File | Stories],
    references: File | Stories,
    ours: Wanted,
    theirs: Wanted,
    names: bool,
) -> tuple[References, dict[str, list[Entry]]]:
    if isinstance(references, Mapping):
        known = References.of_entries(entries_of(references, "references", theirs), "references")
    else:
        files = [Path(p).resolve() for p in predictions.values() if not isinstance(p, Mapping)]
        if Path(references).resolve() in files:  # a file that holds both sides needs no ids
            ours, theirs = replace(ours, number_rows=True), replace(theirs, number_rows=True)
        known = References.read(Path(references), names, theirs)
    systems = {}
    for name, given in predictions.items():
        if isinstance(given, Mapping):
            systems[name] = entries_of(given, name, ours)
        else:
            systems[name] = read_entries(Path(given), ours)
            is_numbered = ours.number_rows and systems[name][0].id == "row 1"
            if is_numbered and not _holds(Path(given), theirs, known):
                raise InputError(
                    f"{given}: has no ids, and does not hold the same references in their order.",
                    "Give every file an id column, or score this one against itself.",
                )
    return known, systems


def _holds(path: Path, wanted: Wanted, references: References) -> bool:
    """Whether a file holds these references row by row, which shows that it is in their order."""
    with suppress(InputError):
        held = [(entry.id, entry.text) for entry in read_entries(path, wanted)]
        return held == [(entry.id, entry.text) for entry in references.all_stories()]
    return False


def _training_stories(train: File | None, references: References, names: bool) -> list[Entry]:
    if train is None:
        return references.training_stories()
    if Path(train).is_dir():
        return References.read(Path(train), names).training_stories()
    return References.read(Path(train)).all_stories()


def assemble(alignment: Alignment, options: Options, *, wrong_images: bool, shared: bool) -> Scores:
    """Run the metrics on aligned stories, and sign the result.

    `wrong_images` adds that control for each system, and `shared` the controls that all share.
    """
    messages = list(alignment.notes)
    controls = wrong_image_controls(alignment) if wrong_images else {}
    if shared:
        controls |= shared_controls(alignment, options.training, messages)
    if clashes := sorted(controls.keys() & alignment.systems.keys()):
        raise InputError(f"--controls: a system is called {clashes[0]}.", "Rename its file.")
    cases, systems = alignment.cases, alignment.systems | controls
    has_punctuation = alignment.references.filter.punctuation == "keep"
    if not has_punctuation:
        cases = list(map(_unpunctuated, cases))
        systems = {name: list(map(_unpunctuated, told)) for name, told in systems.items()}

    evaluation = Evaluation(
        cases, systems, [*alignment.systems], options, has_punctuation, messages
    )
    if options.normalise is None:
        evaluation.options = replace(options, normalise=notes.needs_normalising(evaluation))
    statistics: dict[str, Statistics] = {name: {} for name in systems}
    for metric in options.metrics.values():
        for name, rows in metric.statistics(evaluation).items():
            statistics[name] |= rows
    if shared and "cm" in options.metrics:
        statistics |= character_floors(evaluation)
    added = {
        name: {key: value for key, value in vars(column).items() if key != "formula"}
        for metric in options.metrics.values()
        if metric.name not in ALL
        for name, column in metric.columns(options.protocol).items()
    }
    return Scores(
        signature=_signature(alignment, evaluation),
        protocol=options.protocol,
        ids=[case.id for case in cases],
        clusters=[case.source for case in cases],
        statistics=statistics,
        notes=list(dict.fromkeys(evaluation.notes + notes.scoring_notes(evaluation))),
        added=added,
        leak=alignment.references.leak,
    )


def _unpunctuated(case: Case) -> Case:
    def strip(entry: Entry) -> Entry:
        passages = entry.passages and tuple(map(without_punctuation, entry.passages))
        text, original = without_punctuation(entry.text), entry.original and strip(entry.original)
        return replace(entry, text=text, passages=passages, original=original)

    return replace(case, story=strip(case.story), references=list(map(strip, case.references)))


def _signature(alignment: Alignment, evaluation: Evaluation) -> str:
    options, cases = evaluation.options, evaluation.cases
    references = sorted(sorted(entry.text for entry in case.references) for case in cases)
    parts = {
        "protocol": options.protocol,
        "normalised": "yes" if options.normalise else "no",
        "group": alignment.group,
        "refs": f"{fmean([len(texts) for texts in references if texts] or [0]):.2f}",
        "items": str(len(cases)),
    }
    if len(cases) < alignment.expected:
        parts["subset"] = f"{len(cases)}/{alignment.expected}"
    if alignment.picks:
        parts["sequences"] = alignment.picks
    if options.clean:
        parts["cleaned"] = "yes"
    if (max_words := alignment.references.filter.max_words) is not None:
        parts["max-words"] = str(max_words)
    if not evaluation.has_punctuation:
        parts["punctuation"] = "removed"
    parts["data"] = hash_text(json.dumps(references))[:8]
    for metric in options.metrics.values():
        parts |= metric.signature(evaluation)
    parts["vstory"] = version("vstory")
    return "|".join(f"{key}:{value}" for key, value in parts.items())
