"""BERT-hLSTMs (Su et al., 2021), and hLSTMs, which is the same model without BERT.

A sentence LSTM takes one step per image, and gives the topic of that image's passage (the paper's
equation 3). A word LSTM starts from the topic, and writes the passage while it attends over the
cells of the image's grid (equation 4).

Training runs `states`, and so `read_passages`. Decoding runs `LstmWriter`, and so `open_passage`.
A batch has one passage per image, story after story. A "turn" is an image's index in its story.
The paper's "sentence" is a whole passage, and `story_state` is the sentence LSTM's state.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vstory.core.errors import InputError
from vstory.features.bert import Bert
from vstory.models.batches import Batch, Pictures, indices
from vstory.models.data import Example, Features, Standardise
from vstory.models.losses import States
from vstory.models.lstm.settings import LstmSettings
from vstory.models.lstm.vocabulary import WordVocabulary
from vstory.models.settings import DecodeSettings, Recipe
from vstory.models.storyteller import Attended, TokenStoryteller, storyteller_settings
from vstory.text.names import PERSON

END, UNKNOWN = WordVocabulary.END, WordVocabulary.UNKNOWN


class LstmState(NamedTuple):
    hidden: Tensor  # [rows, hidden]
    memory: Tensor  # [rows, hidden]

    @classmethod
    def initial(cls, projected: Tensor) -> Self:
        return cls(projected.tanh(), torch.zeros_like(projected))

    def rows(self, index: Tensor | slice | tuple[Tensor, ...]) -> "LstmState":
        return LstmState(self.hidden[index], self.memory[index])


class Opening(NamedTuple):
    """How a passage begins while a story is decoded."""

    first_input: Tensor  # [rows, word width]
    word_state: LstmState
    story_state: LstmState


class WordLstm(nn.Module):
    """Equation 4: an LSTM with additive attention over one image per row, or with none."""

    def __init__(self, word_width: int, hidden: int, attention: int | None) -> None:
        super().__init__()
        self.attends = attention is not None
        self.first_state = nn.Linear(hidden, hidden)
        if attention is not None:
            self.key = nn.Linear(hidden, attention)
            self.query = nn.Linear(hidden, attention, bias=False)
            self.energy = nn.Linear(attention, 1, bias=False)
        self.cell = nn.LSTMCell(word_width + hidden if self.attends else word_width, hidden)

    def start(self, pooled: Tensor) -> LstmState:
        """Give the first state, from pooled image features [rows, hidden]."""
        return LstmState.initial(self.first_state(pooled))

    def keys(self, cells: Tensor) -> Tensor:
        """Compute the attention's keys, once for all words: [rows, cells, attention]."""
        return self.key(cells) if self.attends else cells  # else a placeholder, never read

    def attention_weights(self, hidden: Tensor, keys: Tensor) -> Tensor:
        """Weigh the cells of each row's image, by its last `hidden` state: [rows, cells]."""
        energies = self.energy((keys + self.query(hidden)[:, None]).tanh_())
        return energies.squeeze(2).softmax(1)

    def forward(self, inputs: Tensor, state: LstmState, cells: Tensor, keys: Tensor) -> LstmState:
        """Take one step on `inputs` [rows, word width]. `cells` are [rows, cells, hidden]."""
        if self.attends:
            weights = self.attention_weights(state.hidden, keys)
            attended = (weights[:, None] @ cells).squeeze(1)  # [rows, hidden]
            inputs = torch.cat([inputs, attended], dim=1)
        return LstmState(*self.cell(inputs, state))

    def unroll(
        self, inputs: Tensor, lengths: Sequence[int], state: LstmState, cells: Tensor
    ) -> LstmState:
        """Step through padded `inputs` [rows, positions, word width], and return every state.

        The result's tensors are [rows, positions, hidden]. As in a packed sequence, the longest
        rows come first and a row drops out when it ends, so that padding costs no attention.
        """
        order = indices(sorted(range(len(lengths)), key=lambda row: -lengths[row]), cells.device)
        inputs, state, cells = inputs[order], state.rows(order), cells[order]
        keys = self.keys(cells)
        hiddens, memories = [], []
        for position, step_inputs in enumerate(inputs[:, : max(lengths)].unbind(1)):
            running = sum(length > position for length in lengths)
            if running < len(cells):
                state, cells, keys = state.rows(slice(running)), cells[:running], keys[:running]
            state = self(step_inputs[:running], state, cells, keys)
            hiddens.append(state.hidden)
            memories.append(state.memory)
        # pad_sequence turns a tensor [running, hidden] per position into [rows, positions, hidden].
        return LstmState(pad_sequence(hiddens), pad_sequence(memories)).rows(order.argsort())


class LstmStoryteller(TokenStoryteller):
    """What the hierarchical models share with the baselines in flat.py: the images and words."""

    Settings = LstmSettings
    params_section = "lstm"
    required_stores: ClassVar[tuple[str, ...]] = ("grid",)
    attends = True

    def __init__(
        self, recipe: Recipe, assets: dict[str, Any], word_width: int | None = None
    ) -> None:
        super().__init__(recipe, assets)
        hidden = self.settings.hidden
        word_width = word_width or hidden
        attention = self.settings.attention if self.attends else None
        self.vocabulary = WordVocabulary(assets["words"])
        self.standardise = Standardise(assets["grid_width"])
        self.project = nn.Linear(assets["grid_width"], hidden)  # the paper's 1 x 1 convolution
        self.word_table = nn.Embedding(len(self.vocabulary), word_width)
        nn.init.normal_(self.word_table.weight, std=0.1)  # so that learning soon outweighs it
        self.word_lstm = WordLstm(word_width, hidden, attention)
        self.dropout = nn.Dropout(self.settings.dropout)
        self.output = nn.Linear(hidden, len(self.vocabulary))

    @classmethod
    def reads_store(cls, store: str) -> bool:
        return store in cls.required_stores

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        settings = storyteller_settings(cls, recipe)
        passages = (passage for story in training for passage in story.passages)
        vocabulary = WordVocabulary.build(passages, settings.vocabulary_size, settings.min_count)
        model = cls(recipe, {"words": vocabulary.words} | cls.feature_assets(features))
        model.standardise.fit(features, "grid", training)
        return model

    @classmethod
    def feature_assets(cls, features: Features) -> dict[str, Any]:
        """Give what `__init__` must know about the stores."""
        return {"grid_width": features.stores["grid"].width}

    def states(self, batch: Batch, with_text: bool = True) -> States:
        """The training pass: predict each word of the true passages, and then END."""
        cells = self.encode(self.grids(batch.pictures))  # [images, cells, hidden]
        word_ids = [[*self.vocabulary.encode(passage), END] for passage in batch.passages]
        lengths = [len(ids) for ids in word_ids]
        targets = self.pad(word_ids)  # [images, positions]
        words = self.dropout(self.word_table(targets[:, :-1]))
        hidden = self.read_passages(batch, cells, words, lengths)

        # Logits are costly, so the padding is dropped first.
        unpadded = [(image, index) for image, n in enumerate(lengths) for index in range(n)]
        owners, positions = indices(unpadded, cells.device).T  # an owner is an image's index
        hidden = hidden[owners, positions]  # [tokens, hidden]
        logits = self.output(self.dropout(hidden)).float()  # [tokens, vocabulary]
        return States(cells.mean(1), hidden, logits, targets[owners, positions], owners)

    def grids(self, pictures: Pictures) -> Tensor:
        """Give each image's CNN features: [images, cells, grid width]."""
        grid = pictures.features["grid"]
        return grid.values.unflatten(0, (len(grid.counts), -1))

    def encode(self, grids: Tensor) -> Tensor:
        """Project the grids: [images, cells, hidden]. Without attention, one mean cell will do."""
        cells = self.standardise(grids)
        return self.project(cells if self.attends else cells.mean(1, keepdim=True))

    @abstractmethod
    def start_story(self, story_means: Tensor) -> LstmState:
        """Give each story's first state, from the mean of its images [stories, hidden]."""

    @abstractmethod
    def read_passages(
        self, batch: Batch, cells: Tensor, words: Tensor, lengths: list[int]
    ) -> Tensor:
        """Run the word LSTM over the passages, and give its outputs [images, positions, hidden].

        `words` are [images, positions - 1, word width]. The subclass supplies the input before
        the first word, which `lengths` count too.
        """

    @abstractmethod
    def open_passage(
        self,
        image: Tensor,
        previous_texts: list[str] | None,
        word_state: LstmState,
        story_state: LstmState,
    ) -> Opening:
        """Begin to decode a passage on a pooled `image` [rows, hidden].

        `previous_texts` has each row's last passage, or is None at the first turn. `word_state` is
        the word LSTM's after that passage, which only the baselines in flat.py go on from.
        """

    def writer(self, pictures: Pictures) -> "LstmWriter":
        return LstmWriter(self, pictures)

    def pad(self, word_ids: list[list[int]]) -> Tensor:
        """Pad passages with END, on the model's device: [passages, longest]."""
        rows = pad_sequence([indices(ids) for ids in word_ids], batch_first=True, padding_value=END)
        return rows.to(self.output.weight.device, non_blocking=True)

    def width(self) -> int:
        return self.settings.hidden

    def count_tokens(self, batch: Batch) -> int:
        return sum(len(self.vocabulary.encode(passage)) + 1 for passage in batch.passages)

    def text(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def person_tokens(self) -> dict[int, str]:
        placeholders = filter(PERSON.fullmatch, self.vocabulary.words)
        return {self.vocabulary.encode(word)[0]: word for word in placeholders}

    def attention(self, pictures: Pictures, settings: DecodeSettings) -> list[Attended] | None:
        """Write one sequence's story, and give each word with its weights over the cells."""
        if not self.attends:
            return None
        # The finished story is read again, since a beam search also attends for words it drops.
        writer = self.writer(pictures)
        story: list[Attended] = []
        previous: list[int] = []
        for turn, passage in enumerate(self.passages(pictures, settings)):
            writer.open(turn, [previous])
            story.append([])
            for token in passage.tokens:
                weights = self.word_lstm.attention_weights(writer.last_query, writer.keys)
                story[-1].append((self.text([token]), weights[0]))
                tokens = indices([token], weights.device)
                writer.step(tokens, torch.ones_like(tokens, dtype=torch.bool))
            previous = passage.tokens
        return story


class HierarchicalLstm(LstmStoryteller):
    """Equation 3: the sentence LSTM. A subclass says where sentence vectors come from."""

    def __init__(
        self, recipe: Recipe, assets: dict[str, Any], word_width: int | None = None
    ) -> None:
        super().__init__(recipe, assets, word_width)
        hidden, word_width = self.settings.hidden, self.word_table.embedding_dim
        self.first_state = nn.Linear(hidden, hidden)
        self.no_sentence = nn.Parameter(torch.zeros(word_width))  # stands before the first passage
        self.sentence_lstm = nn.LSTMCell(word_width + hidden, hidden)
        self.as_word = nn.Identity() if hidden == word_width else nn.Linear(hidden, word_width)

    @abstractmethod
    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        """Embed each passage: [passages, word width]."""

    def true_sentence_vectors(self, batch: Batch) -> Tensor:
        """Embed the batch's own passages: [images, word width]."""
        return self.sentence_vectors(batch.passages)

    def start_story(self, story_means: Tensor) -> LstmState:
        return LstmState.initial(self.first_state(story_means))

    def sentence_step(self, previous: Tensor, image: Tensor, state: LstmState) -> LstmState:
        """Read the `previous` passage [stories, word width] and a pooled `image` [stories, hidden].

        The paper prints sentence t beside image t, but that sentence is the one to be written.
        """
        inputs = self.dropout(torch.cat([previous, image], dim=1))
        return LstmState(*self.sentence_lstm(inputs, state))

    def read_passages(
        self, batch: Batch, cells: Tensor, words: Tensor, lengths: list[int]
    ) -> Tensor:
        story_lengths = batch.pictures.lengths
        pooled = cells.mean(1)  # [images, hidden]
        images = by_turn(pooled, story_lengths)  # [turns, stories, hidden]
        sentences = by_turn(self.true_sentence_vectors(batch), story_lengths)

        state = self.start_story(mean_by_story(pooled, story_lengths))
        previous = self.no_sentence.expand(len(story_lengths), -1)
        outputs = []
        for image, sentence in zip(images, sentences, strict=True):
            state = self.sentence_step(previous, image, state)
            outputs.append(state.hidden)
            previous = sentence
        topics = self.as_word(torch.stack(by_image(outputs, story_lengths)))  # [images, word width]

        # Given its topic, a passage depends on no other, so all are read at once.
        inputs = torch.cat([topics[:, None], words], dim=1)
        return self.word_lstm.unroll(inputs, lengths, self.word_lstm.start(pooled), cells).hidden

    def open_passage(
        self,
        image: Tensor,
        previous_texts: list[str] | None,
        word_state: LstmState,
        story_state: LstmState,
    ) -> Opening:
        if previous_texts is None:
            previous = self.no_sentence.expand(len(image), -1)
        else:
            previous = self.sentence_vectors(previous_texts)
        story_state = self.sentence_step(previous, image, story_state)
        return Opening(self.as_word(story_state.hidden), self.word_lstm.start(image), story_state)


class BertHlstm(HierarchicalLstm):
    """Fine-tunes BERT's word vectors. BERT itself stays frozen, and gives the sentence vectors."""

    required_stores = ("grid", "words", "sentences")

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets, word_width=assets["bert"]["width"])
        self._berts: dict[torch.device, Bert] = {}  # loaded on first use, and never saved
        self._embedded: dict[str, Tensor] = {}

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        model = super().create(recipe, features, training)
        vectors = features.vectors("words", model.vocabulary.words).float()
        reserved = vectors.mean(0).expand(WordVocabulary.RESERVED, -1)
        model.word_table.load_state_dict({"weight": torch.cat([reserved, vectors])})
        return model

    @classmethod
    def feature_assets(cls, features: Features) -> dict[str, Any]:
        store = features.stores["sentences"]
        bert = store.provenance.model_dump(include={"model", "weights"}) | {"width": store.width}
        return super().feature_assets(features) | {"bert": bert}

    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        device, trained_with = self.no_sentence.device, self.assets["bert"]
        if device not in self._berts:
            self._berts[device] = Bert(trained_with["model"], device)
        if self._berts[device].weights != trained_with["weights"]:
            raise InputError(
                f"{trained_with['model']}: its weights are not those that this storyteller was "
                "trained with.",
                "Restore them, or run `dvc repro --force embed_text` and train anew.",
            )
        return self._berts[device].embed(list(passages))

    def true_sentence_vectors(self, batch: Batch) -> Tensor:
        if batch.sentences is not None:  # from the store, which has no test story
            return batch.sentences.float()
        # Scoring reads each test story twice: with its own images, and with another story's.
        if new := sorted(set(batch.passages) - self._embedded.keys()):
            self._embedded.update(zip(new, self.sentence_vectors(new), strict=True))
        return torch.stack([self._embedded[passage] for passage in batch.passages])


class Hlstm(HierarchicalLstm):
    """Learns its word and sentence vectors from scratch.

    The paper's dictionary of sentences has no entry for a sentence that the model makes up. So a
    sentence's vector is learnt from the mean of its words' vectors.
    """

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        width = self.word_table.embedding_dim
        self.as_sentence = nn.Sequential(nn.Linear(width, width, bias=False), nn.LayerNorm(width))

    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        word_ids = self.pad([self.vocabulary.encode(passage) for passage in passages])
        mask = (word_ids != END)[..., None]  # [passages, words, 1]
        means = (self.word_table(word_ids) * mask).sum(1) / mask.sum(1).clamp(min=1)
        return self.as_sentence(means)


class LstmWriter:
    """An LSTM storyteller while it decodes: a `Writer`, with a row per story or per beam."""

    def __init__(self, model: LstmStoryteller, pictures: Pictures) -> None:
        self.model = model
        grids = model.grids(pictures).split(pictures.lengths)
        self.story_cells = [model.encode(story) for story in grids]  # each [turns, cells, hidden]
        story_means = torch.stack([story.mean((0, 1)) for story in self.story_cells])
        self.story_state = self.word_state = model.start_story(story_means)
        self.story_of_row = torch.arange(len(grids), device=story_means.device)

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        """Start passage `turn` after the tokens `before`, and give its first word's logits.

        There must be one row per story here. A beam search widens the rows later, by `select`.
        """
        # A story that has ended sees its last image again, and what it writes is ignored.
        self.cells = torch.stack([story[min(turn, len(story) - 1)] for story in self.story_cells])
        self.keys = self.model.word_lstm.keys(self.cells)
        texts = [self.model.text(tokens) for tokens in before] if turn else None
        inputs, self.word_state, self.story_state = self.model.open_passage(
            self.cells.mean(1), texts, self.word_state, self.story_state
        )
        return self.advance(inputs, torch.arange(len(inputs), device=inputs.device))

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        """Read `tokens` [rows] in the rows that are still `writing`, and give their logits."""
        active = [row for row, is_writing in enumerate(writing.tolist()) if is_writing]
        active_rows = indices(active, tokens.device)
        return self.advance(self.model.word_table(tokens[active_rows]), active_rows)

    def advance(self, inputs: Tensor, active_rows: Tensor) -> Tensor:
        """Step the word LSTM in these rows only, and give logits [active rows, vocabulary]."""
        stories = self.story_of_row[active_rows]
        cells, keys = self.cells.index_select(0, stories), self.keys.index_select(0, stories)
        old = self.word_state
        new = self.model.word_lstm(inputs, old.rows(active_rows), cells, keys)
        self.word_state = LstmState(
            old.hidden.index_copy(0, active_rows, new.hidden),
            old.memory.index_copy(0, active_rows, new.memory),
        )
        self.last_query = old.hidden  # for `LstmStoryteller.attention`
        logits = self.model.output(new.hidden)
        logits[:, UNKNOWN] = -torch.inf
        return logits

    def select(self, rows: Tensor) -> None:
        """Keep these rows, in this order, as a beam search asks. A row may come several times."""
        self.story_of_row = self.story_of_row[rows]
        self.word_state, self.story_state = self.word_state.rows(rows), self.story_state.rows(rows)

    def room(self, turn: int) -> list[int] | None:
        return None  # an LSTM has no window


def mean_by_story(pooled: Tensor, story_lengths: tuple[int, ...]) -> Tensor:
    """The paper's full-story features: from [images, hidden] to [stories, hidden]."""
    return torch.stack([images.mean(0) for images in pooled.split(story_lengths)])


def by_turn(values: Tensor, story_lengths: tuple[int, ...]) -> Tensor:
    """From [images, ...] to [turns, stories, ...], with zeros after a story's end."""
    return pad_sequence(list(values.split(story_lengths)))


def by_image(turns: list[Tensor], story_lengths: tuple[int, ...]) -> list[Tensor]:
    """The reverse of `by_turn`: from a tensor [stories, ...] per turn to a tensor per image."""
    rows = [turn.unbind() for turn in turns]
    return [rows[turn][story] for story, n in enumerate(story_lengths) for turn in range(n)]
