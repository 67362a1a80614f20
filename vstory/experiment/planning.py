"""Making a run's plan from its fingerprint, the corpus and the stores."""

import hashlib
import json

from vstory.core import paths
from vstory.core.files import hash_file, hash_text, write_json
from vstory.core.fingerprints import remembered
from vstory.core.reading import read_json
from vstory.corpus.stored import Corpus
from vstory.experiment.plans import Plan
from vstory.models.settings import SEQUENCE_STORES, TEXT_STORES, Recipe
from vstory.store.keys import sequence_keys
from vstory.store.reader import Store


def write_plan(run: str) -> None:
    """Beside the plan goes a hash of each whole store, for the stages that read the test split."""
    fingerprint = paths.fingerprint(f"plan@{run}")
    recipe = Recipe.model_validate(read_json(fingerprint)["settings"])
    corpus, stories, sequences = Corpus.read(paths.CORPUS), [], []
    hashes, by_id = {i.id: i.hash for i in corpus.images}, {s.id: s for s in corpus.sequences}
    for story in (*corpus.stories_in("train"), *corpus.stories_in("val")):
        own = by_id[story.sequence]
        sequences.append([hashes[image] for image in own.images])
        stories.append([own.split, story.passages, [c.name for c in own.characters]])
    stores = {name: Store(paths.store(name)) for name in recipe.run.stores}
    plan = Plan(
        recipe=recipe,
        fingerprint=hash_file(fingerprint),
        stories=hash_text(json.dumps([sequences, stories])),
        stores={name: _hash_rows(name, store, sequences) for name, store in stores.items()},
    )
    write_json(paths.plan(run), plan.model_dump(mode="json"))
    write_json(paths.test_plan(run), {name: store.digest for name, store in stores.items()})


def _hash_rows(name: str, store: Store, sequences: list[list[str]]) -> str:
    if name in TEXT_STORES:  # these hold nothing of the test split
        return store.digest
    by_sequence = map(sequence_keys, sequences) if name in SEQUENCE_STORES else sequences
    keys = sorted({key for own in by_sequence for key in own})

    def read() -> str:
        digest = hashlib.sha256(store.provenance.model_dump_json(exclude={"settings"}).encode())
        for key in keys:
            for column in sorted(store.columns):
                digest.update(key.encode() + store.read(key, column).tobytes())
        return digest.hexdigest()

    return remembered(f"rows {store.digest} {keys}", read)
