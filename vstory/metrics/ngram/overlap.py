"""BLEU, METEOR, ROUGE-L and CIDEr: the words that a story shares with its references.

A protocol says what happens to text before it is scored, and which METEOR scores it. A story
without references is left out. BLEU and CIDEr are pycocoevalcap's, from one sparse count.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, count

import numpy as np
from rapidfuzz.distance import LCSseq
from scipy.sparse import csr_array

from vstory.core.errors import InputError
from vstory.core.limits import MAX_STORY_WORDS
from vstory.metrics.base import BaseMetric, Evaluation, Metric, Statistics
from vstory.metrics.ngram import meteor
from vstory.text.jars import CORENLP, jar, run_java
from vstory.text.words import normalise

_LINE_BREAKS = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
# COCO's list also names -LRB- and its kin, but in upper case, so that they never match.
_COCO_PUNCTUATION = {"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"}
_ROUGE_BETA = 1.2
ORDERS = 4
_TINY, _SMALL = 1e-15, 1e-9  # BLEU's smoothing
_SIGMA = 6  # of CIDEr's length penalty

Ngram = tuple[str, ...]
Pair = tuple[str, list[str]]  # a hypothesis and its references


@dataclass(frozen=True)
class Protocol:
    prepare: Callable[[list[str]], list[str]]
    meteor: meteor.MeteorTask


def _as_given(texts: list[str]) -> list[str]:
    return [_LINE_BREAKS.sub(" ", text) for text in texts]


def _ptb_tokenised(texts: list[str]) -> list[str]:
    tokenizer = ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    # No token may span two stories, as the tokenizer's markup tags can.
    lines = [line for text in _as_given(texts) for line in (text, ">")]
    tokenised = run_java("the PTB tokenizer", ["-cp", str(jar(CORENLP)), *tokenizer], lines)
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in _COCO_PUNCTUATION)
        for line in tokenised[::2]
    ]


PROTOCOLS = {
    "vist": Protocol(_as_given, meteor.HTER),
    "coco": Protocol(_ptb_tokenised, meteor.RANK),
}


def _pairs(evaluation: Evaluation) -> dict[str, list[Pair]]:
    """Each system's stories with their references, as the protocol prepares them."""
    options = evaluation.options
    cases = [case for told in evaluation.systems.values() for case in told if case.references]
    if not cases:
        return {}
    given = list(dict.fromkeys(e.text for case in cases for e in (case.story, *case.references)))
    texts = list(map(normalise, given)) if options.normalise else given
    ready = dict(zip(given, PROTOCOLS[options.protocol].prepare(texts), strict=True))
    return {
        name: [(ready[c.story.text], [ready[r.text] for r in c.references]) for c in scored]
        for name, told in evaluation.systems.items()
        if (scored := [case for case in told if case.references])
    }


def ngrams_of(tokens: list[str], order: int) -> list[Ngram]:
    return list(zip(*(tokens[start:] for start in range(order)), strict=False))


@dataclass(frozen=True)
class Overlap:
    """One order's counts, with a column per distinct n-gram."""

    hypotheses: csr_array  # [stories, n-grams]
    references: csr_array  # [references, n-grams]
    shared: csr_array  # [references, n-grams]: the smaller of its count and its hypothesis's


@dataclass(frozen=True)
class Ngrams:
    orders: list[Overlap]
    story_of: np.ndarray  # [references]
    lengths: np.ndarray  # [stories]
    reference_lengths: np.ndarray  # [references]


def count_ngrams(pairs: list[Pair]) -> Ngrams:
    hypotheses, references = zip(*pairs, strict=True)
    texts = [text.split() for text in chain(hypotheses, *references)]
    stories, lengths = len(pairs), np.array([len(words) for words in texts])
    numbers: dict[str, int] = defaultdict(count().__next__)
    words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int64)
    text_of = np.repeat(np.arange(len(texts)), lengths)  # [words]
    story_of = np.repeat(np.arange(stories), list(map(len, references)))

    orders = []
    starts, grams = np.arange(len(words)), words
    words_left = lengths.cumsum()[text_of] - starts
    for order in range(ORDERS):
        if order:  # an n-gram is the (n-1)-gram at its start, and one more word
            fits = words_left[starts] > order
            starts = starts[fits]
            grams = _ranks(grams[fits] * len(numbers) + words[starts + order])
        cells = (np.ones(len(starts)), (text_of[starts], grams))
        counts = csr_array(cells, shape=(len(texts), grams.max(initial=0) + 1))
        ours, theirs = counts[:stories], counts[stories:]
        orders.append(Overlap(ours, theirs, ours[story_of].minimum(theirs)))
    return Ngrams(orders, story_of, lengths[:stories], lengths[stories:])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's index among the distinct ones."""
    bits = len(values).bit_length()
    if int(values.max(initial=0)).bit_length() + bits > 63:
        return np.unique(values, return_inverse=True)[1]
    # With each value's index in its low bits, a plain sort does for a far slower argsort.
    packed, ranks = np.sort(values << bits | np.arange(len(values))), np.empty_like(values)
    ranks[packed & (1 << bits) - 1] = (np.diff(packed >> bits, prepend=-1) > 0).cumsum() - 1
    return ranks


def _ngrams(evaluation: Evaluation) -> dict[str, Ngrams]:
    return {name: count_ngrams(pairs) for name, pairs in evaluation.shared(_pairs).items()}


class _NgramMetric(BaseMetric):
    def for_all_cases(
        self, evaluation: Evaluation, systems: Mapping[str, np.ndarray]
    ) -> dict[str, Statistics]:
        """Add rows of zeros for stories without references. One value per story is averaged."""
        statistics = {}
        for name, rows in systems.items():
            if rows.ndim == 1:
                rows = np.column_stack([rows, np.ones(len(rows))])
            is_scored = [bool(case.references) for case in evaluation.systems[name]]
            padded = np.zeros((len(is_scored), rows.shape[1]))
            padded[is_scored] = rows
            statistics[name] = {self.name: padded}
        return statistics


def bleu_statistics(ngrams: Ngrams) -> np.ndarray:
    """[stories, 10]: matches per order, n-grams per order, length, and reference length."""
    stories, story_of = len(ngrams.lengths), ngrams.story_of
    matches = []
    for overlap in ngrams.orders:
        shared, kinds = overlap.shared.tocoo(), overlap.shared.shape[1]
        cells, cell_of = np.unique(story_of[shared.row] * kinds + shared.col, return_inverse=True)
        clipped = np.zeros(len(cells))
        np.maximum.at(clipped, cell_of, shared.data)
        matches.append(np.bincount(cells // kinds, clipped, stories))
    totals = [np.maximum(0, ngrams.lengths - order) for order in range(ORDERS)]
    gaps = np.abs(ngrams.reference_lengths - ngrams.lengths[story_of])
    nearest_first = np.lexsort((ngrams.reference_lengths, gaps, story_of))
    closest = nearest_first[np.searchsorted(story_of, np.arange(stories))]
    return np.column_stack([*matches, *totals, ngrams.lengths, ngrams.reference_lengths[closest]])


def bleu(order: int, sums: np.ndarray) -> np.ndarray:
    """Corpus BLEU from summed statistics [..., 10]."""
    precisions = (sums[..., :order] + _TINY) / (sums[..., ORDERS : ORDERS + order] + _SMALL)
    ratio = (sums[..., -2] + _TINY) / (sums[..., -1] + _SMALL)
    return precisions.prod(-1) ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / ratio))


class Bleu(_NgramMetric):
    name = "bleu"

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = (
            "BLEU: the share of n-grams, up to length {}, that a reference has too, "
            "lowered where stories are shorter than their references."
        )
        return {
            f"bleu_{n}": Metric(f"B-{n}", "bleu", about.format(n), formula=partial(bleu, n))
            for n in (1, 2, 3, 4)
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        systems = evaluation.shared(_ngrams)
        rows = {name: bleu_statistics(ngrams) for name, ngrams in systems.items()}
        return self.for_all_cases(evaluation, rows)


class Meteor(_NgramMetric):
    name = "meteor"

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = "Words shared with the closest reference, counting stems and synonyms."
        formula = partial(meteor.value, PROTOCOLS[protocol].meteor)
        return {self.name: Metric("METEOR", self.name, about, formula=formula)}

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        cases = (case for told in evaluation.systems.values() for case in told if case.references)
        for entry in (entry for case in cases for entry in (case.story, *case.references)):
            # The aligner's time and memory grow with the square of the length.
            if (words := len(entry.text.split())) > MAX_STORY_WORDS:
                raise InputError(
                    f"{entry.location}: {words} words, over METEOR's limit of {MAX_STORY_WORDS}.",
                    "Shorten the story. Or leave meteor out of --metrics.",
                )
        if not (systems := evaluation.shared(_pairs)):
            return {}
        task = PROTOCOLS[evaluation.options.protocol].meteor
        rows = meteor.statistics(task, [pair for pairs in systems.values() for pair in pairs])
        by_system = np.split(rows, np.cumsum([len(pairs) for pairs in systems.values()])[:-1])
        return self.for_all_cases(evaluation, dict(zip(systems, by_system, strict=True)))


def _rouge_l(hypothesis: str, references: list[str]) -> float:
    # Split on single spaces: published scores count a doubled space as an empty word.
    words = hypothesis.split(" ")
    precision = recall = 0.0
    for reference in references:
        theirs = reference.split(" ")
        common = LCSseq.similarity(words, theirs)
        precision, recall = max(precision, common / len(words)), max(recall, common / len(theirs))
    if not recall:
        return 0.0
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


class RougeL(_NgramMetric):
    name, heading = "rouge_l", "ROUGE-L"
    description = "The longest word sequence shared with a reference, gaps allowed."

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        systems = evaluation.shared(_pairs).items()
        values = {name: np.array([_rouge_l(*pair) for pair in pairs]) for name, pairs in systems}
        return self.for_all_cases(evaluation, values)


def cider(ngrams: Ngrams) -> np.ndarray:
    """[stories]: the clipped, length-penalised CIDEr-D."""
    stories, story_of = len(ngrams.lengths), ngrams.story_of
    cosines = np.zeros(len(story_of))
    for overlap in ngrams.orders:
        cells, kinds = overlap.references.tocoo(), overlap.references.shape[1]
        seen = np.sort(story_of[cells.row] * kinds + cells.col)
        once_per_story = seen[np.diff(seen, prepend=-1) > 0]
        frequency = np.bincount(once_per_story % kinds, minlength=kinds)
        weights = (np.log(stories) - np.log(np.maximum(1, frequency))) ** 2
        ours, theirs = (c.power(2) @ weights for c in (overlap.hypotheses, overlap.references))
        norms = np.sqrt(ours[story_of] * theirs)
        cosines += (overlap.shared * overlap.references) @ weights / np.where(norms > 0, norms, 1)
    # The reference code measures length in bigrams.
    ours, theirs = (np.maximum(0, n - 1) for n in (ngrams.lengths, ngrams.reference_lengths))
    penalised = cosines * np.exp(-((ours[story_of] - theirs) ** 2) / (2 * _SIGMA**2))
    return 10 / ORDERS * np.bincount(story_of, penalised) / np.bincount(story_of)


class Cider(_NgramMetric):
    name, heading = "cider", "CIDEr"
    description = "N-grams shared with the references, where rare ones count more."

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        systems = evaluation.shared(_ngrams).items()
        values = {name: cider(ngrams) for name, ngrams in systems if len(ngrams.lengths) > 1}
        return self.for_all_cases(evaluation, values)


NGRAM_METRICS: tuple[type[BaseMetric], ...] = (Bleu, Meteor, RougeL, Cider)
