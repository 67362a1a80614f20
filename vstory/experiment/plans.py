"""A run's plan: its settings, and hashes of all that it reads.

DVC can't make a stage depend on a list that differs by run. Training depends on this one file
instead, which changes only when something of this run does.
"""

from pathlib import Path

from pydantic import BaseModel

from vstory.core import paths
from vstory.core.files import hash_file, write_json
from vstory.core.fingerprints import imported_files
from vstory.core.reading import read_json
from vstory.corpus.stored import IMAGES, SEQUENCES, STORIES
from vstory.models.settings import Recipe
from vstory.store.reader import Store


class Plan(BaseModel):
    recipe: Recipe
    corpus: dict[str, str]
    stores: dict[str, str]
    code: dict[str, str]

    @classmethod
    def make(cls, recipe: Recipe) -> "Plan":
        code = imported_files(recipe.run.storyteller.partition(":")[0])
        return cls(
            recipe=recipe,
            corpus={name: hash_file(paths.CORPUS / name) for name in (IMAGES, SEQUENCES, STORIES)},
            stores={name: Store(paths.store(name)).digest for name in recipe.run.stores},
            code={module: hash_file(file) for module, file in code.items()},
        )

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return cls.model_validate(read_json(path))

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))

    def open_stores(self) -> dict[str, Store]:
        return {name: Store(paths.store(name)) for name in self.stores}
