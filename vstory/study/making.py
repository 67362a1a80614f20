"""From prediction files to a study: its rating pages, its key and its preview."""

import logging
import math
import os
import re
import secrets
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from random import SystemRandom

from vstory.core.errors import InputError, listed
from vstory.core.files import atomic, write_text
from vstory.data.settings import CorpusSettings
from vstory.scoring.api import name_systems
from vstory.study.blinding import blind, preview
from vstory.study.formats import QUESTIONS, VOTES, Check, Item, Key, Kind, write_key
from vstory.study.page import Screen, Wording, rating_page, title_of
from vstory.study.sampling import HUMAN, Sample, Sampled, draw_sample

log = logging.getLogger(__name__)

# Never seeded: a rater who guessed the seed could replay the draws and so rebuild the key.
_random = SystemRandom()

_STOCK_PASSAGES = (
    "The day began like any other, and nobody was in a hurry.",
    "There was a lot to talk about, but it was hard to know where to start.",
    "For a while they waited, and wondered what would happen next.",
    "It had been a long time since they last came here.",
    "Someone had an idea, and the others agreed to try it.",
    "It did not go quite as they had planned.",
)
# In a system's name, these words give nothing away.
_GENERIC_WORDS = {"model", "system", "story", "stories", "study", "test", "the", "and", "with"}


@dataclass(frozen=True)
class Design:
    """The options of `vstory study new`."""

    kind: Kind = "pairwise"
    sequences: int = 50
    seed: int = 0
    human: bool = False
    as_written: bool = False
    batch_size: int | None = None
    raters_per_item: int | None = None
    attention_checks: int = 0
    wording: Wording = field(default_factory=Wording)


@dataclass(frozen=True)
class Study:
    key: Key
    pages: list[Path]  # one per batch
    key_file: Path
    preview_file: Path


def make_study(predictions: list[Path], data: CorpusSettings, page: Path, design: Design) -> Study:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page: {page} does not end in .html.", "Name it like study.html.")
    key_file, preview_file = page.with_suffix(".key.json"), page.with_suffix(".preview.txt")
    _require_new([key_file, page])
    files = {name: Path(file) for name, file in name_systems(predictions).items()}
    systems = _systems(files, design)
    checks = design.attention_checks * _count_batches(design.sequences, len(systems), design)
    written = draw_sample(files, data, design.sequences, design.seed, design.human, checks)
    sample = blind(written, design.as_written)
    key, screens = _arrange(sample, systems, design)
    _warn_of_whole_stories(sample.sequences, systems, design.kind)
    _warn_of_named_systems(design.wording, page, list(files))
    numbered = [page.with_stem(f"{page.stem}-{batch}") for batch in key.batches]
    pages = numbered if len(numbered) > 1 else [page]
    # The pages take their names last, so that there is never one without a key.
    with ExitStack() as stack:
        for batch, path in enumerate(pages, start=1):
            html = rating_page(key.study, batch, key.kind, screens[batch], design.wording)
            stack.enter_context(atomic(path)).write_text(html, encoding="utf-8")
        _require_new([key_file, *pages])  # another run may have finished meanwhile
        write_text(preview_file, preview(written, sample))
        write_key(key_file, key)
    return Study(key, pages, key_file, preview_file)


def shuffle(
    systems: tuple[str, ...], sequences: int, kind: Kind
) -> list[tuple[int, tuple[str, ...]]]:
    """The items in order, each as a sequence's index and the systems that are shown.

    They come in rounds that show each sequence once, so that a rater who stops early has seen most.
    """
    # A pair stands each way round equally often, and chance decides the odd one.
    sides = [
        _random.sample([group, group[::-1]] * ((sequences + 1) // 2), sequences)
        for group in combinations(systems, 2 if kind == "pairwise" else 1)
    ]
    by_sequence = [_random.sample(groups, len(groups)) for groups in zip(*sides, strict=True)]
    return [
        (index, by_sequence[index][turn])
        for turn in range(len(sides))
        for index in _random.sample(range(sequences), sequences)
    ]


def _arrange(
    sample: Sample, systems: tuple[str, ...], design: Design
) -> tuple[Key, dict[int, dict[str, Screen]]]:
    """The key, and each batch's screens by their number."""
    batches = _count_batches(len(sample.sequences), len(systems), design)
    pages: dict[int, list[tuple[Item | Check, Screen]]] = {n + 1: [] for n in range(batches)}
    for index, shown in shuffle(systems, len(sample.sequences), design.kind):
        # A sequence stays in one batch, so that a strict rater is strict with every system.
        sampled, batch = sample.sequences[index], index % batches + 1
        screen = _screen(sampled, shown, design.kind)
        item = Item(
            sequence=sampled.sequence.id,
            source=sampled.sequence.source,
            systems=shown,
            passages=len(screen.pictures) if screen.aligned or design.kind == "errors" else 1,
            batch=batch,
            aligned=screen.aligned,
        )
        pages[batch].append((item, screen))
    spares = list(sample.spares)
    records: dict[str, Item | Check] = {}
    screens: dict[int, dict[str, Screen]] = {batch: {} for batch in pages}
    for batch, page in pages.items():
        real_screens = [screen for _, screen in page]
        for _ in range(design.attention_checks):
            if spares:
                shown = tuple(_random.sample(systems, len(real_screens[0].stories)))
                screen = _screen(spares.pop(), shown, design.kind)
            else:
                screen = _stock_screen(real_screens)
            page.insert(_random.randint(1, len(page)), _as_check(screen, design.kind, batch))
        for number, (record, screen) in enumerate(page, start=len(records) + 1):
            records[str(number)], screens[batch][str(number)] = record, screen
    key = Key(
        study=secrets.token_hex(6),
        kind=design.kind,
        seed=design.seed,
        systems=systems,
        items={number: item for number, item in records.items() if isinstance(item, Item)},
        checks={number: check for number, check in records.items() if isinstance(check, Check)},
        raters_per_item=design.raters_per_item,
    )
    return key, screens


def _count_batches(sequences: int, systems: int, design: Design) -> int:
    if design.batch_size is None:
        return 1
    per_sequence = math.comb(systems, 2) if design.kind == "pairwise" else systems
    if design.batch_size < per_sequence:
        raise InputError(
            f"--batch-size: one sequence makes {per_sequence} items, and they stay together.",
            f"Give {per_sequence} or more, or compare fewer systems.",
        )
    return math.ceil(sequences / (design.batch_size // per_sequence))


def _screen(sampled: Sampled, shown: tuple[str, ...], kind: Kind) -> Screen:
    texts = [list(sampled.stories[system].passages) for system in shown]
    if kind == "errors":
        return Screen(sampled.pictures, sampled.cast, texts, sampled.is_aligned(shown[0]))
    # Stories that are compared share one layout, which would otherwise give a system away.
    if all(map(sampled.is_aligned, sampled.stories)):
        return Screen(sampled.pictures, [], texts, aligned=True)
    joined = [[" ".join(filter(None, passages))] for passages in texts]
    return Screen(sampled.pictures, [], joined, aligned=False)


def _stock_screen(real_screens: list[Screen]) -> Screen:
    """A screen for a check where no sequence is spare: stock text, and pictures from all over."""
    rows = min(len(_random.choice(real_screens).pictures), len(_STOCK_PASSAGES))
    pictures = list({file for screen in real_screens for file in screen.pictures})
    pictures = _random.sample(pictures, min(rows, len(pictures)))
    stories = [_random.sample(_STOCK_PASSAGES, len(pictures)) for _ in real_screens[0].stories]
    return Screen(pictures, [], stories, aligned=True)


def _as_check(screen: Screen, kind: Kind, batch: int) -> tuple[Check, Screen]:
    """Add a sentence to one passage that says what to answer."""
    questions, stories = QUESTIONS[kind], [list(story) for story in screen.stories]
    row = _random.randrange(len(screen.pictures))
    expected: dict[str, str | list[int]]
    if kind == "pairwise":
        # Three different votes, so that nobody passes by always giving the same one.
        votes = dict(zip(questions, _random.sample(list(VOTES), len(questions)), strict=True))
        expected = {**votes}
        order = "Choose " + ", ".join(f"{v.title()} for {title_of(q)}" for q, v in votes.items())
    else:
        error = _random.choice(questions)
        expected = {question: [row + 1] if question == error else [] for question in questions}
        order = f"For picture {row + 1}, mark “{title_of(error)}” and nothing else"
    _random.choice(stories)[row if screen.aligned else 0] += (
        f" This is an attention check. {order}."
    )
    check = Check(passages=len(screen.pictures), batch=batch, expected=expected)
    return check, replace(screen, stories=stories, is_check=True)


def _warn_of_whole_stories(sequences: list[Sampled], systems: tuple[str, ...], kind: Kind) -> None:
    whose = "every system's" if kind == "pairwise" else "its"
    for system in systems:
        if ids := [s.sequence.id for s in sequences if not s.is_aligned(system)]:
            log.warning(
                f"warning: {system} lacks one passage per picture in {len(ids)} of "
                f"{len(sequences)} sequences, where {whose} story is shown whole: {listed(ids)}."
            )


def _warn_of_named_systems(wording: Wording, page: Path, systems: list[str]) -> None:
    """Warn if raters can read a system's name, or a word of it, as "Qwen" is of qwen3vl."""
    text = " ".join([page.stem, wording.title, wording.instructions, wording.consent])
    words = set(re.findall(r"[^\W\d_]{3,}", text.lower())) - _GENERIC_WORDS

    def is_named(system: str) -> bool:
        parts = re.findall(r"[^\W\d_]+", system.lower())
        opens_a_part = any(p.startswith(word) for p in parts for word in words if len(word) > 3)
        stands_whole = re.search(rf"\b{re.escape(system)}\b", text) is not None
        return stands_whole or opens_a_part or not words.isdisjoint(parts)

    if named := list(filter(is_named, systems)):
        log.warning("warning: your own text on the page names %s.", listed(named))


def _require_new(paths: list[Path]) -> None:
    if existing := [path for path in paths if os.path.lexists(path)]:
        raise InputError(
            f"{existing[0]}: exists already, and a study can't be made the same way twice.",
            "Name another --page. If nobody has rated this one, delete it and its key.",
        )


def _systems(files: dict[str, Path], design: Design) -> tuple[str, ...]:
    if design.human and HUMAN in files:
        raise InputError(
            f"{files[HUMAN]}: has the name that --human gives the data set's stories.",
            "Rename the file, or leave out --human.",
        )
    systems = (*files, HUMAN) if design.human else tuple(files)
    if design.kind == "pairwise" and len(systems) < 2:
        raise InputError("a pairwise study needs two systems.", "Give another file, or --human.")
    return systems
