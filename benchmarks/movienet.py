"""MovieNet's labels for the VWP sample: python -m benchmarks.movienet."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from vstory.core.errors import command_line
from vstory.data.appearances import FILE, write_appearances
from vstory.data.formats import read_listing
from vstory.data.movienet import SOURCE, find_films, label
from vstory.metrics import score


def relabel(data: Path, copy: Path) -> Path:
    """Copy the VWP sample, with MovieNet's labels in place of its own."""
    shutil.copytree(
        data / "vwp", copy, ignore=shutil.ignore_patterns(FILE), copy_function=shutil.copyfile
    )
    found = label(copy, read_listing(copy)[1], find_films(data / "movienet"))
    write_appearances(copy / FILE, SOURCE, found.sequences)
    return copy


def agreement(vwp: Path, relabelled: Path) -> dict[str, dict[str, float]]:
    """Over pairs of a frame and a listed character who is shown in it, where both have labels."""
    theirs = read_listing(vwp)[1].sequences
    in_view = sorted({sequence.source for sequence in theirs})[::2]
    counts = {part: np.zeros(4) for part in ("films_in_view", "held_out_films")}
    for first, second in zip(theirs, read_listing(relabelled)[1].sequences, strict=True):
        if (wanted := first.shown()) and (found := second.shown()):
            count = counts["films_in_view" if first.source in in_view else "held_out_films"]
            count[0] += 1
            for a, b in zip(wanted, found, strict=False):
                count[1:] += len(a & b), len(a), len(b)
    return {
        part: {"sequences": n, "f1": 2 * both / (a + b), "precision": both / b, "recall": both / a}
        for part, (n, both, a, b) in (counts | {"all": sum(counts.values(), np.zeros(4))}).items()
    }


def own_stories_cm(vwp: Path, relabelled: Path) -> dict[str, Any]:
    """The CM of VWP's own stories under either set of labels, on the same sequences."""
    listing = read_listing(relabelled)[1]
    stories = {s.id: listing.named[s.id] for s in listing.sequences if any(s.shown() or ())}
    results: dict[str, Any] = {"sequences": len(stories)}
    for name, folder in (("movienet", relabelled), ("model_labelled", vwp)):
        results[name] = score(
            {"vwp": stories},
            folder,
            metrics="cm",
            subset=True,
            chains=vwp / "coref.jsonl",
            people="listed",
            plurals=False,
        ).systems["vwp"]
    return results


if __name__ == "__main__":
    from benchmarks.workload import DATA

    with command_line(), TemporaryDirectory() as scratch:
        copy = relabel(DATA, Path(scratch, "vwp"))
        figures = {
            "agreement": agreement(DATA / "vwp", copy),
            "cm": own_stories_cm(DATA / "vwp", copy),
        }
        print(json.dumps(figures, indent=2))
