"""The `vstory` command. Each subcommand imports what it needs itself, so that help is instant."""

import atexit
import gc

import typer

from vstory.cli.data import check, fetch, labels
from vstory.cli.pictures import cast, tell
from vstory.cli.project import diff, doctor, init, rehearse, train, use
from vstory.cli.score import score
from vstory.cli.study import study
from vstory.core.errors import command_line

app = typer.Typer(
    help="Visual storytelling: tell stories about pictures, set up experiments, and score them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (tell, cast, init, check, use, doctor, rehearse, train, diff, score):
    app.command()(command)
app.add_typer(fetch, name="fetch")
app.add_typer(labels, name="labels")
app.add_typer(study, name="study")


def main() -> None:
    # Large files and torch make a million objects, which each full collection would visit.
    gc.set_threshold(10_000, 10, 100)
    atexit.register(gc.freeze)
    with command_line():
        app()
