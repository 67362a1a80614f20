"""What stories are scored against: a file of references, or a data set with its labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from vstory.core.errors import InputError
from vstory.corpus.formats import read_listing
from vstory.corpus.listing import split_named
from vstory.corpus.records import NO_FILTER, Sequence, Story, StoryFilter
from vstory.corpus.stored import SEQUENCES, Corpus
from vstory.metrics.fields import Wanted
from vstory.metrics.predictions import Entry, read_entries


@dataclass
class References:
    origin: str
    stories: dict[str, list[Entry]]  # by the file's ids, or by sequence
    sequences: dict[str, Sequence] = field(default_factory=dict)  # empty for a file
    aliases: dict[str, str] = field(default_factory=dict)  # a story's id stands for its sequence
    notes: list[str] = field(default_factory=list)
    filter: StoryFilter = NO_FILTER
    files: dict[str, Path] = field(default_factory=dict)  # by image id, where they are known

    @classmethod
    def read(cls, path: Path, names: bool = False, wanted: Wanted | None = None) -> "References":
        """With `names`, VWP's stories come with real names instead of placeholders."""
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.", "Check the path.")
        if path.is_dir() and not (path / SEQUENCES).is_file():
            return cls._of_data_set(path, names)
        if names:
            raise _no_names(path)
        if path.is_dir():
            return cls.of_corpus(Corpus.read(path), str(path)).normalised()
        entries = read_entries(path, wanted or Wanted(references=True))
        if all(e.album and e.passages and len(e.photos) == len(e.passages) for e in entries):
            return cls._of_photo_rows(entries, path)
        return cls.of_entries(entries, str(path))

    @classmethod
    def _of_photo_rows(cls, entries: list[Entry], path: Path) -> "References":
        """VIST's SIS file, or any like it: stories with the same photos share a sequence."""
        split = split_named(*re.split(r"[\W_]", path.name), path.parent.name)
        found, by_photos = cls(str(path), {}), dict[tuple[str, ...], str]()
        for entry in entries:
            key = found.aliases[entry.id] = by_photos.setdefault(entry.photos, entry.id)
            found.stories.setdefault(key, []).append(entry)
            if key == entry.id and (album := entry.album):
                found.sequences[key] = Sequence(
                    id=key, images=entry.photos, split=split, source=album, scene=album
                )
        return found

    @classmethod
    def of_entries(cls, entries: Iterable[Entry], origin: str) -> "References":
        stories = defaultdict(list)
        for entry in entries:
            stories[entry.id].append(entry)
        return cls(origin, dict(stories))

    @classmethod
    def of_corpus(cls, corpus: Corpus, origin: str, root: Path | None = None) -> "References":
        stories: dict[str, list[Entry]] = {sequence.id: [] for sequence in corpus.sequences}
        for story in corpus.stories:
            place = f"{origin}, story {story.id}"
            stories[story.sequence].append(
                Entry(story.id, " ".join(story.passages), story.passages, place)
            )
        sequences = {sequence.id: sequence for sequence in corpus.sequences}
        aliases = {story.id: story.sequence for story in corpus.stories}
        applied, *others = {story.filter for story in corpus.stories} or {NO_FILTER}
        if others:
            raise InputError(
                f"{origin}: its stories differ in corpus.max_words or corpus.punctuation.",
                "Make it again with `dvc repro --force prepare`.",
            )
        files = {image.id: root / image.path for image in corpus.images} if root else {}
        return cls(origin, stories, sequences, aliases, filter=applied, files=files)

    @classmethod
    def _of_data_set(cls, root: Path, names: bool) -> "References":
        _, listing = read_listing(root)
        stories = listing.stories
        if names:
            if any(story.id not in listing.named for story in stories):
                raise _no_names(root)
            stories = [
                Story(id=s.id, sequence=s.sequence, passages=listing.named[s.id]) for s in stories
            ]
        references = cls.of_corpus(Corpus([], listing.sequences, stories), str(root))
        references.aliases = listing.aliases
        references.files = {image: root / file.path for image, file in listing.files.items()}
        if listing.problems:
            references.notes.append(
                f"{listing.problems[0]} `vstory check {root}` lists every problem "
                f"({len(listing.problems)}). Stories with one are no references."
            )
        return references

    def normalised(self) -> "References":
        """As a prepared corpus is scored, whether or not it keeps its text as written."""
        stories = {key: [s.normalised() for s in each] for key, each in self.stories.items()}
        return replace(self, stories=stories)

    def paths(self, sequence: Sequence | None) -> tuple[Path, ...]:
        return tuple(self.files[i] for i in sequence.images) if sequence and self.files else ()

    def training_stories(self) -> list[Entry]:
        in_train = (key for key, sequence in self.sequences.items() if sequence.split == "train")
        return [story for key in in_train for story in self.stories[key]]


def _no_names(path: Path) -> InputError:
    return InputError(f"{path}: has no stories with real names.", "Leave out --names.")
