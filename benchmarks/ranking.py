"""Ranking accuracy on the real frames, with plain features for E: python -m benchmarks.ranking."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from scipy.stats import bootstrap
from torch import Tensor

from benchmarks.tracker_data import Seen, see
from benchmarks.workload import DATA
from vstory.core.errors import command_line
from vstory.models.gpt.coherence import perfect_identities, ranking_accuracy, recurrence
from vstory.telling.preprocessing import preprocessing


def states(seen: Seen) -> dict[str, list[Tensor]]:
    """Each kind of E, by image. A person with no face, or with no label, is left out of that."""
    bodies = [[look.meaning.mean(0) for look in frame] for frame in seen.frames]
    found = [[look.face.embedding for look in frame if look.face] for frame in seen.frames]
    faces = [[vector for vector in frame if vector is not None] for frame in found]
    labels = [set(filter(None, frame)) for frame in seen.characters()]
    if not (any(faces) and any(labels)):
        return {}
    return {"bodies": _rows(bodies), "faces": _rows(faces), "perfect": perfect_identities(labels)}


def _rows(vectors: list[list[np.ndarray]]) -> list[Tensor]:
    rows = torch.from_numpy(np.stack([vector for image in vectors for vector in image]))
    return list(rows.split(list(map(len, vectors))))


def measure(real: list[Seen]) -> dict[str, Any]:
    """The mean over films, with its 95% interval."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seen in real:
        for name, persons in states(seen).items():
            shown = recurrence(persons)
            found[name][seen.sequence.source].append(ranking_accuracy(shown))
    results = {}
    for name, by_film in found.items():
        films = [np.mean(own) for own in by_film.values()]
        interval = bootstrap([films], np.mean, rng=0).confidence_interval
        results[name] = {"films": len(films), "ranking": np.mean(films), "interval": [*interval]}
    return results


if __name__ == "__main__":
    with command_line():
        print(json.dumps(measure(see(DATA / "vwp", preprocessing())[0]), indent=2))
