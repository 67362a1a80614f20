"""The synthetic sample: films with stories and true labels, written in VWP's layout."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.boxes import Box
from vstory.core.files import atomic, write_json
from vstory.data import appearances
from vstory.data.records import SPLITS, SYNTHETIC
from vstory.data.settings import SampleSettings

Colour = tuple[int, int, int]
Point = tuple[float, float]

WIDTH, HEIGHT = 320, 240
_OVERSAMPLING = 2
_MARGIN = 6

_SKINS = [(244, 205, 176), (222, 170, 132), (180, 126, 88), (126, 84, 58)]
_HAIRS = [(32, 26, 24), (98, 62, 36), (206, 170, 98), (160, 70, 36), (176, 176, 180)]
_SHIRTS = [
    (196, 44, 44),
    (48, 88, 190),
    (52, 146, 72),
    (228, 196, 56),
    (236, 236, 232),
    (132, 64, 160),
    (232, 126, 40),
    (44, 44, 50),
]
_TROUSERS = [(48, 62, 98), (44, 44, 48), (140, 120, 88), (104, 106, 112)]
_NAMES = {
    "male": "Adam Boris Carlos David Emil Felix Hassan Ivan Kenji Tom".split(),
    "female": "Anna Clara Diana Elena Fatima Grace Julia Maria Nina Zoe".split(),
}
_HORIZON = 140


def oval(x: float, y: float, across: float, down: float) -> list[Point]:
    angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    return list(zip(x + across * np.cos(angles), y + down * np.sin(angles), strict=True))


def slab(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def limb(joints: Sequence[Point], radii: Sequence[float]) -> list[list[Point]]:
    """A tapering tube through the joints, as outlines to be painted together."""
    outlines = [oval(x, y, r, r) for (x, y), r in zip(joints, radii, strict=True)]
    for (start, near), (end, far) in pairwise(zip(np.array(joints), radii, strict=True)):
        along = (end - start) / np.linalg.norm(end - start)
        side = np.array([-along[1], along[0]])
        corners = [start + side * near, end + side * far, end - side * far, start - side * near]
        outlines.append([(x, y) for x, y in corners])
    return outlines


class Canvas:
    """A frame of shaded, textured shapes. A detector trained on photos finds no flat figure."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._image = Image.new("RGB", (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING))
        self._light = rng.choice([-1.0, 1.0])

    def band(self, top: float, bottom: float, upper: Colour, lower: Colour) -> None:
        """Sky, wall or ground: a mottled gradient across the frame."""
        width, height = self._image.width, round((bottom - top) * _OVERSAMPLING) + 1
        gradient = np.linspace(upper, lower, height, dtype=np.float32)[:, None, :]
        pixels = gradient * self._mottle(width, height, 0.04)[..., None]
        self._image.paste(_as_image(pixels), (0, round(top * _OVERSAMPLING)))

    def flat(self, colour: Colour, outline: Sequence[Point]) -> None:
        points = [(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in outline]
        ImageDraw.Draw(self._image).polygon(points, fill=colour)

    def solid(self, colour: Colour, *outlines: Sequence[Point], texture: float = 0.06) -> None:
        """Paint the outlines as one rounded body, lit from above and from one side."""
        shapes = [np.array(outline) * _OVERSAMPLING for outline in outlines]
        corner = np.floor(np.concatenate(shapes).min(axis=0)).astype(int) - _MARGIN
        far = np.ceil(np.concatenate(shapes).max(axis=0)).astype(int) + _MARGIN
        width, height = (far - corner).tolist()
        mask = Image.new("L", (width, height))
        for shape in shapes:
            ImageDraw.Draw(mask).polygon((shape - corner).ravel().tolist(), fill=255)
        roundness = max(1.0, min(width, height) / 9)
        relief = np.asarray(mask.filter(ImageFilter.GaussianBlur(roundness)), np.float32) / 255
        down, across = np.gradient(relief * roundness)
        light = 0.25 + 0.75 * relief + 0.8 * self._light * across + 0.4 * down
        pixels = (light * self._mottle(width, height, texture))[..., None] * np.array(
            colour, np.float32
        )
        self._image.paste(_as_image(pixels), tuple(corner.tolist()), mask)

    def photograph(self) -> Image.Image:
        """The finished frame, with a lens's softness and a film's grain."""
        soft = self._image.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(0.6))
        return _as_image(np.asarray(soft) + self.rng.normal(0, 4, (HEIGHT, WIDTH, 1)))

    def _mottle(self, width: int, height: int, strength: float) -> np.ndarray:
        coarse = self.rng.normal(1, strength, (height // 12 + 2, width // 7 + 2))
        smooth = Image.fromarray(coarse.astype(np.float32))
        return np.asarray(smooth.resize((width, height), Image.Resampling.BICUBIC))


def _as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@dataclass(frozen=True)
class Figure:
    name: str
    sex: str
    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour


@dataclass(frozen=True)
class Painted:
    body: Box
    face: Box


def draw_cast(size: int, rng: np.random.Generator) -> list[Figure]:
    """Pick a film's people. They share one sex, or `[female0]` would tell a model who is shown."""
    sex = str(rng.choice(list(_NAMES)))
    names = rng.permutation(_NAMES[sex]).tolist()
    palettes = [
        rng.permutation(colours).tolist() for colours in (_SKINS, _HAIRS, _SHIRTS, _TROUSERS)
    ]
    return [
        Figure(names[i], sex, *(tuple(colours[i]) for colours in palettes)) for i in range(size)
    ]


class _Body:
    """Paints in head heights, from the crown down, and remembers how far it has reached."""

    def __init__(self, canvas: Canvas, crown: Point, head: float) -> None:
        self.canvas, self.crown, self.head = canvas, crown, head
        self.painted: list[Point] = []

    def in_pixels(self, outline: list[Point]) -> list[Point]:
        return [(self.crown[0] + x * self.head, self.crown[1] + y * self.head) for x, y in outline]

    def solid(self, colour: Colour, *outlines: list[Point], texture: float = 0.09) -> None:
        placed = [self.in_pixels(outline) for outline in outlines]
        self.painted += [point for outline in placed for point in outline]
        self.canvas.solid(colour, *placed, texture=texture)

    def flat(self, colour: Colour, outline: list[Point]) -> None:
        self.canvas.flat(colour, self.in_pixels(outline))


def paint_figure(canvas: Canvas, figure: Figure, crown: Point, head: float) -> Painted:
    body = _Body(canvas, crown, head)
    if figure.sex == "female":
        body.solid(figure.hair, oval(0, 0.75, 0.52, 0.72), texture=0.15)
    _legs(body, figure)
    body.solid(figure.skin, *limb([(0, 0.8), (0, 1.3)], [0.2, 0.24]), texture=0.02)
    _torso(body, figure)
    _head(body, figure)
    return Painted(_bounds(body.painted), _bounds(body.in_pixels(oval(0, 0.6, 0.37, 0.44))))


def _bounds(points: list[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(
        *(round(edge) for edge in Box(min(xs), min(ys), max(xs), max(ys)).clip(WIDTH, HEIGHT))
    )


def _legs(body: _Body, figure: Figure) -> None:
    for side in (-1, 1):
        stride = body.canvas.rng.uniform(0.35, 0.7)
        knee, ankle = (side * (0.2 + stride / 2), 5.2), (side * stride, 6.8)
        body.solid((40, 34, 32), oval(ankle[0] + side * 0.1, 7.0, 0.34, 0.17))
        body.solid(figure.trousers, *limb([(side * 0.32, 3.7), knee, ankle], [0.4, 0.3, 0.21]))


def _torso(body: _Body, figure: Figure) -> None:
    rng = body.canvas.rng
    shoulder, waist = (0.84, 0.66) if figure.sex == "male" else (0.74, 0.54)
    half = [
        (0, 1.42),
        (0.24, 1.16),
        (shoulder, 1.42),
        (shoulder - 0.08, 2.2),
        (waist, 3.0),
        (0.72, 3.75),
    ]
    body.solid(figure.shirt, half + [(-x, y) for x, y in reversed(half)])
    for side in (-1, 1):
        elbow = (side * (shoulder + rng.uniform(0.1, 0.35)), 2.7)
        bend = rng.uniform(-1.1, 0.15)
        wrist = (elbow[0] + side * 1.05 * np.sin(bend), elbow[1] + 1.05 * np.cos(bend))
        hand = (wrist[0] + side * 0.25 * np.sin(bend), wrist[1] + 0.25 * np.cos(bend))
        body.solid(figure.skin, *limb([elbow, wrist, hand], [0.19, 0.12, 0.16]), texture=0.03)
        body.solid(figure.shirt, *limb([(side * (shoulder - 0.08), 1.62), elbow], [0.27, 0.22]))


def _head(body: _Body, figure: Figure) -> None:
    turn = body.canvas.rng.uniform(-0.07, 0.07)
    shadow = (int(figure.skin[0] * 0.68), int(figure.skin[1] * 0.6), int(figure.skin[2] * 0.58))
    body.solid(figure.hair, oval(0, 0.38, 0.44, 0.42), texture=0.15)
    body.solid(figure.skin, oval(turn / 2, 0.6, 0.37, 0.46), texture=0.03)
    body.solid(figure.hair, oval(-turn * 2, 0.17, 0.34, 0.16), texture=0.15)
    for side in (-1, 1):
        body.flat(shadow, oval(turn + side * 0.15, 0.52, 0.1, 0.06))
        body.flat((40, 30, 28), oval(turn + side * 0.15, 0.53, 0.05, 0.028))
        body.flat(figure.hair, oval(turn + side * 0.16, 0.43, 0.1, 0.018))
    body.flat(shadow, oval(turn * 1.4, 0.71, 0.07, 0.03))
    body.flat((140, 68, 64), oval(turn, 0.84, 0.12, 0.028))


def _spread(canvas: Canvas, count: int) -> np.ndarray:
    return (np.arange(count) + canvas.rng.uniform(0.2, 0.8, count)) * WIDTH / count


def _park(canvas: Canvas) -> None:
    canvas.band(0, _HORIZON, (150, 190, 228), (208, 224, 232))
    canvas.band(_HORIZON, HEIGHT, (108, 146, 72), (68, 108, 48))
    for x in _spread(canvas, 4):
        canvas.solid((96, 70, 48), slab(x - 5, 80, x + 5, _HORIZON + 6))
        canvas.solid((62, 112, 54), oval(x, canvas.rng.uniform(50, 75), 38, 40), texture=0.25)


def _beach(canvas: Canvas) -> None:
    canvas.band(0, 90, (110, 172, 230), (204, 226, 240))
    canvas.band(90, _HORIZON, (36, 104, 156), (104, 180, 190))
    canvas.band(_HORIZON, HEIGHT, (226, 208, 164), (200, 176, 128))
    for x in _spread(canvas, 6):
        canvas.flat((232, 240, 242), oval(x, canvas.rng.uniform(105, _HORIZON), 26, 1.5))


def _city(canvas: Canvas) -> None:
    canvas.band(0, _HORIZON, (168, 176, 190), (204, 204, 206))
    canvas.band(_HORIZON, HEIGHT, (120, 120, 124), (84, 84, 90))
    for x in _spread(canvas, 5):
        roof = canvas.rng.uniform(0, 55)
        canvas.solid((156, 128, 112), slab(x - 28, roof, x + 28, _HORIZON + 4))
        for y in np.arange(roof + 8, _HORIZON - 14, 20):
            for left in (x - 20, x - 5, x + 10):
                canvas.flat((62, 74, 92), slab(left, y, left + 10, y + 12))


def _library(canvas: Canvas) -> None:
    canvas.band(0, _HORIZON + 20, (78, 54, 38), (66, 46, 32))
    canvas.band(_HORIZON + 20, HEIGHT, (150, 108, 68), (120, 82, 52))
    for shelf in range(36, _HORIZON + 20, 38):
        canvas.flat((132, 96, 60), slab(0, shelf, WIDTH, shelf + 4))
        for x in range(0, WIDTH, 8):
            red, green, blue = canvas.rng.integers(60, 150, 3).tolist()
            top = shelf - canvas.rng.uniform(20, 31)
            canvas.flat((red + 20, green, blue), slab(x, top, x + 6, shelf))


def _mountains(canvas: Canvas) -> None:
    canvas.band(0, _HORIZON, (96, 140, 204), (196, 212, 232))
    canvas.band(_HORIZON, HEIGHT, (236, 240, 246), (200, 210, 226))
    for x in _spread(canvas, 3):
        peak = canvas.rng.uniform(15, 60)
        slope = [(x - 95, _HORIZON + 2), (x, peak), (x + 95, _HORIZON + 2)]
        canvas.solid((128, 132, 146), slope, texture=0.2)
        canvas.flat((240, 242, 248), [(x - 22, peak + 27), (x, peak), (x + 22, peak + 27)])


def _desert(canvas: Canvas) -> None:
    canvas.band(0, _HORIZON, (222, 150, 104), (246, 214, 150))
    canvas.band(_HORIZON, HEIGHT, (212, 140, 76), (176, 106, 56))
    for x in _spread(canvas, 3):
        canvas.solid((206, 132, 72), oval(x, _HORIZON, 85, canvas.rng.uniform(14, 28)))


def _ball(canvas: Canvas, x: float, y: float) -> None:
    canvas.solid((244, 244, 240), oval(x, y - 30, 30, 30), texture=0.02)
    for across, down in ((0, 0), (-18, -11), (18, -11), (-12, 18), (12, 18)):
        canvas.flat((30, 30, 34), oval(x + across, y - 30 + down, 7, 7))


def _umbrella(canvas: Canvas, x: float, y: float) -> None:
    canvas.solid((60, 50, 46), *limb([(x, y - 84), (x, y - 4), (x + 9, y)], [2, 2, 2]))
    canopy: list[Point] = [(px, min(py, y - 68)) for px, py in oval(x, y - 68, 46, 36)]
    canvas.solid((216, 52, 120), canopy)


def _suitcase(canvas: Canvas, x: float, y: float) -> None:
    handle = [(x - 12, y - 60), (x - 12, y - 78), (x + 12, y - 78), (x + 12, y - 60)]
    canvas.solid((40, 36, 34), *limb(handle, [2.5] * 4))
    canvas.solid((40, 140, 150), slab(x - 36, y - 62, x + 36, y))
    for strap in (x - 22, x + 17):
        canvas.flat((44, 38, 34), slab(strap, y - 62, strap + 5, y))


def _plant(canvas: Canvas, x: float, y: float) -> None:
    for lean in np.linspace(-36, 36, 7):
        leaf = [(x, y - 32), (x + lean * 0.6, y - 66), (x + lean, y - 100 + abs(lean) * 0.7)]
        canvas.solid((70, 176, 64), *limb(leaf, [2, 8, 1]), texture=0.15)
    canvas.solid((190, 92, 52), [(x - 24, y - 36), (x + 24, y - 36), (x + 16, y), (x - 16, y)])


def _clock(canvas: Canvas, x: float, y: float) -> None:
    canvas.solid((196, 150, 48), oval(x, y - 40, 38, 38), slab(x - 22, y - 8, x + 22, y))
    canvas.flat((244, 240, 226), oval(x, y - 40, 31, 31))
    for hour in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        canvas.flat((30, 30, 30), oval(x + 26 * np.cos(hour), y - 40 + 26 * np.sin(hour), 2, 2))
    for length, angle in zip((15, 23), canvas.rng.uniform(0, 2 * np.pi, 2), strict=True):
        tip = (x + length * np.cos(angle), y - 40 + length * np.sin(angle))
        canvas.solid((30, 30, 30), *limb([(x, y - 40), tip], [2, 1]))


PLACES: dict[str, Callable[[Canvas], None]] = {
    "in the park": _park,
    "on the beach": _beach,
    "in the city": _city,
    "in the library": _library,
    "in the mountains": _mountains,
    "in the desert": _desert,
}
PROPS: dict[str, Callable[[Canvas, float, float], None]] = {
    "ball": _ball,
    "umbrella": _umbrella,
    "suitcase": _suitcase,
    "plant": _plant,
    "clock": _clock,
}


_ALONE = {
    "ball": ["kicked the ball", "played with a ball"],
    "umbrella": ["opened an umbrella", "found the umbrella"],
    "suitcase": ["packed a suitcase", "waited by the suitcase"],
    "plant": ["watered the plant", "admired a plant"],
    "clock": ["wound the clock", "looked at a clock"],
}
_TOGETHER = {
    "ball": ["passed the ball", "chased a ball"],
    "umbrella": ["shared an umbrella", "argued about the umbrella"],
    "suitcase": ["carried a suitcase", "searched the suitcase"],
    "plant": ["moved the plant", "talked about a plant"],
    "clock": ["repaired the clock", "listened to a clock"],
}
_CHANCE_OF_PRONOUN = 0.5
_AT_ONCE = 2  # films; more threads would only wait for each other


@dataclass(frozen=True)
class Shot:
    place: str
    prop: str
    shown: tuple[int, ...]  # places in the cast; the longest on screen comes first


def draw_shots(settings: SampleSettings, rng: np.random.Generator) -> list[Shot]:
    """A film's shots. One person enters or leaves at a time, so a shuffle is less smooth."""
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


def narrate(shots: list[Shot], cast: list[Figure], rng: np.random.Generator) -> list[str]:
    """A passage per shot. A pronoun stands for exactly those of the passage before."""
    passages = []
    before: tuple[int, ...] = ()
    for shot in shots:
        alone = len(shot.shown) == 1
        if set(shot.shown) == set(before) and rng.random() < _CHANCE_OF_PRONOUN:
            subject = {"male": "He", "female": "She"}[cast[0].sex] if alone else "They"
        else:
            subject = " and ".join(cast[who].name for who in shot.shown)
        action = rng.choice((_ALONE if alone else _TOGETHER)[shot.prop])
        passages.append(f"{subject} {action} {shot.place}.")
        before = shot.shown
    return passages


def anonymise(passages: list[str], cast: list[Figure]) -> list[str]:
    """VWP's form: lower case, spaced stops, and placeholders numbered by first mention."""
    names = re.compile("|".join(rf"\b{figure.name}\b" for figure in cast))
    order = list(dict.fromkeys(names.findall(" ".join(passages))))
    return [
        names.sub(lambda name: f"[{cast[0].sex}{order.index(name[0])}]", passage)
        .lower()
        .replace(".", " .")
        for passage in passages
    ]


Labels = dict[str, list[list[dict[str, Any]]]]


def write_sample(target: Path, settings: SampleSettings) -> None:
    sizes = (settings.train_films, settings.val_films, settings.test_films)
    films = [(split, index) for split, size in enumerate(sizes) for index in range(size)]
    rows: list[dict[str, str]] = []
    labels: Labels = {}
    with atomic(target) as folder:
        drawn = prefetched(lambda film: _write_film(folder, *film, settings), films, _AT_ONCE)
        for film_rows, film_labels in tqdm(drawn, "draw films", len(films)):
            rows, labels = rows + film_rows, labels | film_labels
        with (folder / "sample.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
        document = {"version": appearances.VERSION, "source": SYNTHETIC, "sequences": labels}
        write_json(folder / appearances.FILE, document)


def _write_film(
    folder: Path, split: int, index: int, settings: SampleSettings
) -> tuple[list[dict[str, str]], Labels]:
    """Write one film's frames, and return its rows and labels."""
    # Seeded per film, so that more training films leave the test films as they are.
    film, rng = f"{SPLITS[split]}{index:03}", np.random.default_rng([settings.seed, split, index])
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
                    "split": SPLITS[split],
                }
            )
    return rows, labels


def _pick_sequences(settings: SampleSettings, rng: np.random.Generator) -> list[tuple[int, ...]]:
    frames, length = settings.frames_per_film, settings.images_per_sequence
    picks: set[tuple[int, ...]] = set()
    while len(picks) < min(settings.sequences_per_film, math.comb(frames, length)):
        picks.add(tuple(sorted(rng.choice(frames, length, replace=False).tolist())))
    return sorted(picks)
