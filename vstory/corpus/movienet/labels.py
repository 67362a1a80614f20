"""Joining MovieNet's boxes to VWP's frames and characters."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import PIL.Image
from tqdm import tqdm

from vstory.core.boxes import Box
from vstory.core.images import BadImageError, decode, measure
from vstory.core.limits import MAX_MEGAPIXELS
from vstory.corpus.appearances import People
from vstory.corpus.listing import Listing
from vstory.corpus.movienet.annotations import Body, read_bodies
from vstory.corpus.movienet.portraits import Crop, link_by_colour, link_by_crop
from vstory.corpus.records import Person, Sequence
from vstory.corpus.vwp import IMAGE_ID

SOURCE = "MovieNet"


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
        self.crops: dict[str, list[Crop]] = defaultdict(list)  # by actor
        self.by_scene: dict[str, dict[str, list[Crop]]] = defaultdict(lambda: defaultdict(list))
        for scene, frame in dict.fromkeys((s.scene, i) for s in sequences for i in s.images):
            parts = IMAGE_ID.fullmatch(frame)
            self.bodies[frame] = annotated.get((int(parts[1]), int(parts[2])), []) if parts else []
            if self.bodies[frame] and (image := _open(root / listing.files[frame].path)):
                self.sizes[frame] = image.size
                for actor, share in self.bodies[frame]:
                    if actor and (box := _in_pixels(share, image.size)).nonempty:
                        self.crops[actor].append(crop := Crop.of(image.crop(box)))
                        self.by_scene[scene][actor].append(crop)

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
        images = {c.id: _open(self.root / c.portrait) for c in sequence.characters if c.portrait}
        portraits = {character: Crop.of(image) for character, image in images.items() if image}
        by_crop = link_by_crop(portraits, self.crops)
        in_scene = self.by_scene[sequence.scene]
        return by_crop, link_by_colour(
            {character: crop for character, crop in portraits.items() if character not in by_crop},
            {actor: crops for actor, crops in in_scene.items() if actor not in by_crop.values()},
        )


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
        measure(raw := path.read_bytes(), MAX_MEGAPIXELS)
        return decode(raw)
    except (OSError, BadImageError):
        return None
