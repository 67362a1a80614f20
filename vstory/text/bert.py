"""BERT's vector of a word or a sentence."""

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from vstory.core.batching import batched
from vstory.runtime.hub import loading
from vstory.runtime.linear import freeze_linears
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.runtime.reloading import Reloaded

LAYER = "mean of the last layer's word pieces"

_TEXTS_ON_A_CPU = 8


class Bert(Reloaded):
    """Frozen, and no module: a storyteller that holds one neither trains nor saves it."""

    def __init__(self, name: str, device: torch.device) -> None:
        model = load_transformer(AutoModel, "bert.model", name)
        with loading("bert.model", name):
            self._tokenizer = AutoTokenizer.from_pretrained(name)
        self.weights = fingerprint(model)
        freeze_linears(model)
        self.width: int = model.config.hidden_size
        self._window = min(model.config.max_position_embeddings, self._tokenizer.model_max_length)
        self._model, self._device = model.to(device), device

    @torch.no_grad()
    def embed(self, texts: list[str]) -> Tensor:
        """[texts, width]. A text with no word piece gives zeros."""
        if self._device.type != "cpu":
            return self._embed(texts)
        # A CPU pays for all padding, so texts of about one length go together.
        groups = batched(sorted(set(texts), key=lambda text: (len(text), text)), _TEXTS_ON_A_CPU)
        vectors = {t: v for group in groups for t, v in zip(group, self._embed(group), strict=True)}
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
        is_piece = (1 - inputs.pop("special_tokens_mask"))[..., None]
        states = self._model(**inputs).last_hidden_state.float()
        return (states * is_piece).sum(1) / is_piece.sum(1).clamp(min=1)
