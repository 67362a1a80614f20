"""METEOR 1.5. The authors' jar aligns the words; the score is computed here from its counts."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vstory.core.limits import MAX_STORY_WORDS
from vstory.metrics.ngram.paraphrases import write_usable_table
from vstory.text.jars import METEOR, jar, run_java

MOST_WORDS = MAX_STORY_WORDS  # the aligner's time and memory grow with the square of the length
_MOST_COPIES, _LINES_PER_COPY = 8, 100

# The jar's counts: two lengths, two counts of function words, four per matcher, and three more.
_MATCHES, _CHUNKS, _MATCHED = slice(4, 20), 20, slice(21, 23)


@dataclass(frozen=True)
class MeteorTask:
    """The jar's flags, and the parameters that they select in it."""

    flags: tuple[str, ...]
    alpha: float
    beta: float
    gamma: float
    delta: float
    weights: tuple[float, ...]  # exact, stem, synonym, paraphrase

    @property
    def variant(self) -> str:
        return " ".join(self.flags) + " and without -norm" * ("-norm" not in self.flags)


HTER = MeteorTask(("-t", "hter"), 0.4, 1.5, 0.35, 0.55, (1.0, 0.2, 0.6, 0.8))
RANK = MeteorTask(("-norm",), 0.85, 0.2, 0.6, 0.75, (1.0, 0.6, 0.8, 0.6))


def statistics(task: MeteorTask, pairs: list[tuple[str, list[str]]]) -> np.ndarray:
    """[pairs, 23] for each hypothesis and its references. The jar runs once per core."""
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", " ") for text in (*references, hypothesis))])
        for hypothesis, references in pairs
    ]
    distinct = list(dict.fromkeys(lines))
    arguments = ["-jar", str(jar(METEOR)), "-", "-", "-stdio", "-l", "en", *task.flags]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    copies = min(cores or 1, _MOST_COPIES, 1 + len(distinct) // _LINES_PER_COPY)
    with TemporaryDirectory() as folder:
        table, known = Path(folder, "paraphrases.gz"), (text for _, own in pairs for text in own)
        write_usable_table(table, (hypothesis for hypothesis, _ in pairs), known)
        found = run_java("METEOR", [*arguments, "-a", str(table)], distinct, copies)
    answers = dict(zip(distinct, found, strict=True))
    counts = np.array([answers[line].split() for line in lines], dtype=float)
    # A story that matches whole and in order is not fragmented at all.
    counts[(counts[:, _MATCHED] == counts[:, :2]).all(1) & (counts[:, _CHUNKS] == 1), _CHUNKS] = 0
    return counts


def value(task: MeteorTask, sums: np.ndarray) -> np.ndarray:
    # [..., matcher, content or function word, hypothesis or reference]
    matches = sums[..., _MATCHES].reshape(*sums.shape[:-1], 4, 2, 2)
    matched = np.einsum("...mws,m,w->...s", matches, task.weights, [task.delta, 1 - task.delta])
    function_words = sums[..., 2:4]
    lengths = task.delta * (sums[..., :2] - function_words) + (1 - task.delta) * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean = 1 / ((1 - task.alpha) / precision + task.alpha / recall)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(-1)
        return np.nan_to_num(mean * (1 - task.gamma * fragmentation**task.beta))
