"""A film: a cast, and shots in which its members stay, come and go."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from vstory.corpus.sample.canvas import HEIGHT, WIDTH, Canvas
from vstory.corpus.sample.figures import Figure, Painted, paint_figure
from vstory.corpus.sample.scenery import PLACES, PROPS
from vstory.corpus.settings import SampleSettings


@dataclass(frozen=True)
class Shot:
    place: str
    prop: str
    shown: tuple[int, ...]  # places in the cast; the longest on screen comes first


def draw_shots(settings: SampleSettings, rng: np.random.Generator) -> list[Shot]:
    """One person enters or leaves at a time, so the true order is smoother than a shuffle."""
    shown: tuple[int, ...] = (int(rng.integers(settings.cast)),)
    shots = []
    for _ in range(settings.frames_per_film):
        if rng.random() >= settings.chance_to_stay:
            if len(shown) == 1:
                shown += (int(rng.choice([i for i in range(settings.cast) if i not in shown])),)
            else:
                shown = (shown[1] if rng.random() < 1 - settings.newcomer_leaves else shown[0],)
        shots.append(Shot(str(rng.choice(list(PLACES))), str(rng.choice(list(PROPS))), shown))
    return shots


def paint_shot(
    shot: Shot, cast: list[Figure], rng: np.random.Generator
) -> tuple[Image.Image, dict[int, Painted]]:
    """The frame, and where each of those shown stands in it."""
    canvas = Canvas(rng)
    PLACES[shot.place](canvas)
    prop_x, *spots = (rng.permutation(3) + 0.5) * WIDTH / 3 + rng.uniform(-6, 6, 3)
    PROPS[shot.prop](canvas, prop_x, HEIGHT - rng.uniform(8, 30))
    people = {
        who: paint_figure(canvas, cast[who], (x, rng.uniform(14, 40)), rng.uniform(26, 36))
        for who, x in zip(shot.shown, spots, strict=False)
    }
    return canvas.photograph(), people
