"""The record of how a store's features were made. Stores and bundles both hold it."""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict, field_validator


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str
    model: str  # NAME@COMMIT, for a model on the hub
    weights: str  # a hash of the values, so that a model may move or be renamed
    layer: str
    preprocessing: str
    # As JSON, the sections of params.yaml that make such features again. They take no part in a
    # comparison, since they also hold what shapes nothing, such as a batch size.
    settings: str = "{}"

    @field_validator("settings")
    @classmethod
    def _rename_swin(cls, settings: str) -> str:
        """The first release stored the section `encoder` as `swin`."""
        sections = json.loads(settings)
        if "swin" in sections:
            sections["encoder"] = sections.pop("swin")
        return json.dumps(sections)

    @property
    def as_origin(self) -> str:
        """What a store that is made from this one adds to its `preprocessing`."""
        return f"; {self.kind} of {self.weights}, {self.layer}, {self.preprocessing}"

    def with_settings(self, source: "Provenance | None" = None, **sections: BaseModel) -> Self:
        """Record these sections, and those of the store that this one is made from."""
        recorded = json.loads(source.settings) if source else {}
        recorded |= {name: section.model_dump(mode="json") for name, section in sections.items()}
        return self.model_copy(update={"settings": json.dumps(recorded)})

    def differences(self, other: "Provenance") -> list[str]:
        """Why these features can't stand in for the other's. Empty if they can."""
        differences = [
            f"{field} '{getattr(self, field)}' instead of '{getattr(other, field)}'"
            for field in ("kind", "layer", "preprocessing")
            if getattr(self, field) != getattr(other, field)
        ]
        if self.weights != other.weights:
            differences.append(
                f"weights {self.weights} (of {self.model}) instead of {other.weights} "
                f"(of {other.model})"
            )
        return differences
