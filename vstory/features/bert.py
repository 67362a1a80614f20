"""BERT over a corpus's words or sentences, into a feature store keyed by the text's hash."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from vstory.core import paths
from vstory.core.batching import batched
from vstory.core.devices import Hardware
from vstory.core.files import hash_text
from vstory.core.hub import Reloaded, load_pretrained
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.data.records import Corpus
from vstory.features.cache import FeatureCache
from vstory.features.extraction import DIRECT, Extractor, Item, Job, Result, Shard
from vstory.features.provenance import Provenance
from vstory.features.store import VALUES
from vstory.features.table import BertSettings
from vstory.text.words import split_words

_TEXTS_ON_A_CPU = 8


class Bert(Reloaded):
    """A frozen text encoder. It is no module, so a storyteller neither trains nor saves it."""

    def __init__(self, name: str, device: torch.device) -> None:
        model = load_transformer(AutoModel, "bert.model", name)
        self._tokenizer = load_pretrained(AutoTokenizer.from_pretrained, "bert.model", name)
        self.weights = fingerprint(model)
        self.width: int = model.config.hidden_size
        self._window = min(model.config.max_position_embeddings, self._tokenizer.model_max_length)
        self._model, self._device = model.to(device), device

    @torch.no_grad()
    def embed(self, texts: list[str]) -> Tensor:
        """The mean of each text's word pieces, as [texts, width]. A text with none gives zeros."""
        if self._device.type != "cpu":
            return self._embed(texts)
        # A CPU pays for all padding, so texts of about one length go together.
        vectors: dict[str, Tensor] = {}
        for group in batched(_by_length(texts), _TEXTS_ON_A_CPU):
            vectors.update(zip(group, self._embed(group), strict=True))
        return torch.stack([vectors[text] for text in texts])

    def _embed(self, texts: list[str]) -> Tensor:
        inputs = self._tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=self._window,
            return_special_tokens_mask=True,
            return_tensors="pt",
        ).to(self._device, non_blocking=True)
        is_piece = (1 - inputs.pop("special_tokens_mask"))[..., None]  # [texts, tokens, 1]
        states = self._model(**inputs).last_hidden_state.float()  # [texts, tokens, width]
        return (states * is_piece).sum(1) / is_piece.sum(1).clamp(min=1)


def _by_length(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts), key=lambda text: (len(text), text))


class _Embedding(Job):
    def __init__(self, bert: Bert, settings: BertSettings, hardware: Hardware) -> None:
        self.model, self._hardware = bert, hardware
        self.batch_size = settings.batch_size
        self.empty = {VALUES: np.empty((0, bert.width), np.float16)}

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
    provenance = Provenance(
        kind=target.stem,
        model=settings.model,
        weights=bert.weights,
        layer="mean of the last layer's word pieces",
        preprocessing="each text alone",
    )
    items = [Item(hash_text(text), hash_text(text), 1, text) for text in _by_length(texts)]
    extractor.fill(target, provenance, _Embedding(bert, settings, hardware), items, rows=len(items))


def fill(cache: FeatureCache, target: Path) -> None:
    """Store the words of the training stories, or the passages of those and of validation."""
    corpus = Corpus.read(paths.CORPUS)
    texts = [text for story in corpus.stories_in("train") for text in story.passages]
    if target.stem == "words":
        texts = [word for text in texts for word in split_words(text)]
    else:
        texts += [text for story in corpus.stories_in("val") for text in story.passages]
    settings = cache.pinned_settings("bert", BertSettings)
    bert = cache.model(Bert, settings.model, cache.hardware.device)
    store_texts(target, texts, bert, settings, cache.hardware, cache.extractor())
