"""The tracker against VWP's labels, cross-validated by film: python -m benchmarks.tracker."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks.movienet import relabel
from benchmarks.tracker_data import Seen, paired, see, see_drawn_films
from benchmarks.tracker_fitting import fit
from benchmarks.workload import DATA
from vstory.core.errors import command_line
from vstory.core.reading import read_json_lines
from vstory.data.appearances import SOURCE, People, write_appearances
from vstory.data.formats import read_listing
from vstory.metrics import score
from vstory.telling.preprocessing import preprocessing
from vstory.vision.tracker import track

VWP, TRACKS = DATA / "vwp", Path("data/benchmarks/tracks.json")
FOLDS = 6

Tracks = dict[str, People]


def held_out_tracks(real: list[Seen], drawn: list[Seen], encoder: str) -> dict[str, Tracks]:
    """Each film is tracked by weights, and a threshold, that were fitted without it."""
    films = sorted({each.sequence.source for each in real})
    tracks: dict[str, Tracks] = defaultdict(dict)
    for fold in range(FOLDS):
        held_out = films[fold::FOLDS]
        fitted = fit(
            [each for each in real if each.sequence.source not in held_out], drawn, encoder
        )
        for each in (each for each in real if each.sequence.source in held_out):
            for mode, seen, faces in (
                ("faces", each, True),
                ("no_faces", each.without_faces(), False),
            ):
                key = each.sequence.id
                tracks[mode][key] = track(seen.frames, {}, fitted, faces)
                tracks[f"{mode}_portraits"][key] = track(seen.frames, seen.portraits, fitted, faces)
    return tracks


def agreement(real: list[Seen], tracks: Tracks) -> dict[str, Any]:
    """Over pairs of labelled boxes in a sequence, pooled. A box that was missed is in no track."""
    by_film: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    counts: Counter[str] = Counter()
    for each in real:
        boxes = [
            (label.character, None if place is None else people[place])
            for labels, people in zip(each.labels, tracks[each.sequence.id], strict=True)
            for label, place in paired(labels, people)
        ]
        clear = [(label, person) for label, person in boxes if label]
        for (a, first), (b, second) in combinations(clear, 2):
            joined = bool(first and second and first.character == second.character)
            by_film[each.sequence.source] += (joined and a == b, joined, a == b)
        for label, person in boxes:
            kind = "listed" if label in each.portraits else "unlisted" if label else "unclear"
            named = person is not None and person.character in each.portraits
            counts[kind] += 1
            counts["missed"] += bool(label) and person is None
            counts[f"{kind}_main"] += person is not None and person.main
            counts["named"] += named and bool(label)
            counts["named_rightly"] += named and person is not None and person.character == label
    films = np.array(list(by_film.values()))
    draws = films[np.random.default_rng(0).integers(len(films), size=(2000, len(films)))].sum(1)
    right, joined, same = films.sum(0)
    return {
        "pair_f1": 2 * right / (joined + same),
        "interval": np.quantile(2 * draws[:, 0] / draws[:, 1:].sum(1), [0.025, 0.975]).tolist(),
        "precision": right / joined,
        "recall": right / same,
        "boxes": dict(counts),
    }


def with_movienets_labels(real: list[Seen]) -> list[Seen]:
    """Those of the sequences that MovieNet labels, with its labels in place of their own."""
    with TemporaryDirectory() as scratch:
        sequences = read_listing(relabel(DATA, Path(scratch, "vwp")))[1].sequences
    labelled = {sequence.id: sequence for sequence in sequences if sequence.appearances}
    return [
        replace(each, sequence=labelled[each.sequence.id])
        for each in real
        if each.sequence.id in labelled
    ]


def authors(vwp: Path, real: list[Seen], tracks: Path) -> dict[str, Any]:
    """Each group's CM from labels and from tracks, on its stories that have a passage per image."""
    lengths = {each.sequence.id: len(each.sequence.images) for each in real}
    systems: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for _, story in read_json_lines(vwp / "stories.jsonl"):
        key = str(story["story_id"])
        if 0 <= len(story["segments"]) - lengths[key] <= 1:  # a further one is ignored
            name = f"{story['author']} {story['prompt']} {story['seed']}"
            systems[name][key] = story["segments"][: lengths[key]]
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, stories in systems.items():
        scores = score({name: stories}, vwp, metrics="cm", subset=True, tracks=tracks)
        for found in scores.per_story(name).values():
            for metric in found.keys() & {"cm", "cm_tracked"}:
                values[metric][name.split()[0]].append(found[metric])
    means = {m: {a: float(np.mean(v)) for a, v in sorted(by.items())} for m, by in values.items()}
    ranks = spearmanr(*([*means[metric].values()] for metric in ("cm", "cm_tracked")))
    return {**means, "spearman": float(ranks.statistic)}


def measure(real: list[Seen], drawn: list[Seen], encoder: str) -> dict[str, Any]:
    results = {}
    # The tracks with faces and portraits come last, and stay for `benchmarks.vlm`.
    by_mode, relabelled = held_out_tracks(real, drawn, encoder), with_movienets_labels(real)
    for mode in ("no_faces", "no_faces_portraits", "faces", "faces_portraits"):
        write_appearances(TRACKS, SOURCE, by_mode[mode])
        results[mode] = agreement(real, by_mode[mode]) | {
            "movienet": agreement(relabelled, by_mode[mode]),
            "authors": authors(VWP, real, TRACKS),
        }
    return results


if __name__ == "__main__":
    with command_line():
        seen, fingerprint = see(VWP, preprocessing())
        print(json.dumps(measure(seen, see_drawn_films(), fingerprint), indent=2))
