"""A user's own images, folder or video, as one sequence. No model is loaded here."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import PIL.Image

from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.core.reading import as_name
from vstory.corpus.appearances import read_appearances, with_those_named
from vstory.corpus.folder import PORTRAITS
from vstory.corpus.folder_index import IMAGE_SUFFIXES, SYSTEM_FILES, natural_order
from vstory.corpus.image_files import load_image
from vstory.corpus.inspection import open_image
from vstory.corpus.listing import ImageFile
from vstory.corpus.records import Appearances, Character, Image, Sequence

log = logging.getLogger(__name__)

ROOT = Path()  # the images' paths are as the user gave them
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", ".ds_store")
_VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .wmv .flv .ogv .3gp .ts .mts .m2ts".split()
)


@dataclass(frozen=True)
class Limits:
    images: int = MAX_IMAGES
    megapixels: float = MAX_MEGAPIXELS
    skip_bad_images: bool = False


@dataclass(frozen=True)
class ImageSequence:
    images: list[Image]  # in order; each one's id is what the user calls it
    sequence: Sequence

    def pictures(self) -> Iterator[PIL.Image.Image]:
        return (load_image(ROOT, image) for image in self.images)


def gather(
    inputs: list[Path], portraits: Mapping[str, Path], limits: Limits, scratch: Path
) -> ImageSequence:
    """Every bad file is named in one pass. A video's frames are saved in `scratch`."""
    if not inputs:
        raise InputError("no images were given.", "Name images, a folder or a video.")
    files: list[tuple[str, Path]] = []
    for path in inputs:
        if path.is_dir():
            files += [(str(file), file) for file in _in_folder(path)]
        elif _is_video(path):
            files += _shots(path, limits, scratch / f"video{len(files)}")
        elif not (path.name.startswith("._") or path.name.lower() in _SYSTEM_NAMES):
            files.append((str(path), path))
    given = list(map(str, inputs))
    if given == sorted(given) != sorted(given, key=natural_order):  # as a shell's pattern sorts
        log.warning("In the order given: %s. Name the folder for natural order.", listed(given))
    _require_few(len(files), str(inputs[0]) if len(inputs) == 1 else "the sequence", limits)
    if len(inputs) == 1 and inputs[0].is_dir():
        own = (f for f in inputs[0].iterdir() if f.name.lower() == PORTRAITS and f.is_dir())
        portraits = {file.stem: file for f in own for file in _listing(f)} | dict(portraits)
    portraits = {as_name(name): path for name, path in portraits.items()}
    opened = [(name, _open(name, path, limits)) for name, path in files]
    faces = {name: _open(str(path), path, limits) for name, path in portraits.items()}
    images = [image for _, image in opened if isinstance(image, Image)]
    faults = [f"{name}: {fault}." for name, fault in opened if isinstance(fault, str)]
    fatal = [
        f"{portraits[n]}, the portrait of {n}: {f}." for n, f in faces.items() if isinstance(f, str)
    ]
    if fatal or not images or (faults and not limits.skip_bad_images):
        cure = "Replace the files, or leave them out."
        if images and not fatal:
            cure = "Replace the files, or pass --on-bad-image skip to go on without them."
        raise InputError("\n".join(faults + fatal) or "no images were given.", cure)
    if faults:
        log.warning("Skipped %s:\n%s", counted(len(faults), "image"), "\n".join(faults))
    cast = tuple(
        Character(id=name, name=name, portrait=image.path, portrait_hash=image.hash)
        for name, image in faces.items()
        if isinstance(image, Image)
    )
    first = inputs[0].absolute()
    name = (
        first.stem
        if _is_video(first)
        else (first if first.is_dir() else first.parent).resolve().name
    )
    ids = tuple(image.id for image in images)
    return ImageSequence(
        images,
        Sequence(
            id=name,
            images=ids,
            split="test",
            source=name,
            scene=name,
            characters=cast,
            open_cast=True,
        ),
    )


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


def _listing(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES
        and not file.name.startswith(SYSTEM_FILES)
        and not file.is_dir()
    ]
    return sorted(files, key=lambda file: natural_order(file.name))


def _in_folder(folder: Path) -> list[Path]:
    if not (files := _listing(folder)):
        raise InputError(f"{folder}: holds no image.", "Give the folder that the images are in.")
    others = (f.name for f in folder.iterdir() if f.is_file() and f not in files)
    if unread := sorted(name for name in others if not name.startswith(SYSTEM_FILES)):
        log.warning("warning: %s: not read as images: %s.", folder, listed(unread, 64))
    log.info("%s, in this order: %s.", folder, listed([file.name for file in files], 64))
    return files


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and path.is_file()


def _shots(path: Path, limits: Limits, folder: Path) -> list[tuple[str, Path]]:
    from vstory.core.video import find_shots, read_frames

    shots = find_shots(path, limits.megapixels, limits.images)
    folder.mkdir()
    files = []
    for (number, time), frame in zip(shots.items(), read_frames(path, set(shots)), strict=True):
        frame.save(folder / f"{number}.png", compress_level=1)
        files.append((f"{path}#t={time:.2f}", folder / f"{number}.png"))
    log.info("%s: %s.", path, counted(len(files), "shot"))
    return files


def _require_few(count: int, place: str, limits: Limits) -> None:
    if count > limits.images:
        raise InputError(
            f"{place}: has {count} images, over the limit of {limits.images}.",
            "Give fewer, or raise --max-images.",
        )


def _open(name: str, path: Path, limits: Limits) -> Image | str:
    file = ImageFile(str(path), path.exists())
    return open_image(ROOT, name, file, limits.megapixels, "--max-megapixels")
