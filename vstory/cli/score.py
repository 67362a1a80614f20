"""vstory score"""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vstory.core.errors import InputError

log = logging.getLogger(__name__)


def score(
    predictions: Annotated[list[Path], Argument(help="One file per system.")],
    references: Annotated[
        Path, Option(metavar="FILE|DIR", help="A data set's folder also gives labels, and so CM.")
    ],
    protocol: Annotated[str, Option(help="vist or coco.")] = "vist",
    metrics: Annotated[
        str | None,
        Option(
            help="Any in docs/scoring.md, all, or your own as module:Class.",
            show_default="bleu,meteor,rouge_l,cider,cm",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="METRIC.KEY=VALUE", help="A metric's setting, such as its model."),
    ] = None,
    imported: Annotated[
        list[Path] | None,
        Option("--scores", metavar="FILE", help="A table of scores per story from elsewhere."),
    ] = None,
    id_field: Annotated[
        str | None, Option(metavar="F", help="The field with the id. a.b goes into nested JSON.")
    ] = None,
    text_field: Annotated[str | None, Option(metavar="F", help="The field with the story.")] = None,
    reference_field: Annotated[
        str | None, Option(metavar="F", help="The references' field with their stories.")
    ] = None,
    clean: Annotated[
        bool, Option("--clean", help="Remove reasoning, Markdown and labels from raw answers.")
    ] = False,
    controls: Annotated[
        bool, Option("--controls", help="Add a human row, and rows blind to the pictures.")
    ] = False,
    group: Annotated[
        str | None, Option(help="A data set's references by sequence, or by source (album, scene).")
    ] = None,
    normalise: Annotated[
        bool | None,
        Option(
            "--normalise/--no-normalise",
            "--normalize/--no-normalize",
            help="Lower-case and tokenise both sides.",
            show_default="if any text needs it",
        ),
    ] = None,
    names: Annotated[bool, Option("--names", help="VWP's references with real names.")] = False,
    subset: Annotated[bool, Option("--subset", help="Score only the ids that all have.")] = False,
    chains: Annotated[
        Path | None, Option(metavar="FILE", help="Coreference chains for CM, as JSON Lines.")
    ] = None,
    tracks: Annotated[
        Path | None, Option(metavar="FILE", help="The tracker's appearances.json, for cm_tracked.")
    ] = None,
    people: Annotated[str, Option(help="Whose mentions CM counts: all, or listed.")] = "all",
    plurals: Annotated[bool, Option(help='Whether "they" mentions each of them, in CM.')] = True,
    on_bad_story: Annotated[
        str, Option(help="If passages and images differ in number: fail, or skip it in CM.")
    ] = "fail",
    train: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="Training stories, for copied and --controls.")
    ] = None,
    seeds: Annotated[bool, Option("--seeds", help="Files RUN-0, RUN-1... are one run.")] = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% bootstrap intervals.")] = False,
    baseline: Annotated[
        str | None, Option(metavar="SYSTEM", help="Test every other system against this one.")
    ] = None,
    holm: Annotated[bool, Option("--holm", help="Correct those tests by Holm's method.")] = False,
    all_pairs: Annotated[
        bool, Option("--all-pairs", help="Test every pair of systems, with Holm's correction.")
    ] = False,
    resamples: Annotated[int, Option(min=100, help="Of the bootstrap and the tests.")] = 2000,
    per_story: Annotated[
        Path | None, Option(metavar="FILE", help="Write each story's scores, as JSON Lines.")
    ] = None,
    table: Annotated[str, Option("--format", help="text, markdown, csv or latex.")] = "text",
    columns: Annotated[
        str | None, Option(metavar="A,B", help="The table's columns, such as bleu_4,meteor.")
    ] = None,
    rows: Annotated[str | None, Option(metavar="A,B", help="The table's rows.")] = None,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="What the table calls a row or column.")
    ] = None,
    caption: Annotated[
        str | None, Option(help="Makes the LaTeX a whole float, with the notes in its caption.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score anyone's stories, with a signature that says how."""
    from vstory.core.files import write_json_lines
    from vstory.scoring import api, significance, tables
    from vstory.scoring.controls import control_tests, wrong_images_row

    api.require_choice("format", table, tuple(tables.FORMATS))
    files, labels = api.name_systems(predictions), _assignments("rename", "OLD=NEW", rename)
    runs: dict[str, list[str]] = {}
    for system in files:
        runs.setdefault(re.sub(r"-\d+$", "", system) if seeds else system, []).append(system)
    if baseline is not None:
        api.require_choice("baseline", baseline, tuple(runs))
    elif holm and not all_pairs:
        raise InputError("--holm: there are no tests to correct.", "Add --baseline or --all-pairs.")
    pairs = [(run, baseline) for run in runs if baseline and run != baseline]
    if all_pairs:
        pairs += [pair for pair in combinations(runs, 2) if baseline not in pair]
    given = (*predictions, references, chains, train, tracks, *(imported or ()))
    inputs = [path for path in given if path and path.exists()]
    if per_story and per_story.exists() and any(map(per_story.samefile, inputs)):
        raise InputError(f"--per-story: {per_story} is one of the inputs.", "Name a new file.")
    if per_story and per_story.is_dir():
        raise InputError(f"--per-story: {per_story} is a folder.", "Name a file.")
    scores = api.score(
        files,
        references,
        protocol=protocol,
        metrics=metrics,
        group=group,
        normalise=normalise,
        subset=subset,
        names=names,
        chains=chains,
        people=people,
        plurals=plurals,
        on_bad_story=on_bad_story,
        train=train,
        tracks=tracks,
        settings=_settings(settings),
        id_field=id_field,
        text_field=text_field,
        reference_field=reference_field,
        clean=clean,
        scores=imported or (),
        controls=controls,
    )
    for note in scores.notes:
        log.warning("warning: %s", note)
    if not any(scores.systems.values()):
        raise InputError("none of the metrics is defined here.", "See the warnings above.")
    if per_story:
        lines = (
            {"system": system, "id": story, **values}
            for system in files
            for story, values in scores.per_story(system).items()
        )
        write_json_lines(per_story, lines)

    others = {name: [name] for name in scores.statistics if name not in files}
    for run, systems in runs.items():
        if wrong := [name for name in map(wrong_images_row, systems) if others.pop(name, None)]:
            others[wrong_images_row(run)] = wrong
    needs_draws = intervals or seeds or pairs or controls
    fixed = [run for run in runs if runs[run] == [run]]  # one file, with no seed's number
    summary = scores.summary(runs | others, resamples if needs_draws else 1, fixed)
    if holm or all_pairs:
        tests = summary.compare_pairs(pairs)
    else:
        tests = {pair: summary.compare(*pair) for pair in pairs}
    against_controls = control_tests(summary, runs if controls else ())
    headings = summary.headings_of(runs)
    notes = summary.scarcity_notes(runs, headings) if needs_draws else []

    if as_json:
        for note in filter(None, [scores.leak, *notes]):
            log.warning("warning: %s", note)
        values = {row: {m: e.value for m, e in es.items()} for row, es in summary.estimates.items()}
        result = {"signature": scores.signature, "systems": values}
        if intervals or seeds:
            result["estimates"] = significance.as_json(summary.estimates)
        for (run, other), gaps in tests.items():
            against_controls.setdefault(run, {})[other] = gaps
        if baseline or against_controls:
            result["tests"] = significance.as_json(against_controls)
        print(json.dumps(result, indent=2, allow_nan=False))
        return

    for name in labels:
        api.require_choice("rename", name, (*summary.estimates, *headings))
    scored_rows = {row: es for row, es in summary.estimates.items() if es or row in runs}
    shown = tables.Table(
        headings={m: labels.get(m, h) for m, h in _chosen("columns", columns, headings).items()},
        rows=_chosen("rows", rows, scored_rows),
        signature=scores.signature,
        notes=notes,
        intervals=intervals,
        metrics=scores.columns,
        ranked=list(runs),
        labels=labels,
        caption=caption,
        leak=scores.leak,
    )
    if tests:
        shown = tables.starred(shown, tests, baseline)
    shown = tables.explained(shown, summary, against_controls, protocol)
    if tests and all_pairs:
        shown = replace(shown, pairs=tables.pair_cells(shown, tests))
    print(tables.FORMATS[table](shown), end="")


def _chosen(option: str, names: str | None, available: Mapping[str, Any]) -> dict[str, Any]:
    from vstory.scoring.api import require_choice

    chosen = [name.strip() for name in names.split(",")] if names else list(available)
    for name in chosen:
        require_choice(option, name, tuple(available))
    return {name: available[name] for name in chosen}


def _assignments(option: str, shape: str, given: list[str] | None) -> dict[str, str]:
    assignments = {}
    for text in given or ():
        key, sign, value = text.partition("=")
        if not sign:
            raise InputError(f"--{option}: '{text}' has no =.", f"Write it as {shape}.")
        assignments[key.strip()] = " ".join(value.split())
    return assignments


def _settings(given: list[str] | None) -> dict[str, dict[str, Any]]:
    """{metric: {key: value}}. A value is JSON, such as 4 or true, or else a text."""
    settings: dict[str, dict[str, Any]] = {}
    for path, text in _assignments("set", "METRIC.KEY=VALUE", given).items():
        metric, _, key = path.rpartition(".")
        if not metric:
            raise InputError(f"--set: '{path}' names no metric.", "Write it as METRIC.KEY=VALUE.")
        try:
            settings.setdefault(metric, {})[key] = json.loads(text)
        except ValueError:
            settings.setdefault(metric, {})[key] = text
    return settings
