"""The Visual Coherence Loss paper's Table 4 on disk, with the published figures beside it."""

from dataclasses import asdict, dataclass
from pathlib import Path

from vstory.core.errors import counted
from vstory.core.files import write_json, write_text
from vstory.corpus.records import SYNTHETIC
from vstory.report.panels import Panel

VERSION = 1

# Same, Diff and their difference, as printed.
_PUBLISHED = {
    "body": (79.00, 16.41, 62.59),
    "head_from_body": (74.95, 15.41, 59.54),
    "upper_from_body": (78.24, 16.44, 61.80),
    "face": (79.47, 17.85, 61.63),
    "head_from_face": (77.71, 15.84, 61.87),
    "upper_from_face": (78.29, 16.44, 61.84),
    "body_from_face": (77.66, 15.44, 62.22),
    "insightface": (67.73, 1.07, 66.65),
}
_HEADINGS = (
    *("feature", "Same", "Diff", "Δ", "same pairs", "different pairs"),
    *("published Same", "published Diff", "published Δ"),
)
_DECIMALS = 4


@dataclass(frozen=True)
class Separation:
    """Mean cosines, times 100. One with no pairs is None."""

    model: str
    same: float | None
    diff: float | None
    same_pairs: int
    diff_pairs: int

    def figures(self) -> dict[str, float | None]:
        gap = None if self.same is None or self.diff is None else self.same - self.diff
        return {"same": self.same, "diff": self.diff, "difference": gap}


@dataclass(frozen=True)
class Probe:
    labels: list[str]  # their sources
    sequences: int
    labelled_boxes: int  # that name a character
    matched_boxes: int
    min_iou: float
    features: dict[str, Separation]


def write_probe(path: Path, probe: Probe) -> Panel:
    """Write the JSON file and a Markdown page beside it, and give the same for the report page."""
    features = {
        name: {
            "model": each.model,
            **{k: round(x, _DECIMALS) for k, x in each.figures().items() if x is not None},
            "same_pairs": each.same_pairs,
            "diff_pairs": each.diff_pairs,
        }
        for name, each in probe.features.items()
    }
    write_json(path, {"version": VERSION, **asdict(probe), "features": features})
    rows = [
        [
            name,
            *("-" if figure is None else f"{figure:.2f}" for figure in each.figures().values()),
            *(str(each.same_pairs), str(each.diff_pairs)),
            *(f"{figure:.2f}" for figure in _PUBLISHED[name]),
        ]
        for name, each in probe.features.items()
    ]
    panel = Panel("Character features", list(_HEADINGS), rows, _notes(probe), holds_figures=True)
    write_text(path.with_suffix(".md"), panel.as_markdown("#") + "\n")
    return panel


def _notes(probe: Probe) -> list[str]:
    models = dict.fromkeys(each.model for each in probe.features.values())
    notes = [
        "Same is the mean cosine, times 100, between two boxes of one character in a sequence, and "
        "Diff between boxes of two characters. A person with no face is in no pair of a feature "
        "that needs one, so those rows rest on fewer pairs.",
        f"Labels: {', '.join(probe.labels) or 'none'}, on {counted(probe.sequences, 'sequence')} "
        f"of all splits. {probe.matched_boxes} of {probe.labelled_boxes} boxes that name a "
        f"character match a detected person (one to one, IoU from {probe.min_iou:g}). "
        f"Models: {', '.join(models)}.",
    ]
    if SYNTHETIC in probe.labels:
        notes.append("The data is synthetic: these figures say nothing about real pictures.")
    if not probe.labelled_boxes:
        notes.append("Nothing was measured: no label gives both a box and a character.")
    if "insightface" not in probe.features:
        notes.append("The insightface row needs faces.backend: insightface.")
    notes.append(
        "The published columns are from Hong et al., Visual Coherence Loss, Table 4, on labels "
        "that are not public. They are not results of this run, and don't compare with it directly."
    )
    return [" ".join(note.split()) for note in notes]
