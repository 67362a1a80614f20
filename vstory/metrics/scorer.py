"""From aligned stories to their statistics, with a signature and notes on what is left out."""

import json
from dataclasses import replace
from importlib.metadata import version
from statistics import fmean

from vstory.core.files import hash_text
from vstory.corpus.records import SYNTHETIC
from vstory.metrics.alignment import Alignment, Case
from vstory.metrics.base import Evaluation
from vstory.metrics.catalogue import Statistics
from vstory.metrics.notes import empty_story_notes, label_sources, removal_notes
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry
from vstory.metrics.registry import ALL
from vstory.metrics.scores import Scores
from vstory.text.story_filter import without_punctuation

_SYNTHETIC = "The data is synthetic: these scores are no evidence about real stories."


def score_alignment(
    alignment: Alignment, options: Options, extra: dict[str, list[Case]] | None = None
) -> Scores:
    """`extra` systems, such as controls, share the items but don't shape the signature."""
    systems, notes = alignment.systems | (extra or {}), list(alignment.notes)
    if alignment.filter.punctuation == "remove":
        systems = {name: list(map(_stripped, each)) for name, each in systems.items()}
        alignment = replace(alignment, systems={name: systems[name] for name in alignment.systems})
        notes += removal_notes(alignment, options)
    evaluation = Evaluation(alignment, systems, options, notes + empty_story_notes(alignment))
    statistics: dict[str, Statistics] = {name: {} for name in systems}
    for metric in options.metrics.values():
        for name, found in metric.statistics(evaluation).items():
            statistics[name] |= found
    if SYNTHETIC in label_sources(alignment.cases):
        evaluation.notes.append(_SYNTHETIC)
    added = {
        name: {key: value for key, value in vars(column).items() if key != "formula"}
        for metric in options.metrics.values()
        if metric.name not in ALL
        for name, column in metric.columns(options.protocol).items()
    }
    signature, notes = _signature(evaluation), list(dict.fromkeys(evaluation.notes))
    ids, clusters = alignment.ids, alignment.clusters
    return Scores(signature, options.protocol, ids, clusters, statistics, notes, added)


def _stripped(case: Case) -> Case:
    def strip(entry: Entry) -> Entry:
        passages = entry.passages and tuple(map(without_punctuation, entry.passages))
        text, original = without_punctuation(entry.text), entry.original and strip(entry.original)
        return replace(entry, text=text, passages=passages, original=original)

    return replace(case, story=strip(case.story), references=list(map(strip, case.references)))


def _signature(evaluation: Evaluation) -> str:
    alignment, options, cases = evaluation.alignment, evaluation.options, evaluation.alignment.cases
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
    if alignment.picks:
        parts["sequences"] = alignment.picks
    if options.clean:
        parts["cleaned"] = "yes"
    if alignment.filter.max_words is not None:
        parts["max-words"] = str(alignment.filter.max_words)
    if alignment.filter.punctuation == "remove":
        parts["punctuation"] = "removed"
    parts["data"] = hash_text(json.dumps(texts))[:8]
    for metric in options.metrics.values():
        parts |= metric.signature(evaluation)
    parts["vstory"] = version("vstory")
    return "|".join(f"{key}:{value}" for key, value in parts.items())
