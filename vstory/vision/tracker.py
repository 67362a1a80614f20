"""The cast tracker: which person boxes to follow, how to link them, and what to call the tracks.

A sequence's boxes are numbered through all its images. `images` [boxes] gives each one's image,
and a track is a list of box numbers.
"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from vstory.core.boxes import Box
from vstory.core.errors import SettingError
from vstory.core.hub import TRACKER_ENCODER
from vstory.data.appearances import People
from vstory.data.records import Person
from vstory.vision.looks import (
    Cues,
    FaceEvidence,
    Look,
    LookEncoder,
    all_cues,
    face_evidence,
    figures_of,
    likeness,
)
from vstory.vision.settings import TrackSettings

DEPENDS_ON = ["tracker_weights.json"]
FITTED = Path(__file__).with_name(DEPENDS_ON[0])

_SAME_BOX = 0.85  # IoU
_MOST_PEOPLE = 12  # per image: the work grows with the square of the boxes
_SAME_FACE = 0.3  # ArcFace's usual threshold on the cosine
_SMALL_FACE, _SAME_SMALL_FACE = 32, 0.2  # pixels, under which all of a face's cosines shrink
_PROMINENT_HEIGHT, _PROMINENT_AREA = 0.25, 0.4  # of the image's, and of its largest person's
_SMALL_GROUP = 3


class Term(BaseModel):
    weight: float
    low: float  # a cue counts only as far as the fitting saw it go
    high: float


class Logistic(BaseModel):
    bias: float
    terms: dict[str, Term]

    def log_odds(self, cues: Cues) -> np.ndarray:
        terms = [t.weight * cues[name].clip(t.low, t.high) for name, t in self.terms.items()]
        return self.bias + np.sum(terms, axis=0)


class Linker(BaseModel):
    """Gives each pair of boxes its odds, then revises them by what the other pairs say."""

    pairs: Logistic
    rounds: list[Logistic]
    threshold: float

    def probs(self, cues: Cues, images: np.ndarray, faces: FaceEvidence | None) -> np.ndarray:
        """The probability that two boxes show one person, as [boxes, boxes]."""
        log_odds = self.pairs.log_odds(cues)
        for revision in self.rounds:
            log_odds = revision.log_odds(context(log_odds, images, faces))
        return expit(log_odds)


class Fitted(BaseModel):
    """What `python -m benchmarks.tracker_fitting` wrote."""

    encoder: str  # the fingerprint of its weights
    parts: list[list[float]]
    with_faces: Linker
    without_faces: Linker


def load_fitted(encoder: LookEncoder, settings: TrackSettings) -> Fitted:
    fitted = Fitted.model_validate_json(FITTED.read_bytes())
    if encoder.weights != fitted.encoder:
        raise SettingError(
            "track.model",
            f"'{settings.model}' has other weights than the tracker was fitted to.",
            f"Name {TRACKER_ENCODER}, or a folder with a copy of it.",
        )
    if settings.threshold:
        fitted.with_faces.threshold = fitted.without_faces.threshold = settings.threshold
    return fitted


def track(
    frames: Sequence[list[Look]], portraits: dict[str, Look], fitted: Fitted, faces: bool
) -> People:
    """Say who each person in each frame is: a portrait's character, or else person1, person2..."""
    looks = [look for frame in frames for look in frame]
    if not looks:
        return ((),) * len(frames)
    images = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    parts, boxes = np.array(fitted.parts), len(looks)
    pictures = [*frames, *([portrait] for portrait in portraits.values())]
    alike = likeness([figure for people in pictures for figure in figures_of(people, parts)])

    tracks = [[box] for box in range(boxes)]
    if len(set(images)) > 1:
        linker = fitted.with_faces if faces else fitted.without_faces
        in_frames = {name: matrix[:boxes, :boxes] for name, matrix in alike.items()}
        cues = all_cues(in_frames, looks, images, faces)
        probs = linker.probs(cues, images, face_evidence(looks) if faces else None)
        tracks = link(probs, images, linker.threshold)

    names: dict[int, str] = {}
    if portraits:  # as the people of one more image
        all_images = np.append(images, np.full(len(portraits), len(frames)))
        cues = all_cues(alike, [*looks, *portraits.values()], all_images, faces=False)
        probs = fitted.without_faces.probs(cues, all_images, None)[boxes:, :boxes]
        names = name_tracks(tracks, looks, images, portraits, probs - 0.5)

    main = main_tracks(tracks, looks, images) | names.keys()
    free_labels = (f"person{n}" for n in count(1) if f"person{n}" not in portraits)
    persons = {}
    for number, members in enumerate(tracks):
        character = names.get(number) or next(free_labels)
        for box in members:
            edges = Box(*(round(edge, 1) for edge in looks[box].box))
            persons[box] = Person(character=character, box=edges, main=number in main)
    return tuple(
        tuple(persons[box] for box in range(boxes) if images[box] == image)
        for image in range(len(frames))
    )


def worth_tracking(
    boxes: list[Box], scores: list[float], height: int, settings: TrackSettings
) -> list[int]:
    """The indices of an image's sure and large boxes, without doubles, from left to right."""
    kept: list[int] = []
    for index in sorted(range(len(boxes)), key=lambda index: -scores[index]):
        is_sure = scores[index] >= settings.min_score
        is_large = boxes[index].height >= settings.min_height * height
        is_double = any(boxes[index].iou(boxes[surer]) >= _SAME_BOX for surer in kept)
        if is_sure and is_large and not is_double:
            kept.append(index)
    largest = sorted(kept, key=lambda index: -boxes[index].area)[:_MOST_PEOPLE]
    return sorted(largest, key=lambda index: boxes[index].left + boxes[index].right)


def context(log_odds: np.ndarray, images: np.ndarray, faces: FaceEvidence | None) -> Cues:
    """Cues from the other pairs: nobody is in an image twice, and a match's match is a match."""
    together = np.equal.outer(images, images).astype(float)  # like all below, [boxes, boxes]
    itself = np.eye(len(images))
    odds = np.exp(log_odds.clip(-30, 30)) * (1 - together)
    rivals = (odds @ together - odds).clip(0)  # the row's other candidates in the column's image
    probs = odds / (1 + odds + rivals + rivals.T)
    beside = together - itself
    excluded = probs @ probs @ beside
    taken = np.log1p((probs.sum(1, keepdims=True) - probs).clip(0))
    cues = {
        "log_odds": log_odds,
        "most_rivalry": np.log1p(np.maximum(rivals, rivals.T)),
        "least_rivalry": np.log1p(np.minimum(rivals, rivals.T)),
        "best_go_between": np.stack([(row[:, None] * probs).max(0) for row in probs]),
        "go_betweens": np.log1p(probs @ probs),
        "seen_together": np.log1p(excluded + excluded.T),
        "most_taken": np.maximum(taken, taken.T),
        "least_taken": np.minimum(taken, taken.T),
        "same_companion": (beside @ probs @ beside).clip(0, 1),
    }
    if faces is not None:  # someone seen from behind borrows the face of their likely track
        near = probs + itself
        evidence, known = (near @ (matrix * (1 - itself)) @ near.T for matrix in faces)
        cues["borrowed_face"] = evidence / (known + 0.3)
    return cues


def link(probs: np.ndarray, images: np.ndarray, threshold: float) -> list[list[int]]:
    """Average linkage that never joins two boxes of one image. Tracks come in order."""
    sums = np.where(np.equal.outer(images, images), -np.inf, probs)
    tracks, sizes = {box: [box] for box in range(len(images))}, np.ones(len(images))
    while (means := sums / np.outer(sizes, sizes)).max() > threshold:
        first, second = sorted(divmod(int(means.argmax()), len(images)))
        sums[first] += sums[second]
        sums[:, first] += sums[:, second]
        sums[second] = sums[:, second] = -np.inf
        sizes[first] += sizes[second]
        tracks[first] += tracks.pop(second)
    return [sorted(members) for members in tracks.values()]


class _Claim(NamedTuple):
    """A portrait's claim to a track. The strongest sorts last."""

    by_face: bool
    margin: float
    track: int
    name: str


def name_tracks(
    tracks: list[list[int]],
    looks: list[Look],
    images: np.ndarray,
    portraits: dict[str, Look],
    resemblance: np.ndarray,
) -> dict[int, str]:
    """Name tracks after portraits: by face where both have one, since clothes may have changed.

    `resemblance` [portraits, boxes] is above zero where the rest of the looks would do. A face may
    name several tracks that share no image, and so join them.
    """
    claims = []
    for row, (name, portrait) in enumerate(portraits.items()):
        for number, members in enumerate(tracks):
            faces = [v for box in members if (v := looks[box].face_vector) is not None]
            if portrait.face and portrait.face_vector is not None and faces:
                cosine = float((np.array(faces) @ portrait.face_vector).max())
                claims.append(_Claim(True, cosine - _SAME_FACE, number, name))
                if portrait.face.box.height < _SMALL_FACE:  # a weaker claim, to one track only
                    claims.append(_Claim(False, cosine - _SAME_SMALL_FACE, number, name))
            else:
                claims.append(_Claim(False, float(resemblance[row, members].max()), number, name))
    names: dict[int, str] = {}
    for by_face, margin, number, name in sorted(claims, reverse=True):
        earlier = [box for other in names if names[other] == name for box in tracks[other]]
        clashes = np.isin(images[earlier], images[tracks[number]]).any()
        if margin > 0 and number not in names and not clashes and (by_face or not earlier):
            names[number] = name
    return names


def main_tracks(tracks: list[list[int]], looks: list[Look], images: np.ndarray) -> set[int]:
    """The tracks that stand out in some image, unless that is a crowd and they never return."""
    areas = np.array([look.box.area for look in looks])
    largest = np.array([areas[images == image].max() for image in images])
    heights = np.array([look.box.height / look.size[1] for look in looks])
    prominent = (heights >= _PROMINENT_HEIGHT) & (areas >= _PROMINENT_AREA * largest)
    in_small_group = np.bincount(images, prominent)[images] <= _SMALL_GROUP
    main = {
        number
        for number, members in enumerate(tracks)
        if prominent[members].any() and (len(members) > 1 or in_small_group[members[0]])
    }
    return main or set(range(len(tracks)))
