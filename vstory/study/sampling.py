"""A seeded sample of the sequences that every system has a story for, with their pictures."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.core.reading import as_id, read_json_lines
from vstory.corpus.formats import read_listing
from vstory.corpus.inspection import open_image
from vstory.corpus.listing import ImageFile, Listing
from vstory.corpus.records import Character, Sequence
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.stored import Corpus
from vstory.metrics.alignment import align
from vstory.metrics.predictions import read_entries
from vstory.metrics.references import References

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
    texts: dict[str, list[str]]  # all of each system's stories, sampled or not
    data_set_texts: list[str]  # the data set's stories that have their case and names


def draw_sample(files: dict[str, Path], root: Path, size: int, seed: int, human: bool) -> Sample:
    _, listing = read_listing(root)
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
        if len(sampled) == size:
            break
        sequence = references.sequences[key]
        if fault := _fault(root, sequence, listing):
            faults.append(f"{key} ({fault})")
            continue
        stories = {name: found[key] for name, found in systems.items()}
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
        log.warning(
            "warning: only %s can be rated, not %d.", counted(len(sampled), "sequence"), size
        )
    texts = {name: [story.text for story in found.values()] for name, found in systems.items()}
    return Sample(sampled, texts, [" ".join(passages) for passages in listing.named.values()])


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
    stories = [case.story for case in aligned.systems[str(file)]]
    used = set(stories)
    if unused := [entry.id for entry in entries if entry not in used]:
        log.warning(
            "warning: %s: %s left out, as the id is unknown or its sequence has one already: %s.",
            file,
            counted(len(unused), "story", "stories"),
            listed(unused),
        )
    names = _given_names(file)
    return {
        key: Story(story.id, story.passages or (story.text,), names.get(story.id, {}))
        for key, story in zip(aligned.ids, stories, strict=True)
    }


def _given_names(file: Path) -> dict[str, dict[str, str]]:
    """Each story's names by placeholder, which only the pipeline's JSON Lines hold."""
    found = {}
    with suppress(InputError):  # another layout
        for _, line in read_json_lines(file):
            if isinstance(line, dict) and isinstance(names := line.get("names"), dict):
                found[as_id(line.get("id"))] = {
                    k: v for k, v in names.items() if isinstance(v, str)
                }
    return found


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
    """VWP can give each story of a sequence its own cast. A portrait may be missing or damaged."""
    characters = list(sequence.characters)
    for cast in others:
        characters += [c for c in cast if c.name not in {known.name for known in characters}]

    def file_of(character: Character) -> Path | None:
        if not (path := character.portrait):
            return None
        opened = open_image(root, path, ImageFile(path, True), CorpusSettings().max_megapixels)
        if isinstance(opened, str):
            log.warning("warning: %s %s, so raters won't see it.", root / path, opened)
            return None
        return root / path

    return [Portrait(c.name[:1].upper() + c.name[1:], file_of(c)) for c in characters]


def _shared(systems: dict[str, dict[str, Story]], covered: set[str]) -> set[str]:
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


def _fault(root: Path, sequence: Sequence, listing: Listing) -> str | None:
    limits = CorpusSettings()
    if len(sequence.images) > limits.max_images:
        return f"over {limits.max_images} pictures"
    for image in sequence.images:
        file = listing.files[image]
        if isinstance(fault := open_image(root, image, file, limits.max_megapixels), str):
            return f"{file.path} {fault}"
    return None
