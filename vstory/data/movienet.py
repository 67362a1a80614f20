"""Character labels for VWP, from the actor ids that MovieNet publishes for its frames."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from pydantic import PositiveFloat
from scipy.optimize import linear_sum_assignment
from tqdm import tqdm

from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.images import BadImageError, decode
from vstory.core.reading import read_json
from vstory.data.appearances import People
from vstory.data.image_files import grey_pattern
from vstory.data.listing import FolderIndex, Listing
from vstory.data.records import Person, Record, Sequence, parse_record
from vstory.data.vwp import IMAGE_ID

SOURCE = "MovieNet"
# Both were chosen on every second film of the test data; see benchmarks/movienet.py.
SAME_CROP = 0.9  # the least correlation of a portrait with the box that it was cut from
SAME_COLOURS = 0.6  # the least overlap of the colours of two pictures of one actor
_CURE = "Give MovieNet's unpacked annotation folder, with files such as tt0264395.json."


class Body(NamedTuple):
    actor: str | None  # an IMDb person id, or None for someone whom MovieNet doesn't identify
    box: Box  # in shares of the frame's width and height


class _Region(Record):
    bbox: Box | None = None


class _Entry(Record):
    shot_idx: int
    img_idx: int
    resolution: tuple[PositiveFloat, PositiveFloat]
    body: _Region | None = None
    pid: str | None = None


class _File(Record):
    cast: list[_Entry] | None


def find_films(path: Path) -> dict[str, Path]:
    """Each film's file, by its IMDb id. MovieNet's `meta` folder has files of the same names."""
    files = [path] if path.is_file() else FolderIndex(path).documents(".json")
    files.sort(key=lambda file: file.parent.name == "annotation")
    films = {file.stem: file for file in files if re.fullmatch(r"tt\d+", file.stem)}
    if not films:
        raise InputError(f"{path}: holds no annotation of a film.", _CURE)
    return films


def read_bodies(file: Path) -> dict[tuple[int, int], list[Body]]:
    """The people in each frame that has any, by the number of its shot and its own."""
    frames = defaultdict(list)
    for entry in parse_record(_File, read_json(file), file, _CURE).cast or ():
        if entry.body and entry.body.bbox:
            sides = zip(entry.body.bbox, entry.resolution * 2, strict=True)
            box = Box(*(pixels / whole for pixels, whole in sides)).clip(1, 1)
            actor = entry.pid if re.fullmatch(r"nm\d+", entry.pid or "") else None
            if box.area:
                frames[entry.shot_idx, entry.img_idx].append(Body(actor, box))
    return dict(frames)


def _colours(picture: PIL.Image.Image) -> np.ndarray:
    """The square root of a person's colour histogram: [512]."""
    middle = (picture.width / 5, 0, picture.width * 4 / 5, picture.height)  # less background
    pixels = np.asarray(picture.resize((24, 40), box=middle)).reshape(-1, 3)
    # Films are dark, so the bins are narrower there.
    counts, _ = np.histogramdd(np.sqrt(pixels / 255), bins=8, range=[(0, 1)] * 3)
    return np.sqrt(counts.ravel() / len(pixels))


def _assign(
    portraits: Mapping[str, np.ndarray], actors: Mapping[str, list[np.ndarray]], least: float
) -> dict[str, str]:
    """Link characters to actors one to one, by each actor's most similar box."""
    if not portraits or not actors:
        return {}
    vectors = np.array(list(portraits.values()))  # [characters, width]
    by_actor = [(vectors @ np.array(boxes).T).max(1) for boxes in actors.values()]
    similarity = np.stack(by_actor, axis=1)  # [characters, actors]
    pairs = zip(*linear_sum_assignment((similarity - least).clip(0), maximize=True), strict=True)
    return {list(portraits)[p]: list(actors)[a] for p, a in pairs if similarity[p, a] > least}


@dataclass
class Labels:
    sequences: dict[str, People] = field(default_factory=dict)
    unlabelled: dict[str, str] = field(default_factory=dict)  # why, by sequence
    links: Counter[str] = field(default_factory=Counter)  # of the labelled sequences' characters


def label(root: Path, listing: Listing, films: dict[str, Path]) -> Labels:
    """Label each sequence that MovieNet says enough about. `films` has each film's file."""
    by_film = defaultdict(list)
    for sequence in listing.sequences:
        by_film[sequence.source].append(sequence)
    labels = Labels()
    for film, sequences in tqdm(by_film.items(), "label films", disable=None):
        if film in films:
            frames = _Film(root, listing, sequences, films[film])
            for sequence in sequences:
                frames.add(sequence, labels)
        else:
            labels.unlabelled |= {s.id: "no annotation file for the film" for s in sequences}
    return labels


class _Film:
    """The people in those frames of one film that the data set has."""

    def __init__(self, root: Path, listing: Listing, sequences: list[Sequence], file: Path) -> None:
        self.root, annotated = root, read_bodies(file)
        self.bodies: dict[str, list[Body]] = {}
        self.sizes: dict[str, tuple[int, int]] = {}
        self.patterns: dict[str, list[np.ndarray]] = defaultdict(list)  # by actor
        # By scene and actor, since clothes and light change between scenes.
        self.colours: dict[str, dict[str, list[np.ndarray]]] = {s.scene: {} for s in sequences}
        for scene, frame in dict.fromkeys((s.scene, i) for s in sequences for i in s.images):
            parts = IMAGE_ID.fullmatch(frame)
            self.bodies[frame] = annotated.get((int(parts[1]), int(parts[2])), []) if parts else []
            if self.bodies[frame] and (image := _open(root / listing.files[frame].path)):
                self.sizes[frame] = image.size
                for actor, share in self.bodies[frame]:
                    if actor and (box := _in_pixels(share, image.size)).nonempty:
                        self.patterns[actor].append(grey_pattern(crop := image.crop(box)))
                        self.colours[scene].setdefault(actor, []).append(_colours(crop))

    def add(self, sequence: Sequence, labels: Labels) -> None:
        actors = {body.actor for frame in sequence.images for body in self.bodies[frame]} - {None}
        sizes = [self.sizes[frame] for frame in sequence.images if frame in self.sizes]
        if not actors or not sizes:
            reason = "its frames can't be opened" if actors else "no actor id in its frames"
            labels.unlabelled[sequence.id] = reason
            return
        by_crop, by_colour = self._link(sequence)
        characters = {actor: character for character, actor in (by_crop | by_colour).items()}
        if sequence.characters and not actors & characters.keys():
            labels.unlabelled[sequence.id] = "no portrait matches an actor in its frames"
            return
        labels.links.update(
            "crop" if c.id in by_crop else "colour" if c.id in by_colour else "none"
            for c in sequence.characters
        )
        labels.sequences[sequence.id] = tuple(
            _people(self.bodies[frame], self.sizes.get(frame, sizes[0]), characters)
            for frame in sequence.images
        )

    def _link(self, sequence: Sequence) -> tuple[dict[str, str], dict[str, str]]:
        """Link characters to actors: by the box that VWP cut a portrait from, then by colours."""
        opened = {c.id: _open(self.root / c.portrait) for c in sequence.characters if c.portrait}
        portraits = {character: image for character, image in opened.items() if image}
        patterns = {character: grey_pattern(image) for character, image in portraits.items()}
        by_crop = _assign(patterns, self.patterns, SAME_CROP)
        colours = {c: _colours(image) for c, image in portraits.items() if c not in by_crop}
        in_scene = self.colours[sequence.scene]
        unlinked = {actor: in_scene[actor] for actor in in_scene if actor not in by_crop.values()}
        return by_crop, _assign(colours, unlinked, SAME_COLOURS)


def _people(
    bodies: list[Body], size: tuple[int, int], characters: dict[str, str]
) -> tuple[Person, ...]:
    """Largest first. An actor who is no listed character keeps the IMDb id."""
    people: list[Person] = []
    for actor, box in sorted(bodies, key=lambda body: -body.box.area):
        who = characters.get(actor, actor) if actor else None
        twice = any(person.character == who for person in people)
        people.append(Person(character=None if twice else who, box=_in_pixels(box, size)))
    return tuple(people)


def _in_pixels(shares: Box, size: tuple[int, int]) -> Box:
    return Box(*(round(share * whole) for share, whole in zip(shares, size * 2, strict=True)))


def _open(path: Path) -> PIL.Image.Image | None:
    """None for a missing or bad file, which `vstory check` names."""
    try:
        return decode(path.read_bytes())
    except (OSError, BadImageError):
        return None
