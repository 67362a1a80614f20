"""Writing the sample in VWP's layout, so that it takes the same path as real data."""

import csv
import math
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.files import atomic, write_json
from vstory.corpus import appearances
from vstory.corpus.records import SPLITS, SYNTHETIC
from vstory.corpus.sample.figures import draw_cast
from vstory.corpus.sample.films import draw_shots, paint_shot
from vstory.corpus.sample.narration import anonymise, narrate
from vstory.corpus.settings import SampleSettings

Labels = dict[str, list[list[dict[str, Any]]]]

_AT_ONCE = 2  # films; more threads would only wait for each other


def write_sample(target: Path, settings: SampleSettings) -> None:
    sizes = (settings.train_films, settings.val_films, settings.test_films)
    films = [(part, number) for part, size in enumerate(sizes) for number in range(size)]
    rows: list[dict[str, str]] = []
    labels: Labels = {}
    with atomic(target) as folder:
        drawn = prefetched(lambda film: _write_film(folder, *film, settings), films, _AT_ONCE)
        for own_rows, own_labels in tqdm(drawn, "draw films", len(films)):
            rows, labels = rows + own_rows, labels | own_labels
        with (folder / "sample.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
        document = {"version": appearances.VERSION, "source": SYNTHETIC, "sequences": labels}
        write_json(folder / appearances.FILE, document)


def _write_film(
    folder: Path, part: int, place: int, settings: SampleSettings
) -> tuple[list[dict[str, str]], Labels]:
    """Write one film's frames, and return its rows and labels."""
    # Seeded per film, so that more training films leave the test films as they are.
    film, rng = f"{SPLITS[part]}{place:03}", np.random.default_rng([settings.seed, part, place])
    cast = draw_cast(settings.cast, rng)
    shots = draw_shots(settings, rng)
    links = [f"images/{film}/shot_{number}.jpg" for number in range(len(shots))]
    (folder / links[0]).parent.mkdir(parents=True)
    people = []
    for shot, link in zip(shots, links, strict=True):
        frame, painted = paint_shot(shot, cast, rng)
        frame.save(folder / link, quality=90)
        people.append(
            [{"box": p.body, "face": p.face, "character": f"char{i}"} for i, p in painted.items()]
        )
    rows, labels = [], {}
    for number, picks in enumerate(_pick_sequences(settings, rng)):
        labels[f"{film}-{number}-0"] = [people[pick] for pick in picks]
        for telling in range(settings.stories_per_sequence):
            passages = narrate([shots[pick] for pick in picks], cast, rng)
            rows.append(
                {
                    "story_id": f"{film}-{number}-{telling}",
                    "scene_full_id": film,
                    **{f"link{n}": links[pick] for n, pick in enumerate(picks)},
                    **{f"char{n}": figure.name for n, figure in enumerate(cast)},
                    "img_id_list": str([f"{film}_{pick}" for pick in picks]),
                    "sep_story": "".join(f"{passage} [SENT] " for passage in passages),
                    "anonymised_story": "  ".join(anonymise(passages, cast)),
                    "imdb_id": film,
                    "split": SPLITS[part],
                }
            )
    return rows, labels


def _pick_sequences(settings: SampleSettings, rng: np.random.Generator) -> list[tuple[int, ...]]:
    frames, length = settings.frames_per_film, settings.images_per_sequence
    picks: set[tuple[int, ...]] = set()
    while len(picks) < min(settings.sequences_per_film, math.comb(frames, length)):
        picks.add(tuple(sorted(rng.choice(frames, length, replace=False).tolist())))
    return sorted(picks)
