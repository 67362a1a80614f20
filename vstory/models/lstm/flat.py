"""The baselines of the BERT-hLSTMs paper: the word LSTM alone runs through the whole story."""

from itertools import zip_longest

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vstory.core.batching import cut
from vstory.models.batches import Batch, indices
from vstory.models.lstm.model import (
    LstmState,
    LstmStoryteller,
    Opening,
    by_image,
    by_turn,
    mean_by_story,
)


class EncDec(LstmStoryteller):
    """After Vinyals et al. (2015). The mean of the story's images sets the first state.

    A mean has no order, so each pooled image is also the first input of its own passage.
    """

    attends = False

    def start_story(self, story_means: Tensor) -> LstmState:
        return self.word_lstm.start(story_means)

    def read_passages(
        self, batch: Batch, cells: Tensor, words: Tensor, lengths: list[int]
    ) -> Tensor:
        story_lengths = batch.pictures.lengths
        pooled = cells.mean(1)  # [images, hidden]
        inputs = torch.cat([self.dropout(pooled)[:, None], words], dim=1)
        turns = zip(
            by_turn(inputs, story_lengths),
            zip_longest(*cut(lengths, story_lengths), fillvalue=1),  # an ended story reads padding
            by_turn(cells, story_lengths),
            strict=True,
        )
        state = self.start_story(mean_by_story(pooled, story_lengths))
        outputs = []
        # A passage starts from the last state of the one before, so the turns are read in order.
        for turn_inputs, turn_lengths, turn_cells in turns:
            states = self.word_lstm.unroll(turn_inputs, turn_lengths, state, turn_cells)
            outputs.append(states.hidden)  # [stories, positions, hidden]
            last = indices([(story, n - 1) for story, n in enumerate(turn_lengths)], pooled.device)
            state = states.rows(last.unbind(1))
        return pad_sequence(by_image(outputs, story_lengths), batch_first=True)

    def open_passage(
        self,
        image: Tensor,
        previous_texts: list[str] | None,
        word_state: LstmState,
        story_state: LstmState,
    ) -> Opening:
        return Opening(image, word_state, story_state)


class EncAttnDec(EncDec):
    """After Xu et al. (2015): at every word it also attends over its image's cells."""

    attends = True
