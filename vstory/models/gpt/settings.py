"""The `gpt`, `vcl` and `tapm` sections of params.yaml. The defaults are the paper's."""

from typing import Literal

from pydantic import Field

from vstory.core.settings import Settings
from vstory.models.settings import Schedule


class GptSettings(Settings):
    model: str = "openai-community/gpt2"  # any causal language model of transformers
    layers: int | None = Field(default=None, ge=1)
    window: int = Field(default=2048, ge=16)  # the most positions in a row, if the model has more
    vocabulary: Literal["full", "corpus"] = "full"
    softmax_samples: int | None = Field(default=None, ge=1)  # of the tokens that no story has
    freeze_embeddings: bool = False  # the word table and the head stay as they were pretrained
    context: Literal["story", "image", "sliding"] = "story"
    context_dropout: float = Field(default=0, ge=0, le=1)  # in training, with a sliding context
    image_on_tokens: bool = False  # add each image's feature to the tokens of its passage
    placeholder_tokens: bool = True  # each placeholder is one new token
    encoder: Literal["mlp", "linear"] = "mlp"
    encoder_dropout: float = Field(default=0.5, ge=0, lt=1)
    decoder_dropout: float = Field(default=0.1, ge=0, lt=1)
    output_dropout: float = Field(default=0, ge=0, lt=1)  # before the logits
    train: Schedule = Schedule()


class VclSettings(Settings):
    alpha: float = Field(default=1, ge=0)
    margin: float = Field(default=1, gt=0)
    similarity: Literal["cosine", "dot"] = "cosine"
    pool: Literal["mean", "max"] = "mean"
    boxes: Literal["persons", "all"] = "persons"
    states: Literal["alone", "prefixed", "story"] = "alone"  # how the decoder reads those boxes
    centre: bool = False  # take the sequence's mean from the states
    pretrain_share: float = Field(default=0.3, ge=0, lt=1)
    pretrain_extra: bool = False  # the first phase comes on top of the epochs, not out of them


class TapmSettings(Settings):
    context_tokens: bool = False  # five for each feature, instead of a layer over the neighbours
    margin: float = Field(default=1, gt=0)
    pretrain_share: float = Field(default=0.3, ge=0, lt=1)
