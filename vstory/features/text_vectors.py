"""BERT over a corpus's words or sentences, into a feature store keyed by the text's hash."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from vstory.core import paths
from vstory.core.batching import batched
from vstory.core.files import hash_text
from vstory.corpus.stored import Corpus
from vstory.features.cache import FeatureCache
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.hardware import Hardware
from vstory.runtime.jobs import Item, Job, Result, Shard
from vstory.store.layout import VALUES, Provenance
from vstory.text.bert import LAYER, Bert
from vstory.text.settings import BertSettings
from vstory.text.words import split_words


class _Embedding(Job):
    def __init__(self, bert: Bert, settings: BertSettings, hardware: Hardware) -> None:
        self.model, self._hardware = bert, hardware
        self.batch_size = settings.batch_size
        self.empty = {VALUES: np.empty((0, bert.width), np.float16)}

    def load(self, item: Item) -> str:
        return item.content

    def compute(self, items: Shard, loaded: Iterator[str]) -> Iterator[Result]:
        for batch in batched(loaded, self.batch_size):
            with self._hardware.autocast():
                vectors = self.model.embed(batch)
            yield from (Result({VALUES: vector}) for vector in vectors.cpu().numpy()[:, None])


def store_texts(
    target: Path,
    texts: Iterable[str],
    bert: Bert,
    settings: BertSettings,
    hardware: Hardware,
    extractor: Extractor = DIRECT,
) -> None:
    ordered = sorted(set(texts), key=lambda text: (len(text), text))  # little padding
    provenance = Provenance(
        kind=target.stem,
        model=settings.model,
        weights=bert.weights,
        layer=LAYER,
        preprocessing="each text alone",
    )
    items = [Item(key := hash_text(text), key, 1, text) for text in ordered]
    extractor.fill(target, provenance, _Embedding(bert, settings, hardware), items, rows=len(items))


def fill(cache: FeatureCache, target: Path) -> None:
    """The words or sentences that training reads. Test stories stay out."""
    corpus, hardware = Corpus.read(paths.CORPUS), cache.hardware
    texts = [passage for story in corpus.stories_in("train") for passage in story.passages]
    if target.stem == "words":
        texts = [word for passage in texts for word in split_words(passage)]
    else:
        texts += [passage for story in corpus.stories_in("val") for passage in story.passages]
    settings = cache.params.read("bert", BertSettings)
    bert = cache.model(Bert, settings.model, hardware.device)
    extractor = cache.extractor(hardware.device, hardware.precision)
    store_texts(target, texts, bert, settings, hardware, extractor)
