"""What other stages hand to the report page: panels of analyses, and insights into models."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from vstory.core.files import require_version, write_json, write_json_lines
from vstory.core.reading import read_json
from vstory.scoring.tables import escape_markdown, markdown_grid

VERSION = 1


@dataclass(frozen=True)
class Panel:
    """A titled table with notes: the same in its Markdown file and in the report."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    holds_figures: bool = False  # in all columns but the first, which are then set flush right
    figure: str | None = None  # a data: URL

    def as_markdown(self, level: str) -> str:
        table = markdown_grid(
            [self.header, *self.rows], 1 if self.holds_figures else len(self.header)
        )
        return "\n\n".join([f"{level} {self.title}", table, *map(escape_markdown, self.notes)])


def write_panels(path: Path, panels: list[Panel]) -> None:
    write_json(path, {"version": VERSION, "panels": list(map(asdict, panels))})


def read_panels(path: Path) -> list[Panel]:
    document = read_json(path)
    require_version(path, document.get("version"), VERSION)
    return [Panel(**panel) for panel in document["panels"]]


@dataclass(frozen=True)
class Insight:
    """What goes on inside a model for one test sequence."""

    sequence: str
    similarities: list[list[float]] = field(default_factory=list)  # S [images, persons]
    persons: list[tuple[int, list[float]]] = field(default_factory=list)  # each one's image and box
    attention: list[list[tuple[str, list[float]]]] = field(default_factory=list)  # by passage


def write_insight(path: Path, insight: Insight | None) -> None:
    write_json_lines(path, [{"version": VERSION, "insight": insight and asdict(insight)}])


def read_insight(path: Path) -> Insight | None:
    if not path.exists():  # the run is not trained
        return None
    document = read_json(path)
    require_version(path, document.get("version"), VERSION)
    return document["insight"] and Insight(**document["insight"])
