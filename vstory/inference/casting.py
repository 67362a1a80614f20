"""`cast`: who is who in anyone's own pictures."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vstory.core.errors import InputError
from vstory.core.files import atomic
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.corpus.appearances import People, write_appearances
from vstory.corpus.records import Sequence
from vstory.corpus.tracks import SOURCE
from vstory.inference.preprocessing import preprocessing
from vstory.inference.requests import File, opened_sequence, require_output
from vstory.report.contact_sheet import draw_sheet

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tracks:
    images: list[str]
    people: People  # per image


def cast(
    images: File | Iterable[File],
    portraits: Mapping[str, File] | None = None,
    *,
    faces: bool = True,
    sheet: File | None = None,
    output: File | None = None,
    device: str = "auto",
    on_bad_image: str = "fail",
    max_images: int = MAX_IMAGES,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Tracks:
    """Track the people in images, a folder or a video. docs/pictures.md explains each option."""
    request = opened_sequence(images, portraits, device, on_bad_image, max_images, max_megapixels)
    with request as (given, scratch):
        require_output("sheet", sheet, (".jpg", ".jpeg", ".png"), given)
        require_output("output", output, (".json",), given)
        if output is not None and Path(output).exists():
            raise InputError(
                f"--output: {output} is there already, and may hold your corrections.",
                "Name a new file, or remove that one.",
            )
        from vstory.features.cache import ScratchFeatures  # slow, so after the checks

        params = preprocessing(device, faces)
        (tracked,) = ScratchFeatures(params, given.images, given.sequence, scratch).tracked
        assert tracked.appearances
        warn_of_unmatched_portraits(tracked)
        if output is not None:
            write_appearances(Path(output), SOURCE, {tracked.id: tracked.appearances.people})
        if sheet is not None:
            kind = "PNG" if Path(sheet).suffix.lower() == ".png" else "JPEG"
            with atomic(Path(sheet)) as file:
                draw_sheet(given.pictures(), tracked).save(file, kind)
        return Tracks([image.id for image in given.images], tracked.appearances.people)


def warn_of_unmatched_portraits(tracked: Sequence) -> None:
    seen = set().union(*tracked.shown() or ())
    for character in tracked.characters:
        if character.portrait and character.id not in seen:
            log.warning("Nobody looks like %s in %s.", character.name, character.portrait)
