"""A story as a chat, in the model's own template: a turn per picture, answered by its passage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import PIL.Image

_TASK = "Tell a story, with a passage for each picture."
_PASSAGE = "\ue000"  # marks a passage's place in the rendered chat


class Chat(NamedTuple):
    tokens: list[int]
    answers: list[range]  # the places of each passage's tokens, and of the one that ends it


class ChatFormat:
    def __init__(self, processor: Any, image_token: int, per_image: int) -> None:
        """An image is `per_image` tokens, between whatever marks the processor puts around them."""
        self._processor, self.tokenizer = processor, processor.tokenizer
        blank, mark = PIL.Image.new("RGB", (64, 64), "grey"), processor.image_token
        own = processor(text=[mark], images=[[blank]], add_special_tokens=False)["input_ids"][0]
        own = list(map(int, own))
        first, last = own.index(image_token), len(own) - own[::-1].index(image_token)
        self._mark = self.tokenizer.convert_tokens_to_ids(mark)
        self._image = own[:first] + [image_token] * per_image + own[last:]

    def encode(self, shown: Sequence[Sequence[int]], passages: Sequence[str]) -> Chat:
        """`shown` has each picture's character ids. With a passage too few, it awaits the last."""
        messages = []
        for turn, slots in enumerate(shown):
            who = f"Characters: {', '.join(map(str, slots))}." if slots else ""
            request = " ".join(filter(None, [_TASK * (not turn), who]))
            asked = [{"type": "image"}, {"type": "text", "text": request}]
            answer = [{"type": "text", "text": _PASSAGE}]
            messages += [
                {"role": "user", "content": asked},
                {"role": "assistant", "content": answer},
            ]
        between = self._processor.apply_chat_template(messages, tokenize=False).split(_PASSAGE)
        tokens, answers = self._template(between[0]), []
        for before, passage, after in zip(between, passages, between[1:], strict=False):
            text = " " * before.endswith(" ") + passage
            own = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            answers.append(range(len(tokens), len(tokens) + len(own) + 1))
            tokens += own + self._template(after)
        return Chat(tokens, answers)

    def _template(self, text: str) -> list[int]:
        """A last space belongs to the passage's first token."""
        tokens = self.tokenizer.encode(text.removesuffix(" "), add_special_tokens=False)
        return [t for token in tokens for t in (self._image if token == self._mark else [token])]
