"""Matching the people whom a story mentions with the characters who are shown."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from vstory.text.mentions import find_mentions
from vstory.text.names import PERSON


def everyone(people: Sequence[set[str]]) -> list[str]:
    """Everyone in these rows, in order of first appearance."""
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
    same = [[(name or "").casefold() == person.casefold() for person in people] for name in names]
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


def slot_presence(shown: Sequence[Sequence[int]]) -> np.ndarray:
    """Make V [images, slots] from the slots of each image. A slot that is never seen stays."""
    slots = range(max((slot + 1 for image in shown for slot in image), default=0))
    rows = [[1 if slot in image else -1 for slot in slots] for image in shown]
    return np.array(rows, dtype=int).reshape(len(shown), len(slots))


def match_to_slots(mentioned: Sequence[set[str]], shown: np.ndarray) -> dict[str, int]:
    """Give the slot that CM matches each mentioned person with, if it matches one."""
    people = everyone(mentioned)
    slots, columns = best_assignment(shown, presence(mentioned))
    return {people[column]: int(slot) for slot, column in zip(slots, columns, strict=True)}


def align_to_slots(passages: Sequence[str], shown: np.ndarray) -> tuple[str, ...]:
    """Renumber each placeholder to the slot of the character whom CM would match it with.

    `shown` is V [images, slots]. A placeholder with no match gets a number past the last slot.
    """
    names = dict.fromkeys(m[0] for text in passages for m in PERSON.finditer(text) if m[2])
    mentioned = [row & names.keys() for row in find_mentions(passages).passages()]
    matched = match_to_slots(mentioned, shown)
    spare = count(shown.shape[1])
    numbers = {name: matched[name] if name in matched else next(spare) for name in names}
    return tuple(
        PERSON.sub(lambda m: f"[{m[1]}{numbers.get(m[0], '')}]", text) for text in passages
    )
