"""Writing the papers' analyses: BERT-hLSTMs' Tables 2 and 3 and Figure 4, and VCL's Table 4."""

import io
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

from vstory.core.errors import counted
from vstory.core.files import atomic, write_json, write_text
from vstory.data.records import SYNTHETIC
from vstory.report.embedding import data_url
from vstory.report.panels import Panel
from vstory.scoring.tables import escape_markdown

VERSION = 1
DATA, PAGE, FIGURE = "analyses.json", "analyses.md", "word_probabilities.png"

_MOST_DRAWN = 120  # words of a story: more can't be read along one axis
_INCHES_PER_WORD = 0.17


@dataclass(frozen=True)
class Neighbour:
    text: str
    cosine: float


@dataclass(frozen=True)
class Nearest:
    query: str
    neighbours: list[Neighbour]


@dataclass(frozen=True)
class Word:
    text: str
    probability: float


@dataclass(frozen=True)
class Beam:
    size: int
    mean_probability: float  # of a word, over all the analysed sequences
    story: list[list[Word]]  # the first sequence's, by passage


@dataclass(frozen=True)
class Analyses:
    run: str
    seed: int
    sentences: list[Nearest]  # none of either for a model with no sentence level
    words: list[Nearest]
    sequences: list[str]  # those that the beams wrote about
    beams: list[Beam]


def write_analyses(folder: Path, analyses: Analyses) -> list[Panel]:
    """Write three files into the folder, and return the same content for the report page."""
    figure = io.BytesIO()
    draw_beams(analyses.beams).savefig(figure, format="png", dpi=120)
    title = f"{analyses.run}, seed {analyses.seed}"
    *nearest, beams = _panels(analyses)
    parts = [
        f"# {escape_markdown(title)}",
        *(panel.as_markdown("##") for panel in (*nearest, beams)),
        f"![Each word's probability, by beam size]({FIGURE})",
    ]
    write_json(folder / DATA, {"version": VERSION, **asdict(analyses)})
    write_text(folder / PAGE, "\n\n".join(parts) + "\n")
    with atomic(folder / FIGURE) as path:
        path.write_bytes(figure.getvalue())
    panels = [*nearest, replace(beams, figure=data_url(figure.getvalue(), "image/png"))]
    return [replace(panel, title=f"{panel.title}: {title}") for panel in panels]


def _panels(analyses: Analyses) -> Iterator[Panel]:
    for kind, queries in (("sentences", analyses.sentences), ("words", analyses.words)):
        rows = [
            ["" if rank else nearest.query, neighbour.text, f"{neighbour.cosine:.3f}"]
            for nearest in queries
            for rank, neighbour in enumerate(nearest.neighbours)
        ]
        if queries:
            yield Panel(f"Nearest {kind}", ["query", "nearest", "cosine"], rows)
    stories = [
        [
            str(beam.size),
            f"{beam.mean_probability:.3f}",
            " / ".join(" ".join(word.text for word in passage) for passage in beam.story),
        ]
        for beam in analyses.beams
    ]
    note = (
        f"The mean is over the first {counted(len(analyses.sequences), 'test sequence')}. "
        f"The story is that of sequence {analyses.sequences[0]}."
    )
    yield Panel(
        "Word probabilities by beam size", ["beam", "mean probability", "story"], stories, [note]
    )


def draw_beams(beams: list[Beam]) -> Figure:
    """A panel per beam size, with a bar per word and a line between passages."""
    stories = [[word for passage in beam.story for word in passage] for beam in beams]
    width = min(max(map(len, stories)), _MOST_DRAWN)
    size = max(6, 1 + _INCHES_PER_WORD * width), 2.4 * len(beams)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(len(beams), squeeze=False)[:, 0]
    for panel, beam, story in zip(panels, beams, stories, strict=True):
        words = story[:width]
        panel.bar(range(len(words)), [word.probability for word in words])
        labels = [word.text for word in words]
        panel.set_xticks(range(len(words)), labels, rotation=90, fontsize=8, parse_math=False)
        for end in accumulate(map(len, beam.story[:-1])):
            panel.axvline(end - 0.5, color="grey", linestyle=":")
        cut = f": the first {width} of {len(story)} words" if len(story) > width else ""
        panel.set(
            title=f"beam {beam.size}{cut}", ylabel="probability", xlim=(-1, width), ylim=(0, 1)
        )
    return figure


# Table 4's Same, Diff and their difference, as printed.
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
    """Write the JSON file and a Markdown page beside it, and return the table for the report."""
    features = {
        name: {
            "model": separation.model,
            **{k: round(x, 4) for k, x in separation.figures().items() if x is not None},
            "same_pairs": separation.same_pairs,
            "diff_pairs": separation.diff_pairs,
        }
        for name, separation in probe.features.items()
    }
    write_json(path, {"version": VERSION, **asdict(probe), "features": features})
    rows = [
        [
            name,
            *("-" if x is None else f"{x:.2f}" for x in separation.figures().values()),
            *(str(separation.same_pairs), str(separation.diff_pairs)),
            *(f"{figure:.2f}" for figure in _PUBLISHED[name]),
        ]
        for name, separation in probe.features.items()
    ]
    panel = Panel("Character features", list(_HEADINGS), rows, _notes(probe), holds_figures=True)
    write_text(path.with_suffix(".md"), panel.as_markdown("#") + "\n")
    return panel


def _notes(probe: Probe) -> list[str]:
    models = dict.fromkeys(separation.model for separation in probe.features.values())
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
    return [" ".join(note.split()) for note in notes]  # a label's source may hold a line break
