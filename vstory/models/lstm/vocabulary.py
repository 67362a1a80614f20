"""Whole words, the most frequent first."""

from collections import Counter
from collections.abc import Iterable

from vstory.text.words import join_words, split_words


class WordVocabulary:
    END, UNKNOWN = 0, 1
    RESERVED = 2

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._places = {word: place for place, word in enumerate(words, start=self.RESERVED)}

    @classmethod
    def build(cls, passages: Iterable[str], size: int, min_count: int = 1) -> "WordVocabulary":
        counts = Counter(word for passage in passages for word in split_words(passage))
        common = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(common, key=lambda word: (-counts[word], word))[:size])

    def __len__(self) -> int:
        return self.RESERVED + len(self.words)

    def encode(self, passage: str) -> list[int]:
        return [self._places.get(word, self.UNKNOWN) for word in split_words(passage)]

    def decode(self, places: list[int]) -> str:
        return join_words(self.words[place - self.RESERVED] for place in places)
