"""Pairing each system's stories with their references, and accounting for all that don't pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.corpus.records import NO_FILTER, Sequence, StoryFilter
from vstory.metrics.predictions import Entry, photo_id
from vstory.metrics.references import References


@dataclass(frozen=True)
class Case:
    """One story to score, and all that it is scored against."""

    story: Entry
    references: list[Entry]
    sequence: Sequence | None
    images: tuple[Path, ...] = ()  # empty where the files are unknown
    is_absent: bool = False  # a control has no story for this item


@dataclass(frozen=True)
class Alignment:
    ids: list[str]
    clusters: list[str]  # each item's film or album, or the item itself where that is unknown
    systems: dict[str, list[Case]]
    group: str
    expected: int  # more than the ids, if this is a subset
    notes: list[str]
    filter: StoryFilter = NO_FILTER  # the corpus's
    picks: str | None = None  # a hash of the albums' sequences, if some are not the files' first

    @property
    def cases(self) -> list[Case]:
        """The first system's, for what all share: sequences and references."""
        return next(iter(self.systems.values()))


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
        """A scene can span splits, and training stories must not become references."""
        keys = (
            [s.id for s in self.sequences(item) if s.split in splits] if self._by_source else [item]
        )
        return [story for key in keys for story in self._references.stories[key]]


def align(
    systems: dict[str, list[Entry]], references: References, group: str | None, subset: bool
) -> Alignment:
    notes = list(references.notes)
    group = _choose_group(systems, references, group, notes)
    items = _Items(references, by_source=group == "source")
    located = {name: items.locate(entries) for name, entries in systems.items()}
    told = {name: _by_item(name, each, items, references, notes) for name, each in located.items()}
    splits: set[str | None] = set()
    for found in told.values():
        for item, (first, *_) in found.items():
            splits |= _splits_of(first.sequence, items.sequences(item))
    expected = [
        item
        for item in items.members
        if not references.sequences or any(s.split in splits for s in items.sequences(item))
    ]
    notes += _coverage_notes(located, expected, subset)
    ids = [item for item in expected if all(item in found for found in told.values())]
    if not ids:
        raise InputError("the systems have no id in common.", "Score them one at a time.")
    chosen = {item: _paired([found[item] for found in told.values()]) for item in ids}
    if mixed := [i for i in ids if len({story.about for story in chosen[i]} - {None}) > 1]:
        notes.append(
            f"The systems share no sequence of {counted(len(mixed), 'album')}, so their stories "
            f"there are about different pictures: {listed(mixed)}."
        )
    wanted = {item: items.stories(item, splits) for item in ids}
    cases: dict[str, list[Case]] = {name: [] for name in systems}
    are_first = True
    for item in ids:
        for name, story in zip(systems, chosen[item], strict=True):
            paths = references.paths(story.sequence)
            cases[name].append(Case(story.entry, wanted[item], story.sequence, paths))
            are_first &= story is told[name][item][0]
    clusters = [next((s.source for s in items.sequences(item)), item) for item in ids]
    picked = [max(story.about or "" for story in chosen[item]) for item in ids]
    picks = None if are_first else hash_text(" ".join(picked))[:8]
    return Alignment(ids, clusters, cases, group, len(expected), notes, references.filter, picks)


def _paired(systems: list[list[_Located]]) -> list[_Located]:
    """Each system's story for the first of an item's sequences that all of them have."""
    known = [[story.about for story in each] for each in systems if each[0].about]
    shared = (
        next((k for k in known[0] if all(k in each for each in known)), None) if known else None
    )
    return [next((story for story in each if story.about == shared), each[0]) for each in systems]


def _coverage_notes(
    located: dict[str, list[_Located]], expected: list[str], subset: bool
) -> list[str]:
    """Refuse or list the missing ids, and list the unknown ones."""
    notes, unknowns = [], {}
    for name, stories in located.items():
        found = {story.item for story in stories}
        missing = [item for item in expected if item not in found]
        if unknown := list(dict.fromkeys(s.entry.id for s in stories if s.item is None)):
            unknowns[name] = unknown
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
                raise InputError(problem, "Add them, or pass --subset to score only the rest.")
            notes.append(problem)
    if len(unknowns) > 1:
        each = (f"{len(ids)} of {name} ({listed(ids, 1)})" for name, ids in unknowns.items())
        return [*notes, f"Some unknown ids are not scored: {', '.join(each)}."]
    return notes + [
        f"{name}: {counted(len(ids), 'unknown id')}, not scored: {listed(ids)}."
        for name, ids in unknowns.items()
    ]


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
    present: set[str | None] = {each.split for each in in_item}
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
        if any(not any(story.sequence for story in items.locate(each)) for each in albums):
            notes.append("The ids name albums or scenes, so references are grouped by source.")
            return "source"
    return group or "sequence"


def _by_item(
    name: str, stories: list[_Located], items: _Items, references: References, notes: list[str]
) -> dict[str, list[_Located]]:
    """Each item's stories: the first for each of its sequences."""
    found: dict[str, list[_Located]] = defaultdict(list)
    by_id: dict[str, Entry] = {}
    repeated, clashing = [], []
    for story in stories:
        entry = story.entry
        if by_id.setdefault(entry.id, entry).text != entry.text and not entry.may_repeat:
            clashing.append(entry)
        elif story.item is not None:
            first = next((each for each in found[story.item] if each.about == story.about), None)
            if first is None:
                found[story.item].append(story)
            elif first.entry.text != entry.text:
                repeated.append(entry.id)
    if clashing:
        ids = list(dict.fromkeys(entry.id for entry in clashing))
        raise InputError(
            f"{clashing[0].place}: {counted(len(ids), 'id is', 'ids are')} duplicated with "
            f"different stories: {listed(ids)}.",
            "Keep one story per id, or name another field with --id-field or --text-field.",
        )
    if not found:
        raise InputError(
            f"{name}: none of its ids ({listed(list(by_id), 3)}) is in {references.origin}, whose "
            f"ids are {listed(list(items.members), 3)}.",
            "Check the references, --id-field and --group. Spreadsheets round long ids.",
        )
    if repeated:
        notes.append(
            f"{name}: {counted(len(repeated), 'duplicate')} of an item that has another story "
            f"already; the first counts: {listed(list(dict.fromkeys(repeated)))}."
        )
    return dict(found)
