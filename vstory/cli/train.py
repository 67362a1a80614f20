"""vstory train"""

from typing import Annotated

import typer


def train(
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Trainings at a time. By default, one per GPU or Ray worker."),
    ] = None,
) -> None:
    """Run the trainings that are out of date side by side. `dvc repro` then does the rest."""
    from vstory.experiment.side_by_side import train_side_by_side

    train_side_by_side(jobs)
