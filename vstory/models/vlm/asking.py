"""Any image-text-to-text model of transformers, answering a batch of requests."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from vstory.core.errors import SettingError
from vstory.models.guidance import guided
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import prompts
from vstory.models.vlm.settings import VlmSettings
from vstory.runtime.hub import loading
from vstory.runtime.pretrained import load_transformer

_FEWEST_TOKENS = 6
_MOST_OBLONG = 8  # some processors refuse a thin strip


@dataclass(frozen=True)
class Question:
    image: PIL.Image.Image
    request: str
    lead: str  # the answer's first words
    signs: Callable[[list[int]], dict[int, int]] | None  # guidance, after these new tokens


class Vlm:
    def __init__(self, settings: VlmSettings, device: torch.device) -> None:
        self._settings = settings
        with loading("vlm.model", settings.model):
            self._processor: Any = AutoProcessor.from_pretrained(settings.model)
        if not getattr(self._processor, "chat_template", None):
            raise SettingError(
                "vlm.model",
                f"'{settings.model}' has no chat template.",
                f"Name a model that follows instructions, such as {VlmSettings().model}.",
            )
        self._model = load_transformer(AutoModelForImageTextToText, "vlm.model", settings.model)
        self._model.to(device)
        self._tokenizer = self._processor.tokenizer
        self._tokenizer.padding_side = "left"
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = False  # or it is scaled up again

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    @torch.inference_mode()
    def answer(self, questions: list[Question], decode: DecodeSettings) -> list[str]:
        inputs = self._processor(
            text=[self._prompt(question) for question in questions],
            images=[[self._scaled(question.image)] for question in questions],
            padding=True,
            add_special_tokens=False,  # the chat template has them
            return_tensors="pt",
        ).to(self._model.device)
        start, sentences = inputs["input_ids"].shape[1], self._settings.sentences

        def texts(tokens: Tensor) -> list[str]:
            # From one token earlier, since some tokenizers drop a text's first space.
            known, whole = (
                self._tokenizer.batch_decode(part, skip_special_tokens=True)
                for part in (tokens[:, start - 1 : start], tokens[:, start - 1 :])
            )
            new = (text.removeprefix(old) for old, text in zip(known, whole, strict=True))
            return [re.sub(r"^\s+", " ", text) for text in new]

        def finished(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
            ended = [prompts.is_finished(text, sentences) for text in texts(tokens)]
            return torch.tensor(ended, device=tokens.device)

        def steered(tokens: Tensor, scores: Tensor) -> Tensor:
            asked = (questions[row // decode.beam] for row in range(len(tokens)))
            rows = zip(asked, tokens[:, start:].tolist(), strict=True)
            signs = (each.signs(written) if each.signs else {} for each, written in rows)
            return guided(scores, signs, decode.cast_bias)

        output = self._model.generate(
            **inputs,
            **self._options(decode),
            stopping_criteria=[finished],
            logits_processor=[steered] if decode.cast_bias else [],
        )
        return [
            prompts.passage_of(question.lead + text, sentences)
            for question, text in zip(questions, texts(output), strict=True)
        ]

    def _prompt(self, question: Question) -> str:
        content = [{"type": "image"}, {"type": "text", "text": self._plain(question.request)}]
        asked = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        space = " " if question.lead and not asked[-1].isspace() else ""
        return asked + space + self._plain(question.lead)

    def _plain(self, text: str) -> str:
        """A name such as <image> must not pass for one of the model's own marks."""
        return text.replace("<", "\u2039").replace(">", "\u203a")

    def _scaled(self, image: PIL.Image.Image) -> PIL.Image.Image:
        scale = min(1, self._settings.longest_edge / max(image.size))
        least = max(image.size) * scale / _MOST_OBLONG
        width, height = (max(1, round(max(edge * scale, least))) for edge in image.size)
        return image.resize((width, height), PIL.Image.Resampling.BICUBIC)

    def _options(self, decode: DecodeSettings) -> dict[str, Any]:
        """Each is given, so that the checkpoint's own defaults decide nothing."""
        sampling = {
            "temperature": decode.temperature,
            "top_k": decode.top_k or 0,
            "top_p": decode.top_p,
        }
        return {
            "max_new_tokens": decode.max_tokens,
            "min_new_tokens": min(_FEWEST_TOKENS, decode.max_tokens),
            "num_beams": decode.beam,
            "no_repeat_ngram_size": decode.no_repeat_ngram or self._settings.no_repeat_ngram,
            "repetition_penalty": 1.0,
            "do_sample": decode.sample,
            **({"length_penalty": decode.length_penalty} if decode.beam > 1 else {}),
            **(sampling if decode.sample else {}),
        }
