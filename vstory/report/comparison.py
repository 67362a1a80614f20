"""What a table says about its rows: which fail their controls, and which differ from which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from vstory.core.errors import counted
from vstory.metrics import controls
from vstory.metrics.ngram.protocols import PROTOCOLS
from vstory.metrics.significance import LEVEL, Difference, Pair, Summary
from vstory.report.tables import FLAG, MARK, STARS, Table, p_value, with_flags

Tests = dict[str, dict[str, dict[str, Difference]]]  # by row, the other row, and metric

_FAILURES = {
    controls.WRONG_IMAGES: ("w", "its own stories for the wrong images"),
    controls.CONSTANT: ("c", "the constant story"),
    controls.SHUFFLED: ("s", "shuffled human stories"),
    controls.EMPTY: ("e", "empty stories"),
    controls.STRANGERS: ("n", "a new stranger in every passage"),
}
_HUMAN = (
    "{} is one of the data set's own stories. Its text scores have one reference "
    "fewer than the systems', and cover only the sequences that have several."
)


def control_tests(summary: Summary, runs: Iterable[str]) -> Tests:
    """Each run against the controls that it should beat."""
    return {
        run: {
            control: summary.compare(run, control)
            for control in (controls.wrong_images_row(run), *controls.FLOORS)
            if control in summary.estimates
        }
        for run in runs
    }


def explained(table: Table, summary: Summary, tests: Tests, protocol: str) -> Table:
    """The table with the marks that `control_tests` call for, and a note on each kind of mark."""
    marked: dict[tuple[str, str], list[str]] = {}
    legend = {}
    for run, against in tests.items():
        for control, gaps in against.items():
            letter, meaning = _FAILURES.get(control, _FAILURES[controls.WRONG_IMAGES])
            for metric, gap in gaps.items():
                if summary.metrics[metric].must_beat_controls and not gap.is_gain:
                    marked.setdefault((run, metric), []).append(letter)
                    if run in table.rows and metric in table.headings:
                        legend[letter] = f"{letter}, {meaning}"
    flagged = _failing_metrics(summary, table.headings)
    failed = "; ".join(legend[letter] for letter, _ in _FAILURES.values() if letter in legend)
    notes = [f"{MARK} Does not beat a control at p < {LEVEL}: {failed}."] * bool(legend)
    notes += table.notes + [note for metric, note in flagged.items() if metric in table.headings]
    if "meteor" in table.headings:
        notes.append(f"METEOR is version 1.5 with {PROTOCOLS[protocol].meteor.variant}.")
    if table.rows.get(controls.HUMAN, {}).keys() & {"bleu_1", "meteor", "rouge_l", "cider"}:
        notes.append(_HUMAN.format(table.label(controls.HUMAN)))
    return replace(
        table,
        headings=with_flags(table.headings, flagged),
        notes=notes,
        marked={cell: "".join(letters) for cell, letters in marked.items()},
        flagged=list(flagged),
    )


def _failing_metrics(summary: Summary, headings: Mapping[str, str]) -> dict[str, str]:
    """A note for each metric on which the data set's own stories don't beat every control."""
    notes = {}
    for name, human in summary.estimates.get(controls.HUMAN, {}).items():
        metric = summary.metrics[name]
        sign = -1 if metric.lower_is_better else 1
        unbeaten = [
            f"{_FAILURES[floor][1]} ({found.value:.{metric.decimals}f})"
            for floor in controls.FLOORS
            if (found := summary.estimates.get(floor, {}).get(name))
            and sign * human.value <= sign * found.value
        ]
        if unbeaten and metric.must_beat_controls:
            notes[name] = (
                f"{FLAG} {headings.get(name, metric.heading)} fails its own controls on this "
                f"data: the data set's stories ({human.value:.{metric.decimals}f}) don't beat "
                f"{' or '.join(unbeaten)}."
            )
    return notes


def starred(
    table: Table, tests: Mapping[Pair, Mapping[str, Difference]], baseline: str | None
) -> Table:
    """The table with stars against the baseline, or else on a score that beats all others."""
    differences: dict[str, dict[str, Difference]] = {}
    if baseline is not None:
        differences = {row: dict(gaps) for (row, other), gaps in tests.items() if other == baseline}
        claim = f"Differs from {table.label(baseline)}"
    else:
        claim = "Beats every other system"
        for metric in table.headings:
            for row in table.best(metric):
                gaps = [t[metric] for pair, t in tests.items() if row in pair and metric in t]
                if gaps and all(gap.p_holm is not None for gap in gaps):
                    closest = max(gaps, key=lambda gap: gap.p_holm or 0)
                    differences.setdefault(row, {})[metric] = closest
    is_holm = any(gap.p_holm is not None for gaps in tests.values() for gap in gaps.values())
    levels = ", ".join(f"{'*' * n} p < {level}" for n, level in enumerate(STARS, start=1))
    how = f", with Holm's correction for {counted(len(tests), 'pair')}" * is_holm
    note = f"{claim}: {levels}, by paired approximate randomisation{how}."
    return replace(table, differences=differences, notes=[note, *table.notes])


def pair_cells(table: Table, tests: Mapping[Pair, Mapping[str, Difference]]) -> Sequence[list[str]]:
    """A line per pair: the first's score minus the second's, and the corrected p."""

    def cell(gap: Difference | None, metric: str) -> str:
        if gap is None:
            return "-"
        p = "" if gap.p_holm is None else f" ({p_value(gap.p_holm)})"
        return f"{gap.value:+.{table.decimals(metric)}f}{p}"

    return [
        ["system", "minus (p)", *table.headings.values()],
        *(
            [*map(table.label, pair), *(cell(gaps.get(m), m) for m in table.headings)]
            for pair, gaps in tests.items()
            if all(row in table.rows for row in pair)
        ),
    ]
