"""vstory doctor"""

import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def doctor(
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="Stop the checks after this long.")
    ] = 55,
) -> None:
    """Try what the current params will need, and name the cure for what fails."""
    from vstory.core.params import Params
    from vstory.doctor.needs import Needs
    from vstory.doctor.running import run_checks

    if (file := Path("params.yaml")).exists():
        needs = Needs.of(Params.load(file))
    else:
        log.info("There is no params.yaml here, so no weights or face pack are tried.")
        needs = Needs()
    has_failed = False
    for finding in run_checks(needs, timeout):
        print(finding, flush=True)
        has_failed |= finding.status == "failed"
    raise typer.Exit(int(has_failed))
