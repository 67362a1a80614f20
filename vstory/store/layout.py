"""What a store's file holds.

`keys` names each item and `offsets` gives its rows. Every column is one flat, contiguous array
with those rows: `values` holds fp16 features, and others hold boxes, scores or labels. A store
may have `inputs`: for each item, a hash of what it was made from, by which a later run reuses it.
"""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict

VERSION = 1
VALUES, INPUTS = "values", "inputs"


class Provenance(BaseModel):
    """How the features were made. Features compare only when this is equal."""

    model_config = ConfigDict(frozen=True)

    kind: str
    model: str
    weights: str  # a hash of the values, so that a model may move or be renamed
    layer: str
    preprocessing: str
    # As JSON, the sections of params.yaml that make such features again. They take no part in a
    # comparison, since they also hold what shapes nothing, such as a batch size.
    settings: str = "{}"

    def with_settings(self, source: "Provenance | None" = None, **sections: BaseModel) -> Self:
        known = json.loads(source.settings) if source else {}
        own = {name: section.model_dump(mode="json") for name, section in sections.items()}
        return self.model_copy(update={"settings": json.dumps(known | own)})

    def differences(self, other: "Provenance") -> list[str]:
        mine, theirs = (side.model_dump(exclude={"settings"}) for side in (self, other))
        for side in (mine, theirs):
            side["weights"] = f"{side.pop('model')}@{side['weights']}"
        if self.weights == other.weights:
            theirs["weights"] = mine["weights"]
        return [f"{k} '{mine[k]}' instead of '{theirs[k]}'" for k in mine if mine[k] != theirs[k]]
