"""A seeded sample of the sequences that every system has a story for, with their pictures."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.corpus.formats import read_listing
from vstory.corpus.inspection import open_image
from vstory.corpus.listing import Listing
from vstory.corpus.records import Sequence
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.stored import Corpus
from vstory.metrics.alignment import align
from vstory.metrics.predictions import Entry, read_entries
from vstory.metrics.references import References
from vstory.text.placeholders import PLACEHOLDER

log = logging.getLogger(__name__)

HUMAN = "human"


@dataclass(frozen=True)
class Sampled:
    sequence: Sequence
    pictures: list[Path]
    cast: list[str]  # the names that its stories' writers were given
    stories: dict[str, Entry]  # by system


def sample(files: dict[str, Path], root: Path, size: int, seed: int, human: bool) -> list[Sampled]:
    _, listing = read_listing(root)
    references = References.of_corpus(Corpus([], listing.sequences, listing.stories), str(root))
    references.aliases = listing.aliases
    systems = {name: _by_sequence(file, references) for name, file in files.items()}
    told = {key for stories in systems.values() for key in stories}
    if human:
        systems[HUMAN] = _own_stories(references, listing, told, _use_placeholders(systems))
    # By hash, so that a larger sample takes in a smaller one, whatever the files' order.
    candidates = sorted(_shared(systems, told), key=lambda key: hash_text(f"{seed} {key}"))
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
        casts = [sequence.characters, *(listing.casts.get(s.id, ()) for s in stories.values())]
        names = list(dict.fromkeys(character.name for cast in casts for character in cast))
        pictures = [root / listing.files[image].path for image in sequence.images]
        sampled.append(Sampled(sequence, pictures, names, stories))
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
    return sampled


def _by_sequence(file: Path, references: References) -> dict[str, Entry]:
    entries = read_entries(file)
    try:
        aligned = align({str(file): entries}, references, "sequence", subset=True)
    except InputError as error:
        raise InputError(
            error.problem,
            "Give one story per sequence, under the id of one of its stories in --data. "
            "An album's id does not say which pictures were told.",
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
    return dict(zip(aligned.ids, stories, strict=True))


def _use_placeholders(systems: dict[str, dict[str, Entry]]) -> bool:
    return any(PLACEHOLDER.search(s.text) for found in systems.values() for s in found.values())


def _own_stories(
    references: References, listing: Listing, wanted: set[str], placeholders: bool
) -> dict[str, Entry]:
    """Each sequence's first. VWP has two versions, and the one like the systems' blends in."""
    own = {key: references.stories[key][0] for key in wanted if references.stories[key]}
    if not own:
        raise InputError(
            f"{references.origin}: has no stories of its own for these sequences.",
            "Leave out --human.",
        )
    if not placeholders:
        for key, story in own.items():
            if named := listing.named.get(story.id):
                own[key] = replace(story, text=" ".join(named), passages=named)
    return own


def _shared(systems: dict[str, dict[str, Entry]], told: set[str]) -> set[str]:
    shared = told.intersection(*systems.values())
    if not shared:
        raise InputError(
            f"no sequence has a story from each of {listed(list(systems))}.",
            "Give predictions for the same split.",
        )
    for name, stories in systems.items():
        if missing := sorted(told - stories.keys()):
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
