"""What the training loop and the pipeline ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vstory.core.components import load_class, settings_class
from vstory.core.errors import SettingError
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import Passage, Writer, write_passages
from vstory.models.guidance import Guide
from vstory.models.losses import STORY, Loss, Phase, States
from vstory.models.settings import DecodeSettings, Recipe, XentSettings


@dataclass(frozen=True)
class Term:
    """A part of the loss: a mean over `count` things, such as tokens, times `weight`."""

    weight: float
    count: int


Attended = list[tuple[str, Tensor]]  # a passage: each word, with its weights over the grid's cells


class Storyteller(nn.Module, ABC):
    """Base class of models: it gives a loss and writes stories, and knows no file or device.

    Users derive from it, and a new member here would hide a layer of theirs with that name.
    """

    follows_guidance = False  # whether `write` heeds `cast_bias`

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        """Build the layers from JSON alone: a bundle then fills in the weights."""
        super().__init__()
        self.recipe, self.assets = recipe, assets
        if settings_class(type(self)).model_fields:
            self.settings: Any = storyteller_settings(type(self), recipe)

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
    """A model that predicts tokens. It gets cross-entropy, any `Loss`, and all ways to decode."""

    follows_guidance = True

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self._smoothing = recipe.objective_settings(XentSettings).label_smoothing
        self.added_loss: Loss | None = None
        if recipe.run.loss:
            kind = load_class(recipe.run.loss, Loss, "objective")
            self.added_loss = kind(recipe.objective_settings(settings_class(kind)), self.width())

    @abstractmethod
    def width(self) -> int:
        """The width of its states, from `settings` and `assets` alone."""

    @abstractmethod
    def states(self, batch: Batch, with_text: bool = True) -> States:
        """Read the batch's true passages. Without `with_text`, the tokens may be left out."""

    @abstractmethod
    def writer(self, pictures: Pictures) -> Writer:
        """Its state for writing about these pictures."""

    @abstractmethod
    def text(self, tokens: list[int]) -> str:
        """A passage from its tokens."""

    def person_tokens(self) -> dict[int, str]:
        """The tokens that are placeholders for people."""
        return {}

    def count_tokens(self, batch: Batch) -> int | None:
        """How many tokens `states` would predict, so that a split batch is weighed exactly."""
        return None

    def phases(self) -> list[Phase]:
        return self.added_loss.phases() if self.added_loss else [STORY]

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        weights, losses = self._weights(phase), {}
        states = self.states(batch, "xent" in weights)
        if "xent" in weights:
            smoothing = self._smoothing * self.training
            losses["xent"] = cross_entropy(states.logits, states.targets, label_smoothing=smoothing)
        if self.added_loss:
            losses[self.added_loss.name] = self.added_loss(batch, states)
        weighed = [weight * losses[name] for name, weight in weights.items()]
        return {"loss": torch.stack(weighed).sum(), **losses}

    def terms(self, batch: Batch, phase: Phase) -> dict[str, Term]:
        """The scalars of `forward` that are no mean over stories, so that a batch can be split."""
        counts = {"xent": self.count_tokens(batch)}
        if self.added_loss:
            counts[self.added_loss.name] = self.added_loss.count(batch)
        weights = self._weights(phase).items()
        return {name: Term(w, n) for name, w in weights if (n := counts[name]) is not None}

    def _weights(self, phase: Phase) -> dict[str, float]:
        if (loss := self.added_loss) is None:
            return {"xent": 1}
        return {loss.name: 1} if phase.name == loss.name else {"xent": 1, loss.name: loss.weight}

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
            raise SettingError(
                "decode.cast_bias",
                "this model knows no placeholder such as [male0] to guide.",
                "Set it to 0, or use a run such as cast, which makes placeholders for real names. "
                "GPT-2 needs gpt.placeholder_tokens: true.",
            )
        by_slot = self.recipe.run.slots is not None
        return [Guide.for_placeholders(cast, tokens, by_slot) for cast in pictures.casts]

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        return [self.text(passage.tokens) for passage in self.passages(pictures, settings)]


def storyteller_class(name: str, setting: str = "storyteller") -> type[Storyteller]:
    return load_class(name, Storyteller, setting)  # type: ignore[type-abstract]


def storyteller_settings(kind: type[Storyteller], recipe: Recipe, run: str = "NAME") -> Any:
    """What `self.settings` is. A class with a `params_section` starts from that section."""
    section = recipe.family if hasattr(kind, "params_section") else {}
    return recipe.settings(settings_class(kind), section, run)
