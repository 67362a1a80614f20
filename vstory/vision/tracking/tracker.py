"""The cast tracker."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from vstory.core.boxes import Box
from vstory.core.errors import SettingError
from vstory.corpus.appearances import People
from vstory.corpus.records import Person
from vstory.vision.settings import TrackSettings
from vstory.vision.tracking.cues import all_cues, face_evidence, figures_of, likeness
from vstory.vision.tracking.linking import FITTED, Fitted, link
from vstory.vision.tracking.looks import Look, LookEncoder
from vstory.vision.tracking.roles import main_tracks, name_tracks

_SAME_BOX = 0.85  # IoU
_NESTED, _SAME_IF_NESTED = 0.95, 0.6  # the smaller box's share inside the larger, and their IoU
_MOST_PEOPLE = 12  # per image: the work grows with the square of the boxes


def load_fitted(encoder: LookEncoder, settings: TrackSettings) -> Fitted:
    fitted = Fitted.model_validate_json(FITTED.read_bytes())
    if encoder.weights != fitted.encoder:
        raise SettingError(
            "track.model",
            f"'{settings.model}' has other weights than the tracker was fitted to.",
            f"Name {TrackSettings().model}, or a folder with a copy of it.",
        )
    return fitted


def worth_tracking(
    boxes: list[Box], scores: list[float], height: int, settings: TrackSettings
) -> list[int]:
    """The places of the sure and large boxes, without doubles, from left to right."""
    kept: list[int] = []
    for place in sorted(range(len(boxes)), key=lambda place: -scores[place]):
        is_clear = scores[place] >= settings.min_score
        is_large = boxes[place].height >= settings.min_height * height
        if is_clear and is_large and not _is_spurious(boxes[place], [boxes[k] for k in kept]):
            kept.append(place)
    largest = sorted(kept, key=lambda place: -boxes[place].area)[:_MOST_PEOPLE]
    return sorted(largest, key=lambda place: boxes[place].left + boxes[place].right)


def _is_spurious(box: Box, surer: list[Box]) -> bool:
    """Whether a box doubles a surer one, or lies over two of them that fill most of it."""
    nested = [b for b in surer if box.intersection(b).area >= _NESTED * min(box.area, b.area)]
    overlap = sum(box.iou(other) for other in nested)
    return overlap >= _SAME_IF_NESTED or any(box.iou(other) >= _SAME_BOX for other in surer)


def track(
    frames: Sequence[list[Look]], portraits: dict[str, Look], fitted: Fitted, faces: bool
) -> People:
    looks = [look for frame in frames for look in frame]
    images = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    if not looks:
        return ((),) * len(frames)
    parts, size = np.array(fitted.parts), len(looks)
    groups = [*frames, *([portrait] for portrait in portraits.values())]
    alike = likeness([figure for group in groups for figure in figures_of(group, parts)])
    tracks = [[place] for place in range(size)]
    if len(set(images)) > 1:
        linker = fitted.with_faces if faces else fitted.without_faces
        cues = all_cues({k: v[:size, :size] for k, v in alike.items()}, looks, images, faces)
        chances = linker.chances(cues, images, face_evidence(looks) if faces else None)
        tracks = link(chances, images, linker.threshold)
    names: dict[int, str] = {}
    if portraits:
        everyone = np.append(images, np.full(len(portraits), len(frames)))
        cues = all_cues(alike, [*looks, *portraits.values()], everyone, faces=False)
        chances = fitted.without_faces.chances(cues, everyone, None)[size:, :size]
        names = name_tracks(tracks, looks, images, portraits, chances - 0.5)
    main = main_tracks(tracks, looks, images) | names.keys()
    spare, people = (label for n in count(1) if (label := f"person{n}") not in portraits), {}
    for number, places in enumerate(tracks):
        character = names.get(number) or next(spare)
        for place in places:
            box = Box(*(round(edge, 1) for edge in looks[place].box))
            people[place] = Person(character=character, box=box, main=number in main)
    return tuple(
        tuple(people[place] for place in np.flatnonzero(images == image).tolist())
        for image in range(len(frames))
    )
