"""A vision-language model with LoRA adapters, which learns a story as a chat.

Each picture is a turn in the model's own template, and its passage is the answer.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import PIL.Image
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from torch import Tensor, nn

from vstory.core.batching import cut
from vstory.core.errors import InputError, SettingError
from vstory.core.hub import split_revision
from vstory.core.pretrained import fingerprint
from vstory.features.table import SEQUENCE_STORES
from vstory.models.batches import Batch, FeatureRows, Pictures
from vstory.models.bundle import save_tensors
from vstory.models.data import Example, Features, with_slot_numbers
from vstory.models.decoding import Passage, Writer
from vstory.models.losses import States
from vstory.models.settings import VLM_STORE, DecodeSettings, Recipe
from vstory.models.storyteller import TokenStoryteller
from vstory.models.vlm import weights
from vstory.models.vlm.local import VlmWriter, Vocabulary
from vstory.models.vlm.settings import LoraSettings

_TASK = "Tell a story, with a passage for each picture."
_PASSAGE = "\ue000"  # stands for a passage while the template is rendered
_BLANK = PIL.Image.new("RGB", (64, 64), "grey")


class Turn(NamedTuple):
    picture: Tensor  # its rows of the store: image tokens [tokens, width], or pixels
    characters: list[int]  # the ids of those shown


class Chat(NamedTuple):
    inputs: dict[str, Any]  # the model's, for one row
    answers: list[Tensor]  # per turn: the positions of its passage's tokens, and of the end token


class VlmLora(TokenStoryteller):
    Settings, params_section = LoraSettings, "lora"
    required_stores = (VLM_STORE,)
    spells_any_word = True
    follows_guidance = False  # a placeholder is several tokens

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        name, settings = assets["model"], self.settings
        base, self._processor = weights.load_model(name), weights.load_processor(name)
        if fingerprint(base) != assets["weights"]:
            raise InputError(
                f"'{name}' has other weights than these adapters were made for.",
                "Restore that model, or extract and train anew.",
            )
        self._vocabulary = Vocabulary(base, self._processor)
        decoder = base.get_decoder()
        self._decoder_path = next(path for path, part in base.named_modules() if part is decoder)
        linears = (path for path, part in decoder.named_modules() if isinstance(part, nn.Linear))
        kinds = "|".join(sorted({path.rpartition(".")[2] for path in linears}))
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.scale * settings.rank,
            lora_dropout=settings.dropout,
            target_modules=rf"{re.escape(self._decoder_path)}\.(.*\.)?({kinds})",
        )
        self.model: Any = get_peft_model(base, config, revision=split_revision(name)[1])
        if settings.gradient_checkpointing:
            base.activation_checkpointing_enable({"use_reentrant": False})
            base.disable_input_require_grads()  # else gradients would flow through the vision tower

    @classmethod
    def reads_store(cls, store: str) -> bool:
        return store in (VLM_STORE, *SEQUENCE_STORES)

    @classmethod
    def check_recipe(cls, recipe: Recipe, run: str, decode: DecodeSettings) -> None:
        if decode.cast_bias:
            cure = f"Set it to 0, or remove the run {run}."
            raise SettingError("decode.cast_bias", f"{run} can't be guided.", cure)

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        return with_slot_numbers(features, examples)

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        source = features.stores[VLM_STORE].provenance
        width = weights.load_config(source.model).get_text_config().hidden_size
        assets = {"model": source.model, "weights": source.weights, "width": width}
        return cls(recipe, assets | {"reads_pixels": source.layer == weights.PIXELS})

    def width(self) -> int:
        return self.assets["width"]

    def count_tokens(self, batch: Batch) -> int:
        return sum(len(answer) for chat in self._chats(batch) for answer in chat.answers)

    def states(self, batch: Batch, with_text: bool = True) -> States:
        """Read one chat at a time, so that none is padded."""
        model = weights.widen_if_slow(self.model)
        images, hidden, logits, targets, lengths = [], [], [], [], []
        for inputs, answers in self._chats(batch):
            input_ids, positions = inputs["input_ids"][0], torch.cat(answers)
            output = model(
                **inputs, logits_to_keep=positions - 1, output_hidden_states=True, use_cache=False
            )
            embedded, last = output.hidden_states[0][0], output.hidden_states[-1][0]  # [all, width]
            is_image, start = input_ids == model.config.image_token_id, 0
            for answer in answers:
                turn = slice(start, answer[0])
                images.append(embedded[turn][is_image[turn]].float().mean(0))
                lengths.append(len(answer))
                start = int(answer[-1])
            hidden.append(last[positions - 1].float())
            logits.append(output.logits[0].float())
            targets.append(input_ids[positions])
        return States(
            images=torch.stack(images),
            tokens=torch.cat(hidden),
            logits=torch.cat(logits),
            targets=torch.cat(targets),
            owners=torch.repeat_interleave(torch.tensor(lengths, device=model.device)),
        )

    def passages(self, pictures: Pictures, settings: DecodeSettings) -> list[Passage]:
        """Write a sequence at a time: in 16 bits, a story would depend on its batch."""
        write = super().passages
        return [passage for alone in _sequences(pictures) for passage in write(alone, settings)]

    def writer(self, pictures: Pictures) -> Writer:
        turns, passages = self._turns(pictures), list[str]()

        def prompt(turn: int, before: list[list[int]]) -> dict[str, Any]:
            if turn:
                passages.append(self.text(before[0]))
            start = next(part.start for part in self._windows(len(turns)) if turn < part.stop)
            return self._chat(turns[start : turn + 1], passages[start:]).inputs

        rule = self._vocabulary.block_words if self.settings.block_words else lambda *_: None
        return VlmWriter(weights.widen_if_slow(self.model), self._vocabulary, prompt, rule)

    def text(self, tokens: list[int]) -> str:
        return self._vocabulary.decode(tokens).strip()

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """Leave out the frozen model, so that checkpoints and bundles stay small."""
        everything = super().state_dict(*arguments, **options)
        return {key: value for key, value in everything.items() if not _is_frozen(key)}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any
    ) -> Any:
        everything, given = super().state_dict(), dict(state_dict)
        for key, value in everything.items():
            if _is_frozen(key):
                given[key] = value
            elif (old_key := self._old_key(key)) in given:
                given[key] = given.pop(old_key)
        return super().load_state_dict(given, *arguments, **options)

    def save_extras(self, folder: Path) -> None:
        """Write the adapters in peft's layout too, for other programs."""
        self.model.active_peft_config.save_pretrained(folder)
        adapters = get_peft_model_state_dict(self.model, save_embedding_layers=False)
        save_tensors(folder / "adapter_model.safetensors", adapters, {"format": "pt"})

    def _old_key(self, key: str) -> str:
        """What bundles called an adapter's weight before they held peft's own model."""
        layer, _, matrix = key.partition(f".{self._decoder_path}.")[2].partition(".lora_")
        side = "down" if matrix.startswith("A") else "up"
        return f"adapters.{layer.replace('.', '_')}.{side}.default.weight"

    def _turns(self, pictures: Pictures) -> list[Turn]:
        rows = pictures.features[VLM_STORE]
        shown: list[list[int]] = [[] for _ in rows.counts]
        if store := self.recipe.run.slots:
            people = pictures.features[store]
            shown = [sorted(ids) for ids in cut(people.values.argmax(1).tolist(), people.counts)]
        return list(map(Turn, rows.values.split(rows.counts), shown))

    def _windows(self, length: int) -> list[slice]:
        """Cut a long sequence into parts of about one size."""
        parts = np.array_split(range(length), math.ceil(length / self.settings.window))
        return [slice(part[0], part[-1] + 1) for part in parts]

    def _chats(self, batch: Batch) -> Iterator[Chat]:
        lengths = batch.pictures.lengths
        stories = cut(list(batch.passages), lengths)
        for turns, passages in zip(cut(self._turns(batch.pictures), lengths), stories, strict=True):
            for window in self._windows(len(turns)):
                yield self._chat(turns[window], passages[window])

    def _chat(self, turns: Sequence[Turn], passages: Sequence[str]) -> Chat:
        """Run a chat through the model's processor. With a passage too few, it awaits the last."""
        text, spans = self._render(turns, passages)
        reads_pixels = self.assets.get("reads_pixels")
        images = [weights.Pixels.picture(t.picture) if reads_pixels else _BLANK for t in turns]
        options = {"return_offsets_mapping": True, "return_text_replacement_offsets": True}
        inputs = weights.process(self._processor, text, [images], self.model, **options)
        if not reads_pixels:
            tokens = torch.stack([turn.picture.float() for turn in turns])  # [turns, tokens, width]
            inputs = weights.with_encoded(inputs, pooler_output=tokens)
        token_starts, token_ends = inputs.pop("offset_mapping")[0].T  # in characters
        answers = []
        for span, image in zip(spans, inputs.pop("text_replacement_offsets")[0], strict=False):
            shift = image["new_span"][1] - image["span"][1]  # as each image became many tokens
            is_inside = (token_ends > span.start + shift) & (token_starts < span.stop + shift)
            answers.append(is_inside.nonzero()[:, 0])
        return Chat(inputs, answers)

    def _render(self, turns: Sequence[Turn], passages: Sequence[str]) -> tuple[str, list[range]]:
        """A chat's text, and the characters of each answer: its passage and an end token."""
        messages = []
        for number, turn in enumerate(turns):
            request = [] if number else [_TASK]
            if turn.characters:
                request.append(f"Characters: {', '.join(map(str, turn.characters))}.")
            question = [{"type": "image"}, {"type": "text", "text": " ".join(request)}]
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": [{"type": "text", "text": _PASSAGE}]})
        rendered = self._processor.apply_chat_template(messages, enable_thinking=False)
        text, *after_passages = rendered.split(_PASSAGE)
        ends = self._processor.tokenizer.convert_ids_to_tokens(self._vocabulary.end_ids)
        spans = []
        for passage, after in zip(passages, after_passages, strict=False):
            start = len(text.removesuffix(" "))  # a last space belongs to the passage's first token
            end = next((end for end in ends if after.lstrip().startswith(end)), None)
            # A template such as LLaVA-1.5's has no end token, and the model must learn to stop.
            text += self._vocabulary.as_plain_text(passage) + (end or ends[0])
            spans.append(range(start, len(text)))
            text += after.partition(end)[2] if end else after
        return text.removesuffix(" "), spans


def _is_frozen(key: str) -> bool:
    return key.startswith("model.") and ".lora_" not in key


def _sequences(pictures: Pictures) -> Iterator[Pictures]:
    """Split a batch into its sequences."""
    stores = {}
    for name, rows in pictures.features.items():
        counts = [tuple(part) for part in cut(list(rows.counts), pictures.lengths)]
        stores[name] = list(map(FeatureRows, rows.values.split(list(map(sum, counts))), counts))
    for index, (length, seed) in enumerate(zip(pictures.lengths, pictures.seeds, strict=True)):
        features = {name: parts[index] for name, parts in stores.items()}
        yield replace(pictures, lengths=(length,), features=features, seeds=(seed,))
