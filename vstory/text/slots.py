"""Renumbering a story's placeholders to the slots of the characters who are shown."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from vstory.core.assignment import best_assignment, everyone, presence
from vstory.text.mentions import find_mentions
from vstory.text.placeholders import PERSON


def align_to_slots(passages: Sequence[str], shown: np.ndarray) -> tuple[str, ...]:
    """Each numbered placeholder takes the slot that CM would match it with.

    `shown` is V [images, slots]. A placeholder with no match gets a number past the last slot.
    """
    names = dict.fromkeys(m[0] for text in passages for m in PERSON.finditer(text) if m[2])
    mentioned = [row & names.keys() for row in find_mentions(passages).passages()]
    people = everyone(mentioned)
    slots, columns = best_assignment(shown, presence(mentioned))
    matched = {people[c]: int(s) for s, c in zip(slots, columns, strict=True)}
    spare = count(shown.shape[1])
    numbers = {name: matched[name] if name in matched else next(spare) for name in names}
    return tuple(
        PERSON.sub(lambda m: f"[{m[1]}{numbers.get(m[0], '')}]", text) for text in passages
    )
