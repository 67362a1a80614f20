"""What the splits share. A model that has seen a test film's frames is not being tested."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations

from vstory.corpus.listing import Listing
from vstory.corpus.records import SPLITS, Image, Split


@dataclass(frozen=True)
class Overlap:
    """How many of the later split's items are in the earlier one too."""

    what: str
    split: Split
    also_in: Split
    count: int
    of: int

    def __str__(self) -> str:
        return f"{self.count} of {self.split}'s {self.of} {self.what} are also in {self.also_in}"


@dataclass(frozen=True)
class Audit:
    shared: list[Overlap]
    duplicate_stories: list[list[str]]  # the ids of stories with one text, in any split


def audit(listing: Listing, images: list[Image]) -> Audit:
    """Count what each pair of splits shares. A copy under another name is the same image."""
    hashes = {image.id: image.hash for image in images}
    sequences = {sequence.id: sequence for sequence in listing.sequences}
    texts = {story.id: tuple(" ".join(story.passages).lower().split()) for story in listing.stories}
    items: dict[str, Iterable[tuple[Split | None, Hashable]]] = {
        "images": ((s.split, hashes.get(i, i)) for s in listing.sequences for i in s.images),
        "scenes": ((s.split, s.scene) for s in listing.sequences),
        "films": ((s.split, s.source) for s in listing.sequences),
        "stories": ((sequences[s.sequence].split, texts[s.id]) for s in listing.stories),
    }
    if listing.has_albums:
        items["albums"] = items.pop("films")
        del items["scenes"]
    by_text = defaultdict(list)
    for story, text in texts.items():
        by_text[text].append(story)
    return Audit(
        [overlap for what, pairs in items.items() for overlap in _overlaps(what, pairs)],
        [ids for ids in by_text.values() if len(ids) > 1],
    )


def _overlaps(what: str, pairs: Iterable[tuple[Split | None, Hashable]]) -> list[Overlap]:
    by_split = defaultdict(set)
    for split, item in pairs:
        by_split[split].add(item)
    return [
        Overlap(what, later, earlier, len(shared), len(by_split[later]))
        for earlier, later in combinations(SPLITS, 2)
        if (shared := by_split[earlier] & by_split[later])
    ]
