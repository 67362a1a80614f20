"""Training curves, as SVG."""

import csv
import io
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vstory.core.reading import read_text
from vstory.report.colours import CHARACTERS
from vstory.report.embedding import data_url

Curve = list[dict[str, str]]

_STYLE = {
    "svg.hashsalt": "vstory",  # else its ids are random, and DVC sees a new page
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_TITLES = {"xent": "cross-entropy"}


@dataclass(frozen=True)
class Training:
    steps: Curve  # the training losses, closely spaced
    validations: Curve


def read_curve(path: Path) -> Curve:
    return list(csv.DictReader(io.StringIO(read_text(path))))


def draw_training(seeds: list[Training]) -> str | None:
    """A colour per part of the loss, and a line per seed. None for a run that is not trained."""
    rows = [row for seed in seeds for row in seed.validations]
    names = {name.removeprefix("val_") for row in rows for name in row if name.startswith("val_")}
    if not rows:
        return None
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 2.7), layout="constrained")
        axes = figure.subplots()
        parts = sorted(names - {"loss"}, key=lambda name: (name != "xent", name)) or ["loss"]
        for part, colour in zip(parts, cycle(CHARACTERS[5::-2])):
            for place, seed in enumerate(seeds):
                label = None if place else _TITLES.get(part, part)
                _plot(axes, seed.steps, f"train_{part}", color=colour, linewidth=1.2, label=label)
                dots = {"marker": "o", "markersize": 5, "markeredgecolor": "white", "linestyle": ""}
                _plot(axes, seed.validations, f"val_{part}", color=colour, **dots)
        axes.set(xlabel="step", ylabel="loss", xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(axis="y", color="#e6e6e6")
        axes.legend(frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return data_url(file.getvalue(), "image/svg+xml")


def _plot(axes: Axes, curve: Curve, column: str, **style: object) -> None:
    rows = [row for row in curve if row.get(column)]
    axes.plot([int(r["step"]) for r in rows], [float(r[column]) for r in rows], **style)  # type: ignore[arg-type]
