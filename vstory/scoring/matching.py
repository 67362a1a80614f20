"""Finding each story's references, and accounting for all the ids that don't pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.data.formats import read_listing
from vstory.data.listing import split_named
from vstory.data.records import NO_FILTER, SEQUENCES, Corpus, Sequence, Story, StoryFilter
from vstory.data.splits import leak_note
from vstory.metrics.base import Case, Entry
from vstory.scoring.fields import Wanted
from vstory.scoring.predictions import photo_id, read_entries


@dataclass
class References:
    """What stories are scored against: a file of references, or a data set with its labels."""

    origin: str
    stories: dict[str, list[Entry]]  # by the file's ids, or by sequence
    sequences: dict[str, Sequence] = field(default_factory=dict)  # empty for a file
    aliases: dict[str, str] = field(default_factory=dict)  # a story's id stands for its sequence
    notes: list[str] = field(default_factory=list)
    filter: StoryFilter = NO_FILTER
    files: dict[str, Path] = field(default_factory=dict)  # by image id, where they are known
    leak: str | None = None  # what a prepared corpus's test split shares with train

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
            return cls.of_prepared(Corpus.read(path), str(path))
        entries = read_entries(path, wanted or Wanted(references=True))
        if all(e.album and e.passages and len(e.photos) == len(e.passages) for e in entries):
            return cls._of_photo_rows(entries, path)
        return cls.of_entries(entries, str(path))

    @classmethod
    def _of_photo_rows(cls, entries: list[Entry], path: Path) -> "References":
        """VIST's SIS file, or any like it: stories with the same photos share a sequence."""
        split = split_named(*re.split(r"[\W_]", path.name), path.parent.name)
        references, by_photos = cls(str(path), {}), dict[tuple[str, ...], str]()
        for entry in entries:
            key = references.aliases[entry.id] = by_photos.setdefault(entry.photos, entry.id)
            references.stories.setdefault(key, []).append(entry)
            if key == entry.id and (album := entry.album):
                references.sequences[key] = Sequence(
                    id=key, images=entry.photos, split=split, source=album, scene=album
                )
        return references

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
            text, location = " ".join(story.passages), f"{origin}, story {story.id}"
            stories[story.sequence].append(Entry(story.id, text, story.passages, location))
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

    @classmethod
    def of_prepared(cls, corpus: Corpus, origin: str, root: Path | None = None) -> "References":
        """A prepared corpus is scored normalised, whether or not it keeps its text as written."""
        references = cls.of_corpus(corpus, origin, root)
        stories = {key: [s.normalised() for s in told] for key, told in references.stories.items()}
        return replace(references, stories=stories, leak=leak_note(corpus))

    def all_stories(self) -> list[Entry]:
        return [story for stories in self.stories.values() for story in stories]

    def paths(self, sequence: Sequence | None) -> tuple[Path, ...]:
        return tuple(self.files[i] for i in sequence.images) if sequence and self.files else ()

    def training_stories(self) -> list[Entry]:
        in_train = (key for key, sequence in self.sequences.items() if sequence.split == "train")
        return [story for key in in_train for story in self.stories[key]]


def _no_names(path: Path) -> InputError:
    return InputError(f"{path}: has no stories with real names.", "Leave out --names.")


@dataclass(frozen=True)
class Alignment:
    """Each system's story for each item: a file's id, a sequence, or a whole scene or album."""

    systems: dict[str, list[Case]]
    cases: list[Case]  # the first system's, for what all share: ids, sequences and references
    told: dict[str, list[Case]]  # as `systems`, but with all of an album's sequences
    references: References
    group: str
    expected: int  # more than the cases, if this is a subset
    picks: str | None  # a hash of the albums' sequences, if some are not the files' first
    notes: list[str]


class _Located(NamedTuple):
    entry: Entry
    item: str | None  # None if the references don't have it
    sequence: Sequence | None
    about: str | None  # the sequence's id, or its photos' where only the story's file knows them


def _photo_key(photos: Iterable[str]) -> str:
    """One spelling for a sequence's photos, as a list or joined by any sign."""
    return "_".join(re.findall(r"[^\W_]+", " ".join(map(photo_id, photos))))


class _Items:
    """The references by item: a file's id, a sequence, or a scene or album."""

    def __init__(self, references: References, by_source: bool) -> None:
        self._references, self._by_source = references, by_source
        test_last = sorted(references.sequences.values(), key=lambda s: s.split == "test")
        by_images = {sequence.images: sequence for sequence in test_last}
        keys = {images: _photo_key(images) for images in by_images}
        uses = Counter(keys.values())  # every book has a 01.jpg
        self._by_photos = {k: by_images[images] for images, k in keys.items() if uses[k] == 1}
        self._scenes = {sequence.scene for sequence in test_last}
        self.members: dict[str, list[str]] = defaultdict(list)
        for key in references.stories:
            self.members[references.sequences[key].scene if by_source else key].append(key)

    def _by_id(self, entry: Entry) -> Sequence | None:
        return self._references.sequences.get(self._references.aliases.get(entry.id, entry.id))

    def names_albums(self, entries: list[Entry]) -> bool:
        """Decided for the whole file, since some of VIST's albums have the number of a story."""
        albums = sum(entry.id in self._scenes for entry in entries)
        return albums > sum(self._by_id(entry) is not None for entry in entries)

    def locate(self, entries: list[Entry]) -> list[_Located]:
        albums = self.names_albums(entries)
        return [self._locate(entry, albums) for entry in entries]

    def _locate(self, entry: Entry, is_album: bool) -> _Located:
        """Find a story's item by its id or its photos, or else by its album."""
        photos = _photo_key(entry.photos or [entry.id])
        first, _, rest = photos.partition("_")  # an album may stand before its photos
        by_id = None if is_album or (entry.may_repeat and entry.photos) else self._by_id(entry)
        if sequence := by_id or self._by_photos.get(photos) or self._by_photos.get(rest):
            item = sequence.scene if self._by_source else sequence.id
            return _Located(entry, item, sequence, sequence.id)
        is_album = is_album and bool(self._references.sequences) and not self._by_source
        if entry.id in self.members and not is_album:
            return _Located(entry, entry.id, None, photos if entry.photos else None)
        if not entry.photos and rest.count("_") > 1 and first in self.members:
            return _Located(entry, first, None, rest)
        return _Located(entry, None, None, None)

    def sequences(self, item: str) -> list[Sequence]:
        known = self._references.sequences
        return [known[key] for key in self.members[item] if key in known]

    def stories(self, item: str, splits: set[str | None]) -> list[Entry]:
        """A scene can span splits, and training stories must not become references.

        Nor must a blank, such as an empty cell or the padding of a list.
        """
        keys = [item]
        if self._by_source:
            keys = [sequence.id for sequence in self.sequences(item) if sequence.split in splits]
        stories = (story for key in keys for story in self._references.stories[key])
        return [story for story in stories if story.text.strip()]


def align(
    systems: dict[str, list[Entry]], references: References, group: str | None, subset: bool
) -> Alignment:
    """Pair the systems' stories with their references. Missing ones need `subset`."""
    notes = list(references.notes)
    group = _choose_group(systems, references, group, notes)
    items = _Items(references, by_source=group == "source")
    located = {name: items.locate(entries) for name, entries in systems.items()}
    by_item = {name: _by_item(name, located[name], items, references, notes) for name in systems}
    splits: set[str | None] = set()
    for stories in by_item.values():
        for item, (first, *_) in stories.items():
            splits |= _splits_of(first.sequence, items.sequences(item))
    expected = [
        item
        for item in items.members
        if not references.sequences or any(s.split in splits for s in items.sequences(item))
    ]
    notes += _coverage_notes(located, expected, subset)
    ids = [item for item in expected if all(item in stories for stories in by_item.values())]
    if not ids:
        raise InputError("the systems have no id in common.", "Score them one at a time.")

    cases: dict[str, list[Case]] = {name: [] for name in systems}
    told: dict[str, list[Case]] = {name: [] for name in systems}
    picked, mixed, are_first = [], [], True
    for item in ids:
        source = next((sequence.source for sequence in items.sequences(item)), item)
        item_references = items.stories(item, splits)
        chosen = _paired({name: by_item[name][item] for name in systems})
        for name in systems:
            for story in by_item[name][item]:
                images = references.paths(story.sequence)
                case = Case(item, source, story.entry, item_references, story.sequence, images)
                if story is chosen[name]:
                    cases[name].append(case)
                if story is chosen[name] or story.sequence:
                    told[name].append(case)
            are_first &= chosen[name] is by_item[name][item][0]
        picked.append(max(story.about or "" for story in chosen.values()))
        if len({story.about for story in chosen.values()} - {None}) > 1:
            mixed.append(item)
    if mixed:
        notes.append(
            f"The systems share no sequence of {counted(len(mixed), 'album')}, so their stories "
            f"there are about different pictures: {listed(mixed)}."
        )
    order = {key: index for index, key in enumerate(references.sequences)}
    for name in systems:
        told[name].sort(key=lambda case: order[case.sequence.id] if case.sequence else 0)
    picks = None if are_first else hash_text(" ".join(picked))[:8]
    first_cases = next(iter(cases.values()))
    return Alignment(cases, first_cases, told, references, group, len(expected), picks, notes)


def _paired(systems: dict[str, list[_Located]]) -> dict[str, _Located]:
    """Each system's story for the first of an item's sequences that all of them have."""
    known = [[story.about for story in told] for told in systems.values() if told[0].about]
    shared = [about for about in known[0] if all(about in keys for keys in known)] if known else []
    return {
        name: next((story for story in told if [story.about] == shared[:1]), told[0])
        for name, told in systems.items()
    }


def _coverage_notes(
    located: dict[str, list[_Located]], expected: list[str], subset: bool
) -> list[str]:
    """Refuse or list the missing ids, and list the unknown ones."""
    notes = []
    for name, stories in located.items():
        covered = {story.item for story in stories}
        missing = [item for item in expected if item not in covered]
        unknown = list(dict.fromkeys(s.entry.id for s in stories if s.item is None))
        ids = {story.entry.id for story in stories}
        if missing and unknown and (starts := _shifted(ids, set(expected))):
            raise InputError(
                f"{name}: its ids start at {starts[0]}, but the references' at {starts[1]}, so "
                "each story would meet its neighbour's references.",
                "Renumber them. If the file holds references too, give it as --references.",
            )
        if missing:
            share = f"{len(missing)} of {len(expected)} ids"
            problem = f"{name}: stories are missing for {share}: {listed(missing)}."
            if not subset:
                raise InputError(problem, "Add them. Or pass --subset to score only the rest.")
            notes.append(problem)
        if unknown:
            count = counted(len(unknown), "unknown id")
            notes.append(f"{name}: {count}, not scored: {listed(unknown)}.")
    return notes


def _shifted(ours: set[str], theirs: set[str]) -> tuple[int, int] | None:
    """The first ids of two files that count their stories, one from 0 and the other from 1."""
    if not all(key.isdecimal() for key in ours | theirs):
        return None
    starts = min(map(int, ours)), min(map(int, theirs))
    moved = {str(int(key) + starts[1] - starts[0]) for key in ours}
    return starts if sorted(starts) == [0, 1] and moved <= theirs else None


def _splits_of(sequence: Sequence | None, in_item: list[Sequence]) -> set[str | None]:
    """The split that a story was written for: its sequence's, or its scene's most held-out."""
    if sequence is not None:
        return {sequence.split}
    present: set[str | None] = {member.split for member in in_item}
    return next(({split} for split in ("test", "val") if split in present), present)


def _choose_group(
    systems: dict[str, list[Entry]], references: References, group: str | None, notes: list[str]
) -> str:
    if not references.sequences:
        if group is not None:
            raise InputError(
                f"{references.origin}: a file's references are grouped by its own ids.",
                "Leave out --group, or give the data set's folder.",
            )
        return "file"
    if group is None:
        items = _Items(references, by_source=False)
        albums = (entries for entries in systems.values() if items.names_albums(entries))
        if any(not any(story.sequence for story in items.locate(told)) for told in albums):
            notes.append("The ids name albums or scenes, so references are grouped by source.")
            return "source"
    return group or "sequence"


def _by_item(
    name: str, stories: list[_Located], items: _Items, references: References, notes: list[str]
) -> dict[str, list[_Located]]:
    """Each item's stories: the first for each of its sequences."""
    by_item: dict[str, list[_Located]] = defaultdict(list)
    by_id: dict[str, Entry] = {}
    repeated, clashing = [], []
    for story in stories:
        entry = story.entry
        if by_id.setdefault(entry.id, entry).text != entry.text and not entry.may_repeat:
            clashing.append(entry)
        elif story.item is not None:
            first = next((told for told in by_item[story.item] if told.about == story.about), None)
            if first is None:
                by_item[story.item].append(story)
            elif first.entry.text != entry.text:
                repeated.append(entry.id)
    if clashing:
        ids = list(dict.fromkeys(entry.id for entry in clashing))
        raise InputError(
            f"{clashing[0].location}: {counted(len(ids), 'id is', 'ids are')} duplicated with "
            f"different stories: {listed(ids)}.",
            "Keep one story per id. Or name another field with --id-field or --text-field.",
        )
    if not by_item:
        raise InputError(
            f"{name}: none of its ids ({listed(list(by_id), 3)}) is in {references.origin}, whose "
            f"ids are {listed(list(items.members), 3)}.",
            "Check the ids: spreadsheets round long ones. Check --id-field and --group too.",
        )
    if repeated:
        notes.append(
            f"{name}: {counted(len(repeated), 'duplicate')} of an item that has another story "
            f"already; the first counts: {listed(list(dict.fromkeys(repeated)))}."
        )
    return dict(by_item)
