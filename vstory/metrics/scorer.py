"""From aligned stories to their statistics, with a signature and notes on what is left out."""

import json
from dataclasses import replace
from importlib.metadata import version
from statistics import fmean

import numpy as np

from vstory.core.files import hash_text
from vstory.corpus.records import SYNTHETIC
from vstory.metrics import reference_free
from vstory.metrics.alignment import Alignment, Case
from vstory.metrics.catalogue import CHARACTERS, TEXT, Statistics
from vstory.metrics.character_statistics import (
    against_tracks,
    as_tracked,
    character_statistics,
    system_matrices,
)
from vstory.metrics.notes import (
    character_notes,
    empty_story_notes,
    label_sources,
    removal_notes,
    text_notes,
    track_notes,
)
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry
from vstory.metrics.scores import Scores
from vstory.metrics.text_statistics import text_statistics
from vstory.text.story_filter import without_punctuation


def score_alignment(
    alignment: Alignment, options: Options, extra: dict[str, list[Case]] | None = None
) -> Scores:
    """`extra` systems, such as controls, share the items but don't shape the signature."""
    systems = alignment.systems | (extra or {})
    stripped = alignment.filter.punctuation == "remove"
    if stripped:
        systems = {name: list(map(_stripped, each)) for name, each in systems.items()}
        alignment = replace(
            alignment,
            systems={name: systems[name] for name in alignment.systems},
            notes=alignment.notes + removal_notes(alignment, options),
        )
    cases = next(iter(alignment.systems.values()))
    notes = alignment.notes + empty_story_notes(alignment)
    statistics: dict[str, Statistics] = {name: {} for name in systems}
    if not set(CHARACTERS).isdisjoint(options.metrics):
        notes += character_notes(cases)
        for name, pairs in system_matrices(systems, options, notes).items():
            statistics[name] |= character_statistics(pairs, options.metrics)
    if options.tracks is not None and "cm" in options.metrics:
        tracked = {name: against_tracks(each, options) for name, each in systems.items()}
        notes += track_notes(against_tracks(cases, options))
        for name, pairs in system_matrices(tracked, options, notes).items():
            statistics[name] |= as_tracked(character_statistics(pairs, ("cm",)))
    if not set(TEXT).isdisjoint(options.metrics):
        notes += text_notes(alignment, options)
        for name, found in text_statistics(systems, options).items():
            statistics[name] |= found
    if "copied" in options.metrics and not options.training:
        notes.append("The share of copied passages is left out: no training stories are known.")
    for name, each in systems.items():
        statistics[name] |= _reference_free(each, options, stripped)
    if SYNTHETIC in label_sources(cases):
        notes.append("The data is synthetic: these scores are no evidence about real stories.")
    return Scores(
        signature=_signature(alignment, options, statistics),
        protocol=options.protocol,
        ids=alignment.ids,
        clusters=alignment.clusters,
        statistics=statistics,
        notes=list(dict.fromkeys(notes)),
    )


def _stripped(case: Case) -> Case:
    def strip(entry: Entry) -> Entry:
        passages = entry.passages and tuple(map(without_punctuation, entry.passages))
        text, original = without_punctuation(entry.text), entry.original and strip(entry.original)
        return replace(entry, text=text, passages=passages, original=original)

    return replace(case, story=strip(case.story), references=list(map(strip, case.references)))


def _reference_free(cases: list[Case], options: Options, stripped: bool) -> Statistics:
    """In `stripped` stories only the passages mark where a sentence ends."""
    texts = [case.story.text for case in cases]
    shares: dict[str, list[reference_free.Share]] = {}
    if "non_redundancy" in options.metrics:
        shares["non_redundancy"] = [
            reference_free.passage_non_redundancy(case.story.passages or ())
            if stripped
            else reference_free.non_redundancy(case.story.text)
            for case in cases
        ]
    if "repetition" in options.metrics:
        shares["repetition"] = [reference_free.repetition(text) for text in texts]
    if "distinct" in options.metrics:
        shares |= {f"distinct_{n}": reference_free.distinct(texts, n) for n in (1, 2, 3)}
    if "length" in options.metrics:
        shares["length"] = [(len(reference_free.words(text)), 1) for text in texts]
    if "copied" in options.metrics and options.training:
        stories = (case.story for case in cases)
        parts = (reference_free.parts_of("" if stripped else s.text, s.passages) for s in stories)
        shares["copied"] = [reference_free.copied(each, options.training) for each in parts]
    return {source: np.array(rows, dtype=float) for source, rows in shares.items()}


def _signature(alignment: Alignment, options: Options, statistics: dict[str, Statistics]) -> str:
    cases = next(iter(alignment.systems.values()))
    texts = sorted(sorted(entry.text for entry in case.references) for case in cases)
    parts = {
        "protocol": options.protocol,
        "normalised": "yes" if options.normalise else "no",
        "group": alignment.group,
        "refs": f"{fmean([len(each) for each in texts if each] or [0]):.2f}",
        "items": str(len(cases)),
    }
    if len(cases) < alignment.expected:
        parts["subset"] = f"{len(cases)}/{alignment.expected}"
    if alignment.filter.max_words is not None:
        parts["max-words"] = str(alignment.filter.max_words)
    if alignment.filter.punctuation == "remove":
        parts["punctuation"] = "removed"
    parts["data"] = hash_text(json.dumps(texts))[:8]
    sides = {
        ("labels", "cm-items"): (("cm", "wrong"), cases),
        ("tracks", "tracked-items"): (("cm_tracked",), against_tracks(cases, options)),
    }
    for (origin, items), (sources, each) in sides.items():
        found = (statistics[name].get(source) for name in alignment.systems for source in sources)
        if (rows := next((rows for rows in found if rows is not None), None)) is not None:
            counted = [case.sequence for case, row in zip(each, rows, strict=True) if row[1]]
            shown = sorted([sorted(here) for here in s.shown() or ()] for s in counted if s)
            parts[origin] = f"{'+'.join(label_sources(each))}-{hash_text(json.dumps(shown))[:8]}"
            parts[items] = str(len(counted))
    if "labels" in parts or "tracks" in parts:
        parts["mentions"] = "built-in" if options.chains is None else "chains"
        parts["people"] = options.people
        parts["plurals"] = "yes" if options.plurals else "no"
    parts["vstory"] = version("vstory")
    return "|".join(f"{key}:{value}" for key, value in parts.items())
