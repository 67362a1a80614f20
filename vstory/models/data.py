"""From a corpus and its stores to batches."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn

from vstory.core.files import hash_text
from vstory.data.appearances import Cast
from vstory.data.records import Corpus, Split
from vstory.features.store import Store, sequence_keys
from vstory.features.table import SEQUENCE_STORES, TEXT_STORES
from vstory.models.batches import Batch, FeatureRows, Pictures
from vstory.text.slots import align_to_slots, slot_presence
from vstory.text.style import TextStyle

Keys = tuple[str, ...]  # a sequence's images, as the stores know them

_MOST_IMAGES = 500


@dataclass(frozen=True)
class Example:
    images: Keys
    passages: tuple[str, ...]


def image_keys(corpus: Corpus, split: Split) -> dict[str, Keys]:
    hashes = {image.id: image.hash for image in corpus.images}
    return {s.id: tuple(hashes[image] for image in s.images) for s in corpus.sequences_in(split)}


def examples(corpus: Corpus, split: Split, style: TextStyle | None = None) -> list[Example]:
    keys, style = image_keys(corpus, split), style or TextStyle()
    names = {s.id: [character.name for character in s.characters] for s in corpus.sequences}
    return [
        Example(keys[story.sequence], style.as_learnt(story.passages, names[story.sequence]))
        for story in corpus.stories_in(split)
    ]


def store_keys(store: str, sequences: Iterable[Keys]) -> list[str]:
    """Each image's key in that store, sequence after sequence."""
    if store not in SEQUENCE_STORES:
        return [key for sequence in sequences for key in sequence]
    return [key for sequence in sequences for key in sequence_keys(sequence)]


@dataclass(frozen=True)
class Features:
    """A run's stores, by name."""

    stores: Mapping[str, Store]
    casts: Mapping[Keys, Cast] | None = None
    open_image: Callable[[str], PIL.Image.Image] | None = None  # by its key
    tracks: Store | None = None  # the store `cast`, for a loss. The model is not given it

    def pictures(self, sequences: list[Keys], length: int | None = None) -> Pictures:
        """Read the sequences' features. With `length`, each is repeated or cut to that size."""

        def keys(store: str) -> list[str]:
            by_sequence = (store_keys(store, [sequence]) for sequence in sequences)
            return [key for row in by_sequence for key in islice(cycle(row), length or len(row))]

        image_stores = [name for name in self.stores if name not in TEXT_STORES]
        return Pictures(
            lengths=tuple(length or len(sequence) for sequence in sequences),
            features={name: self.rows(name, keys(name)) for name in image_stores},
            seeds=tuple(int(hash_text(" ".join(sequence))[:16], 16) for sequence in sequences),
            casts=tuple(self.casts[sequence] for sequence in sequences) if self.casts else (),
            images=tuple(partial(self.open_image, k) for k in keys("")) if self.open_image else (),
        )

    def batch(self, stories: list[Example]) -> Batch:
        passages = tuple(passage for story in stories for passage in story.passages)
        sentences = self.vectors("sentences", passages) if "sentences" in self.stores else None
        sequences = [story.images for story in stories]
        tracks = None
        if self.tracks is not None:
            tracks = _read_rows(self.tracks, store_keys("cast", sequences))
        return Batch(self.pictures(sequences), passages, sentences, tracks=tracks)

    def rows(self, name: str, keys: list[str]) -> FeatureRows:
        """Read these images' rows of one store."""
        return _read_rows(self.stores[name], keys)

    def vectors(self, name: str, texts: Iterable[str]) -> Tensor:
        return self.rows(name, [hash_text(text) for text in texts]).values


def _read_rows(store: Store, keys: list[str]) -> FeatureRows:
    def column(column_name: str) -> list[int]:
        if column_name not in store.columns:
            return []
        return [int(value) for key in keys for value in store.read(key, column_name)]

    values = [store.read(key) for key in keys]
    return FeatureRows(
        values=torch.from_numpy(np.concatenate(values)),
        counts=tuple(map(len, values)),
        is_person=tuple(label in store.character_labels for label in column("label")),
        detections=tuple(column("detection")),
    )


def with_slot_numbers(features: Features, examples: list[Example]) -> list[Example]:
    """Renumber each story's placeholders from first mention to the run's character ids, if any."""
    name = next((name for name in SEQUENCE_STORES if name in features.stores), None)
    if name is None:
        return examples
    renumbered = []
    for story in examples:
        # Another story's images are repeated or cut to this one's length.
        keys = islice(cycle(store_keys(name, [story.images])), len(story.passages))
        shown = features.rows(name, list(keys)).slots_by_image()
        passages = align_to_slots(story.passages, slot_presence(shown))
        renumbered.append(replace(story, passages=passages))
    return renumbered


class Standardise(nn.Module):
    """Centres and scales features, whose shared offset would hide what tells two images apart."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, features: Features, store: str, training: list[Example]) -> None:
        keys = sorted(set(store_keys(store, (story.images for story in training))))  # at random
        values = features.rows(store, keys[:_MOST_IMAGES]).values.float()
        if len(values) > 1 and (spread := values.std(0)).any():
            self.mean.copy_(values.mean(0))
            # A channel that is nearly dead in training must not explode on a new image.
            self.spread.copy_(spread.clamp(min=spread.mean() / 2))

    def forward(self, values: Tensor) -> Tensor:
        return (values.float() - self.mean) / self.spread
