"""vstory score"""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
        str, Option(help="Any in docs/scoring.md, all, or your own as module:Class.")
    ] = "bleu,meteor,rouge_l,cider,cm",
    group: Annotated[
        str | None, Option(help="A data set's references by sequence, or by source (album, scene).")
    ] = None,
    normalise: Annotated[
        bool, Option("--normalise", "--normalize", help="Lower-case and tokenise both sides.")
    ] = False,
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
        Path | None, Option(metavar="FILE|DIR", help="Training stories, for the metric copied.")
    ] = None,
    seeds: Annotated[bool, Option("--seeds", help="Files RUN-0, RUN-1... are one run.")] = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% bootstrap intervals.")] = False,
    baseline: Annotated[
        str | None, Option(metavar="SYSTEM", help="Test every other system against this one.")
    ] = None,
    resamples: Annotated[int, Option(min=100, help="Of the bootstrap.")] = 2000,
    per_story: Annotated[
        Path | None, Option(metavar="FILE", help="Write each story's scores, as JSON Lines.")
    ] = None,
    table: Annotated[str, Option("--format", help="text, markdown, csv or latex.")] = "text",
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score anyone's stories, with a signature that says how."""
    from vstory.core.files import write_json_lines
    from vstory.metrics import api
    from vstory.metrics.options import require_choice
    from vstory.metrics.significance import as_json as plain
    from vstory.report.tables import FORMATS, Table

    require_choice("format", table, tuple(FORMATS))
    files = api.name_systems(predictions)
    rows: dict[str, list[str]] = {}
    for system in files:
        rows.setdefault(re.sub(r"-\d+$", "", system) if seeds else system, []).append(system)
    if baseline is not None:
        require_choice("baseline", baseline, tuple(rows))
    inputs = [p for p in (*predictions, references, chains, train, tracks) if p and p.exists()]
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
    )
    for note in scores.notes:
        log.warning("warning: %s", note)
    if not any(scores.systems.values()):
        raise InputError("none of the metrics is defined here.", "See the warnings above.")
    if per_story:
        stories = ((system, scores.per_story(system)) for system in files)
        lines = ({"system": s, "id": i, **v} for s, each in stories for i, v in each.items())
        write_json_lines(per_story, lines)
    summary = scores.summary(rows, resamples)
    tests = {row: summary.compare(row, baseline) for row in rows if baseline and row != baseline}
    if not as_json:
        notes = [f"p: a paired bootstrap against {baseline}."] if tests else []
        shown = Table(summary.headings, summary.estimates, scores.signature, notes, intervals)
        print(FORMATS[table](replace(shown, differences=tests, metrics=scores.columns)), end="")
        return
    values = {row: {m: e.value for m, e in es.items()} for row, es in summary.estimates.items()}
    result = {"signature": scores.signature, "systems": values}
    if intervals or seeds:
        result["estimates"] = plain(summary.estimates)
    if baseline:
        result["tests"] = plain({row: {baseline: test} for row, test in tests.items()})
    print(json.dumps(result, indent=2, allow_nan=False))
