"""MovieNet's labels for the VWP sample: python -m benchmarks.movienet [--tracker]."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from vstory.core.errors import command_line
from vstory.corpus.appearances import FILE, write_appearances
from vstory.corpus.formats import read_listing
from vstory.corpus.movienet.annotations import find_films
from vstory.corpus.movienet.labels import SOURCE, label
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


def tracker(relabelled: Path) -> dict[str, Any]:
    """The tracker as shipped. Its weights were fitted on these frames, with the other labels."""
    from benchmarks.tracker import agreement as pairs
    from benchmarks.tracker_data import see
    from vstory.inference.preprocessing import preprocessing
    from vstory.vision.tracking.linking import FITTED, Fitted
    from vstory.vision.tracking.tracker import track

    seen, _ = see(relabelled, preprocessing())
    for n, each in enumerate(seen):  # a last frame may have labels, but no file
        found = each.sequence.appearances
        assert found
        found = found.model_copy(update={"people": found.people[: len(each.frames)]})
        seen[n] = replace(each, sequence=each.sequence.model_copy(update={"appearances": found}))
    fitted = Fitted.model_validate_json(FITTED.read_bytes())
    modes = {"faces": seen, "no_faces": [each.without_faces() for each in seen]}
    return {
        mode: pairs(
            seen, {s.sequence.id: track(s.frames, {}, fitted, mode == "faces") for s in own}
        )
        for mode, own in modes.items()
    }


if __name__ == "__main__":
    from benchmarks.workload import DATA

    with command_line(), TemporaryDirectory() as scratch:
        copy = relabel(DATA, Path(scratch, "vwp"))
        figures = {
            "agreement": agreement(DATA / "vwp", copy),
            "cm": own_stories_cm(DATA / "vwp", copy),
        }
        if "--tracker" in sys.argv:
            figures["tracker"] = tracker(copy)
        print(json.dumps(figures, indent=2))
