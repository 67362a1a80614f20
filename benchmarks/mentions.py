"""The built-in resolver against a neural coreference system's chains, on VWP stories."""

from collections import Counter
from pathlib import Path

from vstory.core.reading import read_json_lines
from vstory.data.formats import read_listing
from vstory.metrics import score
from vstory.text.mentions import Chains, find_mentions
from vstory.text.words import tokenise


def own_stories_cm(vwp: Path, chains: bool, people: str, plurals: bool) -> dict[str, float]:
    stories = {"vwp": read_listing(vwp)[1].named}
    file = vwp / "coref.jsonl" if chains else None
    return score(stories, vwp, metrics="cm", chains=file, people=people, plurals=plurals).systems[
        "vwp"
    ]


def agreement(vwp: Path, plurals: bool) -> dict[str, dict[str, float]]:
    """The share of cells (a passage and a listed character) that agree with the chains.

    The resolver's rules were written with every second film in view. The others are held out.
    """
    _, listing = read_listing(vwp)
    sequences = {sequence.id: sequence for sequence in listing.sequences}
    in_view = sorted({sequence.source for sequence in listing.sequences})[::2]
    chains = Chains.read(vwp / "coref.jsonl")
    lines = read_json_lines(vwp / "stories.jsonl")
    counts: dict[str, Counter[str]] = {"films_in_view": Counter(), "held_out_films": Counter()}
    for key, passages in [
        *listing.named.items(),
        *((str(s["story_id"]), s["segments"]) for _, s in lines),
    ]:
        names = [character.name for character in sequences[key].characters]
        chained = chains.mentions(passages, names)
        assert chained is not None
        rows = zip(
            passages,
            chained.passages(plurals),
            find_mentions(passages, names).passages(plurals),
            strict=True,
        )
        count = counts["films_in_view" if sequences[key].source in in_view else "held_out_films"]
        for passage, theirs, ours in rows:
            for name in set(names):
                count["cells"] += 1
                count["built_in"] += (name in ours) == (name in theirs)
                count["names_alone"] += (name in tokenise(passage)) == (name in theirs)
    return {
        part: {
            "cells": c["cells"],
            **{k: 100 * c[k] / c["cells"] for k in ("built_in", "names_alone")},
        }
        for part, c in counts.items()
    }
