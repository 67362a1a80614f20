"""The LSTMs' vocabulary of whole words."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from vstory.text.words import join_words, split_words


class WordVocabulary:
    END, UNKNOWN = 0, 1
    RESERVED = 2  # the id of the first real word

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._ids = {word: index for index, word in enumerate(words, start=self.RESERVED)}

    @classmethod
    def build(cls, passages: Iterable[str], size: int, min_count: int = 1) -> Self:
        """Keep the `size` most frequent words of those that occur `min_count` times or more."""
        counts = Counter(word for passage in passages for word in split_words(passage))
        common = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(common, key=lambda word: (-counts[word], word))[:size])

    def __len__(self) -> int:
        return self.RESERVED + len(self.words)

    def encode(self, passage: str) -> list[int]:
        return [self._ids.get(word, self.UNKNOWN) for word in split_words(passage)]

    def decode(self, ids: list[int]) -> str:
        return join_words(self.words[index - self.RESERVED] for index in ids)
