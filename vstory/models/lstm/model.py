"""The paper's two hierarchical models, which differ in where their text vectors come from."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from vstory.core.errors import InputError
from vstory.models.batches import Batch
from vstory.models.data import Example, Features
from vstory.models.lstm.hierarchy import Hierarchy
from vstory.models.padding import padded
from vstory.models.settings import Recipe
from vstory.text.bert import Bert


class Hlstm(Hierarchy):
    """Learns its word and sentence vectors from scratch.

    The paper's dictionary of sentences has no entry for a sentence that the model makes up. So a
    sentence's vector is learnt from the mean of its words' vectors.
    """

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        width = self.word_table.embedding_dim
        self.as_sentence = nn.Sequential(nn.Linear(width, width, bias=False), nn.LayerNorm(width))

    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        end = self.vocabulary.END
        words = padded(list(map(self.vocabulary.encode, passages)), end, self.no_sentence.device)
        is_word = (words != end)[..., None]
        return self.as_sentence(
            (self.word_table(words) * is_word).sum(1) / is_word.sum(1).clamp(min=1)
        )


class BertHlstm(Hierarchy):
    """Fine-tunes BERT's word vectors. BERT itself stays frozen, and gives the sentence vectors."""

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets, assets["bert"]["width"])
        self._berts: dict[torch.device, Bert] = {}
        self._known: dict[str, Tensor] = {}

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        model = super().create(recipe, features, training)
        vectors = features.vectors("words", model.vocabulary.words).float()
        reserved = vectors.mean(0).expand(model.vocabulary.RESERVED, -1)
        model.word_table.load_state_dict({"weight": torch.cat([reserved, vectors])})
        return model

    @classmethod
    def feature_assets(cls, features: Features) -> dict[str, Any]:
        sentences = features.stores["sentences"]
        bert = sentences.provenance.model_dump(include={"model", "weights"})
        return super().feature_assets(features) | {"bert": bert | {"width": sentences.width}}

    def sentence_vectors(self, passages: Sequence[str]) -> Tensor:
        return self._bert(self.no_sentence.device).embed(list(passages))

    def true_sentences(self, batch: Batch) -> Tensor:
        if batch.sentences is not None:
            return batch.sentences.float()
        # The store has no test story. Each is read twice, with the right and the wrong images.
        if new := sorted(set(batch.passages) - self._known.keys()):
            self._known |= zip(new, self.sentence_vectors(new), strict=True)
        return torch.stack([self._known[passage] for passage in batch.passages])

    def _bert(self, device: torch.device) -> Bert:
        if device not in self._berts:
            name = self.assets["bert"]["model"]
            bert = Bert(name, device)
            if bert.weights != self.assets["bert"]["weights"]:
                raise InputError(
                    f"{name}: its weights are not those that this storyteller was trained with.",
                    "Restore them, or run `dvc repro --force embed_text` and train anew.",
                )
            self._berts[device] = bert
        return self._berts[device]
