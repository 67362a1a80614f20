"""The feature stores of some images, and the models that fill them."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from vstory.core import paths
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.corpus.records import Image, Sequence, read_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.corpus.tracks import read_tracks
from vstory.features.table import store_path, store_table
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.hardware import Hardware, choose_hardware
from vstory.store.reader import Store

T = TypeVar("T")


class FeatureCache:
    """A project's stores. DVC has made a store's inputs before it asks for that store."""

    def __init__(self, params: Params, files: str = "") -> None:
        """Rows from an earlier run are reused only if it had the same hashes of `files`."""
        self.params, self.table = params, store_table(params)
        self._models: dict[tuple[Any, ...], Any] = {}
        self._files = files

    @cached_property
    def root(self) -> Path:
        return Path(self.params.read("corpus.dir", str))

    @cached_property
    def images(self) -> list[Image]:
        return read_records(paths.CORPUS / IMAGES, Image)

    @cached_property
    def sequences(self) -> list[Sequence]:
        return read_records(paths.CORPUS / SEQUENCES, Sequence)

    @cached_property
    def tracked(self) -> list[Sequence]:
        """The sequences, with the tracker's word on who is who."""
        return list(read_tracks(self.source("tracks"), self.sequences).values())

    @cached_property
    def hardware(self) -> Hardware:
        return choose_hardware(self.params.read("runtime", RuntimeSettings))

    def model(self, load: Callable[..., T], *arguments: Any) -> T:
        """`load(*arguments)`, once for all the stores that use it."""
        if (key := (load, repr(arguments))) not in self._models:
            self._models[key] = load(*arguments)
        return self._models[key]

    def extractor(self, device: object, precision: str = "fp32") -> Extractor:
        engine = self.params.read("compute", ComputeSettings).engine
        return Extractor(paths.SCRATCH, engine, str(device), precision, self._files)

    def fill(self, name: str) -> None:
        module, _, function = self.table[name].fill.partition(":")
        getattr(import_module(f"{__package__}.{module}"), function)(self, self.path(name))

    def path(self, name: str) -> Path:
        return store_path(self.table, name)

    def source(self, name: str) -> Path:
        """The path of a store that is about to be read."""
        return self.path(name)

    def store(self, name: str) -> Store:
        return Store(self.source(name))


class ScratchFeatures(FeatureCache):
    """One new sequence's stores, each filled in a scratch folder when it is first read."""

    def __init__(self, params: Params, images: list[Image], sequence: Sequence, folder: Path):
        super().__init__(params)
        self.root, self.images, self.sequences, self._folder = Path(), images, [sequence], folder
        if sequence.appearances is not None:  # the user's own word
            self.tracked = [sequence]

    def extractor(self, device: object, precision: str = "fp32") -> Extractor:
        return DIRECT

    def path(self, name: str) -> Path:
        return self._folder / super().path(name).name

    def source(self, name: str) -> Path:
        if not self.path(name).exists():
            self.fill(name)
        return self.path(name)
