"""Sharing an untrained run's stories between its seeds, which would all write the same."""

import json
import logging
from collections.abc import Callable
from typing import Any

from vstory.core import paths
from vstory.core.files import hash_file, hash_text, write_json
from vstory.core.reading import read_json
from vstory.models.bundle import ASSETS, WEIGHTS
from vstory.models.settings import DecodeSettings

log = logging.getLogger(__name__)

Lines = list[dict[str, Any]]


def written_once(
    run: str, seed: int, decode: DecodeSettings, reads_tracks: bool, write: Callable[[], Lines]
) -> Lines:
    """Another seed's stories, if its inputs were the same. A seed that asks again writes anew."""
    bundle = paths.bundle(run, seed)
    inputs = [paths.fingerprint("generate"), paths.plan(run), paths.test_plan(run)]
    inputs += [bundle / WEIGHTS, bundle / ASSETS, *sorted(paths.CORPUS.iterdir())]
    inputs += [paths.TRACKS] * reads_tracks
    hashes = [hash_file(path) for path in inputs if path.is_file()]
    key = hash_text(json.dumps([hashes, decode.model_dump()]))
    file = paths.SCRATCH / f"stories/{run}.json"
    kept = read_json(file) if file.is_file() else {}
    if kept.get("key") == key and seed not in kept["seeds"]:
        log.info("%s is not trained, so it takes the stories of seed %d.", run, kept["seeds"][0])
    else:
        kept = {"key": key, "seeds": [], "lines": write()}
    write_json(file, kept | {"seeds": [*kept["seeds"], seed]})
    return kept["lines"]
