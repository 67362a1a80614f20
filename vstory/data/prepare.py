"""From a data set's folder to a corpus that can be trained on, or to a refusal."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_STORY_WORDS
from vstory.data.formats import read_listing
from vstory.data.image_files import doubts, open_image
from vstory.data.listing import ImageFile, Listing, Problem
from vstory.data.records import SPLITS, Character, Corpus, Image, Sequence, Story, StoryFilter
from vstory.data.settings import CorpusSettings
from vstory.data.splits import handle_leaks, split_by_source, split_for_validation
from vstory.text.words import tokenise

log = logging.getLogger(__name__)


# A placeholder, a word or a mark, as METEOR counts a story once its punctuation is split off.
_TOKEN = re.compile(r"\[\w+\]|[^\s!-/:-@\[-`{-~\u2010-\u2027]+|\S")

_MOST_LOGGED = 20
_TIME_OPTION = "corpus.settings: {order: time}, or --order time,"


@dataclass(frozen=True)
class Inspection:
    usable: Corpus
    readable: list[Image]
    problems: list[Problem]


def inspect(root: Path, listing: Listing, settings: CorpusSettings) -> Inspection:
    """Open every image, and keep the sequences and stories that have no problem."""
    problems = list(listing.problems)
    images = _readable_images(root, listing, settings, problems)
    sequences = []
    for sequence in listing.sequences:
        if (count := len(sequence.images)) > settings.max_images:
            message = f"{count} images, over the limit of {settings.max_images} (corpus.max_images)"
            problems.append(Problem("story", f"{root}, story {sequence.id}", message))
        elif all(image in images for image in sequence.images):
            sequences.append(sequence)
    if listing.ordered_by_name:
        for sequence in sequences:
            messages = doubts(root, [images[image] for image in sequence.images], _TIME_OPTION)
            problems += [Problem("warning", str(root / sequence.id), text) for text in messages]
    real = {sequence.id for sequence in listing.sequences if not sequence.is_synthetic}
    tellings = [(s.sequence, s.passages) for s in listing.stories if s.sequence in real]
    if copies := len(tellings) - len(set(tellings)):
        message = f"{counted(copies, 'duplicate')} of another story's images and text, kept"
        problems.append(Problem("warning", str(root), message))
    unscored = {s.id for s in sequences if s.split == "train" and settings.split != "source"}
    stories = _short_enough(root, listing.stories, unscored, problems)
    spoilt = listing.spoilt | {story.sequence for story in listing.stories}
    spoilt -= {story.sequence for story in stories}
    sequences = [sequence for sequence in sequences if sequence.id not in spoilt]
    sequences = _with_readable_portraits(root, sequences, settings, problems)
    # Sorted, so that adding or moving a story leaves the images' file, and the features, alone.
    readable = [images[image] for image in sorted(images)]
    unusable = {s.id for s in listing.sequences} - {s.id for s in sequences}
    return Inspection(Corpus(readable, sequences, stories).without(unusable), readable, problems)


def _readable_images(
    root: Path, listing: Listing, settings: CorpusSettings, problems: list[Problem]
) -> dict[str, Image]:
    def opened(image: str) -> Image | str:
        return open_image(root, image, listing.files[image], settings.max_megapixels)

    used_by = {image: s.id for s in reversed(listing.sequences) for image in s.images}
    images = {}
    with ThreadPoolExecutor() as pool:
        results = tqdm(pool.map(opened, listing.files), "check images", len(used_by), disable=None)
        for result, (image, file) in zip(results, listing.files.items(), strict=True):
            if isinstance(result, Image):
                images[image] = result
            else:
                path = root / file.path if file.found else f"{root}: {file.path}"
                problems.append(Problem("image", f"{path}, in story {used_by[image]}", result))
    return images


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
    """Give each portrait its hash. A bad one costs only a name, so it stops no run."""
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


def without_punctuation(text: str) -> str:
    """The tokens that have a letter or a digit, whole: `[male0]`, `n't` and `u.s.` are words."""
    return " ".join(token for token in tokenise(text) if any(map(str.isalnum, token)))


def filter_stories(corpus: Corpus, settings: CorpusSettings) -> Corpus:
    """Apply `corpus.max_words` and `corpus.punctuation`, as the BERT-hLSTMs paper does."""
    if settings.max_words is not None:
        corpus = _with_short_passages(corpus, settings.max_words, settings.dir)
    if settings.punctuation == "remove":
        corpus = _without_punctuation(corpus)
    applied = StoryFilter(max_words=settings.max_words, punctuation=settings.punctuation)
    stories = [story.model_copy(update={"filter": applied}) for story in corpus.stories]
    return replace(corpus, stories=stories)


def _with_short_passages(corpus: Corpus, most: int, origin: str) -> Corpus:
    """Drop the stories with a longer passage, which is what the paper calls a sentence."""
    stories = [
        story
        for story in corpus.stories
        if all(len(without_punctuation(passage).split()) <= most for passage in story.passages)
    ]
    emptied = {story.sequence for story in corpus.stories} - {story.sequence for story in stories}
    kept = replace(corpus, stories=stories).without(emptied)
    for split in SPLITS:
        before, after = len(corpus.stories_in(split)), len(kept.stories_in(split))
        if before and not after:
            raise InputError(
                f"{origin}: every story of the {split} split has a passage of over "
                f"{counted(most, 'word')}.",
                "Raise corpus.max_words, or set it to null.",
            )
        stories_kept = f"{after} of {counted(before, 'story', 'stories')}"
        sequences = counted(len(corpus.sequences_in(split)), "sequence")
        sequences_kept = f"{len(kept.sequences_in(split))} of {sequences}"
        log.info("%s: corpus.max_words keeps %s, and %s.", split, stories_kept, sequences_kept)
    log.info("That leaves %d of %s.", len(kept.images), counted(len(corpus.images), "image"))
    return kept


def _without_punctuation(corpus: Corpus) -> Corpus:
    stories = [
        story.model_copy(update={"passages": tuple(map(without_punctuation, story.passages))})
        for story in corpus.stories
    ]
    before = sum(len(tokenise(text)) for story in corpus.stories for text in story.passages)
    after = sum(len(tokenise(text)) for story in stories for text in story.passages)
    log.info("Removed %s.", counted(before - after, "punctuation mark"))
    if silent := [story.id for story in stories if not all(story.passages)]:
        log.warning(
            "warning: a passage has no word, and stays empty, in %s: %s.",
            counted(len(silent), "story", "stories"),
            listed(silent),
        )
    return replace(corpus, stories=stories)


def prepare_corpus(settings: CorpusSettings) -> Corpus:
    """Read a data set, check it, draw its splits and audit them."""
    root = Path(settings.dir)
    _, listing = read_listing(root, settings.format, settings.settings)
    inspection = inspect(root, listing, settings)
    _refuse_or_log(inspection.problems, settings)
    corpus = inspection.usable
    if skipped := len(listing.sequences) - len(corpus.sequences):
        log.warning("Skipped %d of %s.", skipped, counted(len(listing.sequences), "sequence"))
    if not corpus.sequences:
        raise InputError(
            f"{root}: no sequence is usable.", f"Mend what `vstory check {root}` lists."
        )
    if settings.split == "source":
        corpus = split_by_source(corpus, settings, listing.benchmark)
    if settings.split == "validation":
        corpus = split_for_validation(corpus, settings)
    _require_splits(corpus, root)
    corpus = handle_leaks(corpus, settings)
    for split in SPLITS:
        sequences = counted(len(corpus.sequences_in(split)), "sequence")
        stories = counted(len(corpus.stories_in(split)), "story", "stories")
        log.info("%s: %s, %s.", split, sequences, stories)
    return corpus


def _refuse_or_log(problems: list[Problem], settings: CorpusSettings) -> None:
    policy = {"image": settings.on_bad_image, "story": settings.on_bad_story}
    if fatal := [problem for problem in problems if policy.get(problem.kind) == "fail"]:
        cures = dict.fromkeys(problem.cure for problem in fatal)
        raise InputError("\n".join(map(str, fatal)), "\n".join(cures))
    for problem in problems[:_MOST_LOGGED]:
        log.warning("%s: %s", "warning" if problem.kind == "warning" else "skipped", problem)
    if len(problems) > _MOST_LOGGED:
        log.warning("`vstory check %s` lists all %d problems.", settings.dir, len(problems))


def _require_splits(corpus: Corpus, root: Path) -> None:
    cure = "Add the missing split, or set corpus.split: source to split by film or album."
    if unplaced := [sequence.id for sequence in corpus.sequences if sequence.split is None]:
        raise InputError(f"{root}, story {unplaced[0]}: is not in train, val or test.", cure)
    for split in SPLITS:
        if not corpus.sequences_in(split):
            raise InputError(f"{root}: the {split} split has no usable sequence.", cure)
        if split != "test" and not corpus.stories_in(split):
            raise InputError(
                f"{root}: the {split} split has no story.", "Add the files that hold the stories."
            )
