"""From prediction files to a study: its rating pages, its key and its preview."""

import logging
import math
import os
import re
import secrets
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from pathlib import Path

from vstory.core.errors import InputError, listed
from vstory.core.files import atomic, write_text
from vstory.metrics.api import name_systems
from vstory.study.attention import attention_check
from vstory.study.blinding import Shown, blind
from vstory.study.key import Check, Item, Key, write_key
from vstory.study.page import Screen, Wording, rating_page
from vstory.study.preview import preview
from vstory.study.questions import Kind
from vstory.study.sampling import HUMAN, Sampled, draw_sample
from vstory.study.shuffling import chance, shuffle

log = logging.getLogger(__name__)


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


def make_study(predictions: list[Path], data: Path, page: Path, design: Design) -> Study:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page: {page} does not end in .html.", "Name it like study.html.")
    key_file, preview_file = page.with_suffix(".key.json"), page.with_suffix(".preview.txt")
    _require_new([key_file, page])
    files = {name: Path(file) for name, file in name_systems(predictions).items()}
    systems = _systems(files, design.kind, design.human)
    sample = draw_sample(files, data, design.sequences, design.seed, design.human)
    stories = blind(sample, design.as_written)
    key, screens = _arrange(sample.sequences, stories, systems, design)
    _warn_of_whole_stories(sample.sequences, systems, design.kind)
    _warn_of_named_systems(design.wording, list(files))
    numbered = [page.with_stem(f"{page.stem}-{batch}") for batch in key.batches]
    pages = numbered if len(numbered) > 1 else [page]
    # The pages take their names last, so that there is never one without a key.
    with ExitStack() as stack:
        for batch, path in enumerate(pages, start=1):
            html = rating_page(key.study, batch, key.kind, screens[batch], design.wording)
            stack.enter_context(atomic(path)).write_text(html, encoding="utf-8")
        _require_new([key_file, *pages])  # another run may have finished meanwhile
        write_text(preview_file, preview(sample.sequences, stories))
        write_key(key_file, key)
    return Study(key, pages, key_file, preview_file)


def _arrange(
    sequences: list[Sampled],
    stories: list[dict[str, Shown]],
    systems: tuple[str, ...],
    design: Design,
) -> tuple[Key, dict[int, dict[str, Screen]]]:
    """The key, and each batch's screens by their number."""
    batches = _count_batches(len(sequences), len(systems), design)
    rows: dict[int, list[tuple[Item | Check, Screen]]] = {n + 1: [] for n in range(batches)}
    for place, shown in shuffle(systems, len(sequences), design.kind):
        # A sequence stays in one batch, so that a strict rater is strict with every system.
        sampled, batch = sequences[place], place % batches + 1
        screen = _screen(sampled, stories[place], shown, design.kind)
        item = Item(
            sequence=sampled.sequence.id,
            source=sampled.sequence.source,
            systems=shown,
            passages=len(screen.pictures) if screen.aligned or design.kind == "errors" else 1,
            batch=batch,
            aligned=screen.aligned,
        )
        rows[batch].append((item, screen))
    records: dict[str, Item | Check] = {}
    screens: dict[int, dict[str, Screen]] = {batch: {} for batch in rows}
    for batch, row in rows.items():
        for _, screen in chance.choices(row, k=design.attention_checks):
            row.insert(chance.randint(1, len(row)), attention_check(screen, design.kind, batch))
        for number, (record, screen) in enumerate(row, start=len(records) + 1):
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


def _screen(
    sampled: Sampled, stories: dict[str, Shown], shown: tuple[str, ...], kind: Kind
) -> Screen:
    texts = [stories[system].passages for system in shown]
    if kind == "errors":
        return Screen(sampled.pictures, sampled.cast, texts, sampled.is_aligned(shown[0]))
    # Stories that are compared share one layout, which would otherwise give a system away.
    if all(map(sampled.is_aligned, stories)):
        return Screen(sampled.pictures, [], texts, aligned=True)
    joined = [[" ".join(filter(None, passages))] for passages in texts]
    return Screen(sampled.pictures, [], joined, aligned=False)


def _warn_of_whole_stories(sequences: list[Sampled], systems: tuple[str, ...], kind: Kind) -> None:
    for system in systems:
        if ids := [s.sequence.id for s in sequences if not s.is_aligned(system)]:
            log.warning(
                "warning: %s lacks one passage per picture in %d of %d sequences, where %s shown "
                "whole: %s.",
                system,
                len(ids),
                len(sequences),
                "every system's story is" if kind == "pairwise" else "its story is",
                listed(ids),
            )


def _warn_of_named_systems(wording: Wording, systems: list[str]) -> None:
    text = " ".join(astuple(wording))
    if named := [name for name in systems if re.search(rf"\b{re.escape(name)}\b", text)]:
        log.warning("warning: your own text on the page names %s.", listed(named))


def _require_new(paths: list[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(
                f"{path}: exists already, and a study can't be made the same way twice.",
                "Name another --page. If nobody has rated this one, delete it and its key.",
            )


def _systems(files: dict[str, Path], kind: Kind, human: bool) -> tuple[str, ...]:
    if human and HUMAN in files:
        raise InputError(
            f"{files[HUMAN]}: has the name that --human gives the data set's stories.",
            "Rename the file, or leave out --human.",
        )
    systems = (*files, HUMAN) if human else tuple(files)
    if kind == "pairwise" and len(systems) < 2:
        raise InputError(
            "a pairwise study needs two systems.", "Give another file, or add --human."
        )
    return systems
