"""Drawing the splits, and finding what they share."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import regex

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.data.records import SPLITS, Corpus, Sequence, Split, Story
from vstory.data.settings import CorpusSettings

log = logging.getLogger(__name__)


def _wording(story: Story) -> str:
    """A story's letters and digits, so that a copy counts in any case and punctuation."""
    text = unicodedata.normalize("NFKC", " ".join(story.passages)).casefold()
    return regex.sub(r"[\p{P}\p{Cf}\s`]+", "", text) or text


def _contents(corpus: Corpus) -> dict[str, set[str]]:
    """By sequence, its pictures' hashes and its stories' wordings. Sharing one is a leak."""
    hashes = {image.id: image.hash for image in corpus.images}
    contents = {s.id: {hashes.get(image, image) for image in s.images} for s in corpus.sequences}
    synthetic = {sequence.id for sequence in corpus.sequences if sequence.is_synthetic}
    for story in corpus.stories:
        if story.sequence not in synthetic:
            contents[story.sequence].add(_wording(story))
    return contents


def _leaks(corpus: Corpus) -> list[Sequence]:
    """The test and validation sequences that share a picture or a story with train."""
    contents = _contents(corpus)
    seen = {item for sequence in corpus.sequences_in("train") for item in contents[sequence.id]}
    held_out = corpus.sequences_in("test") + corpus.sequences_in("val")
    return [sequence for sequence in held_out if contents[sequence.id] & seen]


def leak_note(corpus: Corpus) -> str | None:
    """A sentence on how much of test and validation is shared with train, or None if nothing is."""
    leaked = [sequence.split for sequence in _leaks(corpus)]
    names: dict[Split, str] = {"test": "test", "val": "validation"}
    shares = [
        f"{leaked.count(split)} of {counted(len(corpus.sequences_in(split)), f'{name} sequence')}"
        for split, name in names.items()
        if split in leaked
    ]
    verb = "shares" if len(leaked) == 1 else "share"
    return f"{' and '.join(shares)} {verb} a picture or a story with train." if leaked else None


def handle_leaks(corpus: Corpus, settings: CorpusSettings) -> Corpus:
    """Do as `corpus.on_leak` says, once the splits are drawn."""
    if not (note := leak_note(corpus)):
        return corpus
    leaked = [sequence.id for sequence in _leaks(corpus)]
    if settings.on_leak == "fail":
        raise InputError(
            f"{settings.dir}: {note[:-1]}: {listed(leaked)}.",
            "Set corpus.split: source to draw splits that share nothing, corpus.on_leak: drop to "
            "leave these out, or corpus.on_leak: keep to score them, which every table then says.",
        )
    if settings.on_leak == "keep":
        log.warning("warning: %s They are kept (corpus.on_leak).", note)
        return corpus
    log.warning("%s They are left out (corpus.on_leak): %s.", note, listed(leaked))
    kept = corpus.without(set(leaked))
    if not (kept.sequences_in("test") and kept.sequences_in("val")):
        raise InputError(
            f"{settings.dir}: {note} Without them, a split is empty.",
            "Set corpus.split: source to draw splits that share nothing.",
        )
    return kept


def _shuffled_groups(
    corpus: Corpus, unit: Callable[[Sequence], str], settings: CorpusSettings
) -> list[set[str]]:
    """The units (films or scenes) in the seed's order. Those that share content are one group."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(map(unit, corpus.sequences))
    if settings.on_leak != "keep":
        contents, first_units = _contents(corpus), dict[str, str]()
        for sequence in corpus.sequences:
            for item in contents[sequence.id]:
                groups.merge(unit(sequence), first_units.setdefault(item, unit(sequence)))
    return sorted(groups.subsets(), key=lambda g: hash_text(f"{settings.split_seed} {min(g)}"))


def _assigned(corpus: Corpus, splits: Mapping[str, Split]) -> Corpus:
    """The corpus with each sequence in its new split. Those that have none are left out."""
    corpus = corpus.without({s.id for s in corpus.sequences if s.id not in splits})
    sequences = [s.model_copy(update={"split": splits[s.id]}) for s in corpus.sequences]
    return replace(corpus, sequences=sequences)


def split_by_source(corpus: Corpus, settings: CorpusSettings, benchmark: bool) -> Corpus:
    """Put each film or album, with its copies, in one split.

    Sequences without a story join the test split, of the first fold. A benchmark's are left out,
    since VWP's share their films with the rest.
    """
    corpus = _without_repeats(corpus)
    storyless = {s.id for s in corpus.sequences} - {story.sequence for story in corpus.stories}
    told = corpus.without(storyless)
    by_source = _draw_sources(_shuffled_groups(told, lambda s: s.source, settings), settings)
    splits = {sequence.id: by_source[sequence.source] for sequence in told.sequences}
    if not benchmark and settings.fold == 0:
        splits |= dict.fromkeys(storyless, "test")
        leaked = {sequence.id for sequence in _leaks(_assigned(corpus, splits))}
        splits |= dict.fromkeys(storyless & leaked, "train")
    elif storyless:
        log.warning("Left out %s with no story.", counted(len(storyless), "sequence"))
    return _assigned(corpus, splits)


def _without_repeats(corpus: Corpus) -> Corpus:
    """A sequence that the official splits repeat becomes one, with all its stories."""
    with_story = {story.sequence for story in corpus.stories}
    by_images: dict[tuple[str, ...], str] = {}
    first = {
        s.id: by_images.setdefault(s.images, s.id) for s in corpus.sequences if s.id in with_story
    }
    stories = [s.model_copy(update={"sequence": first[s.sequence]}) for s in corpus.stories]
    return replace(corpus, stories=stories).without(with_story - set(first.values()))


def _draw_sources(groups: list[set[str]], settings: CorpusSettings) -> dict[str, Split]:
    count = len(groups)
    start, stop = 0, max(1, round(settings.test_share * count))
    if settings.folds:
        start, stop = (
            count * fold // settings.folds for fold in (settings.fold, settings.fold + 1)
        )
    rest, val = groups[stop:] + groups[:start], max(1, round(settings.val_share * count))
    if val >= len(rest) or count < (settings.folds or 0):
        raise InputError(
            f"{settings.dir}: too few usable films or albums ({count}) for these splits. Those "
            "that share a picture or a story count as one.",
            "Add data, remove the copies, or lower corpus.val_share and "
            f"corpus.{'folds' if settings.folds else 'test_share'}.",
        )
    parts: dict[Split, list[set[str]]] = {
        "test": groups[start:stop],
        "val": rest[:val],
        "train": rest[val:],
    }
    return {source: split for split, part in parts.items() for group in part for source in group}


def split_for_validation(corpus: Corpus, settings: CorpusSettings) -> Corpus:
    """Test on the official validation split, and let some training scenes stand in for it.

    VWP's own test stories are not public, so that split is left out.
    """
    train = corpus.without({s.id for s in corpus.sequences if s.split != "train"})
    groups = _shuffled_groups(train, lambda sequence: sequence.scene, settings)
    if len(groups) < 2 or not corpus.sequences_in("val"):
        raise InputError(
            f"{settings.dir}: needs a val split and two training scenes to test on validation.",
            "Add the missing split, or set corpus.split: source to split by film or album.",
        )
    held_out = set().union(*groups[: max(1, round(settings.val_share * len(groups)))])
    splits: dict[str, Split] = {s.id: "test" for s in corpus.sequences_in("val")}
    splits |= {s.id: "val" if s.scene in held_out else "train" for s in train.sequences}
    return _assigned(corpus, splits)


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


def audit(corpus: Corpus, has_albums: bool) -> Audit:
    """Count what each pair of splits shares. A copy under another name is the same image."""
    hashes = {image.id: image.hash for image in corpus.images}

    def items(split: Split) -> dict[str, set[Hashable]]:
        sequences = corpus.sequences_in(split)
        return {
            "images": {hashes.get(image, image) for s in sequences for image in s.images},
            "scenes": {sequence.scene for sequence in sequences if not has_albums},
            "albums" if has_albums else "films": {sequence.source for sequence in sequences},
            "stories": {_wording(story) for story in corpus.stories_in(split)},
        }

    by_split = {split: items(split) for split in SPLITS}
    shared = [
        Overlap(what, later, earlier, count, len(by_split[later][what]))
        for what in by_split["train"]
        for earlier, later in combinations(SPLITS, 2)
        if (count := len(by_split[earlier][what] & by_split[later][what]))
    ]
    by_wording = defaultdict(list)
    for story in corpus.stories:
        by_wording[_wording(story)].append(story.id)
    return Audit(shared, [ids for ids in by_wording.values() if len(ids) > 1])


def wrong_partners(lengths: list[int], sources: list[str]) -> list[int]:
    """For each sequence, another one: from another source and equally long, where there is one."""
    sizes, source_of = np.array(lengths), np.unique(sources, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    partners = []
    for index in range(len(sizes)):
        unfit = 2 * (source_of == source_of[index]) + (sizes != sizes[index])
        unfit[index] = 4
        partners.append(int(rng.choice(np.flatnonzero(unfit == unfit.min()))))
    return partners
