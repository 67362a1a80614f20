"""vstory use"""

import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def use(
    preset: Annotated[
        str | None,
        typer.Argument(
            help="sample, sample-all, sample-long, sample-vcl, sample-paper, vwp-small, "
            "vist-small, vwp-paper, vist-paper, vist-full or folder. Without one, your settings "
            "stay."
        ),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The data set's folder.")] = None,
    add: Annotated[
        str, typer.Option(metavar="RUNS", help="Built-in runs to add, such as cast,vlm.")
    ] = "",
) -> None:
    """Rewrite params.yaml for a preset, and graph.yaml for the stages that its runs need."""
    from vstory.core import paths
    from vstory.experiment.presets import use_preset
    from vstory.experiment.stale_outputs import clear_stale_outputs

    params = use_preset(paths.PARAMS, preset, data, add.replace(",", " ").split())
    clear_stale_outputs(params)
    log.info("Wrote %s. Next: dvc repro", paths.PARAMS)
