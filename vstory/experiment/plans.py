"""A run's plan: its settings, and hashes of all that its training reads.

DVC can't make a stage depend on a list that differs by run. Training depends on this one file
instead, which changes only when something of this run does.
"""

from pathlib import Path

from pydantic import BaseModel

from vstory.core import paths
from vstory.core.reading import read_json
from vstory.models.settings import Recipe
from vstory.store.reader import Store


class Plan(BaseModel):
    recipe: Recipe
    fingerprint: str  # of its storyteller and its loss
    stories: str = ""  # of the train and val splits, like the stores' rows
    stores: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return cls.model_validate(read_json(path))

    def open_stores(self) -> dict[str, Store]:
        return {name: Store(paths.store(name)) for name in self.stores}
