"""A vision-language model with LoRA adapters, trained on its vision tower's stored output."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from vstory.core.batching import cut
from vstory.core.errors import InputError
from vstory.models.batches import Batch, Pictures, Rows
from vstory.models.data import Example, Features
from vstory.models.decoding import Passage, Writer
from vstory.models.losses import States
from vstory.models.padding import indices, padded
from vstory.models.settings import VLM_STORE, DecodeSettings, Recipe
from vstory.models.slots import with_slot_numbers
from vstory.models.storyteller import TokenStoryteller
from vstory.models.vlm.chat import Chat, ChatFormat
from vstory.models.vlm.settings import LoraSettings
from vstory.models.vlm.weights import load_model, load_processor, place
from vstory.models.vlm.writer import VlmWriter, decode
from vstory.runtime.pretrained import fingerprint


class VlmLora(TokenStoryteller):
    """Only the adapters are its submodules, so they alone are trained, checkpointed and bundled."""

    Settings, params_section = LoraSettings, "lora"
    follows_guidance = False  # a placeholder is several tokens

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        model, own = load_model(assets["model"]).requires_grad_(False), self.settings
        if fingerprint(model) != assets["weights"]:
            raise InputError(
                f"'{assets['model']}' has other weights than these adapters were made for.",
                "Restore that model, or extract and train anew.",
            )
        alpha = own.scale * own.rank
        config = LoraConfig(
            r=own.rank, lora_alpha=alpha, lora_dropout=own.dropout, target_modules="all-linear"
        )
        layers = inject_adapter_in_model(config, model.get_decoder()).named_modules()
        self.adapters = nn.ModuleDict(
            {
                name.replace(".", "_"): nn.ModuleDict(
                    {"down": layer.lora_A, "up": layer.lora_B, "dropout": layer.lora_dropout}
                )
                for name, layer in layers
                if isinstance(layer, LoraLayer)
            }
        ).float()
        self._image_token = model.config.image_token_id
        self._format = ChatFormat(
            load_processor(assets["model"]), self._image_token, assets["tokens_per_image"]
        )
        self._frozen: tuple[Any, torch.device | None] = model, None  # a tuple hides it from torch

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        return with_slot_numbers(features, examples)

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        store = features.stores[VLM_STORE]
        assets = {
            "model": store.provenance.model,
            "weights": store.provenance.weights,
            "width": store.width,
            "tokens_per_image": store.count(training[0].images[0]),
        }
        return cls(recipe, assets)

    def width(self) -> int:
        return self.assets["width"]

    def count_tokens(self, batch: Batch) -> int:
        return sum(len(answer) for chat in self._chats(batch) for answer in chat.answers)

    def states(self, batch: Batch, with_text: bool = True) -> States:
        model, chats = self._model(), list(self._chats(batch))
        images = batch.pictures.features[VLM_STORE].values
        # Padded on the right, where no earlier token looks.
        filler = self._format.tokenizer.eos_token_id
        tokens = padded([chat.tokens for chat in chats], filler, model.device)
        hidden = model.get_decoder()(inputs_embeds=self._embed(tokens, images), use_cache=False)[0]
        answers = [(row, answer) for row, chat in enumerate(chats) for answer in chat.answers]
        found = [(n, row, at) for n, (row, answer) in enumerate(answers) for at in answer]
        owners, rows, places = indices(found, model.device).T
        before = hidden[rows, places - 1]
        return States(
            images.float().unflatten(0, (len(answers), -1)).mean(1),
            before.float(),
            model.get_output_embeddings()(before).float(),
            tokens[rows, places],
            owners,
        )

    def passages(self, pictures: Pictures, settings: DecodeSettings) -> list[Passage]:
        """A sequence at a time: in 16 bits, a story would depend on its batch."""
        alone = super().passages
        return [passage for own in _sequences(pictures) for passage in alone(own, settings)]

    def writer(self, pictures: Pictures) -> Writer:
        (length,), shown, written = pictures.lengths, self._shown(pictures), list[str]()
        model, images = self._model(), pictures.features[VLM_STORE].values.chunk(length)

        def prompt(turn: int, before: list[list[int]]) -> dict[str, Any]:
            written.extend([self.text(before[0])] if turn else [])
            start = next(window.start for window in self._windows(length) if turn in window)
            chat = self._format.encode(shown[start : turn + 1], written[start:])
            tokens = indices([chat.tokens], model.device)
            return {"inputs_embeds": self._embed(tokens, torch.cat(images[start : turn + 1]))}

        return VlmWriter(model, self._format.tokenizer, prompt)

    def text(self, tokens: list[int]) -> str:
        return decode(self._format.tokenizer, tokens).strip()

    def _model(self) -> Any:
        """The whole model, on the adapters' device."""
        (model, placed), device = self._frozen, next(self.parameters()).device
        if placed != device:
            self._frozen = place(model, device), device
        return model

    def _embed(self, tokens: Tensor, images: Tensor) -> Tensor:
        embedded = self._model().get_input_embeddings()(tokens)
        is_image = (tokens == self._image_token)[..., None]
        return embedded.masked_scatter(is_image, images.to(embedded.dtype))

    def _chats(self, batch: Batch) -> Iterator[Chat]:
        lengths = batch.pictures.lengths
        stories = cut(list(batch.passages), lengths)
        for shown, passages in zip(cut(self._shown(batch.pictures), lengths), stories, strict=True):
            for window in self._windows(len(passages)):
                own = slice(window.start, window.stop)
                yield self._format.encode(shown[own], passages[own])

    def _windows(self, length: int) -> list[range]:
        """A long sequence is cut into parts of about one size."""
        parts = np.array_split(range(length), math.ceil(length / self.settings.window))
        return [range(part[0], part[-1] + 1) for part in parts]

    def _shown(self, pictures: Pictures) -> list[list[int]]:
        """Each image's character ids."""
        if (store := self.recipe.run.slots) is None:
            return [[] for _ in range(sum(pictures.lengths))]
        rows = pictures.features[store]
        return [sorted(slots) for slots in cut(rows.values.argmax(1).tolist(), rows.counts)]


def _sequences(pictures: Pictures) -> Iterator[Pictures]:
    parts = {}
    for name, rows in pictures.features.items():
        counts = cut(list(rows.counts), pictures.lengths)
        values = rows.values.split([sum(own) for own in counts])
        parts[name] = [Rows(v, tuple(own)) for v, own in zip(values, counts, strict=True)]
    for n, (length, seed) in enumerate(zip(pictures.lengths, pictures.seeds, strict=True)):
        features = {name: own[n] for name, own in parts.items()}
        yield replace(pictures, lengths=(length,), features=features, seeds=(seed,))
