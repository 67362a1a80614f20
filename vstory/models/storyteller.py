"""What the training loop and the pipeline ask of a model."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from vstory.core.errors import InputError
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import Passage, Writer, write_passages
from vstory.models.guidance import Guide
from vstory.models.settings import DecodeSettings, Recipe


@dataclass(frozen=True)
class Phase:
    name: str
    share: float = 1  # of the epochs
    frozen: tuple[str, ...] = ()  # names of submodules


@dataclass(frozen=True)
class Term:
    """A part of the loss: a mean over `count` things, such as tokens, times `weight`."""

    weight: float
    count: int


STORY = Phase("story")
Attended = list[tuple[str, Tensor]]  # a passage: each word, with its weights over the grid's cells


class Storyteller(nn.Module, ABC):
    """Gives a loss and writes stories. It knows nothing of files, devices or DVC.

    Users derive from it, and a new member here would hide a layer of theirs with that name.
    """

    follows_guidance = False  # whether `write` heeds `cast_bias`

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        """Build the layers from JSON alone: a bundle then fills in the weights."""
        super().__init__()
        self.recipe, self.assets = recipe, assets

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        """The stories as the model is to learn them."""
        return examples

    @classmethod
    @abstractmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """A model that is ready to train, with its vocabulary and any pretrained weights."""

    def phases(self) -> list[Phase]:
        """The checkpoint comes from the last phase. A model with none is not trained."""
        return [STORY]

    @abstractmethod
    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        """Scalars: `loss` is minimised, and `xent`, if given, picks the checkpoint."""

    @abstractmethod
    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        """One passage per image, sequence after sequence."""


class TokenStoryteller(Storyteller):
    """Writes token by token, and so gets all of the decoding options."""

    follows_guidance = True

    @abstractmethod
    def writer(self, pictures: Pictures) -> Writer: ...

    @abstractmethod
    def text(self, tokens: list[int]) -> str: ...

    @abstractmethod
    def person_tokens(self) -> dict[int, str]:
        """The tokens that are placeholders for people."""

    def terms(self, batch: Batch, phase: Phase) -> dict[str, Term]:
        """The scalars of `forward` that are no mean over stories, so that a batch can be split."""
        return {}

    def similarities(self, pictures: Pictures) -> Tensor | None:
        """For the report: the coherence loss's S [images, persons] of one sequence, if any."""
        return None

    def attention(self, pictures: Pictures, settings: DecodeSettings) -> list[Attended] | None:
        """For the report: where it looks while it writes one sequence's passages, if it attends."""
        return None

    @torch.no_grad()
    def passages(self, pictures: Pictures, settings: DecodeSettings) -> list[Passage]:
        guides = self._guides(pictures) if settings.cast_bias else []
        return write_passages(self.writer(pictures), pictures, settings, guides)

    def _guides(self, pictures: Pictures) -> list[Guide]:
        if not (tokens := self.person_tokens()):
            raise InputError(
                "decode.cast_bias: this model knows no placeholder such as [male0] to guide.",
                "Set it to 0, or train on stories that have placeholders for their characters.",
            )
        by_slot = self.recipe.run.slots is not None
        return [Guide.for_placeholders(cast, tokens, by_slot) for cast in pictures.casts]

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        return [self.text(passage.tokens) for passage in self.passages(pictures, settings)]


def storyteller_class(name: str) -> type[Storyteller]:
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"storyteller {name}: can't be imported ({error}).",
            "Run from the project that holds it, or correct the name.",
        ) from None
    if not (isinstance(found, type) and issubclass(found, Storyteller)):
        raise InputError(
            f"storyteller {name}: is no Storyteller.",
            "Derive it from vstory.models.storyteller.Storyteller.",
        )
    return found
