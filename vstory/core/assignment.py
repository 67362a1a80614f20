"""Matching the characters who are shown with those who are mentioned."""

from collections.abc import Sequence

import numpy as np


def everyone(people: Sequence[set[str]]) -> list[str]:
    """In order of first appearance."""
    return list(dict.fromkeys(name for row in people for name in sorted(row)))


def presence(people: Sequence[set[str]]) -> np.ndarray:
    """The +1 and -1 matrix of who is in each image or passage, with `everyone` as columns."""
    names = everyone(people)
    rows = [[1 if name in row else -1 for name in names] for row in people]
    return np.array(rows, dtype=int).reshape(len(people), len(names))


def pair_scores(shown: np.ndarray, mentioned: np.ndarray) -> np.ndarray:
    """(V'T / m + 1) / 2, where a narrower T is padded with characters who are never mentioned."""
    lacking = max(0, shown.shape[1] - mentioned.shape[1])
    padded = np.pad(mentioned, ((0, 0), (0, lacking)), constant_values=-1)
    return (shown.T @ padded / len(shown) + 1) / 2


def best_pairs(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns, each used once, whose scores have the largest sum."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and most stages need none

    return linear_sum_assignment(scores, maximize=True)


def namesakes(names: Sequence[str | None], people: Sequence[str]) -> np.ndarray:
    """[shown characters, mentioned people]: true where a person has the character's name."""
    same = [[name == person for person in people] for name in names]
    return np.array(same, dtype=bool).reshape(len(names), len(people))


def best_assignment(
    shown: np.ndarray, mentioned: np.ndarray, same_name: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of V and of T that CM pairs. Among equal assignments, most names are kept."""
    scores = pair_scores(shown, mentioned)
    if same_name is not None:
        # Scores move in steps of 1 / m, and all bonuses together stay below one step.
        scores[:, : same_name.shape[1]] += same_name / (len(shown) * (len(scores) + 1))
    characters, columns = best_pairs(scores)
    real = columns < mentioned.shape[1]
    return characters[real], columns[real]
