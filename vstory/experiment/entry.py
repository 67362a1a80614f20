"""How every stage starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from vstory.core import paths
from vstory.core.errors import command_line
from vstory.core.params import Params
from vstory.experiment.validation import check_models, validate


@contextmanager
def stage(before_long_work: bool = False) -> Iterator[Params]:
    """Validate all of params.yaml, so that a mistake stops whichever stage runs first."""
    with command_line():
        params = Params.load(paths.PARAMS)
        validate(params)
        if before_long_work:
            check_models(params)
        yield params
