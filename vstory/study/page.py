"""The rating page. It is given no system's name, no id of the data set and no seed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm import tqdm

from vstory.core.images import decode
from vstory.report.embedding import json_in_script, picture_url
from vstory.study.documents import VERSION
from vstory.study.questions import QUESTIONS, Kind

_LONGEST_EDGE, _QUALITY = 800, 75


@dataclass(frozen=True)
class Screen:
    pictures: list[Path]
    stories: list[list[str]]
    aligned: bool  # each passage goes with one picture


def rating_page(study: str, kind: Kind, screens: Sequence[Screen]) -> str:
    files = dict.fromkeys(file for screen in screens for file in screen.pictures)
    places = {file: place for place, file in enumerate(files)}
    content = {
        "version": VERSION,
        "id": study,
        "questions": [asdict(question) for question in QUESTIONS[kind]],
        "items": [asdict(s) | {"pictures": [places[file] for file in s.pictures]} for s in screens],
        "pictures": [
            picture_url(decode(file.read_bytes()), _LONGEST_EDGE, _QUALITY)
            for file in tqdm(files, "embed pictures", disable=None)
        ],
    }
    templates = Environment(
        loader=PackageLoader("vstory.study", "assets"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        kind=kind, questions=QUESTIONS[kind], count=len(screens), content=json_in_script(content)
    )
