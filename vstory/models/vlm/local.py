"""Any image-text-to-text model of transformers, answering on this machine."""

import hashlib
from collections.abc import Callable
from inspect import signature
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from vstory.models.batches import Pictures
from vstory.models.decoding import END, repeats, write_passages
from vstory.models.vlm.contrast import ContrastiveWriter
from vstory.models.vlm.questions import Question
from vstory.models.vlm.weights import image_inputs, load_model, load_processor, place
from vstory.models.vlm.writer import decode
from vstory.runtime.linear import freeze_linears

Rule = Callable[[Tensor, list[int]], None]  # changes a row's scores, given the tokens written

_FEWEST_TOKENS = 6
_REMEMBERED_PICTURES = 80  # a sequence's, and the blank ones


class LocalModel:
    """It answers one question at a time, so that no answer depends on a batch."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.processor = load_processor(name)
        self.tokenizer, self.model = self.processor.tokenizer, place(load_model(name), device)
        self.parameters: int = self.model.num_parameters()
        if device.type == "cpu":
            freeze_linears(self.model)
        self._seen: dict[bytes, Any] = {}

    def tokens(self, text: str) -> list[int]:
        """As a `VlmWriter` numbers them."""
        return [token + 1 for token in self.tokenizer.encode(text, add_special_tokens=False)]

    def answer(self, question: Question) -> str:
        def rule(scores: Tensor, written: list[int]) -> None:
            if len(written) < _FEWEST_TOKENS:
                scores[END] = -torch.inf

        return self.write(question, rule).strip()

    @torch.inference_mode()
    def write(
        self, question: Question, rule: Rule, start: str = "", count: int = 1, contrast: float = 0
    ) -> str:
        """What follows `start` in the answer: of `count` tries, the most tied to the picture."""
        earlier = [self.tokens(f" {passage}") for passage in question.earlier]
        settings = question.decode

        def restrict(scores: Tensor, written: list[int]) -> None:
            if END in written or question.is_finished(decode(self.tokenizer, written)):
                scores.fill_(-torch.inf)[END] = 0
                return
            if settings.no_repeat_ngram:
                scores[repeats(earlier, written, settings.no_repeat_ngram)] = -torch.inf
            rule(scores, written)

        images = [question.image]
        if contrast or count > 1:
            images.append(PIL.Image.new("RGB", question.image.size, "grey"))
        inputs = self._inputs(images, question.request, start)
        writer = ContrastiveWriter(
            self.model, self.tokenizer, lambda *_: inputs, count, contrast, restrict
        )
        tries = write_passages(
            writer,
            Pictures((1,) * count, {}, tuple(range(count))),
            settings.model_copy(update={"no_repeat_ngram": 0}),
            [question.guide] * count if question.guide else (),
        )
        return decode(self.tokenizer, tries[int(writer.gains.argmax())].tokens)

    def _inputs(self, images: list[PIL.Image.Image], request: str, start: str) -> dict[str, Any]:
        """The same prompt with each image, of which the vision tower reads only the new ones."""
        content = [{"type": "image"}, {"type": "text", "text": _plain(request)}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        text += (" " if start and not text[-1].isspace() else "") + _plain(start)

        def process(own: list[PIL.Image.Image]) -> dict[str, Any]:
            options = {"add_special_tokens": False, "return_tensors": "pt"}  # the template has them
            inputs = self.processor(text=[text] * len(own), images=[[i] for i in own], **options)
            return dict(inputs.to(self.model.device))

        inputs = process(images)
        if "mm_encoder_outputs" not in signature(self.model.forward).parameters:
            return inputs
        seen = _joined([self._see(process([image])) for image in images])
        kept = {key: value for key, value in inputs.items() if not key.startswith("pixel_")}
        return kept | {"mm_encoder_outputs": {"image": seen}}

    def _see(self, inputs: dict[str, Any]) -> Any:
        own = image_inputs(self.model, inputs)
        parts = (value.float().cpu().numpy().tobytes() for value in own.values())
        key = hashlib.sha256(b"".join(parts)).digest()
        seen = self._seen.pop(key, None) or self.model.base_model.get_image_features(**own)
        self._seen = dict([*self._seen.items(), (key, seen)][-_REMEMBERED_PICTURES:])
        return seen


def _joined(outputs: list[Any]) -> Any:
    """The vision tower's outputs for single images, as its output for all of them."""
    first = outputs[0]
    if isinstance(first, Tensor):
        return torch.cat(outputs)
    if isinstance(first, dict):
        return type(first)(**{key: _joined([each[key] for each in outputs]) for key in first})
    if isinstance(first[0], Tensor):
        return [tensor for each in outputs for tensor in each]
    return [_joined(list(layer)) for layer in zip(*outputs, strict=True)]


def _plain(text: str) -> str:
    """Swap angle brackets, so that a name such as <image> is no special token."""
    return text.replace("<", "\u2039").replace(">", "\u203a")
