"""Choosing the wrong images for each sequence, for the controls."""

from collections.abc import Sequence

import numpy as np


def wrong_partners(lengths: Sequence[int], sources: Sequence[str]) -> list[int]:
    """For each sequence, another one: from another source and equally long, where there is one."""
    sizes, source_of = np.array(lengths), np.unique(sources, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    partners = []
    for place in range(len(sizes)):
        unfit = 2 * (source_of == source_of[place]) + (sizes != sizes[place])
        unfit[place] = 4
        partners.append(int(rng.choice(np.flatnonzero(unfit == unfit.min()))))
    return partners
