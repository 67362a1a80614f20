"""A sentence LSTM over the images starts a word LSTM on each of them (equations 3 and 4)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vstory.core.batching import cut
from vstory.models.batches import Batch, Pictures
from vstory.models.decoding import Writer
from vstory.models.lstm.base import LstmStoryteller, Reading, story_means
from vstory.models.lstm.word_lstm import State, rows_of
from vstory.models.lstm.writer import WordWriter
from vstory.models.padding import padded
from vstory.models.settings import Recipe


class Hierarchy(LstmStoryteller):
    def __init__(
        self, recipe: Recipe, assets: dict[str, Any], word_width: int | None = None
    ) -> None:
        super().__init__(recipe, assets, word_width)
        hidden, width = self.settings.hidden, self.word_table.embedding_dim
        self.first_state = nn.Linear(hidden, hidden)
        self.no_sentence = nn.Parameter(torch.zeros(width))
        self.sentence_lstm = nn.LSTMCell(width + hidden, hidden)
        self.as_word = nn.Identity() if hidden == width else nn.Linear(hidden, width)

    @abstractmethod
    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        """[passages, word width]"""

    def true_sentences(self, batch: Batch) -> Tensor:
        """The vectors of the batch's own passages."""
        return self.sentence_vectors(batch.passages)

    def read_stories(self, batch: Batch, cells: Tensor, words: list[list[int]]) -> list[Reading]:
        lengths, pooled = batch.pictures.lengths, cells.mean(1)
        turns = padded(cut(list(range(len(cells))), lengths), 0, cells.device).T
        # Image t is read with sentence t - 1. The paper's equation 3 prints t, which is the target.
        before = [
            self.no_sentence.expand(len(lengths), -1),
            *self.true_sentences(batch)[turns[:-1]],
        ]
        state, topics = self.start(pooled, lengths), []
        for sentence, image in zip(before, pooled[turns], strict=True):
            topic, state = self.next_topic(sentence, image, state)
            topics.append(topic)
        by_story = torch.stack(topics, dim=1)
        first = torch.cat([story[:length] for story, length in zip(by_story, lengths, strict=True)])
        return [self.read(first, self.word_lstm.start(pooled), cells, dict(enumerate(words)))]

    def writer(self, pictures: Pictures) -> Writer:
        return _HierarchyWriter(self, pictures)

    def start(self, pooled: Tensor, lengths: tuple[int, ...]) -> State:
        """The sentence LSTM's first state."""
        hidden = self.first_state(story_means(pooled, lengths)).tanh()
        return hidden, torch.zeros_like(hidden)

    def next_topic(self, sentence: Tensor, image: Tensor, state: State) -> tuple[Tensor, State]:
        """The word LSTM's first input, and the sentence LSTM's new state."""
        state = self.sentence_lstm(self.dropout(torch.cat([sentence, image], dim=1)), state)
        return self.as_word(state[0]), state


class _HierarchyWriter(WordWriter):
    _model: Hierarchy

    def __init__(self, model: Hierarchy, pictures: Pictures) -> None:
        super().__init__(model, pictures)
        self._story = model.start(self.pooled, pictures.lengths)

    def begin(self, turn: int, before: list[list[int]], image: Tensor) -> tuple[Tensor, State]:
        model = self._model
        sentence = (
            model.sentence_vectors([model.text(tokens) for tokens in before])
            if turn
            else model.no_sentence.expand(len(image), -1)
        )
        topic, self._story = model.next_topic(sentence, image, self._story)
        return topic, model.word_lstm.start(image)

    def select(self, rows: Tensor) -> None:
        super().select(rows)
        self._story = rows_of(self._story, rows)
