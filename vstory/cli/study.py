"""vstory study"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from vstory.core.errors import InputError, counted

log = logging.getLogger(__name__)

study = Typer(
    help="Have people rate stories: make a blind rating page, and report on its ratings.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@study.command()
def new(
    predictions: Annotated[list[Path], Argument(help="One file per system.")],
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="The data set with the pictures. In a project: corpus.dir."),
    ] = None,
    kind: Annotated[
        str,
        Option(help="pairwise: choose between two stories. errors: mark referring expressions."),
    ] = "pairwise",
    sequences: Annotated[int, Option(metavar="N", min=1, help="How many to sample.")] = 50,
    seed: Annotated[
        int, Option(metavar="N", help="Picks the sample, but never the order or the sides.")
    ] = 0,
    human: Annotated[
        bool, Option("--human", help="Add the data set's own stories as a system.")
    ] = False,
    page: Annotated[
        Path, Option(metavar="FILE", help="The page to write. Its key goes in NAME.key.json.")
    ] = Path("study.html"),
) -> None:
    """Make a blind, shuffled rating page that needs no other file, and its key."""
    from vstory.study.key import key_path
    from vstory.study.making import make_study

    key = make_study(predictions, data or _project_data(), page, kind, sequences, seed, human)
    sampled = len({item.sequence for item in key.items.values()})
    print(
        f"{counted(len(key.items), 'item')}, from {counted(sampled, 'sequence')} "
        f"and {counted(len(key.systems), 'system')}.\n"
        f"Send to raters:    {page} ({page.stat().st_size / 1e6:.1f} MB)\n"
        f"Keep to yourself:  {key_path(page)} (it can't be made again)\n"
        f"Next: vstory study report {key_path(page)} RATINGS..."
    )


def _project_data() -> Path:
    from vstory.pipeline.params import Params
    from vstory.pipeline.paths import PARAMS

    if not PARAMS.is_file():
        raise InputError(
            f"there is no {PARAMS} here to say where the pictures are.",
            "Give the data set's folder with --data DIR.",
        )
    return Path(Params.load(PARAMS).read("corpus.dir", str))


@study.command()
def report(
    key: Annotated[Path, Argument(help="The study's NAME.key.json.")],
    ratings: Annotated[list[Path], Argument(help="One saved file per rater.")],
    table: Annotated[str, Option("--format", help="text, markdown, csv or latex.")] = "text",
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Give win rates or error counts, with a test, and the raters' agreement."""
    from vstory.metrics.options import require_choice
    from vstory.study.findings import find
    from vstory.study.key import read_key
    from vstory.study.printing import FORMATS, as_json_text
    from vstory.study.ratings import read_raters

    require_choice("format", table, tuple(FORMATS))
    opened = read_key(key)
    # `*.json` takes in the key too.
    files = [path for path in ratings if not (path.exists() and path.samefile(key))]
    findings = find(opened, read_raters(files, opened))
    for note in findings.notes:
        log.warning("warning: %s", note)
    print((as_json_text if as_json else FORMATS[table])(findings), end="")
