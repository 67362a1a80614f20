"""Pairing each system's stories with their references, and accounting for all that don't pair."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from vstory.core.errors import InputError, counted, listed
from vstory.corpus.records import NO_FILTER, Sequence, StoryFilter
from vstory.metrics.predictions import Entry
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

    @property
    def cases(self) -> list[Case]:
        """The first system's, for what all share: sequences and references."""
        return next(iter(self.systems.values()))


class _Items:
    """The references by item: a file's id, a sequence, or a scene or album."""

    def __init__(self, references: References, by_source: bool) -> None:
        self._references, self._by_source = references, by_source
        test_last = sorted(references.sequences.values(), key=lambda s: s.split == "test")
        self._by_photos = {sequence.images: sequence for sequence in test_last}
        self.members: dict[str, list[str]] = defaultdict(list)
        for key in references.stories:
            self.members[references.sequences[key].scene if by_source else key].append(key)

    def locate(self, entry: Entry) -> tuple[str | None, Sequence | None]:
        key = self._references.aliases.get(entry.id, entry.id)
        sequence = self._by_photos.get(entry.photos) or self._references.sequences.get(key)
        if sequence is not None:
            return sequence.scene if self._by_source else sequence.id, sequence
        return entry.id if entry.id in self.members else None, None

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
    chosen = {
        name: _first_stories(name, entries, items, references, notes)
        for name, entries in systems.items()
    }
    splits: set[str | None] = set()
    for found in chosen.values():
        for item, (_, sequence) in found.items():
            splits |= _splits_of(sequence, items.sequences(item))
    expected = [
        item
        for item in items.members
        if not references.sequences or any(s.split in splits for s in items.sequences(item))
    ]
    for name, found in chosen.items():
        if missing := [item for item in expected if item not in found]:
            share = f"{len(missing)} of {len(expected)} ids"
            problem = f"{name}: stories are missing for {share}: {listed(missing)}."
            if not subset:
                raise InputError(problem, "Add them, or pass --subset to score only the rest.")
            notes.append(problem)
    ids = [item for item in expected if all(item in found for found in chosen.values())]
    if not ids:
        raise InputError("the systems have no id in common.", "Score them one at a time.")
    if mixed := [i for i in ids if len({s.id for f in chosen.values() if (s := f[i][1])}) > 1]:
        notes.append(
            f"The systems' first stories are for different sequences of {listed(mixed)}. "
            "Give their files one order."
        )
    wanted = {item: items.stories(item, splits) for item in ids}
    return Alignment(
        ids,
        [next((s.source for s in items.sequences(item)), item) for item in ids],
        {
            name: [Case(f[i][0], wanted[i], f[i][1], references.paths(f[i][1])) for i in ids]
            for name, f in chosen.items()
        },
        group,
        len(expected),
        notes,
        references.filter,
    )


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
        by_sequence, by_source = _Items(references, False), _Items(references, True)
        entries = [entry for entries in systems.values() for entry in entries]
        if any(by_source.locate(e)[0] and not by_sequence.locate(e)[0] for e in entries):
            notes.append("The ids name albums or scenes, so references are grouped by source.")
            return "source"
    return group or "sequence"


def _first_stories(
    name: str, entries: list[Entry], items: _Items, references: References, notes: list[str]
) -> dict[str, tuple[Entry, Sequence | None]]:
    found: dict[str, tuple[Entry, Sequence | None]] = {}
    by_id: dict[str, Entry] = {}
    unknown, repeated, clashing = [], [], []
    for entry in entries:
        item, sequence = items.locate(entry)
        if by_id.setdefault(entry.id, entry).text != entry.text and not entry.may_repeat:
            clashing.append(entry)
        elif item is None:
            unknown.append(entry.id)
        elif item in found:
            repeated.append(entry.id)
        else:
            found[item] = entry, sequence
    if clashing:
        ids = list(dict.fromkeys(entry.id for entry in clashing))
        raise InputError(
            f"{clashing[0].place}: {counted(len(ids), 'id is', 'ids are')} duplicated with "
            f"different stories: {listed(ids)}.",
            "Keep one story per id.",
        )
    if not found:
        raise InputError(
            f"{name}: none of its ids ({listed(unknown, 3)}) is in {references.origin}, whose "
            f"ids are {listed(list(items.members), 3)}.",
            "Check the references and --group. A spreadsheet may have rounded long ids.",
        )
    if unknown:
        notes.append(
            f"{name}: {counted(len(unknown), 'unknown id')}, not scored: {listed(unknown)}."
        )
    if repeated:
        notes.append(
            f"{name}: {counted(len(repeated), 'duplicate')} of an item that has a story already; "
            f"the first counts: {listed(list(dict.fromkeys(repeated)))}."
        )
    return found
