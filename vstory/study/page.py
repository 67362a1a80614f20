"""The rating page. It is given no system's name, no id of the data set and no seed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from tqdm import tqdm

from vstory.core.images import decode
from vstory.report.embedding import json_in_script, picture_url, template
from vstory.study.formats import QUESTIONS, VERSION, Kind
from vstory.study.sampling import Portrait

_LONGEST_EDGE, _PORTRAIT_EDGE, _QUALITY = 800, 320, 75
_MEANINGS = {
    "relevance": "Which story keeps closer to what the pictures show?",
    "coherence": "Which hangs together better, from part to part?",
    "expressiveness": "Which is told in richer, livelier language?",
    "too_few": "A character is in the picture, but goes unmentioned.",
    "too_many": "The text mentions a character who is not there.",
    "wrong": "The number of characters is right, but a name or pronoun points to the wrong one.",
}
_TITLES = {"pairwise": "Which story is better?", "errors": "Who does the story mention?"}


@dataclass(frozen=True)
class Screen:
    pictures: list[Path]
    cast: list[Portrait]
    stories: list[list[str]]  # their passages
    aligned: bool  # each passage goes with one picture
    is_check: bool = False


@dataclass(frozen=True)
class Wording:
    """The researcher's own texts. All are shown as plain text."""

    title: str = ""
    instructions: str = ""
    consent: str = ""
    completion_code: str = ""


def title_of(question: str) -> str:
    return question.replace("_", " ").capitalize()


def rating_page(
    study: str, batch: int, kind: Kind, screens: Mapping[str, Screen], wording: Wording
) -> str:
    """One batch's page. `screens` are keyed by their number in the study."""
    edges = {c.file: _PORTRAIT_EDGE for s in screens.values() for c in s.cast if c.file}
    edges |= {file: _LONGEST_EDGE for screen in screens.values() for file in screen.pictures}
    index_of = {file: index for index, file in enumerate(edges)}
    questions = [
        {"name": name, "title": title_of(name), "meaning": _MEANINGS[name]}
        for name in QUESTIONS[kind]
    ]
    items = [
        {
            "id": number,
            "pictures": [index_of[file] for file in screen.pictures],
            "cast": [{"name": c.name, "picture": index_of[c.file]} for c in screen.cast if c.file],
            "stories": screen.stories,
            "aligned": screen.aligned,
        }
        for number, screen in screens.items()
    ]
    pictures = [  # the sample has held them to the limit
        picture_url(decode(file.read_bytes(), max_megapixels=math.inf), edge, _QUALITY)
        for file, edge in tqdm(edges.items(), "embed pictures", disable=None, leave=False)
    ]
    content = {"version": VERSION, "id": study, "batch": batch, "questions": questions}
    return template("study/assets", "page.html").render(
        asdict(wording),
        title=wording.title or _TITLES[kind],
        kind=kind,
        questions=questions,
        has_checks=any(screen.is_check for screen in screens.values()),
        count=len(screens),
        content=json_in_script(content | {"items": items, "pictures": pictures}),
    )
