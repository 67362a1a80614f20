"""What the four LSTM storytellers share: the grid's projection, the word LSTM and the loss."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.losses import States
from vstory.models.lstm.settings import LstmSettings
from vstory.models.lstm.vocabulary import WordVocabulary
from vstory.models.lstm.word_lstm import State, WordLstm, rows_of
from vstory.models.padding import indices, padded
from vstory.models.settings import DecodeSettings, Recipe
from vstory.models.standardise import Standardise
from vstory.models.storyteller import Attended, TokenStoryteller, storyteller_settings
from vstory.text.placeholders import PERSON
from vstory.text.words import split_words

# Small, so that what a word has learnt soon outweighs its random start.
_WORD_SPREAD = 0.1


@dataclass(frozen=True)
class Reading:
    """The word LSTM's way through some true passages."""

    hidden: Tensor  # [tokens, hidden]
    targets: list[tuple[int, int]]  # for each of those, its image and the word to predict
    last: State  # per passage, after its last word


class LstmStoryteller(TokenStoryteller):
    Settings, params_section = LstmSettings, "lstm"
    attends = True

    def __init__(
        self, recipe: Recipe, assets: dict[str, Any], word_width: int | None = None
    ) -> None:
        super().__init__(recipe, assets)
        settings = self.settings
        self.vocabulary = WordVocabulary(assets["words"])
        hidden, word_width = settings.hidden, word_width or settings.hidden
        self.standardise = Standardise(assets["grid_width"])
        self.project = nn.Linear(assets["grid_width"], hidden)  # the 1 x 1 convolution
        self.word_table = nn.Embedding(len(self.vocabulary), word_width)
        nn.init.normal_(self.word_table.weight, std=_WORD_SPREAD)
        self.word_lstm = WordLstm(word_width, hidden, settings.attention if self.attends else None)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(hidden, len(self.vocabulary))

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        passages = (passage for example in training for passage in example.passages)
        settings = storyteller_settings(cls, recipe)
        vocabulary = WordVocabulary.build(passages, settings.vocabulary_size, settings.min_count)
        model = cls(recipe, {"words": vocabulary.words} | cls.feature_assets(features))
        model.standardise.fit(features, "grid", training)
        return model

    @classmethod
    def feature_assets(cls, features: Features) -> dict[str, Any]:
        """What the layers must know of the stores."""
        return {"grid_width": features.stores["grid"].width}

    @abstractmethod
    def read_stories(self, batch: Batch, cells: Tensor, words: list[list[int]]) -> list[Reading]:
        """Every passage of the batch once. `cells` and `words` have a row per image."""

    def width(self) -> int:
        return self.settings.hidden

    def states(self, batch: Batch, with_text: bool = True) -> States:
        words = [self.vocabulary.encode(passage) for passage in batch.passages]
        readings = self.read_stories(batch, cells := self.cells(batch.pictures), words)
        hidden = torch.cat([each.hidden for each in readings])
        pairs = [pair for each in readings for pair in each.targets]
        owners, targets = indices(pairs, hidden.device).T
        logits = self.output(self.dropout(hidden)).float()
        return States(cells.mean(1), hidden, logits, targets, owners)

    def count_tokens(self, batch: Batch) -> int:
        return sum(len(split_words(passage)) + 1 for passage in batch.passages)

    def attention(self, pictures: Pictures, settings: DecodeSettings) -> list[Attended] | None:
        if not self.attends:
            return None
        written = [passage.tokens for passage in self.passages(pictures, settings)]
        writer: Any = self.writer(pictures)
        story: list[Attended] = []
        # Read the finished story again, since a beam search also attends for words that it drops.
        for turn, tokens in enumerate(written):
            writer.open(turn, [written[turn - 1] if turn else []])
            story.append([])
            for token in tokens:
                story[-1].append((self.text([token]), writer.attention[0]))
                chosen = indices([token], writer.attention.device)
                writer.step(chosen, torch.ones_like(chosen, dtype=torch.bool))
        return story

    def text(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def person_tokens(self) -> dict[int, str]:
        words = filter(PERSON.fullmatch, self.vocabulary.words)
        return {self.vocabulary.encode(word)[0]: word for word in words}

    def cells(self, pictures: Pictures) -> Tensor:
        """[images, cells, hidden]"""
        grid = pictures.features["grid"]
        return self.project(self.standardise(grid.values)).unflatten(0, (len(grid.counts), -1))

    def read(
        self, first: Tensor, state: State, cells: Tensor, words: dict[int, list[int]]
    ) -> Reading:
        """The word LSTM reads `first`, then `words`, by image. Each has a row per passage.

        A passage leaves the batch when it ends: else one long passage would make all the others
        keep their attention over every cell, step after step, for the backward pass.
        """
        owners = list(words)
        longest_first = sorted(range(len(words)), key=lambda row: -len(words[owners[row]]))
        order = indices(longest_first, cells.device)
        rows = [[*words[owners[row]], self.vocabulary.END] for row in longest_first]
        previous = self.word_table(padded(rows, self.vocabulary.END, cells.device)[:, :-1])
        state, view = rows_of(state, order), self.word_lstm.look(cells[order])
        hidden, targets = [], []
        ended: list[State] = []
        for position, inputs in enumerate([first[order], *self.dropout(previous).unbind(1)]):
            state = self.word_lstm(inputs[: len(rows)], state, view)
            hidden.append(state[0])
            targets += [
                (owners[n], row[position]) for n, row in zip(longest_first, rows, strict=False)
            ]
            if len(rows[-1]) == position + 1:
                rows = [row for row in rows if len(row) > position + 1]
                ended.insert(0, rows_of(state, slice(len(rows), None)))
                state, view = rows_of(state, slice(len(rows))), view and view[: len(rows)]
        last = torch.cat([each[0] for each in ended]), torch.cat([each[1] for each in ended])
        return Reading(torch.cat(hidden), targets, rows_of(last, order.argsort()))


def story_means(pooled: Tensor, lengths: tuple[int, ...]) -> Tensor:
    """[stories, hidden]: the paper's full-story features."""
    return torch.stack([images.mean(0) for images in pooled.split(lengths)])
