"""How every stage starts."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vstory.core import hub, paths
from vstory.core.errors import command_line
from vstory.core.files import write_text
from vstory.core.params import Params
from vstory.core.reading import read_json


@contextmanager
def stage() -> Iterator[Params]:
    """Give the params, which the first stage has checked, and show errors as one message."""
    with command_line():
        _stop_if_turned_off()
        use_recorded_commits()
        yield Params.load(paths.PARAMS)


def _stop_if_turned_off() -> None:
    """DVC still calls a stage that went off after it had read the graph, and wants its outputs."""
    fingerprint = paths.fingerprint(os.environ.get("DVC_STAGE", ""))
    if fingerprint.is_file() and (outputs := read_json(fingerprint).get("off")):
        for output in outputs:
            write_text(Path(output), "")
        sys.exit()


def use_recorded_commits() -> None:
    """Load each model on the hub at the commit that this project first used."""
    if paths.COMMITS.is_file():
        hub.use_commits(read_json(paths.COMMITS))


def read_graph() -> dict[str, Any]:
    """The optional stages that are on."""
    return Params.load(paths.GRAPH).read("graph", dict[str, Any])


def tracks_if_made() -> Path | None:
    return paths.TRACKS if read_graph()["track"] else None


def seeds_by_run(params: Params) -> dict[str, list[int]]:
    """The seeds in the names of each run's files. A run that is not trained has only the first."""
    seeds, untrained = params.read("seeds", list[int]), read_graph()["untrained"]
    runs = params.read("runs", dict[str, Any])
    return {run: seeds[:1] if run in untrained else seeds for run in runs}
