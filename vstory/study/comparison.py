"""Whether two systems differ, by the test that `vstory score` uses."""

from collections.abc import Sequence

import numpy as np

from vstory.metrics.catalogue import Metric
from vstory.metrics.significance import Bootstrap

_RESAMPLES = 10_000
_MEAN = Metric("mean", "ratings", scale=1)


def paired_p(
    first: Sequence[float], second: Sequence[float], sources: Sequence[str]
) -> float | None:
    """Two-sided, from one value per sequence and system; None within a single film or album.

    The values are means over raters, so that more votes on a sequence never pass as more sequences.
    """
    if len(set(sources)) < 2:
        return None
    bootstrap = Bootstrap(sources, _RESAMPLES)
    one, other = (
        bootstrap.resample(_MEAN, [np.column_stack([values, np.ones(len(values))])])
        for values in (first, second)
    )
    return one.minus(other).p
