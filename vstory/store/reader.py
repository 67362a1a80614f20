"""Reading a store, safely from loader workers under fork and spawn."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import ValidationError

from vstory.core.errors import InputError
from vstory.core.files import require_version
from vstory.store.layout import INPUTS, VALUES, VERSION, Provenance

_CURE = "Run `dvc repro` to make it, or `dvc pull` to fetch it."


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"{path}: no such feature store.", _CURE)
        try:
            with h5py.File(path) as file:
                require_version(path, file.attrs["version"], VERSION)
                self.provenance = Provenance(**file.attrs)
                self.digest: str = file.attrs["digest"]
                self.labels: list[str] = json.loads(file.attrs["labels"])
                self.columns = set(file) - {"keys", "offsets", INPUTS}
                self.width: int = file[VALUES].shape[1] if VALUES in file else 0
                self._offsets = file["offsets"][:].tolist()
                self._places = {key.decode(): place for place, key in enumerate(file["keys"][:])}
        except (OSError, KeyError, ValidationError):
            raise InputError(
                f"{path}: is damaged, or is no feature store.", f"Delete it. {_CURE}"
            ) from None
        self._opened: tuple[int, dict[str, h5py.Dataset]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"path": self.path.absolute(), "_opened": None}

    @cached_property
    def character_labels(self) -> list[int]:
        """In a store of boxes, the labels that `detect.characters` counted as characters."""
        detect = json.loads(self.provenance.settings).get("detect", {})
        classes = detect.get("characters", ["person"])
        return [place for place, name in enumerate(self.labels) if name in classes]

    def __len__(self) -> int:
        return len(self._places)

    def read(self, key: str, column: str = VALUES) -> np.ndarray:
        """The rows of one item; none for an image in which nothing was found."""
        place = self._place(key)
        return self._datasets()[column][self._offsets[place] : self._offsets[place + 1]]

    def count(self, key: str) -> int:
        place = self._place(key)
        return self._offsets[place + 1] - self._offsets[place]

    def keys_by_input(self) -> dict[str, str]:
        inputs = self._datasets().get(INPUTS, ())
        return {each.decode(): key for each, key in zip(inputs[:], self._places, strict=False)}

    def require(self, expected: Provenance, user: str) -> None:
        if differences := self.provenance.differences(expected):
            raise InputError(
                f"{self.path}: does not fit {user}: it has {', and '.join(differences)}.",
                "Restore the settings, pretrained weights or face pack that it was trained with, "
                "or train anew.",
            )

    def _place(self, key: str) -> int:
        if key not in self._places:
            raise InputError(f"{self.path}: was made from another corpus (no key {key}).", _CURE)
        return self._places[key]

    def _datasets(self) -> dict[str, h5py.Dataset]:
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = os.getpid(), dict(h5py.File(self.path).items())
        return self._opened[1]
