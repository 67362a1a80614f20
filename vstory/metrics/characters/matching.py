"""Character matching (CM): do a story's mentions follow who is shown?"""

import numpy as np
from numpy.typing import ArrayLike

from vstory.core.assignment import best_assignment, best_pairs, pair_scores


def character_match(shown: ArrayLike, mentioned: ArrayLike, *, strict: bool = False) -> float:
    """CM, from 0 to 1, of V [images, shown characters] and T [images, mentioned characters].

    Both hold +1 for present and -1 for absent. The best one-to-one assignment's scores are
    divided by the number shown or, with `strict`, by the larger of the two numbers.
    """
    shown, mentioned = _checked(shown, mentioned)
    scores = pair_scores(shown, mentioned)
    best = scores[best_pairs(scores)].sum()
    return float(best / (max(scores.shape) if strict else shown.shape[1]))


def reference_errors(
    shown: np.ndarray, mentioned: np.ndarray, same_name: np.ndarray | None = None
) -> tuple[int, int, int]:
    """How many passages have too few people, too many, and the right number but a wrong one."""
    surplus = (mentioned > 0).sum(1) - (shown > 0).sum(1)
    characters, columns = best_assignment(shown, mentioned, same_name)
    named = np.zeros(shown.shape, bool)
    named[:, characters] = mentioned[:, columns] > 0
    wrong = (surplus == 0) & (named != (shown > 0)).any(1)
    return int((surplus < 0).sum()), int((surplus > 0).sum()), int(wrong.sum())


def _checked(shown: ArrayLike, mentioned: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    v, t = np.asarray(shown, dtype=float), np.asarray(mentioned, dtype=float)
    if v.ndim == 2 and t.shape == (0,):
        t = t.reshape(len(v), 0)
    if v.ndim != 2 or t.ndim != 2 or len(v) != len(t):
        raise ValueError(f"both need one row per image, but the shapes are {v.shape} and {t.shape}")
    if not all(np.isin(matrix, (-1, 1)).all() for matrix in (v, t)):
        raise ValueError("both must hold only +1 (present) and -1 (absent)")
    if not v.size:
        raise ValueError("CM is undefined when nobody is shown")
    return v, t
