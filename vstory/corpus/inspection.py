"""Opening every image of a data set once, to name all that is wrong before any model loads."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from vstory.core.images import MEGAPIXELS_KEY, BadImageError, measure
from vstory.core.limits import MAX_STORY_WORDS
from vstory.corpus.listing import ImageFile, Listing, Problem
from vstory.corpus.records import Character, Image, Sequence, Story
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.stored import Corpus

# A placeholder, a word or a mark, as METEOR counts a story once its punctuation is split off.
_TOKEN = re.compile(r"\[\w+\]|[^\s!-/:-@\[-`{-~\u2010-\u2027]+|\S")


@dataclass(frozen=True)
class Inspection:
    usable: Corpus
    readable: list[Image]
    problems: list[Problem]


def inspect(root: Path, listing: Listing, settings: CorpusSettings) -> Inspection:
    problems = list(listing.problems)
    used_by = {image: s.id for s in reversed(listing.sequences) for image in s.images}
    images: dict[str, Image] = {}
    with ThreadPoolExecutor() as pool:
        results = pool.map(
            lambda image: open_image(root, image, listing.files[image], settings.max_megapixels),
            listing.files,
        )
        progress = tqdm(results, "check images", len(listing.files), disable=None)
        for result, (image, file) in zip(progress, listing.files.items(), strict=True):
            if isinstance(result, Image):
                images[image] = result
            else:
                place = root / file.path if file.found else f"{root}: {file.path}"
                problems.append(Problem("image", f"{place}, in story {used_by[image]}", result))

    sequences = []
    for sequence in listing.sequences:
        if len(sequence.images) > settings.max_images:
            message = (
                f"{len(sequence.images)} images, over the limit of {settings.max_images} "
                "(corpus.max_images)"
            )
            problems.append(Problem("story", f"{root}, story {sequence.id}", message))
        elif all(image in images for image in sequence.images):
            sequences.append(sequence)
    unscored = {s.id for s in sequences if s.split == "train" and settings.split != "source"}
    stories = _short_enough(root, listing.stories, unscored, problems)
    spoilt = listing.spoilt | {story.sequence for story in listing.stories}
    spoilt -= {story.sequence for story in stories}
    sequences = [sequence for sequence in sequences if sequence.id not in spoilt]
    sequences = _with_readable_portraits(root, sequences, settings, problems)
    kept = {sequence.id for sequence in sequences}
    return Inspection(
        Corpus(
            # Sorted, so that adding or moving a story leaves this file, and the features, alone.
            [images[image] for image in sorted({i for s in sequences for i in s.images})],
            sequences,
            [story for story in stories if story.sequence in kept],
        ),
        list(images.values()),
        problems,
    )


def _short_enough(
    root: Path, stories: list[Story], unscored: set[str], problems: list[Problem]
) -> list[Story]:
    """The stories that can be scored. The others are named here, and not after training."""
    kept = []
    for story in stories:
        words = len(_TOKEN.findall(" ".join(story.passages)))
        if words <= MAX_STORY_WORDS or story.sequence in unscored:
            kept.append(story)
        else:
            message = f"{words:,} words and marks, over METEOR's limit of {MAX_STORY_WORDS:,}"
            problems.append(Problem("story", f"{root}, story {story.id}", message))
    return kept


def _with_readable_portraits(
    root: Path, sequences: list[Sequence], settings: CorpusSettings, problems: list[Problem]
) -> list[Sequence]:
    """A bad portrait costs only its character's name, so it stops no run."""
    hashes = {}
    for path in sorted({c.portrait for s in sequences for c in s.characters if c.portrait}):
        result = open_image(root, path, ImageFile(path, found=True), settings.max_megapixels)
        if isinstance(result, Image):
            hashes[path] = result.hash
        else:
            problems.append(Problem("warning", str(root / path), f"{result}, so it names nobody"))

    def checked(character: Character) -> Character:
        digest = hashes.get(character.portrait or "")
        portrait = character.portrait if digest else None
        return character.model_copy(update={"portrait": portrait, "portrait_hash": digest})

    return [
        s.model_copy(update={"characters": tuple(map(checked, s.characters))}) for s in sequences
    ]


def open_image(
    root: Path, image: str, file: ImageFile, max_megapixels: float, setting: str = MEGAPIXELS_KEY
) -> Image | str:
    """The image's record, or what is wrong with it."""
    if not file.found:
        return "is missing"
    try:
        raw = (root / file.path).read_bytes()
        width, height = measure(raw, max_megapixels, setting)
    except OSError as error:
        return f"can't be read ({error.strerror})"
    except BadImageError as error:
        return str(error)
    digest = hashlib.sha256(raw).hexdigest()
    return Image(id=image, path=file.path, hash=digest, width=width, height=height)
