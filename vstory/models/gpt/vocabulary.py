"""A language model's tokens, with one more for each placeholder, and cut to a corpus if asked."""

import json
import re
from typing import Any, Self

from tokenizers import Tokenizer

from vstory.core.errors import SettingError
from vstory.models.gpt.settings import GptSettings
from vstory.text.names import PERSON, PLACEHOLDER

_SPACED_PLACEHOLDER = re.compile(f" ?{PLACEHOLDER.pattern}")  # after a quote, it has no space
_LETTER = re.compile(r".|<0x\w\w>", re.DOTALL)  # a token of one character or one byte


class Vocabulary:
    """Numbers the kept tokens of a tokenizer from zero. Token 0 ends a passage."""

    def __init__(self, tokenizer: Tokenizer, kept: list[int], start: list[int]) -> None:
        """`kept` lists the tokenizer's ids in our order, and `start` those that open a text."""
        tokenizer.encode_special_tokens = True  # in a story, "<|endoftext|>" is only text
        self._tokenizer, self._kept = tokenizer, kept
        self._numbers = {token: number for number, token in enumerate(kept)}
        self.start = [self._numbers[token] for token in start]

    @classmethod
    def build(
        cls, pretrained: Any, size: int, passages: list[str], settings: GptSettings
    ) -> tuple[Self, list[list[int]]]:
        """Make the vocabulary from the tokenizer of a model with `size` tokens, and some passages.

        Also give, for each of its tokens, the pretrained tokens whose mean it starts from.
        """
        if pretrained.eos_token_id is None or not pretrained.is_fast:
            fault = f"'{settings.model}' has no tokenizer.json, or no end-of-text token."
            raise SettingError("gpt.model", fault, "Name a model that has both.")
        parts = json.loads(pretrained.backend_tokenizer.to_str(), object_hook=_without_first_space)
        tokenizer = Tokenizer.from_str(json.dumps(parts))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        probe = tokenizer.encode("a")
        start = probe.ids[: probe.special_tokens_mask.index(0)]

        text = "".join(f" {passage}" for passage in passages)
        placeholders = sorted(set(_SPACED_PLACEHOLDER.findall(text)))
        if not settings.placeholder_tokens or settings.freeze_embeddings:  # they couldn't learn
            placeholders = []
        # [male0] starts between "male" and "0", so that it resembles the other placeholders.
        pieces = _tokenize(tokenizer, [name.strip(" []") for name in placeholders])
        tokenizer.add_tokens(placeholders)
        ids = tokenizer.get_vocab()
        sources = {ids[name]: source for name, source in zip(placeholders, pieces, strict=True)}

        if settings.vocabulary == "corpus":  # with the letters, so that any word can be spelt
            kept = {token for passage in _tokenize(tokenizer, passages) for token in passage}
            kept |= _letters(tokenizer)
        else:
            kept = {*range(size), *sources}
        end = pretrained.eos_token_id
        ordered = [end, *sorted({*kept, *start} - {end})]
        return cls(tokenizer, ordered, start), [sources.get(token, [token]) for token in ordered]

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        tokenizer = Tokenizer.from_str(saved["tokenizer"])
        return cls(tokenizer, json.loads(saved["kept"]), saved["start"])

    def to_json(self) -> dict[str, Any]:
        return {
            "tokenizer": self._tokenizer.to_str(),
            "kept": json.dumps(self._kept),  # as text, so that it takes one line
            "start": [self._kept[number] for number in self.start],
        }

    def __len__(self) -> int:
        return len(self._kept)

    def has_all_letters(self) -> bool:
        """Say whether it can spell any word. A cut vocabulary of a version 1 bundle can't."""
        return _letters(self._tokenizer) <= self._numbers.keys()

    def encode(self, passages: list[str]) -> list[list[int]]:
        """Give each passage's tokens. One that was cut from the vocabulary is spelt out."""
        return [
            [number for token in ids for number in self._spell(token)]
            for ids in _tokenize(self._tokenizer, passages)
        ]

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode([self._kept[number] for number in tokens]).strip()

    def people(self) -> dict[int, str]:
        """Give the tokens that are placeholders for people, with their text."""
        added = self._tokenizer.get_added_tokens_decoder()
        names = {self._numbers[n]: added[n].content.strip() for n in added if n in self._numbers}
        return {number: name for number, name in names.items() if PERSON.fullmatch(name)}

    def _spell(self, token: int) -> list[int]:
        if token in self._numbers:
            return [self._numbers[token]]
        letters = map(self._tokenizer.token_to_id, self._tokenizer.id_to_token(token) or "")
        return [self._numbers[letter] for letter in letters if letter in self._numbers]


def _letters(tokenizer: Tokenizer) -> set[int]:
    return {token for piece, token in tokenizer.get_vocab().items() if _LETTER.fullmatch(piece)}


def _without_first_space(part: dict[str, Any]) -> dict[str, Any]:
    """Stop a part of a tokenizer from adding a space before a text, and after each placeholder."""
    if part.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    if part.get("type") == "Metaspace":
        return part | {"prepend_scheme": "never"}
    return part


def _tokenize(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    spaced = [f" {text}" for text in texts]  # so that a first word is the token that it is later
    return [encoding.ids for encoding in tokenizer.encode_batch(spaced, add_special_tokens=False)]
