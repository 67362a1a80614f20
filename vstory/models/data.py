"""From a corpus and its stores to batches."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.files import hash_text
from vstory.corpus.cast import Cast
from vstory.corpus.records import Split
from vstory.corpus.stored import Corpus
from vstory.models.batches import Batch, Pictures, Rows
from vstory.models.settings import SEQUENCE_STORES, TEXT_STORES
from vstory.store.keys import sequence_keys
from vstory.store.reader import Store
from vstory.text.style import TextStyle

Keys = tuple[str, ...]  # a sequence's images, as the stores know them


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

    def pictures(self, sequences: list[Keys], length: int | None = None) -> Pictures:
        """With `length`, each sequence is repeated or cut to that many images."""

        def keys(store: str) -> list[str]:
            own = (store_keys(store, [sequence]) for sequence in sequences)
            return [key for each in own for key in islice(cycle(each), length or len(each))]

        return Pictures(
            tuple(length or len(sequence) for sequence in sequences),
            {name: self.rows(name, keys(name)) for name in self.stores if name not in TEXT_STORES},
            tuple(int(hash_text(" ".join(sequence))[:16], 16) for sequence in sequences),
            tuple(self.casts[sequence] for sequence in sequences) if self.casts else (),
            tuple(partial(self.open_image, key) for key in keys("")) if self.open_image else (),
        )

    def batch(self, chosen: list[Example]) -> Batch:
        passages = tuple(passage for example in chosen for passage in example.passages)
        sentences = self.vectors("sentences", passages) if "sentences" in self.stores else None
        return Batch(self.pictures([example.images for example in chosen]), passages, sentences)

    def rows(self, name: str, keys: list[str]) -> Rows:
        store = self.stores[name]
        values = [store.read(key) for key in keys]
        labels, detections = (
            [int(n) for key in keys for n in store.read(key, column)]
            if column in store.columns
            else []
            for column in ("label", "detection")
        )
        return Rows(
            torch.from_numpy(np.concatenate(values)),
            tuple(map(len, values)),
            tuple(label in store.character_labels for label in labels),
            tuple(detections),
        )

    def vectors(self, name: str, texts: Iterable[str]) -> Tensor:
        return self.rows(name, [hash_text(text) for text in texts]).values
