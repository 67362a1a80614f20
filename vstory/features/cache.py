"""The feature stores of some images, and the models that fill them."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from vstory.core import paths
from vstory.core.components import is_component
from vstory.core.devices import Hardware, choose_hardware
from vstory.core.hub import pinned
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.data.appearances import read_tracks
from vstory.data.records import IMAGES, SEQUENCES, Image, Sequence, read_records
from vstory.features.extraction import DIRECT, Extractor
from vstory.features.store import Store
from vstory.features.table import store_path, store_table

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
        """The sequences, with the tracks as their appearances."""
        return list(read_tracks(self.source("tracks"), self.sequences).values())

    @cached_property
    def hardware(self) -> Hardware:
        return choose_hardware(self.params.read("runtime", RuntimeSettings))

    def pinned_settings(self, section: str, kind: type[T]) -> T:
        """Read a section, with its `model` as `NAME@COMMIT`: that is what a store records."""
        settings: Any = self.params.read(section, kind)
        if is_component(settings.model):
            return settings
        return settings.model_copy(update={"model": pinned(f"{section}.model", settings.model)})

    def model(self, load: Callable[..., T], *arguments: Any) -> T:
        """`load(*arguments)`, once for all the stores that use it."""
        if (key := (load, repr(arguments))) not in self._models:
            self._models[key] = load(*arguments)
        return self._models[key]

    def extractor(self, device: object = None, precision: str | None = None) -> Extractor:
        """The extractor for a model on this device and in this precision, by default torch's."""
        engine = self.params.read("compute", ComputeSettings).engine
        device, precision = device or self.hardware.device, precision or self.hardware.precision
        return Extractor(paths.SCRATCH, engine, str(device), precision, self._files)

    def fill(self, name: str) -> None:
        module, _, function = self.table[name].fill.partition(":")
        getattr(import_module(module), function)(self, self.path(name))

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
        if sequence.appearances is not None:  # the user has said who is who
            self.tracked = [sequence]

    def extractor(self, device: object = None, precision: str | None = None) -> Extractor:
        return DIRECT

    def path(self, name: str) -> Path:
        return self._folder / super().path(name).name

    def source(self, name: str) -> Path:
        if not self.path(name).exists():
            self.fill(name)
        return self.path(name)
