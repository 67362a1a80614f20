"""The `vstory study` commands."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option, Typer

from vstory.core.errors import InputError, counted

if TYPE_CHECKING:
    from vstory.data.settings import CorpusSettings
    from vstory.study.formats import Key, Rater

log = logging.getLogger(__name__)

KeyFile = Annotated[Path, Argument(help="The study's NAME.key.json.")]
RatingFiles = Annotated[list[Path], Argument(help="The files that the raters saved.")]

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
    as_written: Annotated[
        bool,
        Option("--as-written", help="Fill no placeholder, and restore no capital or punctuation."),
    ] = False,
    batch_size: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Split the study into pages of at most N items."),
    ] = None,
    raters_per_item: Annotated[
        int | None,
        Option(metavar="K", min=1, help="The report says which batches have fewer than K raters."),
    ] = None,
    attention_checks: Annotated[
        int, Option(metavar="N", min=0, help="Add N to each page, at random places.")
    ] = 0,
    title: Annotated[str, Option(metavar="TEXT", help="The page's title.")] = "",
    instructions: Annotated[
        Path | None, Option(metavar="FILE", help="Plain text that replaces the opening words.")
    ] = None,
    consent: Annotated[
        Path | None, Option(metavar="FILE", help="Plain text that raters must agree to.")
    ] = None,
    completion_code: Annotated[
        str, Option(metavar="TEXT", help="Shown once a rater has finished and saved.")
    ] = "",
) -> None:
    """Make a blind, shuffled rating page that needs no other file, and its key."""
    from vstory.scoring.api import require_choice
    from vstory.study.formats import QUESTIONS, Kind
    from vstory.study.making import Design, make_study
    from vstory.study.page import Wording

    require_choice("kind", kind, tuple(QUESTIONS))
    design = Design(
        kind=cast(Kind, kind),
        sequences=sequences,
        seed=seed,
        human=human,
        as_written=as_written,
        batch_size=batch_size,
        raters_per_item=raters_per_item,
        attention_checks=attention_checks,
        wording=Wording(title, _text_of(instructions), _text_of(consent), completion_code),
    )
    made = make_study(predictions, _data_set(data), page, design)
    sampled = len({item.sequence for item in made.key.items.values()})
    print(
        f"{counted(len(made.key.items), 'item')}, from {counted(sampled, 'sequence')} "
        f"and {counted(len(made.key.systems), 'system')}."
    )
    raters = counted(raters_per_item, "rater") if raters_per_item else "raters"
    for path in made.pages:
        print(f"{f'Send to {raters}:':18} {path} ({path.stat().st_size / 1e6:.1f} MB)")
    print(
        f"Keep to yourself:  {made.key_file} (it can't be made again)\n"
        f"Read first:        {made.preview_file} (every change to the stories)\n"
        f"Next: vstory study report {made.key_file} RATINGS..."
    )


def _text_of(path: Path | None) -> str:
    from vstory.core.reading import read_text

    if path is None:
        return ""
    text = "\n".join(read_text(path).strip().splitlines())
    if not text or text.startswith(("%PDF", "{\\rtf")):
        raise InputError(f"{path}: holds no plain text.", "Save the text as a .txt file.")
    return text


def _data_set(data: Path | None) -> "CorpusSettings":
    """Where the data set is, and how it is read: as the project does, if it is the project's."""
    from vstory.core.params import Params
    from vstory.core.paths import PARAMS
    from vstory.data.settings import CorpusSettings

    if PARAMS.is_file():
        corpus = Params.load(PARAMS).read("corpus", CorpusSettings)
        if data is None or data.resolve() == Path(corpus.dir).resolve():
            return corpus
    if data is None:
        raise InputError(
            f"there is no {PARAMS} here to say where the pictures are.",
            "Give the data set's folder with --data DIR.",
        )
    return CorpusSettings(dir=str(data))


@study.command()
def report(
    key: KeyFile,
    ratings: RatingFiles,
    table: Annotated[str, Option("--format", help="text, markdown, csv or latex.")] = "text",
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    exclude_failed: Annotated[
        bool,
        Option(
            "--exclude-failed/--include-failed",
            help="What to do with raters who failed or skipped an attention check.",
        ),
    ] = True,
) -> None:
    """Give win rates or error counts, with a test, and the raters' agreement."""
    from vstory.scoring.api import require_choice
    from vstory.study.findings import find
    from vstory.study.printing import FORMATS, as_json_text

    require_choice("format", table, tuple(FORMATS))
    findings = find(*_read_study(key, ratings), exclude_failed)
    for note in findings.notes:
        log.warning("warning: %s", note)
    print((as_json_text if as_json else FORMATS[table])(findings), end="")


@study.command()
def export(key: KeyFile, ratings: RatingFiles) -> None:
    """Print a CSV with a row per answer, which names the systems."""
    from vstory.study.printing import answers_csv

    print(answers_csv(*_read_study(key, ratings)), end="")


def _read_study(key: Path, ratings: list[Path]) -> tuple["Key", list["Rater"]]:
    from vstory.study.formats import read_key, read_raters

    opened = read_key(key)
    # `*.json` takes in the key too.
    files = [path for path in ratings if not (path.exists() and path.samefile(key))]
    return opened, read_raters(files, opened)
