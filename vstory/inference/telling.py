"""`tell`: a story about anyone's own pictures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vstory.core.errors import InputError
from vstory.core.files import write_text
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.inference.image_sequence import with_corrections
from vstory.inference.requests import File, opened_sequence, require_output
from vstory.inference.steering import Steering, read_template
from vstory.report.story_page import story_page

if TYPE_CHECKING:
    from vstory.models.bundle import Bundle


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
    page: File | None = None,
    device: str = "auto",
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
    own = None if template is None else read_template(Path(template))
    steering = Steering(style, words, language, seed, own, endpoint)
    request = opened_sequence(images, portraits, device, on_bad_image, max_images, max_megapixels)
    with request as (given, scratch):
        require_output("page", page, (".html", ".htm"), given)
        if appearances is not None:
            given = with_corrections(given, Path(appearances))
        from vstory.inference import loading  # slow, so after the checks
        from vstory.models.bundle import Bundle, load_bundle

        asked = loading.Request(given, scratch, device, faces, cast_bias, steering)
        name = "" if model is None else str(getattr(model, "folder", model))
        if isinstance(model, Bundle):
            passages, paragraphs = loading.by_bundle(model, asked)
        elif name and loading.is_bundle(name, endpoint is not None):
            passages, paragraphs = loading.by_bundle(load_bundle(Path(name)), asked)
        else:
            (passages, paragraphs), name = loading.by_vlm(name or None, asked)
        if page is not None:
            credit = Path(name).name if Path(name).exists() else name
            write_text(Path(page), story_page(given.pictures(), paragraphs, credit))
        return Story([image.id for image in given.images], passages, paragraphs)


def load(bundle: File) -> Any:
    """Open a bundle's `Storyteller`. Its `tell(images, ...)` takes the keywords of `tell`."""
    from vstory.models.bundle import load_bundle

    loaded = load_bundle(Path(bundle).expanduser())
    if not hasattr(loaded.model, "tell"):  # a user's class may have its own
        vars(loaded.model)["tell"] = partial(tell, model=loaded)
    return loaded.model
