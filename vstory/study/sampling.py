"""A seeded sample of the sequences that every system has a story for, with their pictures."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.core.limits import MAX_MEGAPIXELS
from vstory.data.formats import read_listing
from vstory.data.image_files import open_image
from vstory.data.listing import ImageFile, Listing
from vstory.data.records import Character, Corpus, Sequence
from vstory.data.settings import CorpusSettings
from vstory.scoring.matching import References, align
from vstory.scoring.predictions import read_entries

log = logging.getLogger(__name__)

HUMAN = "human"


@dataclass(frozen=True)
class Story:
    """A story as its system wrote it. One that came as a single text has one passage."""

    id: str
    passages: tuple[str, ...]
    names: dict[str, str] = field(default_factory=dict)  # by placeholder, if the system gave any

    @property
    def text(self) -> str:
        return " ".join(self.passages)


@dataclass(frozen=True)
class Portrait:
    name: str
    file: Path | None


@dataclass(frozen=True)
class Sampled:
    sequence: Sequence
    pictures: list[Path]
    cast: list[Portrait]  # the characters that its stories' writers were given
    stories: dict[str, Story]  # by system

    def is_aligned(self, system: str) -> bool:
        """Whether the system's story has one passage per picture."""
        return len(self.stories[system].passages) == len(self.pictures)


@dataclass(frozen=True)
class Sample:
    sequences: list[Sampled]
    spares: list[Sampled]  # for attention checks: they share no picture with `sequences`
    texts: dict[str, dict[str, str]]  # all stories, sampled or not, by system and sequence
    data_set_texts: list[tuple[str, str]]  # the sequence and text of those with case and names


def draw_sample(
    files: dict[str, Path], data: CorpusSettings, size: int, seed: int, human: bool, spares: int = 0
) -> Sample:
    """Draw `size` sequences, and then up to `spares` more."""
    root = Path(data.dir)
    _, listing = read_listing(root, data.format if ":" in data.format else None, data.settings)
    references = References.of_corpus(Corpus([], listing.sequences, listing.stories), str(root))
    references.aliases = listing.aliases
    systems = {name: _by_sequence(file, references) for name, file in files.items()}
    covered = {key for stories in systems.values() for key in stories}
    if human:
        systems[HUMAN] = _human_stories(references, listing, covered)
    # By hash, so that a larger sample takes in a smaller one, whatever the files' order.
    candidates = sorted(_shared(systems, covered), key=lambda key: hash_text(f"{seed} {key}"))
    sampled: list[Sampled] = []
    faults = []
    for key in candidates:
        if len(sampled) == size + spares:
            break
        sequence = references.sequences[key]
        if len(sampled) >= size and any(_overlap(sequence, s.sequence) for s in sampled[:size]):
            continue
        if fault := _picture_fault(data, sequence, listing):
            faults.append(f"{key} ({fault})")
            continue
        stories = {name: written[key] for name, written in systems.items()}
        pictures = [root / listing.files[image].path for image in sequence.images]
        cast = _cast(root, sequence, [listing.casts.get(s.id, ()) for s in stories.values()])
        sampled.append(Sampled(sequence, pictures, cast, stories))
    if not sampled:
        raise InputError(
            f"{root}: no sequence has all its pictures: {listed(faults, 3)}.",
            f"Mend what `vstory check {root}` lists.",
        )
    if faults:
        passed = counted(len(faults), "sequence")
        log.warning("warning: %s: %s passed over: %s.", root, passed, listed(faults, 3))
    if len(sampled) < size:
        log.warning(f"warning: only {counted(len(sampled), 'sequence')} can be rated, not {size}.")
    texts = {name: {k: story.text for k, story in by_id.items()} for name, by_id in systems.items()}
    named = [(listing.aliases.get(k, k), " ".join(story)) for k, story in listing.named.items()]
    return Sample(sampled[:size], sampled[size:], texts, named)


def _overlap(one: Sequence, other: Sequence) -> bool:
    return not set(one.images).isdisjoint(other.images)


def _by_sequence(file: Path, references: References) -> dict[str, Story]:
    entries = read_entries(file)
    try:
        aligned = align({str(file): entries}, references, "sequence", subset=True)
    except InputError as error:
        raise InputError(
            error.problem,
            "Give one story per sequence, under the id of one of its stories in --data. "
            "An album's id does not say which pictures a story is about.",
        ) from None
    stories = {case.id: case.story for case in aligned.cases}
    used = set(stories.values())
    if unused := [entry.id for entry in entries if entry not in used]:
        log.warning(
            f"warning: {file}: {counted(len(unused), 'story', 'stories')} left out, as the id is "
            f"unknown or its sequence has one already: {listed(unused)}."
        )
    return {
        key: Story(story.id, story.passages or (story.text,), dict(story.names))
        for key, story in stories.items()
    }


def _human_stories(references: References, listing: Listing, wanted: set[str]) -> dict[str, Story]:
    """Each sequence's first story, as its writer wrote it: VWP's anonymised form loses words."""
    first = {key: references.stories[key][0] for key in wanted if references.stories[key]}
    if not first:
        raise InputError(
            f"{references.origin}: has no stories of its own for these sequences.",
            "Leave out --human.",
        )
    return {
        key: Story(story.id, listing.named.get(story.id) or story.passages or (story.text,))
        for key, story in first.items()
    }


def _cast(root: Path, sequence: Sequence, others: list[tuple[Character, ...]]) -> list[Portrait]:
    """Everyone's portrait, if it opens. VWP can give each story of a sequence its own cast."""
    characters = list(sequence.characters)
    for cast in others:
        characters += [c for c in cast if c.name not in {known.name for known in characters}]

    def file_of(character: Character) -> Path | None:
        if not (path := character.portrait):
            return None
        opened = open_image(root, path, ImageFile(path, True), MAX_MEGAPIXELS)
        if isinstance(opened, str):
            log.warning("warning: %s %s, so raters won't see it.", root / path, opened)
            return None
        return root / path

    return [Portrait(c.name[:1].upper() + c.name[1:], file_of(c)) for c in characters]


def _shared(systems: dict[str, dict[str, Story]], covered: set[str]) -> set[str]:
    """The sequences that every system has a story for."""
    shared = covered.intersection(*systems.values())
    if not shared:
        raise InputError(
            f"no sequence has a story from each of {listed(list(systems))}.",
            "Give predictions for the same split.",
        )
    for name, stories in systems.items():
        if missing := sorted(covered - stories.keys()):
            count = counted(len(missing), "sequence")
            log.warning("warning: %s lacks %s, left out for all: %s.", name, count, listed(missing))
    return shared


def _picture_fault(data: CorpusSettings, sequence: Sequence, listing: Listing) -> str | None:
    if len(sequence.images) > data.max_images:
        return f"over {data.max_images} pictures"
    for image in sequence.images:
        file = listing.files[image]
        if isinstance(fault := open_image(Path(data.dir), image, file, data.max_megapixels), str):
            return f"{file.path} {fault}"
    return None
