"""The storyteller of Hong et al. (2023), Figure 3: image features into a causal language model.

Each image has one global feature, of the whole picture, and some local ones, such as one for each
detected box. They come precomputed, from named "stores". Encoders turn them into vectors of the
decoder's embedding space. The decoder reads these, and then writes a passage for each image:

    G1 L L  G2 L  ...    G1 a dog ran .  G2 it hid .  ...
    features of each     each passage, opened by its image's global feature

Each of these pieces is a `Segment`. A "row" is one input sequence of the decoder, and `Layout` says
which segments make up each row. Images are counted through the batch, story after story.
"""

import json
from collections.abc import Collection
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from vstory.models.batches import Batch, Pictures, indices
from vstory.models.data import Example, Features, with_slot_numbers
from vstory.models.decoding import END
from vstory.models.gpt import decoder
from vstory.models.gpt.encoders import Encoded, Encoders
from vstory.models.gpt.layout import START, Layout, Segment, most_images, split_at_random
from vstory.models.gpt.settings import GptSettings
from vstory.models.gpt.vocabulary import Vocabulary
from vstory.models.gpt.writer import GptWriter
from vstory.models.losses import States
from vstory.models.settings import CHARACTER_STORES, DecodeSettings, Recipe, is_pooled
from vstory.models.storyteller import TokenStoryteller, storyteller_settings


class GptStoryteller(TokenStoryteller):
    """A causal language model reads the images' features, and writes a passage for each image."""

    Settings = GptSettings
    params_section = "gpt"
    # The stores whose vectors are local features, in their order within an image. For another kind,
    # add its store here and to the run. It then gets an encoder of its own.
    local_stores: tuple[str, ...] = ("oracle", "obj")

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        """Build the layers with random weights. `create` says what `assets` holds."""
        super().__init__(recipe, assets)
        self.vocabulary = Vocabulary.from_json(assets["vocabulary"])
        self.spells_any_word = self.vocabulary.has_all_letters()
        self.window: int = assets["window"]  # the most positions in a row
        self.decoder, self.lm_head = decoder.build(
            json.loads(assets["decoder"]), len(self.vocabulary), self.settings.decoder_dropout
        )
        if self.settings.freeze_embeddings:
            self.decoder.get_input_embeddings().requires_grad_(False)
            self.lm_head.requires_grad_(False)
        self.encoders = Encoders(assets["widths"], self.local_stores, self.width(), self.settings)
        if self.settings.image_on_tokens:  # either layer is for `mark_images`
            self.on_tokens = nn.Linear(self.encoders.global_width, self.width(), bias=False)
            nn.init.zeros_(self.on_tokens.weight)  # so that it starts as the language model was
        else:
            self.image_marks = nn.Embedding(most_images(self.window), self.width())
            nn.init.normal_(self.image_marks.weight, std=0.1)

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """Make a model that is ready to train, from the pretrained `gpt.model`."""
        settings = storyteller_settings(cls, recipe)
        pretrained = decoder.Pretrained(settings)
        passages = [passage for story in training for passage in story.passages]
        tokenizer, size = pretrained.tokenizer, pretrained.config["vocab_size"]
        vocabulary, pretrained_ids = Vocabulary.build(tokenizer, size, passages, settings)
        stores = cls.encoded_stores(features.stores)
        assets = {
            "pretrained": pretrained.name,
            "decoder": json.dumps(pretrained.config),  # as text, since it may hold an infinity
            "hidden": pretrained.hidden,
            "window": pretrained.window,
            "vocabulary": vocabulary.to_json(),
            "widths": {store: features.stores[store].width for store in stores},
        }
        model = cls(recipe, assets)
        pretrained.copy_to(model.decoder, model.lm_head, pretrained_ids)
        model.encoders.fit(features, training)
        if settings.softmax_samples:
            model.lm_head.train_on_samples(vocabulary.encode(passages), settings.softmax_samples)
        return model

    @classmethod
    def encoded_stores(cls, stores: Collection[str]) -> list[str]:
        """Pick the stores that get a feature encoder. Those with a vector per image come first."""
        others = [store for store in (*cls.local_stores, *CHARACTER_STORES) if store in stores]
        return list(dict.fromkeys([*filter(is_pooled, stores), *others]))

    def states(self, batch: Batch, with_text: bool = True) -> States:
        """Read the images and their true passages, and predict each token from those before it.

        Without `with_text` the passages are skipped, and the tensors over tokens are empty.
        """
        encoded = self.encode(batch.pictures)
        # With `gpt.context_dropout`, a training story is read in parts that don't see each other.
        story_lengths = split_at_random(batch, self._context_dropout())
        layout = self.make_layout(story_lengths, encoded)
        tokens = layout.truncate(self.vocabulary.encode(list(batch.passages)))  # ids, per image

        marks = self.mark_images(batch.pictures, layout)  # [images, hidden]
        inputs = self.embed_features(encoded, marks, layout)
        if with_text:
            inputs |= self.embed_passages(encoded, marks, tokens)
            outputs = self.run_decoder(layout.rows(tokens), inputs)
            hidden = torch.cat([outputs[Segment("passage", n)] for n in range(len(tokens))])
            # A passage opens with its image, so each position predicts the next token, or the end.
            labels = [[*passage, END] for passage in tokens]
        else:
            outputs, hidden, labels = {}, encoded.images[:0], []

        token_ids = [token for passage in labels for token in passage]
        token_images = [image for image, passage in enumerate(labels) for _ in passage]
        dropped = dropout(hidden, self.settings.output_dropout, self.training)
        # The classes are the vocabulary, or in training with `gpt.softmax_samples`, a part of it.
        logits, classes = self.lm_head.predict(dropped, token_ids)
        persons, person_images = self._read_persons(encoded, layout, inputs, outputs)
        return States(
            images=encoded.images,  # [images, hidden]
            tokens=hidden,  # [tokens, hidden]
            logits=logits,  # [tokens, classes]
            targets=classes,  # [tokens]
            owners=indices(token_images, hidden.device),  # [tokens]
            token_ids=indices(token_ids, hidden.device),  # [tokens]
            persons=persons,  # [persons, hidden]
            person_images=person_images,  # [persons]
        )

    def encode(self, pictures: Pictures) -> Encoded:
        """Turn the features into the decoder's inputs. Override it to change what it sees.

        `pictures.features[store]` has `values` [vectors, width], and their `counts` per image.
        The result is a dataclass with `images` [images, hidden], the global features; `local`
        [vectors, hidden], image after image; and their `counts` per image.
        """
        return self.encoders(pictures)

    def make_layout(self, lengths: tuple[int, ...], encoded: Encoded) -> Layout:
        """Lay out stories of these numbers of images, by `gpt.context`."""
        start_size = len(self.vocabulary.start)
        return Layout(self.settings.context, lengths, encoded.counts, self.window, start_size)

    def mark_images(self, pictures: Pictures, layout: Layout) -> Tensor:
        """Give each image a vector [images, hidden] that is added to its features and its tokens.

        It tells the decoder that they belong together. It is a projection of the image's global
        features, or else an embedding of the image's number in its row.
        """
        if self.settings.image_on_tokens:
            features = self.encoders.global_features(pictures)  # [images, global width]
            return self.on_tokens(dropout(features, self.settings.encoder_dropout, self.training))
        return self.image_marks(indices(layout.numbers, self.image_marks.weight.device))

    def embed_tokens(self, tokens: list[int]) -> Tensor:
        """Look tokens up in the decoder's own table: [tokens, hidden]."""
        table = self.decoder.get_input_embeddings()
        if not tokens:  # even an empty lookup would cost a gradient of the whole table
            return table.weight.new_zeros(0, self.width())
        return table(indices(tokens, table.weight.device))

    def embed_features(
        self, encoded: Encoded, marks: Tensor, layout: Layout
    ) -> dict[Segment, Tensor]:
        """Give each image's features as a segment [1 + local, hidden], and the start token."""
        inputs = {START: self.embed_tokens(self.vocabulary.start)}
        per_image = zip(encoded.images, encoded.local_by_image(), marks, strict=True)
        for image, (global_vector, local_vectors, mark) in enumerate(per_image):
            vectors = [global_vector[None], local_vectors[: layout.local_counts[image]]]
            inputs[Segment("features", image)] = torch.cat(vectors) + mark
        return inputs

    def embed_passages(
        self, encoded: Encoded, marks: Tensor, tokens: list[list[int]]
    ) -> dict[Segment, Tensor]:
        """Give each image's global feature and its tokens as a segment [1 + tokens, hidden]."""
        embedded = self.embed_tokens([token for passage in tokens for token in passage])
        passages = embedded.split([len(passage) for passage in tokens])
        per_image = zip(encoded.images, passages, marks, strict=True)
        return {
            Segment("passage", image): torch.cat([global_vector[None], passage]) + mark
            for image, (global_vector, passage, mark) in enumerate(per_image)
        }

    def run_decoder(
        self, rows: list[list[Segment]], inputs: dict[Segment, Tensor]
    ) -> dict[Segment, Tensor]:
        """Run the decoder over each row, and give its output [positions, hidden] for each segment.

        A segment that is repeated in a later row is only context there, so its first output counts.
        """
        embeds = [torch.cat([inputs[segment] for segment in row]) for row in rows]
        outputs: dict[Segment, Tensor] = {}
        for row, hidden in zip(rows, self.read_rows(embeds), strict=True):
            sizes = [len(inputs[segment]) for segment in row]
            for segment, output in zip(row, hidden.split(sizes), strict=True):
                outputs.setdefault(segment, output)
        return outputs

    def read_rows(self, rows: list[Tensor]) -> list[Tensor]:
        """Run the decoder over each of these tensors [positions, hidden] alone."""
        return decoder.read_rows(self.decoder, rows)

    def _read_persons(
        self,
        encoded: Encoded,
        layout: Layout,
        inputs: dict[Segment, Tensor],
        outputs: dict[Segment, Tensor],
    ) -> tuple[Tensor, Tensor] | tuple[None, None]:
        """Give an added loss the decoder's output at each person's box, and each one's image."""
        loss = self.added_loss
        if loss is None or not self.encoders.has_boxes:
            return None, None
        if loss.person_states == "story":  # where the boxes stand, after their global feature
            outputs = outputs or self.run_decoder(layout.feature_rows(), inputs)
            local = [outputs[Segment("features", n)][1:] for n in range(len(encoded.images))]
            persons = encoded.pick_boxes(local, loss.person_boxes)
        else:  # each image's boxes make a row, so that position can't tell the images' order
            prefix = self.embed_tokens([END] if loss.person_states == "prefixed" else [])
            boxes = encoded.pick_boxes(encoded.local_by_image(), loss.person_boxes)
            rows = self.read_rows([torch.cat([prefix, vectors]) for vectors in boxes])
            persons = [row[len(prefix) :] for row in rows]  # each [persons, hidden]
        images = [image for image, vectors in enumerate(persons) for _ in range(len(vectors))]
        return torch.cat(persons), indices(images, encoded.images.device)

    def _context_dropout(self) -> float:
        is_on = self.training and self.settings.context == "sliding"
        return self.settings.context_dropout if is_on else 0

    # What the pipeline asks of every storyteller.

    @classmethod
    def reads_store(cls, store: str) -> bool:
        return store in (*cls.required_stores, *cls.encoded_stores([store]))

    @classmethod
    def check_recipe(cls, recipe: Recipe, run: str, decode: DecodeSettings) -> None:
        settings = storyteller_settings(cls, recipe, run)
        Encoders.check_stores(cls.encoded_stores(recipe.run.stores), run)
        decoder.load_config(settings)

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        """Number the stories' placeholders by the run's character ids, if it has any."""
        return with_slot_numbers(features, examples)

    def width(self) -> int:
        return self.assets["hidden"]

    def count_tokens(self, batch: Batch) -> int:
        return sum(len(tokens) + 1 for tokens in self.vocabulary.encode(list(batch.passages)))

    def writer(self, pictures: Pictures) -> GptWriter:
        return GptWriter(self, pictures)

    def text(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def person_tokens(self) -> dict[int, str]:
        return self.vocabulary.people()
