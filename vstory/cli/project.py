"""The commands that work on a project: init, use, doctor, rehearse, train and diff."""

import json
import logging
import shlex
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
    from vstory.pipeline.scaffold import create_project, upgrade_project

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


def use(
    preset: Annotated[
        str | None,
        typer.Argument(
            help="sample, sample-all, sample-paper, folder, vwp-small, vist-small, vwp-paper, "
            "vist-paper or vist-full. Without one, your settings stay."
        ),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The data set's folder.")] = None,
    add: Annotated[
        str, typer.Option(metavar="RUNS", help="Built-in runs to add, such as cast,vlm.")
    ] = "",
    reset: Annotated[bool, typer.Option("--reset", help="Drop your edits of params.yaml.")] = False,
) -> None:
    """Write a preset into params.yaml, with your edits kept, and turn on the stages it needs."""
    from vstory.core import paths
    from vstory.core.files import locked
    from vstory.core.params import Params
    from vstory.pipeline.outputs import clear_stale_outputs
    from vstory.pipeline.presets import use_preset

    use_preset(paths.PARAMS, preset, data, add.replace(",", " ").split(), reset)
    with locked(paths.SCRATCH / "params"):  # another `vstory use` may have come between
        clear_stale_outputs(Params.load(paths.PARAMS))
    log.info("Wrote %s. Next: dvc repro", paths.PARAMS)


def doctor(
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="Stop the checks after this long.")
    ] = 55,
) -> None:
    """Try what the current params will need, and name the cure for what fails."""
    from vstory.core.params import Params
    from vstory.pipeline.doctor import MACHINE_CHECKS, PROJECT_CHECKS, run_checks
    from vstory.pipeline.validation import validate

    if (file := Path("params.yaml")).exists():
        checks, params = MACHINE_CHECKS | PROJECT_CHECKS, Params.load(file)
        validate(params)
    else:
        log.info("There is no params.yaml here, so no weights or face pack are tried.")
        checks, params = MACHINE_CHECKS, Params({})
    has_failed = False
    for finding in run_checks(checks, params, timeout):
        print(finding, flush=True)
        has_failed |= finding.status == "failed"
    raise typer.Exit(int(has_failed))


def rehearse(
    preset: Annotated[
        str | None, typer.Argument(help="vwp-paper or vist-paper. Without one, both.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Run the papers' stages on random weights, and estimate the full run's hours here."""
    from vstory.core.errors import InputError, SettingError, suggest
    from vstory.core.params import validated
    from vstory.core.settings import RuntimeSettings

    presets = ["vwp-paper", "vist-paper"]
    if preset and preset not in presets:
        raise InputError(f"there is no paper preset '{preset}'.", suggest(preset, presets))
    if missing := [name for name in ("dvc", "torch", "timm") if not find_spec(name)]:
        cure = "In vstory's source, run `pip install '.[mmdet]'`."
        raise InputError(f"a rehearsal needs {missing[0]}, which is not installed.", cure)
    try:
        runtime = validated({"device": device}, RuntimeSettings, "runtime")
        from vstory.pipeline.rehearsal import rehearse_at_full_size

        for table in rehearse_at_full_size([preset] if preset else presets, runtime):
            print(table, flush=True)
    except SettingError as error:  # there is no params.yaml to mend
        place = "--device" if error.setting == "runtime.device" else error.setting
        cure = error.option_cure.replace("; docs/settings.md lists every key", "")
        raise InputError(f"{place}: {error.fault}", cure) from None


def train(
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Trainings at a time. By default, one per GPU or Ray worker."),
    ] = None,
    slurm: Annotated[
        str | None,
        typer.Option(
            metavar="OPTIONS",
            help="Submit a Slurm job per training, with these options of sbatch, and return.",
        ),
    ] = None,
) -> None:
    """Run the trainings that are out of date side by side. `dvc repro` then does the rest."""
    from vstory.pipeline.side_by_side import submit_to_slurm, train_side_by_side

    if slurm is None:
        return train_side_by_side(jobs)
    if jobs is not None:
        raise typer.BadParameter("Slurm decides how many jobs run at once.", param_hint="--jobs")
    try:
        options = shlex.split(slurm)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.", param_hint="--slurm") from None
    return submit_to_slurm(options)


def diff(
    a: Annotated[str, typer.Argument(help="A commit or an experiment.")] = "HEAD",
    b: Annotated[str, typer.Argument(help="Another one.")] = "workspace",
    as_json: Annotated[bool, typer.Option("--json", help="Print every metric, as JSON.")] = False,
) -> None:
    """Compare two revisions: the settings that differ, and the scores with a paired test."""
    from vstory.pipeline.diff import Revision, compare_runs, describe

    before, after = Revision.read(a), Revision.read(b)
    if as_json:
        print(json.dumps({"runs": compare_runs(before, after)}, indent=2))
    else:
        print(describe(before, after, (a, b)))
