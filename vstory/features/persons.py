"""What the stores that follow the detector take from its boxes."""

import numpy as np

from vstory.corpus.records import Image
from vstory.store.reader import Store


def read_persons(boxes: Store, images: list[Image]) -> tuple[dict[str, int], dict[str, np.ndarray]]:
    """The number of persons by image hash, and their `detection`, `box` and `score` columns."""
    wanted = boxes.character_labels
    rows = {i.hash: np.flatnonzero(np.isin(boxes.read(i.hash, "label"), wanted)) for i in images}
    columns = {
        column: np.concatenate([boxes.read(key, column)[kept] for key, kept in rows.items()])
        for column in ("box", "score")
    }
    columns["detection"] = np.concatenate(list(rows.values())).astype(np.int32)
    return {key: len(kept) for key, kept in rows.items()}, columns


def origin_of(boxes: Store) -> str:
    """For the provenance of whatever is made from these boxes."""
    source = boxes.provenance
    return f"; {source.kind} of {source.weights}, {source.layer}, {source.preprocessing}"
