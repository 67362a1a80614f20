"""From prediction files to a rating page and its key."""

import os
import secrets
from pathlib import Path
from typing import cast

from vstory.core.errors import InputError
from vstory.core.files import atomic
from vstory.metrics.api import name_systems
from vstory.metrics.options import require_choice
from vstory.study.disguise import disguise, has_passage_per_picture
from vstory.study.key import Item, Key, key_path, write_key
from vstory.study.page import Screen, rating_page
from vstory.study.questions import QUESTIONS, Kind
from vstory.study.sampling import HUMAN, sample
from vstory.study.shuffling import shuffle


def make_study(
    predictions: list[Path], data: Path, page: Path, kind: str, size: int, seed: int, human: bool
) -> Key:
    require_choice("kind", kind, tuple(QUESTIONS))
    kind = cast(Kind, kind)
    _require_new(page)
    files = {name: Path(file) for name, file in name_systems(predictions).items()}
    systems = _systems(files, kind, human)
    chosen = sample(files, data, size, seed, human)
    stories = disguise(chosen, kind)
    items, screens = {}, []
    for number, (place, shown) in enumerate(shuffle(systems, len(chosen), kind), start=1):
        sampled, texts = chosen[place], [stories[place][system] for system in shown]
        screens.append(Screen(sampled.pictures, texts, has_passage_per_picture(sampled)))
        items[str(number)] = Item(
            sequence=sampled.sequence.id,
            source=sampled.sequence.source,
            systems=shown,
            passages=len(texts[0]),
        )
    key = Key(study=secrets.token_hex(6), kind=kind, seed=seed, systems=systems, items=items)
    # The page takes its name last, so that there is never one without a key.
    with atomic(page) as scratch:
        scratch.write_text(rating_page(key.study, kind, screens), encoding="utf-8")
        _require_new(page)  # another run may have finished meanwhile
        write_key(key_path(page), key)
    return key


def _require_new(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page: {page} does not end in .html.", "Name it like study.html.")
    for path in (key_path(page), page):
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
