"""Splitting by film or album, so that no split has seen another's people."""

import logging

from vstory.core.errors import InputError, counted
from vstory.core.files import hash_text
from vstory.corpus.records import Sequence, Split
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.stored import Corpus

log = logging.getLogger(__name__)


def split_by_source(corpus: Corpus, settings: CorpusSettings, benchmark: bool) -> Corpus:
    """Put each film or album in one split. Sequences that the official splits repeat are one.

    Those without a story join the test split. A benchmark's are left out, since VWP's share their
    films with the rest.
    """
    with_story = {story.sequence for story in corpus.stories}
    by_images: dict[tuple[str, ...], Sequence] = {}
    merged = {
        s.id: by_images.setdefault(s.images, s).id for s in corpus.sequences if s.id in with_story
    }
    storyless = [
        s.model_copy(update={"split": "test"}) for s in corpus.sequences if s.id not in with_story
    ]
    if storyless and benchmark:
        log.warning("Left out %s with no story.", counted(len(storyless), "sequence"))
        storyless = []
    sequences = by_images.values()
    sources = sorted(
        {sequence.source for sequence in sequences},
        key=lambda source: hash_text(f"{settings.split_seed} {source}"),
    )
    test = max(1, round(settings.test_share * len(sources)))
    val = max(1, round(settings.val_share * len(sources)))
    if test + val >= len(sources):
        raise InputError(
            f"{settings.dir}: too few usable films or albums ({len(sources)}) for three splits.",
            "Add data, or lower corpus.val_share and corpus.test_share.",
        )
    splits: dict[str, Split] = {
        source: "test" if rank < test else "val" if rank < test + val else "train"
        for rank, source in enumerate(sources)
    }
    used = {image for sequence in (*sequences, *storyless) for image in sequence.images}
    return Corpus(
        [image for image in corpus.images if image.id in used],
        [s.model_copy(update={"split": splits[s.source]}) for s in sequences] + storyless,
        [story.model_copy(update={"sequence": merged[story.sequence]}) for story in corpus.stories],
    )


def split_for_validation(corpus: Corpus, settings: CorpusSettings) -> Corpus:
    """The official validation split is the test split, and some training scenes stand in for it.

    VWP's own test stories are not public, so that split is left out.
    """
    scenes = sorted(
        {sequence.scene for sequence in corpus.sequences_in("train")},
        key=lambda scene: hash_text(f"{settings.split_seed} {scene}"),
    )
    if len(scenes) < 2 or not corpus.sequences_in("val"):
        raise InputError(
            f"{settings.dir}: needs a val split and two training scenes to test on validation.",
            "Add the missing split, or set corpus.split: source to split by film or album.",
        )
    held_out = set(scenes[: max(1, round(settings.val_share * len(scenes)))])

    def split(sequence: Sequence) -> Split | None:
        if sequence.split == "train" and sequence.scene in held_out:
            return "val"
        return "test" if sequence.split == "val" else sequence.split

    kept = {
        s.id: s.model_copy(update={"split": split(s)})
        for s in corpus.sequences
        if s.split != "test"
    }
    used = {image for sequence in kept.values() for image in sequence.images}
    return Corpus(
        [image for image in corpus.images if image.id in used],
        list(kept.values()),
        [story for story in corpus.stories if story.sequence in kept],
    )
