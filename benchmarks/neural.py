"""Grounding, alignment and coherence on real stories: python -m benchmarks.neural [PART...]"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import pearsonr, spearmanr

from vstory.core.reading import read_json, read_json_lines
from vstory.corpus.formats import read_listing
from vstory.metrics import score
from vstory.metrics.neural.metrics import Coherence
from vstory.metrics.scores import Scores
from vstory.text.normalise import sentence_texts
from vstory.text.reading_form import for_a_reader

DATA = Path("../shared/data")
PICTURES = ("grounding", "alignment")
# Samples that one CPU core scores in a few minutes.
BOOK_STEP, AUTHOR_STEP, HUMAN_STEP, LLAVA_STEP = 2, 2, 2, 5
AUTHORS_COHERENCE = {"sample": 10, "swaps": 3}


def _estimates(scores: Scores) -> dict[str, Any]:
    return {
        row: {
            name: [
                *(x and round(x, 1) for x in (e.value, e.low, e.high)),
                sum(name in story for story in scores.per_story(row).values()),
            ]
            for name, e in found.items()
        }
        for row, found in scores.summary().estimates.items()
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
        others = [found["grounding"] for row, found in scores.systems.items() if row != "human"]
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


def authors_coherence() -> dict[str, Any]:
    settings = {"coherence": AUTHORS_COHERENCE}
    return _estimates(
        score(_authors(), DATA / "vwp", metrics="coherence", settings=settings, subset=True)
    )


def _rovist(author: str, step: int) -> list[dict[str, Any]]:
    return [s for s in read_json(DATA / "scores/rovist.json") if s["author"] == author][::step]


def _coherence(texts: list[str]) -> np.ndarray:
    """NaN for a story of one sentence."""
    stories = dict(enumerate(texts))
    found = score({"s": stories}, stories, metrics="coherence").per_story("s")
    return np.array([found[str(key)].get("coherence", np.nan) for key in stories])


def _likelihoods(texts: list[str]) -> np.ndarray:
    model = Coherence().load("LanguageModel")
    tokens = [sum((model.tokens(for_a_reader(s)) for s in sentence_texts(t)), ()) for t in texts]
    found = model.log_likelihoods(tokens)
    return np.array([found[text] for text in tokens])


def shuffles() -> dict[str, Any]:
    """People's stories against one random order of their sentences. A tie is no win."""
    stories, rng, orders = _rovist("human", HUMAN_STEP), random.Random(0), []
    for story in stories:
        ordered = shuffled = sentence_texts(story["text"])
        while shuffled == ordered and len(set(ordered)) > 1:
            shuffled = rng.sample(ordered, len(ordered))
        orders.append(" ".join(shuffled))
    real, mixed = _coherence([story["text"] for story in stories]), _coherence(orders)
    likelier = _likelihoods([story["text"] for story in stories]) > _likelihoods(orders)
    figures = {}
    for group in (("vist",), ("vwp",), ("vist", "vwp")):
        kept = np.array([story["dataset"] in group for story in stories]) & ~np.isnan(real + mixed)
        a, b = real[kept], mixed[kept]
        shares = {"real": a, "shuffled": b, "higher": a > b, "tie": a == b, "lower": a < b}
        shares["likelier"] = likelier[kept]
        figures["+".join(group)] = {k: v.mean() for k, v in shares.items()} | {"stories": len(a)}
    return figures


def correlation() -> dict[str, Any]:
    """With the stored RoViST-C, over stories by people and by LLaVA."""
    stories = _rovist("human", HUMAN_STEP) + _rovist("llava", LLAVA_STEP)
    ours = _coherence([story["text"] for story in stories])
    theirs, figures = np.array([story["coherence"] for story in stories]), {}
    for group in (("human",), ("llava",), ("human", "llava")):
        kept = np.array([story["author"] in group for story in stories]) & ~np.isnan(ours)
        a, b = ours[kept], theirs[kept]
        found = {"pearson": pearsonr(a, b)[0], "spearman": spearmanr(a, b)[0]}
        figures["+".join(group)] = found | {"stories": len(a)}
    return figures


_PARTS = (humans, authors_pictures, authors_coherence, shuffles, correlation)
PARTS: dict[str, Callable[[], dict[str, Any]]] = {part.__name__: part for part in _PARTS}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(json.dumps({part: PARTS[part]()}), flush=True)
