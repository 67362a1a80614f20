"""Grounding and alignment on real stories: python -m benchmarks.neural [PART...]"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vstory.core.reading import read_json_lines
from vstory.data.formats import read_listing
from vstory.metrics import score
from vstory.scoring.scores import Scores

DATA = Path("../shared/data")
PICTURES = ("grounding", "alignment")
# Samples that one CPU core scores in a few minutes.
BOOK_STEP, AUTHOR_STEP = 2, 2


def _estimates(scores: Scores) -> dict[str, Any]:
    return {
        row: {
            name: [
                *(x and round(x, 1) for x in (e.value, e.low, e.high)),
                sum(name in story for story in scores.per_story(row).values()),
            ]
            for name, e in estimates.items()
        }
        for row, estimates in scores.summary().estimates.items()
    }


def humans() -> dict[str, Any]:
    """Each sequence's first story, and in its place the story of another film, album or book."""
    figures = {}
    for name in ("vist", "vwp", "books"):
        _, listing = read_listing(DATA / name)
        sequences = [s for s in listing.sequences if name == "vwp" or s.split == "test"]
        sequences = sequences[:: BOOK_STEP if name == "books" else 1]
        firsts = {s.sequence: listing.named.get(s.id, s.passages) for s in listing.stories[::-1]}
        systems: dict[str, Any] = {"human": {s.id: firsts[s.id] for s in sequences}}
        for seed in range(10):
            rng = random.Random(seed)
            systems[f"other-{seed}"] = {
                s.id: firsts[rng.choice([o.id for o in sequences if o.source != s.source])]
                for s in sequences
            }
        scores = score(systems, DATA / name, metrics=PICTURES, subset=True)
        others = [values["grounding"] for row, values in scores.systems.items() if row != "human"]
        figures[name] = {"human": _estimates(scores)["human"], "other": np.mean(others)}
    return figures


def _authors() -> dict[str, Any]:
    """One story per sequence by each kind of author, with VWP's short prompt."""
    _, listing = read_listing(DATA / "vwp")
    systems: dict[str, Any] = {"human": dict(list(listing.named.items())[::AUTHOR_STEP])}
    for _, line in read_json_lines(DATA / "vwp/stories.jsonl"):
        if line["prompt"] == "original":
            systems.setdefault(line["author"], {})[line["story_id"]] = line["segments"]
    return systems


def authors_pictures() -> dict[str, Any]:
    return _estimates(score(_authors(), DATA / "vwp", metrics=PICTURES, subset=True))


_PARTS = (humans, authors_pictures)
PARTS: dict[str, Callable[[], dict[str, Any]]] = {part.__name__: part for part in _PARTS}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(json.dumps({part: PARTS[part]()}), flush=True)
