"""The rating page. It is given no system's name, no id of the data set and no seed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm import tqdm

from vstory.core.images import decode
from vstory.report.embedding import json_in_script, picture_url
from vstory.study.documents import VERSION
from vstory.study.questions import QUESTIONS, TITLES, Kind
from vstory.study.sampling import Portrait

_LONGEST_EDGE, _PORTRAIT_EDGE, _QUALITY = 800, 320, 75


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


def rating_page(
    study: str, batch: int, kind: Kind, screens: Mapping[str, Screen], wording: Wording
) -> str:
    """One batch's page. `screens` are keyed by their number in the study."""
    edges = {c.file: _PORTRAIT_EDGE for s in screens.values() for c in s.cast if c.file}
    edges |= {file: _LONGEST_EDGE for screen in screens.values() for file in screen.pictures}
    places = {file: place for place, file in enumerate(edges)}
    content = {
        "version": VERSION,
        "id": study,
        "batch": batch,
        "questions": [asdict(question) for question in QUESTIONS[kind]],
        "items": [
            {
                "id": number,
                "pictures": [places[file] for file in screen.pictures],
                "cast": [
                    {"name": c.name, "picture": places[c.file]} for c in screen.cast if c.file
                ],
                "stories": screen.stories,
                "aligned": screen.aligned,
            }
            for number, screen in screens.items()
        ],
        "pictures": [
            picture_url(decode(file.read_bytes()), edge, _QUALITY)
            for file, edge in tqdm(edges.items(), "embed pictures", disable=None, leave=False)
        ],
    }
    templates = Environment(
        loader=PackageLoader("vstory.study", "assets"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        asdict(wording),
        title=wording.title or TITLES[kind],
        kind=kind,
        questions=QUESTIONS[kind],
        has_checks=any(screen.is_check for screen in screens.values()),
        count=len(screens),
        content=json_in_script(content),
    )
