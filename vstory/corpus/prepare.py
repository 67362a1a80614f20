"""From a data set's folder to a corpus that can be trained on, or to a refusal."""

import logging
from pathlib import Path

from vstory.core.errors import InputError, counted
from vstory.corpus.formats import read_listing
from vstory.corpus.inspection import inspect
from vstory.corpus.listing import Problem
from vstory.corpus.records import SPLITS
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.splits import split_by_source, split_for_validation
from vstory.corpus.stored import Corpus

log = logging.getLogger(__name__)

_MOST_LOGGED = 20


def prepare_corpus(settings: CorpusSettings) -> Corpus:
    root = Path(settings.dir)
    _, listing = read_listing(root, settings.format, settings.settings)
    inspection = inspect(root, listing, settings)
    _refuse_or_log(inspection.problems, settings)
    corpus = inspection.usable
    if skipped := len(listing.sequences) - len(corpus.sequences):
        log.warning("Skipped %d of %s.", skipped, counted(len(listing.sequences), "sequence"))
    if not corpus.sequences:
        raise InputError(
            f"{root}: no sequence is usable.", f"Mend what `vstory check {root}` lists."
        )
    if settings.split == "source":
        corpus = split_by_source(corpus, settings, listing.benchmark)
    if settings.split == "validation":
        corpus = split_for_validation(corpus, settings)
    _require_splits(corpus, root)
    for split in SPLITS:
        sequences, stories = len(corpus.sequences_in(split)), len(corpus.stories_in(split))
        log.info(
            "%s: %s, %s.",
            split,
            counted(sequences, "sequence"),
            counted(stories, "story", "stories"),
        )
    return corpus


def _refuse_or_log(problems: list[Problem], settings: CorpusSettings) -> None:
    policy = {"image": settings.on_bad_image, "story": settings.on_bad_story}
    if fatal := [problem for problem in problems if policy.get(problem.kind) == "fail"]:
        cures = dict.fromkeys(problem.cure for problem in fatal)
        raise InputError("\n".join(map(str, fatal)), "\n".join(cures))
    for problem in problems[:_MOST_LOGGED]:
        log.warning("%s: %s", "warning" if problem.kind == "warning" else "skipped", problem)
    if len(problems) > _MOST_LOGGED:
        log.warning("`vstory check %s` lists all %d problems.", settings.dir, len(problems))


def _require_splits(corpus: Corpus, root: Path) -> None:
    cure = "Add the missing split, or set corpus.split: source to split by film or album."
    if unplaced := [sequence.id for sequence in corpus.sequences if sequence.split is None]:
        raise InputError(f"{root}, story {unplaced[0]}: is not in train, val or test.", cure)
    for split in SPLITS:
        if not corpus.sequences_in(split):
            raise InputError(f"{root}: the {split} split has no usable sequence.", cure)
        if split != "test" and not corpus.stories_in(split):
            raise InputError(
                f"{root}: the {split} split has no story.", "Add the files that hold the stories."
            )
