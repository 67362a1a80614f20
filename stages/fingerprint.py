"""Check params.yaml, and write each stage's fingerprint."""

from pathlib import Path

from vstory.core.errors import command_line
from vstory.pipeline.scaffold import require_pinned_library

with command_line():
    require_pinned_library(Path())  # first, since another version may lack the imports below
    from vstory.core import paths
    from vstory.core.params import Params
    from vstory.pipeline.fingerprinting import write_fingerprints

    write_fingerprints(Params.load(paths.PARAMS))
