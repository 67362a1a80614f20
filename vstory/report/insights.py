"""What went on inside a model on one test sequence, for the report page."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from vstory.core.files import require_version, write_json_lines
from vstory.core.reading import read_json

VERSION = 1


@dataclass(frozen=True)
class Insight:
    sequence: str
    similarities: list[list[float]] = field(default_factory=list)  # S [images, persons]
    persons: list[tuple[int, list[float]]] = field(default_factory=list)  # each one's image and box
    attention: list[list[tuple[str, list[float]]]] = field(default_factory=list)  # by passage


def write_insight(path: Path, insight: Insight | None) -> None:
    write_json_lines(path, [{"version": VERSION, "insight": insight and asdict(insight)}])


def read_insight(path: Path) -> Insight | None:
    document = read_json(path)
    require_version(path, document.get("version"), VERSION)
    return document["insight"] and Insight(**document["insight"])
