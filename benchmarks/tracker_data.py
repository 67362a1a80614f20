"""Labelled sequences, with their people as `vstory cast` sees them."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from vstory.core.boxes import match_boxes
from vstory.core.params import Params
from vstory.data.appearances import People
from vstory.data.formats import read_listing
from vstory.data.records import Person, Sequence
from vstory.data.sample import write_sample
from vstory.data.settings import SampleSettings
from vstory.features.cache import ScratchFeatures
from vstory.features.tracking import Tracking
from vstory.telling.image_sequence import Limits, gather
from vstory.telling.preprocessing import preprocessing
from vstory.vision.looks import Look

MIN_IOU = 0.5
_DRAWN_FILMS, _DRAWN_SEED = 16, 1000  # no preset draws these


@dataclass(frozen=True)
class Seen:
    sequence: Sequence
    frames: list[list[Look]]
    portraits: dict[str, Look]

    @property
    def labels(self) -> People:
        assert self.sequence.appearances
        return self.sequence.appearances.people[: len(self.frames)]  # a last one may have no file

    def characters(self) -> list[list[str | None]]:
        """Each look's label."""
        characters_by_frame: list[list[str | None]] = []
        for looks, labels in zip(self.frames, self.labels, strict=True):
            people = tuple(Person(character=None, box=look.box) for look in looks)
            who = {index: label.character for label, index in paired(labels, people)}
            characters_by_frame.append([who.get(index) for index in range(len(looks))])
        return characters_by_frame

    def without_faces(self) -> "Seen":
        frames = [[replace(look, face=None) for look in frame] for frame in self.frames]
        portraits = {name: replace(look, face=None) for name, look in self.portraits.items()}
        return Seen(self.sequence, frames, portraits)


def paired(
    labels: tuple[Person, ...], people: tuple[Person, ...]
) -> list[tuple[Person, int | None]]:
    """Each labelled box, and the index of the person who matches it."""
    boxed = [label for label in labels if label.box]
    boxes = ([p.box for p in side if p.box] for side in (boxed, people))
    matches = match_boxes(next(boxes), next(boxes), MIN_IOU)
    return [(label, matches.get(number)) for number, label in enumerate(boxed)]


def see(root: Path, params: Params) -> tuple[list[Seen], str]:
    """Every labelled sequence, and the fingerprint of the encoder."""
    _, listing = read_listing(root)
    labelled = [sequence for sequence in listing.sequences if sequence.appearances]
    files = {key: root / file.path for key, file in listing.files.items() if file.found}
    portraits = {
        c.portrait: root / c.portrait for s in labelled for c in s.characters if c.portrait
    }
    with TemporaryDirectory() as scratch:
        given = gather(list(files.values()), portraits, Limits(images=len(files)), Path(scratch))
        images = dict(zip(files, given.images, strict=True))
        cast = {character.id: character for character in given.sequence.characters}
        cache = ScratchFeatures(params, given.images, given.sequence, Path(scratch))
        tracking = Tracking(cache)
        seen = [
            Seen(
                s,
                tracking.looks_in([images[image] for image in s.images if image in images]),
                {c.id: tracking.look_of(cast[c.portrait]) for c in s.characters if c.portrait},
            )
            for s in tqdm(labelled, "look")
        ]
    return seen, tracking.model.weights


def see_drawn_films() -> list[Seen]:
    """Synthetic people in bright, unchanging light, which the films lack."""
    sizes = {"train_films": _DRAWN_FILMS - 2, "val_films": 1, "test_films": 1}
    params = preprocessing(faces=False, noted={"detect": {"shortest_edge": 240, "min_score": 0.9}})
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "sample")
        write_sample(folder, SampleSettings(seed=_DRAWN_SEED, sequences_per_film=1, **sizes))
        return see(folder, params)[0]
