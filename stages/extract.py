"""Fill the feature stores of one stage: python -m stages.extract STAGE, such as encode@global."""

import sys

from vstory.core import paths
from vstory.core.errors import InputError, suggest
from vstory.core.reading import read_json
from vstory.features.cache import FeatureCache
from vstory.pipeline.entry import stage

with stage() as params:
    wanted, fingerprint = sys.argv[1], paths.fingerprint(sys.argv[1])
    cache = FeatureCache(params, str(fingerprint.exists() and read_json(fingerprint)["files"]))
    if wanted not in (known := sorted({kind.stage for kind in cache.table.values()})):
        raise InputError(f"the stage '{wanted}' fills no store.", suggest(wanted, known))
    for name, kind in cache.table.items():
        if kind.stage == wanted:
            cache.fill(name)
