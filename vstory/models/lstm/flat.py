"""The paper's baselines: one LSTM writes the whole story, with no sentence level above it."""

from torch import Tensor

from vstory.core.batching import cut
from vstory.models.batches import Batch, Pictures
from vstory.models.decoding import Writer
from vstory.models.lstm.base import LstmStoryteller, Reading, story_means
from vstory.models.lstm.word_lstm import State, rows_of
from vstory.models.lstm.writer import WordWriter
from vstory.models.padding import indices


class EncDec(LstmStoryteller):
    """After Vinyals et al. (2015). The mean of the story's images sets the first state.

    A mean has no order, so each pooled image is also the first input of its own passage.
    """

    attends = False

    def read_stories(self, batch: Batch, cells: Tensor, words: list[list[int]]) -> list[Reading]:
        lengths = batch.pictures.lengths
        state = self.word_lstm.start(story_means(cells.mean(1), lengths))
        stories = cut(list(range(len(cells))), lengths)
        readings = []
        for turn in range(max(lengths)):
            going_on = [row for row, story in enumerate(stories) if turn < len(story)]
            stories = [stories[row] for row in going_on]
            state = rows_of(state, indices(going_on, cells.device))
            images = [story[turn] for story in stories]
            shown = cells[indices(images, cells.device)]
            own = {image: words[image] for image in images}
            readings.append(self.read(self.dropout(shown.mean(1)), state, shown, own))
            state = readings[-1].last
        return readings

    def writer(self, pictures: Pictures) -> Writer:
        return _FlatWriter(self, pictures)


class EncAttnDec(EncDec):
    """After Xu et al. (2015): at every word it also attends over its image's cells."""

    attends = True


class _FlatWriter(WordWriter):
    def __init__(self, model: EncDec, pictures: Pictures) -> None:
        super().__init__(model, pictures)
        self.state = model.word_lstm.start(story_means(self.pooled, pictures.lengths))

    def begin(self, turn: int, before: list[list[int]], image: Tensor) -> tuple[Tensor, State]:
        return image, self.state
