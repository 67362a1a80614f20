"""A GPT storyteller that also reads the words which an image-text model finds in each image."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from vstory.core.errors import SettingError
from vstory.core.fingerprints import remembered
from vstory.core.hub import fetch_config, load_pretrained
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.models.batches import Batch, FeatureRows, Pictures, indices
from vstory.models.data import Example, Features, store_keys
from vstory.models.decoding import END
from vstory.models.gpt.encoders import Encoded
from vstory.models.gpt.layout import Layout
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.settings import GptSettings
from vstory.models.losses import States
from vstory.models.settings import Recipe

_MOST_IMAGES = 5000
_TOLD = "words of the passage"  # among a training batch's features


class TaggedGpt(GptStoryteller):
    """The decoder knows what a word means, so a few hundred stories teach it to use the tags."""

    class Settings(GptSettings):
        tags: int = Field(default=8, ge=1)  # per image
        tag_words: int = Field(default=1000, ge=1)  # the most words to choose them from
        tag_tokens: int = Field(default=1, ge=1)  # the most tokens in such a word
        image_vectors: bool = True  # whether it reads each image's features besides its tags
        # In training, this is added to the cosine of each word that the image's passage has. Few
        # tags are in the passage otherwise, and a short training would learn to ignore them.
        hint: float = Field(default=0, ge=0)

    tokens: Tensor  # [words * tag_tokens]: the words that can be tags, each padded with END
    directions: Tensor  # [words, width]: their vectors in the image-text model
    usual: Tensor  # [words]: their mean cosine with the training images

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self._store, width = next(iter(assets["widths"].items()))
        words = max(self.settings.tag_words, self.settings.tags)
        self.register_buffer("tokens", torch.full((words * self.settings.tag_tokens,), END))
        self.register_buffer("directions", torch.zeros(words, width))
        self.register_buffer("usual", torch.full((words,), torch.inf))  # spare rows come last
        self.ranks = nn.Parameter(torch.zeros(self.settings.tags, self.width()))

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        model = super().create(recipe, features, training)
        store, words = model._store, model._common_words(training)
        if not words:
            fault = "spells no word of the training stories in few tokens, so there are no tags."
            cure = "Name a model for their language, or train the run seq2seq instead."
            raise SettingError("gpt.model", f"'{model.settings.model}' {fault}", cure)
        texts = _word_vectors(features.stores[store].provenance.model, store, list(words))
        keys = sorted(set(store_keys(store, (story.images for story in training))))  # at random
        images = normalize(features.rows(store, keys[:_MOST_IMAGES]).values.float())
        for row, tokens in zip(model._spellings(), words.values(), strict=False):
            row[: len(tokens)] = torch.tensor(tokens)
        model.directions[: len(words)] = texts
        # Words such as "story" fit every page. A tag must fit better than it usually does.
        model.usual[: len(words)] = texts @ images.mean(0)
        return model

    def states(self, batch: Batch, with_text: bool = True) -> States:
        """In training, first note which words each passage has, for `tags`."""
        if self.training and self.settings.hint:
            passages = self.vocabulary.encode([passage.lower() for passage in batch.passages])
            has_word = [
                torch.isin(self._spellings(), indices([*tokens, END], self.tokens.device)).all(1)
                for tokens in passages
            ]
            told = FeatureRows(torch.stack(has_word), (1,) * len(passages))  # [images, words]
            features = {**batch.pictures.features, _TOLD: told}
            batch = replace(batch, pictures=replace(batch.pictures, features=features))
        return super().states(batch, with_text)

    def tags(self, pictures: Pictures) -> Tensor:
        """Give each image's words as tokens [images, tags, tag_tokens], the best one first."""
        images = normalize(pictures.features[self._store].values.float())
        with torch.autocast(images.device.type, enabled=False):  # the cosines lie close together
            fits = images @ self.directions.T - self.usual
        if _TOLD in pictures.features:
            fits = fits + self.settings.hint * pictures.features[_TOLD].values
        return self._spellings()[fits.topk(self.settings.tags).indices]

    def encode(self, pictures: Pictures) -> Encoded:
        """Put each image's tags before its passage. A vector for each rank is added to them."""
        padded = self.tags(pictures).cpu()  # the host waits for a GPU only here
        is_spelt = padded != END
        _, ranks, _ = is_spelt.nonzero(as_tuple=True)
        embedded = self.embed_tokens(padded[is_spelt].tolist())
        embedded = embedded + self.ranks[indices(ranks.tolist(), embedded.device)]
        tags = embedded.split(is_spelt.sum((1, 2)).tolist())  # each [tokens, hidden]
        encoded = super().encode(pictures)
        if not self.settings.image_vectors:  # a line break opens the tags, and the passage
            (line_break,) = self.vocabulary.encode(["\n"])
            opening = self.embed_tokens(line_break[-1:])  # [1, hidden]
            encoded = replace(encoded, images=opening.expand(len(tags), -1))
        return encoded.with_leading(tags)

    def mark_images(self, pictures: Pictures, layout: Layout) -> Tensor:
        if self.settings.image_vectors:
            return super().mark_images(pictures, layout)
        return self.ranks.new_zeros(sum(pictures.lengths), self.width())

    def _spellings(self) -> Tensor:
        return self.tokens.view(-1, self.settings.tag_tokens)  # [words, tag_tokens]

    def _common_words(self, training: list[Example]) -> dict[str, list[int]]:
        """Give the uncapitalised words that the most stories have, each with its tokens."""
        stories = Counter[str]()
        for story in training:
            written = {word.strip(".,!?:;\"'") for text in story.passages for word in text.split()}
            stories.update(sorted(w for w in written if w.isalpha() and w == w.lower()))
        words = [word for word, _ in stories.most_common()]
        spelt = zip(words, self.vocabulary.encode(words), strict=True)
        short = [(word, ids) for word, ids in spelt if len(ids) <= self.settings.tag_tokens]
        return dict(short[: self.settings.tag_words])


def _word_vectors(name: str, store: str, words: list[str]) -> Tensor:
    """Embed the words with the text tower of the store's model: [words, width].

    A word costs as much as a third of an image, so its vector is kept for other seeds and runs.
    """
    setting = "encoder.model" if store == "global" else f"features.{store}.model"
    if fetch_config(setting, name).get("model_type") != "siglip":
        raise SettingError(setting, f"'{name}' can't choose tags.", "Name a SigLIP model.")
    model = load_transformer(AutoModel, setting, name).text_model
    tokenizer = load_pretrained(AutoTokenizer.from_pretrained, setting, name)
    # SigLIP was trained on text padded to the full window, and fails without the padding.
    window, weights = model.config.max_position_embeddings, fingerprint(model)

    @torch.no_grad()
    def embed(word: str) -> str:
        tokens = tokenizer(word, padding="max_length", max_length=window, return_tensors="pt")
        return json.dumps(model(**tokens).pooler_output[0].tolist())

    vectors = (remembered(f"vector of {word} {weights}", partial(embed, word)) for word in words)
    return normalize(torch.tensor([json.loads(vector) for vector in vectors]))
