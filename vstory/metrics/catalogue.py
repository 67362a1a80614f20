"""Every metric is two steps: statistics per story, then a value from their sum.

Intervals and tests resample the statistics, and so cost almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from vstory.metrics import bleu, meteor
from vstory.metrics.protocols import PROTOCOLS

Statistics = dict[str, np.ndarray]  # by source: [stories, k], all zeros where a story is left out

TEXT = ("bleu", "meteor", "rouge_l", "cider")
CHARACTERS = ("cm", "errors")
REFERENCE_FREE = ("non_redundancy", "repetition", "distinct", "length", "copied")
DEFAULT = (*TEXT, "cm")
ALL = (*TEXT, *CHARACTERS, *REFERENCE_FREE)


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)


@dataclass(frozen=True)
class Metric:
    heading: str
    source: str  # the key of its statistics
    formula: Callable[[np.ndarray], np.ndarray] = _ratio
    scale: float = 100
    adds_up: bool = True  # false if a story's share depends on the others: no resampling then
    lower_is_better: bool = False
    description: str = ""  # one plain sentence
    decimals: int = 2  # in tables
    must_beat_controls: bool = True  # false if a story blind to the pictures can rightly do best

    def value(self, sums: np.ndarray) -> np.ndarray:
        """NaN where no story counted."""
        return np.where(sums.any(-1), self.scale * self.formula(sums), np.nan)


def catalogue(protocol: str) -> dict[str, Metric]:
    count = partial(Metric, scale=1, lower_is_better=True, must_beat_controls=False)
    style = partial(Metric, must_beat_controls=False)
    return {
        **{
            f"bleu_{n}": Metric(
                f"B-{n}",
                "bleu",
                partial(bleu.value, n),
                description=f"The share of n-grams, up to length {n}, that a reference has too.",
            )
            for n in (1, 2, 3, 4)
        },
        "meteor": Metric(
            "METEOR",
            "meteor",
            partial(meteor.value, PROTOCOLS[protocol].meteor),
            description="Words shared with the closest reference, counting stems and synonyms.",
        ),
        "rouge_l": Metric(
            "ROUGE-L",
            "rouge_l",
            description="The longest word sequence shared with a reference, gaps allowed.",
        ),
        "cider": Metric(
            "CIDEr",
            "cider",
            description="N-grams shared with the references, where rare ones count more.",
        ),
        "xent": Metric(
            "xent",
            "xent",
            scale=1,
            lower_is_better=True,
            decimals=3,
            description="The model's cross-entropy on the references, in nats per token.",
        ),
        "cm": Metric(
            "CM",
            "cm",
            description="Character matching: whether passages mention the characters shown.",
        ),
        "cm_strict": Metric(
            "CM strict",
            "cm_strict",
            description="Character matching in which invented characters cost points.",
        ),
        "cm_tracked": Metric(
            "CM tracked",
            "cm_tracked",
            description="Character matching against the tracker's output instead of labels.",
        ),
        "too_few": count(
            "too few",
            "too_few",
            description="Passages per story that mention fewer characters than are shown.",
        ),
        "too_many": count(
            "too many",
            "too_many",
            description="Passages per story that mention more characters than are shown.",
        ),
        "wrong": count(
            "wrong",
            "wrong",
            description="Passages per story with the right number of characters but a wrong one.",
        ),
        "non_redundancy": style(
            "NR",
            "non_redundancy",
            description="RoViST-NR: how little a story's sentences repeat one another's words.",
        ),
        "repetition": style(
            "repeats",
            "repetition",
            lower_is_better=True,
            description="The share of word trigrams that their story has used before.",
        ),
        **{
            f"distinct_{n}": style(
                f"dist-{n}",
                f"distinct_{n}",
                adds_up=False,
                description=f"The share of distinct {n}-grams among all that a system wrote.",
            )
            for n in (1, 2, 3)
        },
        "length": style("words", "length", scale=1, description="Words per story."),
        "copied": style(
            "copied",
            "copied",
            lower_is_better=True,
            description="The share of passages that are in the training stories word for word.",
        ),
    }


HEADLINE: tuple[str, ...] = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")
HEADLINE += ("xent", "cm", "cm_strict", "cm_tracked", "repetition")
