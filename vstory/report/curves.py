"""Training curves: charts in SVG, and a table of their values."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vstory.core.reading import read_text

Rows = list[dict[str, str]]

# For lines on a light or a dark page.
_COLOURS = ("#2B8CD0", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#B8A900")
_INK = "#010203"  # stands for the page's text colour, which follows the theme
_STYLE = {
    "svg.hashsalt": "vstory",  # else its ids are random, and DVC sees a new page
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.alpha": 0.15,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_TITLES = {
    "xent": "cross-entropy",
    "meteor": "METEOR",
    "ranking": "ranking accuracy",
    "ranking_perfect": "ranking accuracy with perfect identities",
}
_RANKING_BY_CHANCE = 0.5


@dataclass(frozen=True)
class Curve:
    """One measure of one training, by step: a part of the loss, or a validation score."""

    run: str
    seed: int
    measure: str
    train: dict[int, float]
    val: dict[int, float]
    kept: int  # the step of the checkpoint that was kept
    last: int

    @property
    def title(self) -> str:
        return _TITLES.get(self.measure, self.measure)

    @property
    def is_ranking(self) -> bool:
        return self.measure.startswith("ranking")

    @property
    def hint(self) -> str:
        """How to read a measure that is no loss."""
        if self.is_ranking:
            return f"higher is better; chance is {_RANKING_BY_CHANCE}"
        return "higher is better" if self.measure == "meteor" else ""


@dataclass(frozen=True)
class Chart:
    title: str
    hint: str
    runs: list[str]
    svg: Markup


def read_curves(run: str, seed: int, steps: Path, validations: Path) -> list[Curve]:
    """A curve per measure, the cross-entropy first. A run that isn't trained has none."""
    rows, step_rows = _read(validations), _read(steps)
    if not rows:
        return []
    validated = {
        c.removeprefix("val_") for c in rows[0] if c.startswith("val_") and _column(rows, c)
    }
    # The total says nothing more where its parts are given.
    measures = sorted(validated - {"loss"}, key=lambda name: (name != "xent", name)) or ["loss"]
    last_phase = [row for row in rows if row["phase"] == rows[-1]["phase"]]
    kept, last = int(min(last_phase, key=_deciding_loss)["step"]), int(rows[-1]["step"])
    return [
        Curve(run, seed, m, _column(step_rows, f"train_{m}"), _column(rows, f"val_{m}"), kept, last)
        for m in measures
    ]


def _deciding_loss(row: dict[str, str]) -> float:
    """What picked the checkpoint. Validation has a METEOR only where that does."""
    if meteor := row.get("val_meteor"):
        return -float(meteor)
    return float(row.get("val_xent") or row["val_loss"])


def _read(path: Path) -> Rows:
    return list(csv.DictReader(io.StringIO(read_text(path)))) if path.exists() else []


def _column(rows: Rows, name: str) -> dict[int, float]:
    return {int(row["step"]): float(row[name]) for row in rows if row.get(name)}


def run_colours(curves: list[Curve]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(curve.run for curve in curves), cycle(_COLOURS)))


def draw_charts(curves: list[Curve]) -> list[Chart]:
    """Each measure that several runs have, overlaid; then each run's, on their own scales."""
    by_measure: dict[str, list[Curve]] = {}
    by_run: dict[str, list[Curve]] = {}
    for curve in curves:
        by_measure.setdefault(f"All runs: validation {curve.title}", []).append(curve)
        by_run.setdefault(f"{curve.run}: {curve.title}", []).append(curve)
    overlaid = {title: lines for title, lines in by_measure.items() if len(run_colours(lines)) > 1}
    colours = run_colours(curves)
    return [
        Chart(
            title, lines[0].hint, list(run_colours(lines)), _chart(lines, colours, title in by_run)
        )
        for title, lines in (overlaid | by_run).items()
    ]


def _chart(curves: list[Curve], colours: dict[str, str], in_detail: bool) -> Markup:
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 2.7), layout="constrained")
        axes = figure.subplots()
        for curve in curves:
            _plot(axes, curve, colours[curve.run], in_detail)
        if in_detail:
            _label(axes, curves[0])
        if curves[0].is_ranking:
            axes.axhline(_RANKING_BY_CHANCE, color=_INK, linestyle=":", linewidth=1)
        axes.set(xlabel="step", xlim=(0, 1.08 * max(curve.last for curve in curves)))
        axes.set_ylim(_limits(curves, in_detail))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        file = io.StringIO()
        figure.savefig(file, format="svg", transparent=True, metadata=_NO_METADATA)
    svg = re.sub("<style.*?</style>", "", file.getvalue())  # it would apply to the whole page
    return Markup(svg[svg.index("<svg") :].replace(_INK, "currentColor"))


def _plot(axes: Axes, curve: Curve, colour: str, in_detail: bool) -> None:
    if in_detail:
        axes.plot(list(curve.train), list(curve.train.values()), color=colour, lw=1, alpha=0.55)
    axes.plot(list(curve.val), list(curve.val.values()), "o-", color=colour, lw=1.8, ms=3.5)
    if curve.kept in curve.val:
        axes.plot(curve.kept, curve.val[curve.kept], "*", color=colour, ms=13, mec=_INK, zorder=3)


def _label(axes: Axes, curve: Curve) -> None:
    for step in sorted({min(curve.val), curve.kept} & curve.val.keys()):
        point = step, curve.val[step]
        axes.annotate(f"{point[1]:.3f}", point, (0, 9), textcoords="offset points", ha="center")


def _limits(curves: list[Curve], in_detail: bool) -> tuple[float, float]:
    """The range of the y axis. It leaves out the first training steps, which are far higher."""
    values = [value for curve in curves for value in curve.val.values()]
    if in_detail:
        start = min(*curves[0].val, curves[0].last / 2)
        values += [value for c in curves for step, value in c.train.items() if step >= start]
    if curves[0].is_ranking:
        values.append(_RANKING_BY_CHANCE)
    low, high = min(values), max(values)
    span = high - low or abs(high) or 1
    return low - 0.1 * span, high + 0.2 * span
