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
from vstory.report.colours import RUNS

Rows = list[dict[str, str]]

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


@dataclass(frozen=True)
class Curve:
    """One part of the loss of one training, by step."""

    run: str
    seed: int
    part: str
    train: dict[int, float]
    val: dict[int, float]
    kept: int  # the step of the checkpoint that was kept
    last: int


@dataclass(frozen=True)
class Chart:
    title: str
    runs: list[str]
    svg: Markup


def read_curves(run: str, seed: int, steps: Path, validations: Path) -> list[Curve]:
    """A curve per part of the loss, the deciding one first. A run that isn't trained has none."""
    rows, close_rows = _read(validations), _read(steps)
    if not rows:
        return []
    parts = [name.removeprefix("val_") for name in rows[0] if name.startswith("val_")]
    parts = sorted(set(parts) - {"loss"}, key=lambda part: (part != "xent", part)) or ["loss"]
    last_phase = [row for row in rows if row["phase"] == rows[-1]["phase"]]
    kept = min(last_phase, key=_deciding_loss)
    ends = int(kept["step"]), int(rows[-1]["step"])
    return [
        Curve(run, seed, _TITLES.get(part, part), _column(close_rows, f"train_{part}"), val, *ends)
        for part in parts
        if (val := _column(rows, f"val_{part}"))
    ]


def _deciding_loss(row: dict[str, str]) -> float:
    """Validation has a METEOR only where that picks the checkpoint."""
    if meteor := row.get("val_meteor"):
        return -float(meteor)
    return float(row.get("val_xent") or row["val_loss"])


def _read(path: Path) -> Rows:
    return list(csv.DictReader(io.StringIO(read_text(path)))) if path.exists() else []


def _column(rows: Rows, name: str) -> dict[int, float]:
    return {int(row["step"]): float(row[name]) for row in rows if row.get(name)}


def run_colours(curves: list[Curve]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(curve.run for curve in curves), cycle(RUNS)))


def draw_charts(curves: list[Curve]) -> list[Chart]:
    """Each part that several runs have, overlaid; then each run's parts, on their own scales."""
    by_part: dict[str, list[Curve]] = {}
    by_run: dict[str, list[Curve]] = {}
    for curve in curves:
        by_part.setdefault(f"All runs: validation {curve.part}", []).append(curve)
        by_run.setdefault(f"{curve.run}: {curve.part}", []).append(curve)
    overlaid = {title: own for title, own in by_part.items() if len({c.run for c in own}) > 1}
    colours = run_colours(curves)
    return [
        Chart(title, list(run_colours(own)), _chart(own, colours, in_detail=title in by_run))
        for title, own in (overlaid | by_run).items()
    ]


def _chart(curves: list[Curve], colours: dict[str, str], in_detail: bool) -> Markup:
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 2.7), layout="constrained")
        axes = figure.subplots()
        for curve in curves:
            _plot(axes, curve, colours[curve.run], in_detail)
        if in_detail:
            _label(axes, curves[0])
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
        value = curve.val[step]
        axes.annotate(
            f"{value:.3f}", (step, value), (0, 9), textcoords="offset points", ha="center"
        )


def _limits(curves: list[Curve], in_detail: bool) -> tuple[float, float]:
    """Fit the validation losses, which the far higher first training steps would flatten."""
    values = [value for curve in curves for value in curve.val.values()]
    for curve in curves if in_detail else ():
        start = min(*curve.val, curve.last / 2)
        values += [value for step, value in curve.train.items() if step >= start]
    low, high = min(values), max(values)
    span = high - low or abs(high) or 1
    return low - 0.1 * span, high + 0.2 * span
