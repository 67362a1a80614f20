"""An LSTM storyteller's analyses on disk: the BERT-hLSTMs paper's Tables 2 and 3, and Figure 4."""

import io
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

from vstory.core.errors import counted
from vstory.core.files import atomic, write_json, write_text
from vstory.report.embedding import data_url
from vstory.report.panels import Panel
from vstory.report.tables import escape_markdown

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


def write_analyses(target: Path, analyses: Analyses) -> list[Panel]:
    """Write the folder, and give the same for the report page."""
    figure = io.BytesIO()
    draw_beams(analyses.beams).savefig(figure, format="png", dpi=120)
    title = f"{analyses.run}, seed {analyses.seed}"
    *nearest, beams = _panels(analyses)
    parts = [
        f"# {escape_markdown(title)}",
        *(panel.as_markdown("##") for panel in (*nearest, beams)),
        f"![Each word's probability, by beam size]({FIGURE})",
    ]
    with atomic(target) as folder:
        write_json(folder / DATA, {"version": VERSION, **asdict(analyses)})
        write_text(folder / PAGE, "\n\n".join(parts) + "\n")
        (folder / FIGURE).write_bytes(figure.getvalue())
    panels = [*nearest, replace(beams, figure=data_url(figure.getvalue(), "image/png"))]
    return [replace(panel, title=f"{panel.title}: {title}") for panel in panels]


def _panels(analyses: Analyses) -> Iterator[Panel]:
    for kind, found in (("sentences", analyses.sentences), ("words", analyses.words)):
        rows = [
            ["" if rank else each.query, neighbour.text, f"{neighbour.cosine:.3f}"]
            for each in found
            for rank, neighbour in enumerate(each.neighbours)
        ]
        if found:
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
