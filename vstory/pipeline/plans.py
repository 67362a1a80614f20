"""Making a run's plan from its fingerprint, the corpus and the stores."""

import hashlib
import json
from pathlib import Path

from pydantic import BaseModel

from vstory.core import paths
from vstory.core.files import hash_file, hash_text, write_json
from vstory.core.fingerprints import remembered
from vstory.core.reading import read_json
from vstory.data.records import Corpus
from vstory.features.store import Store, sequence_keys
from vstory.features.table import SEQUENCE_STORES, TEXT_STORES
from vstory.models.settings import Recipe
from vstory.pipeline.validation import loss_needs_tracks


class Plan(BaseModel):
    """All that a run's training depends on, so that nothing else retrains it."""

    recipe: Recipe
    fingerprint: str  # of its storyteller and its loss
    stories: str = ""  # of the train and val splits, like the stores' rows
    stores: dict[str, str] = {}
    tracks: str | None = None  # of the store `cast`, if its loss needs the tracks

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return cls.model_validate(read_json(path))

    def open_stores(self) -> dict[str, Store]:
        return {name: Store(paths.store(name)) for name in self.stores}


def write_plan(run: str) -> None:
    """Write the plan and, for the stages that read the test split, a hash of each whole store."""
    fingerprint = paths.fingerprint(f"plan@{run}")
    recipe = Recipe.model_validate(read_json(fingerprint)["settings"])
    corpus, stories, sequences = Corpus.read(paths.CORPUS), [], []
    hashes, by_id = {i.id: i.hash for i in corpus.images}, {s.id: s for s in corpus.sequences}
    for story in (*corpus.stories_in("train"), *corpus.stories_in("val")):
        sequence = by_id[story.sequence]
        sequences.append([hashes[image] for image in sequence.images])
        stories.append([sequence.split, story.passages, [c.name for c in sequence.characters]])
    stores = {name: Store(paths.store(name)) for name in recipe.run.stores}
    needs_tracks = loss_needs_tracks(run, recipe.run)
    plan = Plan(
        recipe=recipe,
        fingerprint=hash_file(fingerprint),
        stories=hash_text(json.dumps([sequences, stories])),
        stores={name: _hash_rows(name, store, sequences) for name, store in stores.items()},
        tracks=_hash_rows("cast", Store(paths.store("cast")), sequences) if needs_tracks else None,
    )
    write_json(paths.plan(run), plan.model_dump(mode="json"))
    write_json(paths.test_plan(run), {name: store.digest for name, store in stores.items()})


def _hash_rows(name: str, store: Store, sequences: list[list[str]]) -> str:
    if name in TEXT_STORES:  # these hold nothing of the test split
        return store.digest
    by_sequence = map(sequence_keys, sequences) if name in SEQUENCE_STORES else sequences
    keys = sorted({key for sequence in by_sequence for key in sequence})

    def read() -> str:
        digest = hashlib.sha256(store.provenance.model_dump_json(exclude={"settings"}).encode())
        for key in keys:
            for column in sorted(store.columns):
                digest.update(key.encode() + store.read(key, column).tobytes())
        return digest.hexdigest()

    return remembered(f"rows {store.digest} {keys}", read)
