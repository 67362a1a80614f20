"""BLEU, METEOR, ROUGE-L and CIDEr as metrics. A story without references is left out."""

from functools import partial

import numpy as np
from rapidfuzz.distance import LCSseq

from vstory.core.errors import InputError
from vstory.metrics.base import BaseMetric, Evaluation
from vstory.metrics.catalogue import Metric, Statistics
from vstory.metrics.ngram import bleu, cider, meteor
from vstory.metrics.ngram.counts import Ngrams
from vstory.metrics.ngram.protocols import PROTOCOLS
from vstory.metrics.notes import text_notes
from vstory.text.normalise import normalise

_BETA = 1.2  # of ROUGE-L


def _pairs(evaluation: Evaluation) -> dict[str, list[tuple[str, list[str]]]]:
    """Each story and its references. Each distinct text goes through the protocol once."""
    options = evaluation.options
    evaluation.notes += text_notes(evaluation.alignment, options)
    scored = {name: [c for c in each if c.references] for name, each in evaluation.systems.items()}
    cases = [case for each in scored.values() for case in each]
    given = list({entry.text: None for case in cases for entry in (case.story, *case.references)})
    texts = [normalise(text) for text in given] if options.normalise else given
    ready = dict(zip(given, texts and PROTOCOLS[options.protocol].prepare(texts), strict=True))
    return {
        name: [(ready[case.story.text], [ready[r.text] for r in case.references]) for case in each]
        for name, each in scored.items()
        if each
    }


def _ngrams(evaluation: Evaluation) -> dict[str, Ngrams]:
    pairs = evaluation.shared(_pairs).items()
    return {name: Ngrams.count([p[0] for p in each], [p[1] for p in each]) for name, each in pairs}


def _placed(source: str, found: dict, evaluation: Evaluation) -> dict[str, Statistics]:
    """Each system's rows, with zeros for stories without references. One column is averaged."""
    placed = {}
    for name, rows in found.items():
        rows = np.column_stack([rows, np.ones(len(rows))]) if np.ndim(rows) == 1 else rows
        scored = [bool(case.references) for case in evaluation.systems[name]]
        placed[name] = {source: np.zeros((len(scored), rows.shape[1]))}
        placed[name][source][scored] = rows
    return placed


class Bleu(BaseMetric):
    name = "bleu"

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = (
            "BLEU: the share of n-grams, up to length {}, that a reference has too, "
            "lowered where stories are shorter than their references."
        )
        return {
            f"bleu_{n}": Metric(f"B-{n}", "bleu", about.format(n), formula=partial(bleu.value, n))
            for n in (1, 2, 3, 4)
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        found = {name: bleu.statistics(each) for name, each in evaluation.shared(_ngrams).items()}
        return _placed(self.name, found, evaluation)


class Meteor(BaseMetric):
    name = "meteor"

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = "Words shared with the closest reference, counting stems and synonyms."
        formula = partial(meteor.value, PROTOCOLS[protocol].meteor)
        return {self.name: Metric("METEOR", self.name, about, formula=formula)}

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        cases = (case for each in evaluation.systems.values() for case in each if case.references)
        for entry in (entry for case in cases for entry in (case.story, *case.references)):
            if (words := len(entry.text.split())) > meteor.MOST_WORDS:
                raise InputError(
                    f"{entry.place}: {words} words, but METEOR aligns {meteor.MOST_WORDS} at most.",
                    "Shorten the story, or leave meteor out of --metrics.",
                )
        if not (pairs := evaluation.shared(_pairs)):
            return {}
        task = PROTOCOLS[evaluation.options.protocol].meteor
        counts = meteor.statistics(task, [pair for each in pairs.values() for pair in each])
        found = np.split(counts, np.cumsum([len(each) for each in pairs.values()])[:-1])
        return _placed(self.name, dict(zip(pairs, found, strict=True)), evaluation)


def _rouge_l(hypothesis: str, references: list[str]) -> float:
    # Split on single spaces: published scores count a doubled space as an empty word.
    words = hypothesis.split(" ")
    precision = recall = 0.0
    for reference in references:
        theirs = reference.split(" ")
        common = LCSseq.similarity(words, theirs)
        precision, recall = max(precision, common / len(words)), max(recall, common / len(theirs))
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision) if recall else 0.0


class RougeL(BaseMetric):
    name, heading = "rouge_l", "ROUGE-L"
    description = "The longest word sequence shared with a reference, gaps allowed."

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        found = {n: [_rouge_l(*p) for p in each] for n, each in evaluation.shared(_pairs).items()}
        return _placed(self.name, found, evaluation)


class Cider(BaseMetric):
    name, heading = "cider", "CIDEr"
    description = "N-grams shared with the references, where rare ones count more."

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        ngrams = evaluation.shared(_ngrams).items()
        found = {name: cider.per_story(each) for name, each in ngrams if len(each.lengths) > 1}
        return _placed(self.name, found, evaluation)


NGRAM_METRICS: tuple[type[BaseMetric], ...] = (Bleu, Meteor, RougeL, Cider)
