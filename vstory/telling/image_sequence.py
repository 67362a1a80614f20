"""A user's own images, folder or video, as one sequence. No model is loaded here."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import PIL.Image

from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.core.reading import as_name
from vstory.data.appearances import read_appearances, with_those_named
from vstory.data.folder import PORTRAITS, passed_over
from vstory.data.image_files import capture_times, doubts, load_image, open_image
from vstory.data.listing import IMAGE_SUFFIXES, SYSTEM_FILES, ImageFile, natural_order
from vstory.data.records import Appearances, Character, Image, Sequence

log = logging.getLogger(__name__)

ROOT = Path()  # the images' paths are as the user gave them
_SYSTEM_NAMES = ("._", "thumbs.db", "desktop.ini", ".ds_store")
_VIDEOS = ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .wmv .flv .ogv .3gp .ts .mts .m2ts".split()


@dataclass(frozen=True)
class Limits:
    images: int = MAX_IMAGES
    megapixels: float = MAX_MEGAPIXELS
    skip_bad_images: bool = False
    order: str = "name"  # or "time", of capture


@dataclass(frozen=True)
class ImageSequence:
    images: list[Image]  # in order; each one's id is what the user calls it
    sequence: Sequence

    def pictures(self) -> Iterator[PIL.Image.Image]:
        return (load_image(ROOT, image) for image in self.images)


def gather(
    inputs: list[Path], portraits: Mapping[str, Path], limits: Limits, scratch: Path
) -> ImageSequence:
    """Open the inputs, and name every bad file in one pass. A video's frames go in `scratch`."""
    files: list[tuple[str, Path]] = []  # what the user calls each, and where it is
    for path in inputs:
        if path.is_dir():
            files += [(str(file), file) for file in _images_in(path)]
        elif _is_video(path):
            files += _shots(path, limits, scratch / f"video{len(files)}")
        elif not path.name.lower().startswith(_SYSTEM_NAMES):
            files.append((str(path), path))
    if not files:
        raise InputError("no images were given.", "Name images, a folder or a video.")
    if len(files) > limits.images:
        origin = inputs[0] if len(inputs) == 1 else "the sequence"
        problem = f"{origin}: has {len(files)} images, over the limit of {limits.images}."
        raise InputError(problem, "Give fewer, or raise --max-images.")
    given = list(map(str, inputs))
    if given == sorted(given) != sorted(given, key=natural_order):  # as a shell's pattern sorts
        log.warning("In the order given: %s. Name the folder for natural order.", listed(given))
    if len(inputs) == 1 and inputs[0].is_dir():
        beside = (f for f in _listing(inputs[0]) if f.name.lower() == PORTRAITS and f.is_dir())
        portraits = {
            f.stem: f for folder in beside for f in _listing(folder) if _is_image(f)
        } | dict(portraits)
    images, cast = _open_all(files, portraits, limits)
    if limits.order == "time":
        times = capture_times(ROOT, [image.path for image in images])
        if undated := [image.id for image in images if image.path not in times]:
            raise InputError(f"{listed(undated)}: no capture time.", "Leave out --order time.")
        images.sort(key=lambda image: times[image.path])
    photos = [image for image in images if image.id == image.path]  # not a video's frames
    for message in doubts(ROOT, photos, "--order time"):
        log.warning("warning: %s.", message)
    if inputs[0].is_dir():
        log.info("%s, in this order: %s.", inputs[0], listed([Path(i.id).name for i in images], 64))
    first = inputs[0].absolute()
    name = (
        first.stem
        if _is_video(first)
        else (first if first.is_dir() else first.parent).resolve().name
    )
    ids = tuple(image.id for image in images)
    sequence = Sequence(
        id=name, images=ids, split="test", source=name, scene=name, characters=cast, open_cast=True
    )
    return ImageSequence(images, sequence)


def _open_all(
    files: list[tuple[str, Path]], portraits: Mapping[str, Path], limits: Limits
) -> tuple[list[Image], tuple[Character, ...]]:
    def opened(name: str, path: Path) -> Image | str:
        file = ImageFile(str(path), path.exists())
        return open_image(ROOT, name, file, limits.megapixels, "--max-megapixels")

    images, faults, cast = [], [], []
    for name, path in files:
        if isinstance(image := opened(name, path), Image):
            images.append(image)
        else:
            faults.append(f"{name}: {image}.")
    can_go_on = bool(images)
    for name, path in {as_name(name): path for name, path in portraits.items()}.items():
        if isinstance(face := opened(name, path), Image):
            cast.append(Character(id=name, name=name, portrait=face.path, portrait_hash=face.hash))
        else:
            faults.append(f"{path}, the portrait of {name}: {face}.")
            can_go_on = False
    if faults and not (can_go_on and limits.skip_bad_images):
        cure = "pass --on-bad-image skip to go on without them" if can_go_on else "leave them out"
        raise InputError("\n".join(faults), f"Replace the files, or {cure}.")
    if faults:
        log.warning("Skipped %s:\n%s", counted(len(faults), "image"), "\n".join(faults))
    return images, tuple(cast)


def _listing(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith(SYSTEM_FILES))
    return sorted(paths, key=lambda path: natural_order(path.name))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS and path.is_file()


def _images_in(folder: Path) -> list[Path]:
    paths = _listing(folder)
    for problem in passed_over([path for path in paths if path.is_file() and not _is_image(path)]):
        log.warning("warning: %s", problem)
    if not (images := list(filter(_is_image, paths))):
        raise InputError(f"{folder}: holds no image.", "Give the folder that the images are in.")
    return images


def _shots(path: Path, limits: Limits, folder: Path) -> list[tuple[str, Path]]:
    from vstory.core.video import find_shots, read_frames

    shots = find_shots(path, limits.megapixels, limits.images)
    folder.mkdir()
    for number, frame in zip(shots, read_frames(path, set(shots)), strict=True):
        frame.save(folder / f"{number}.png", compress_level=1)
    log.info("%s: %s.", path, counted(len(shots), "shot"))
    return [(f"{path}#t={time:.2f}", folder / f"{number}.png") for number, time in shots.items()]


def with_corrections(original: ImageSequence, path: Path) -> ImageSequence:
    """Take who is who from a file that `vstory cast` wrote."""
    file = read_appearances(path)
    key = original.sequence.id if len(file.sequences) != 1 else next(iter(file.sequences))
    if key not in file.sequences:
        raise InputError(
            f"{path}: has no sequence '{key}', only {listed(list(file.sequences)) or 'none'}.",
            "Keep in it the one sequence of these images.",
        )
    people = file.sequences[key]
    if len(people) != len(original.images):
        raise InputError(
            f"{path}, sequence {key}: has people for {counted(len(people), 'image')}, but there "
            f"are {len(original.images)}.",
            "Give the images that it was made from, in the same order.",
        )
    for number, here in enumerate(people, start=1):
        labels = [person.character for person in here if person.character]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise InputError(
                f"{path}, sequence {key}, image {number}: has '{twice[0]}' twice.",
                "Give one of them another name, or null.",
            )
    appearances = Appearances(source=file.source, people=people, listed_only=False)
    changes = {"characters": with_those_named((), people), "appearances": appearances}
    return ImageSequence(original.images, original.sequence.model_copy(update=changes))
