"""What `cast` and `tell` share: checking a request before any model loads."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from vstory.core.errors import InputError, SettingError, suggest
from vstory.corpus.appearances import UNNAMED
from vstory.inference.image_sequence import ImageSequence, Limits, gather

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


@contextmanager
def opened_sequence(
    images: File | Iterable[File],
    portraits: Mapping[str, File] | None,
    device: str,
    on_bad_image: str,
    max_images: int,
    max_megapixels: float,
) -> Iterator[tuple[ImageSequence, Path]]:
    """The images, and a scratch folder that goes afterwards, with every face in it."""
    if lacking := [name for name in ("torch", "transformers", "h5py", "av") if not find_spec(name)]:
        raise InputError(
            f"this environment has no {lacking[0]}.",
            "Install vstory with its extra `faces` (in its source, `pip install '.[faces]'`).",
        )
    _require_choice("device", device, ("auto", "cpu", "cuda"))
    _require_choice("on-bad-image", on_bad_image, ("fail", "skip"))
    for name in portraits or {}:
        if not name.strip() or UNNAMED.fullmatch(name):
            raise InputError(f"--portrait: '{name}' can't be a name.", "Give the person's name.")
    inputs = [images] if isinstance(images, str | os.PathLike) else images
    with TemporaryDirectory(prefix="vstory-") as scratch:
        given = gather(
            [Path(path).expanduser() for path in inputs],
            {name: Path(path).expanduser() for name, path in (portraits or {}).items()},
            Limits(max_images, max_megapixels, on_bad_image == "skip"),
            Path(scratch),
        )
        try:
            yield given, Path(scratch)
        except SettingError as error:  # this user has options, and no params.yaml
            option = _OPTIONS.get(error.setting, error.setting)
            raise InputError(f"{option}: {error.fault}", error.option_cure) from error


def require_output(
    option: str, path: File | None, suffixes: tuple[str, ...], given: ImageSequence
) -> None:
    if path is None:
        return
    target = Path(path)
    if target.is_dir() or target.suffix.lower() not in suffixes:
        raise InputError(f"--{option}: {path} won't do.", f"Name a {' or '.join(suffixes)} file.")
    inputs = [image.path for image in given.images]
    inputs += [character.portrait for character in given.sequence.characters if character.portrait]
    if target.exists() and any(map(target.samefile, inputs)):
        raise InputError(f"--{option}: {path} is one of the inputs.", "Name a new file.")


def _require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"--{option}: '{value}' is unknown.", suggest(value, choices))
