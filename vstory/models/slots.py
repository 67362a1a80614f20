"""Numbering the placeholders of training stories by a run's character ids."""

from dataclasses import replace

import numpy as np

from vstory.models.data import Example, Features, store_keys
from vstory.models.settings import SEQUENCE_STORES
from vstory.text.slots import align_to_slots


def with_slot_numbers(features: Features, examples: list[Example]) -> list[Example]:
    """Placeholders are numbered by first mention, and must follow the character ids instead."""
    store = next((name for name in SEQUENCE_STORES if name in features.stores), None)
    if store is None:
        return examples
    read, aligned = features.stores[store].read, []
    for example in examples:
        shown = np.stack([read(k).any(0) for k in store_keys(store, [example.images])])
        used = np.flatnonzero(shown.any(0)).max(initial=-1) + 1  # an undetected slot stays
        passages = align_to_slots(example.passages, shown[:, :used] * 2 - 1)
        aligned.append(replace(example, passages=passages))
    return aligned
