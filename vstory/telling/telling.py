"""`tell` and `cast`: a story about anyone's own pictures, and who is who in them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vstory.core.errors import InputError, SettingError
from vstory.core.files import atomic, write_text
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.core.params import validated
from vstory.core.reading import read_text
from vstory.data.appearances import SOURCE, People, write_appearances
from vstory.features.contact_sheet import draw_sheet
from vstory.models.vlm.settings import VlmSettings
from vstory.report.embedding import story_page
from vstory.telling.image_sequence import with_corrections
from vstory.telling.preprocessing import (
    File,
    opened_sequence,
    preprocessing,
    require_output,
    warn_of_unmatched_portraits,
)

if TYPE_CHECKING:
    from vstory.models.bundle import Bundle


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
    order: str = "name",
    on_bad_image: str = "fail",
    max_images: int = MAX_IMAGES,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Tracks:
    """Track the people in images, a folder or a video. docs/pictures.md explains each option."""
    limits = on_bad_image, max_images, max_megapixels
    with opened_sequence(images, portraits, device, order, *limits) as (given, scratch):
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


@dataclass(frozen=True)
class Story:
    images: list[str]
    passages: list[str]  # one per image. A bundle's are as the pipeline writes them, with names
    paragraphs: list[str]  # the same, for a reader

    def __str__(self) -> str:
        return "\n\n".join(self.paragraphs)


def tell(
    images: File | Iterable[File],
    model: "File | Bundle | None" = None,
    portraits: Mapping[str, File] | None = None,
    *,
    appearances: File | None = None,
    faces: bool | None = None,
    cast_bias: float | None = None,
    style: str | None = None,
    words: int | None = None,
    language: str | None = None,
    seed: int | None = None,
    template: File | None = None,
    endpoint: str | None = None,
    request_fields: Mapping[str, Any] | None = None,
    page: File | None = None,
    device: str = "auto",
    order: str = "name",
    on_bad_image: str = "fail",
    max_images: int = MAX_IMAGES,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Story:
    """Tell the story of images, a folder or a video. docs/pictures.md explains each option."""
    if cast_bias is not None and not 0 <= cast_bias < float("inf"):
        raise InputError(f"--cast-bias: is {cast_bias}.", "Give a number from 0 up.")
    if appearances is not None and portraits:
        raise InputError(
            f"{appearances}: says who is who already, so portraits would go unused.",
            "Write the names in that file, and leave out --portrait.",
        )
    steering = _steering(
        style=style,
        words=words,
        language=language,
        seed=seed,
        template=template and "\n".join(read_text(Path(template).expanduser()).splitlines()),
        endpoint=endpoint,
        request_fields=request_fields and dict(request_fields),
    )
    limits = on_bad_image, max_images, max_megapixels
    with opened_sequence(images, portraits, device, order, *limits) as (given, scratch):
        require_output("page", page, (".html", ".htm"), given)
        if appearances is not None:
            given = with_corrections(given, Path(appearances))
        from vstory.telling import loading  # slow, so after the checks

        job = loading.Job(given, scratch, device, faces, cast_bias, steering)
        passages, paragraphs, name = loading.tell_with(model, job)
        if page is not None:
            credit = Path(name).name if Path(name).exists() else name
            write_text(Path(page), story_page(given.pictures(), paragraphs, credit))
        return Story([image.id for image in given.images], passages, paragraphs)


def load(bundle: File) -> Any:
    """Open the `Storyteller` of a bundle, by its folder or its name on huggingface.co.

    Its `tell(images, ...)` takes the keywords of `tell`.
    """
    from vstory.telling import loading

    loaded = loading.load_bundle(loading.local_folder(str(bundle)) or Path(bundle))
    if not hasattr(loaded.model, "tell"):  # a user's class may have its own
        vars(loaded.model)["tell"] = partial(tell, model=loaded)
    return loaded.model


def _steering(**options: Any) -> dict[str, Any]:
    """Check the options that are keys of the `vlm` settings, and keep those that are given."""
    given = {key: value for key, value in options.items() if value is not None}
    try:
        validated(given, VlmSettings, "vlm")
    except SettingError as error:
        option = error.setting.partition(".")[2].replace("_", "-") or "template"
        raise InputError(f"--{option}: {error.fault}", "Correct it, or leave it out.") from None
    return given
