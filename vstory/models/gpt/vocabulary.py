"""GPT-2's tokens, with one more for each placeholder, and cut to a corpus if asked."""

import json
import re
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from vstory.text.placeholders import PERSON, PLACEHOLDER


class GptVocabulary:
    """Numbers the kept tokens from zero. The first ends a passage."""

    END = 0

    def __init__(self, tokenizer: Tokenizer, kept: list[int]) -> None:
        self._tokenizer, self._kept = tokenizer, kept
        self._places = {token: place for place, token in enumerate(kept)}

    @classmethod
    def build(
        cls,
        pretrained: Tokenizer,
        end: int,
        table: Tensor,
        passages: list[str],
        cut: bool,
        placeholders: bool = True,
    ) -> tuple["GptVocabulary", Tensor]:
        """The vocabulary and its rows of the pretrained `table` [tokens, width]."""
        spaced = re.compile(f" ?{PLACEHOLDER.pattern}")  # after a quote, it has no space
        texts = passages if placeholders else []
        found = sorted({name for text in texts for name in spaced.findall(f" {text}")})
        tokenizer = Tokenizer.from_str(pretrained.to_str())
        tokenizer.add_tokens(found)
        # A placeholder starts between its word and its number, so that it resembles its kin.
        starts = [table[_ids(pretrained, [name.strip(" []")])[0]].mean(0) for name in found]
        table = torch.cat([table[: pretrained.get_vocab_size()], *(row[None] for row in starts)])
        used = {t for ids in _ids(tokenizer, passages) for t in ids} if cut else range(len(table))
        kept = [end, *sorted(set(used) - {end})]
        return cls(tokenizer, kept), table[kept]

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "GptVocabulary":
        return cls(Tokenizer.from_str(saved["tokenizer"]), json.loads(saved["kept"]))

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": self._tokenizer.to_str(), "kept": json.dumps(self._kept)}

    def __len__(self) -> int:
        return len(self._kept)

    def encode(self, passages: list[str]) -> list[list[int]]:
        """Tokens that were cut, which only held-out stories can hold, are left out."""
        return [
            [self._places[token] for token in ids if token in self._places]
            for ids in _ids(self._tokenizer, passages)
        ]

    def people(self) -> dict[int, str]:
        added = self._tokenizer.get_added_tokens_decoder()
        names = {token: added[token].content.strip() for token in added if token in self._places}
        return {self._places[t]: name for t, name in names.items() if PERSON.fullmatch(name)}

    def decode(self, places: list[int]) -> str:
        return self._tokenizer.decode([self._kept[place] for place in places]).strip()


def _ids(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    spaced = [f" {text}" for text in texts]  # so that a first word is the token that it is later
    return [e.ids for e in tokenizer.encode_batch(spaced, add_special_tokens=False)]
