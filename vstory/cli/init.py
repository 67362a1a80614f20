"""vstory init"""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if it is not there.")],
    upgrade: Annotated[
        bool,
        typer.Option("--upgrade", help="Move a project to the installed vstory. Your edits stay."),
    ] = False,
) -> None:
    """Write the DVC project into a folder of your own, where `dvc repro` then runs."""
    from vstory.project.scaffold import create_project, upgrade_project

    if upgrade:
        upgrade_project(folder)
    else:
        create_project(folder)
    if not str(folder.resolve()).isascii():
        log.warning(
            "warning: %s has a letter outside ASCII, and DVC's queue (`dvc exp run --queue`) fails "
            "in such a path. All else works. To use the queue, move the project.",
            folder.resolve(),
        )
    if not find_spec("dvc"):
        log.warning(
            "This environment has no DVC. Install vstory again with its extra: "
            "`pip install 'vstory[pipeline] @ URL'`, with the URL of its wheel or repository."
        )
