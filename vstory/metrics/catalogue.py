"""Every metric is two steps: statistics per story, then a value from their sum.

Intervals and tests resample the statistics, and so cost almost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Statistics = dict[str, np.ndarray]  # by source: [stories, k], all zeros where a story is left out

DEFAULT = ("bleu", "meteor", "rouge_l", "cider", "cm")
HEADLINE: tuple[str, ...] = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")
HEADLINE += ("xent", "cm", "cm_strict", "cm_tracked", "repetition")


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)


@dataclass(frozen=True)
class Metric:
    """One column of the tables."""

    heading: str
    source: str  # the key of its statistics
    description: str = ""  # one plain sentence
    lower_is_better: bool = False
    decimals: int = 2  # in tables
    formula: Callable[[np.ndarray], np.ndarray] = _ratio
    scale: float = 100
    adds_up: bool = True  # false if a story's share depends on the others: no resampling then
    must_beat_controls: bool = True  # false if a story blind to the pictures can rightly do best
    has_best: bool = True  # false if neither more nor less is better

    def value(self, sums: np.ndarray) -> np.ndarray:
        """NaN where no story counted."""
        return np.where(sums.any(-1), self.scale * self.formula(sums), np.nan)


_XENT = "The model's cross-entropy on the references, in nats per token."
XENT = Metric("xent", "xent", _XENT, lower_is_better=True, decimals=3, scale=1)
