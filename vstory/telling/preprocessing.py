"""What `cast` and `tell` do first: check the request, and prepare the pictures' features."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vstory.core.errors import InputError, SettingError, suggest
from vstory.core.params import Params, merged
from vstory.data.appearances import UNNAMED
from vstory.data.records import Sequence
from vstory.features.provenance import Provenance
from vstory.telling.image_sequence import ImageSequence, Limits, gather
from vstory.vision.faces import DEFAULT_PACK, has_face_pack

log = logging.getLogger(__name__)

File = str | os.PathLike[str]

_OPTIONS = {
    "vlm": "--model",
    "vlm.model": "--model",
    "vlm.endpoint": "--endpoint",
    "runtime.device": "--device",
    "decode.cast_bias": "--cast-bias",
    "faces.pack": "the face pack",
    "faces.backend": "faces",
}
_DEFAULTS: dict[str, Any] = {
    "detect": {"shortest_edge": 480, "top_k": 100, "min_score": 0.8},
    **{section: {} for section in ("runtime", "faces", "encoder", "cnn", "track")},
}


@contextmanager
def opened_sequence(
    images: File | Iterable[File],
    portraits: Mapping[str, File] | None,
    device: str,
    order: str,
    on_bad_image: str,
    max_images: int,
    max_megapixels: float,
) -> Iterator[tuple[ImageSequence, Path]]:
    """Open the images, and a scratch folder that goes afterwards, with every face in it."""
    if lacking := [name for name in ("torch", "transformers", "h5py", "av") if not find_spec(name)]:
        raise InputError(
            f"this environment has no {lacking[0]}.",
            "Install vstory with its extra `faces` (in its source, `pip install '.[faces]'`).",
        )
    _require_choice("device", device, ("auto", "cpu", "cuda"))
    _require_choice("order", order, ("name", "time"))
    _require_choice("on-bad-image", on_bad_image, ("fail", "skip"))
    for name in portraits or {}:
        if not name.strip() or UNNAMED.fullmatch(name):
            raise InputError(f"--portrait: '{name}' can't be a name.", "Give the person's name.")
    inputs = [images] if isinstance(images, str | os.PathLike) else images
    with TemporaryDirectory(prefix="vstory-") as scratch:
        given = gather(
            [Path(path).expanduser() for path in inputs],
            {name: Path(path).expanduser() for name, path in (portraits or {}).items()},
            Limits(max_images, max_megapixels, on_bad_image == "skip", order),
            Path(scratch),
        )
        try:
            yield given, Path(scratch)
        except SettingError as error:  # this user has options, and no params.yaml
            option = _OPTIONS.get(error.setting, error.setting)
            raise InputError(f"{option}: {error.fault}", error.option_cure) from error


def _require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"--{option}: '{value}' is unknown.", suggest(value, choices))


def require_output(
    option: str, path: File | None, suffixes: tuple[str, ...], given: ImageSequence
) -> None:
    """Refuse an output file of the wrong kind, or one that would replace an input."""
    if path is None:
        return
    target = Path(path)
    if target.is_dir() or target.suffix.lower() not in suffixes:
        raise InputError(f"--{option}: {path} won't do.", f"Name a {' or '.join(suffixes)} file.")
    inputs = [image.path for image in given.images]
    inputs += [character.portrait for character in given.sequence.characters if character.portrait]
    if target.exists() and any(map(target.samefile, inputs)):
        raise InputError(f"--{option}: {path} is one of the inputs.", "Name a new file.")


def faces_by_default(has_portraits: bool) -> bool:
    """Whether `tell` tracks by faces. It fetches a face pack only for portraits, and says so."""
    if has_portraits or has_face_pack():
        return True
    log.info(
        "Tracking without faces, since no face pack is installed. --faces downloads %s, which is "
        "for non-commercial research only.",
        DEFAULT_PACK,
    )
    return False


def preprocessing(
    device: str = "auto",
    faces: bool | None = None,
    stores: Iterable[Provenance] = (),
    noted: dict[str, Any] | None = None,
) -> Params:
    """The settings that made a bundle's `stores`, and otherwise those `noted` in it."""
    sections = _DEFAULTS | (noted or {})
    for store in stores:
        for key, value in json.loads(store.settings).items():
            section, _, name = key.partition(".")
            sections[section] = sections.get(section, {}) | {name: value} if name else value
    # This machine may lack the mixed precision that the features were made in.
    precision = "fp32" if sections["runtime"].get("precision") == "fp32" else "auto"
    here = {
        "runtime": {"device": device, "precision": precision},
        "faces": {"backend": "insightface"},  # new pictures come with no boxes
        "track": {} if faces is None else {"faces": faces},
    }
    return Params(merged(sections, here))


def warn_of_unmatched_portraits(tracked: Sequence) -> None:
    seen = set().union(*tracked.shown() or ())
    for character in tracked.characters:
        if character.portrait and character.id not in seen:
            log.warning("Nobody looks like %s in %s.", character.name, character.portrait)
