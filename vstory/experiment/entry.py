"""How every stage starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.errors import command_line
from vstory.core.params import Params


@contextmanager
def stage() -> Iterator[Params]:
    """Give the params, which the first stage has checked, and show errors as one message."""
    with command_line():
        yield Params.load(paths.PARAMS)


def read_graph() -> dict[str, Any]:
    """The optional stages that are on."""
    return Params.load(paths.GRAPH).read("graph", dict[str, Any])


def tracks_if_made() -> Path | None:
    """By the graph, since a stage that is off leaves its old output behind."""
    return paths.TRACKS if read_graph()["track"] else None
