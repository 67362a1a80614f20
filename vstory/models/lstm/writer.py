"""An LSTM storyteller's state while it writes."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from vstory.core.batching import cut
from vstory.models.batches import Pictures
from vstory.models.decoding import chosen_rows
from vstory.models.lstm.base import LstmStoryteller
from vstory.models.lstm.word_lstm import State, rows_of
from vstory.models.padding import indices
from vstory.runtime.linear import FrozenLinear


class WordWriter(ABC):
    """A `Writer`, which computes what `WordLstm` does for only the rows that still write.

    The models differ only in how they begin a passage.
    """

    state: State  # the word LSTM's
    attention: Tensor  # [rows that wrote, cells], at the last word

    def __init__(self, model: LstmStoryteller, pictures: Pictures) -> None:
        self._model, self._lengths, lstm = model, pictures.lengths, model.word_lstm
        grid = pictures.features["grid"]
        self._project = FrozenLinear(model.project.weight, model.project.bias)
        self._grids = grid.values.unflatten(0, (len(grid.counts), -1))
        # The projection is linear, so that a mean needs no cell projected.
        self.pooled = self._project(model.standardise(self._grids.mean(1, dtype=torch.float32)))
        self._images = cut(list(range(len(grid.counts))), pictures.lengths)
        self._sequences = list(range(len(pictures.lengths)))  # by row
        weight = torch.cat([lstm.cell.weight_ih, lstm.cell.weight_hh], dim=1)
        self._gates = FrozenLinear(weight, lstm.cell.bias_ih + lstm.cell.bias_hh)
        self._output = FrozenLinear(model.output.weight, model.output.bias)
        if lstm.attends:
            # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is several times as fast.
            key_weight, key_bias = 2 * lstm.key.weight, 2 * lstm.key.bias
            self._key = FrozenLinear(
                key_weight @ model.project.weight, key_weight @ model.project.bias + key_bias
            )
            self._query = FrozenLinear(2 * lstm.query.weight)
            self._energy = 2 * lstm.energy.weight[0]
        # A CPU waits for memory, and one row's cells fit its cache. A GPU waits for calls.
        self.attends_by_row = grid.values.device.type == "cpu"

    @abstractmethod
    def begin(self, turn: int, before: list[list[int]], image: Tensor) -> tuple[Tensor, State]:
        """The word LSTM's first input and its state, for the pooled `image` [rows, hidden]."""

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        going_on = [turn < length for length in self._lengths]
        images = [own[min(turn, len(own) - 1)] for own in self._images]
        index = indices(images, self.pooled.device)
        if self._model.word_lstm.attends:
            self._cells = self._model.standardise(self._grids[index])
            self._keys = self._key(self._cells)
        before = [tokens if on else [] for tokens, on in zip(before, going_on, strict=True)]
        inputs, self.state = self.begin(turn, before, self.pooled[index])
        return self._read(inputs, list(range(len(inputs))))

    def room(self, turn: int) -> list[int] | None:
        return None  # an LSTM has no window

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        return self._read(self._model.word_table(tokens), chosen_rows(writing))

    def select(self, rows: Tensor) -> None:
        self._sequences = [self._sequences[row] for row in rows.tolist()]
        self.state = rows_of(self.state, rows)

    def _read(self, inputs: Tensor, rows: list[int]) -> Tensor:
        index = indices(rows, inputs.device)
        hidden, memory = rows_of(self.state, index)
        seen = [self._attend(hidden, rows)] if self._model.word_lstm.attends else []
        gates = self._gates(torch.cat([inputs[index], *seen, hidden], dim=1))
        enter, keep, news, show = gates.chunk(4, dim=1)
        memory = keep.sigmoid() * memory + enter.sigmoid() * news.tanh()
        hidden = show.sigmoid() * memory.tanh()
        self.state = (
            self.state[0].index_copy(0, index, hidden),
            self.state[1].index_copy(0, index, memory),
        )
        logits = self._output(hidden)
        logits[:, self._model.vocabulary.UNKNOWN] = -torch.inf
        return logits

    def _attend(self, hidden: Tensor, rows: list[int]) -> Tensor:
        own, queries = [self._sequences[row] for row in rows], self._query(hidden)
        if self.attends_by_row:
            pairs = zip(own, queries, strict=True)
            energies = [(self._keys[n] + query).sigmoid_() @ self._energy for n, query in pairs]
            self.attention = torch.stack(energies).softmax(1)
            seen = [each @ self._cells[n] for each, n in zip(self.attention, own, strict=True)]
            return self._project(torch.stack(seen))
        index = indices(own, hidden.device)
        self.attention = ((self._keys[index] + queries[:, None]).sigmoid() @ self._energy).softmax(
            1
        )
        return self._project((self.attention[:, None] @ self._cells[index])[:, 0])
