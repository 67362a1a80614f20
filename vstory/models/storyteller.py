"""What the training loop and the pipeline ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vstory.core.components import load_class, settings_class
from vstory.core.errors import InputError, SettingError
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import Passage, Writer, write_passages
from vstory.models.guidance import Guide
from vstory.models.losses import STORY, Loss, Phase, States
from vstory.models.settings import DecodeSettings, Recipe, XentSettings
from vstory.models.supervision import with_character_ids


@dataclass(frozen=True)
class Term:
    """A part of the loss: a mean over `count` things, such as tokens, times `weight`."""

    weight: float
    count: int


Attended = list[tuple[str, Tensor]]  # a passage: each word, with its weights over the grid's cells


class Storyteller(nn.Module, ABC):
    """Base class of models. It gives a loss and writes stories, and knows no file or device.

    Users derive from it, and a new member here would hide a layer of theirs with that name.
    """

    params_section: ClassVar[str | None] = None  # of params.yaml: its settings and its schedule
    required_stores: ClassVar[tuple[str, ...]] = ()
    is_trained: ClassVar[bool] = True  # if not, its run has no training, no bundle and no seeds
    follows_guidance = False  # whether `write` heeds `cast_bias`
    spells_any_word = False  # if so, its cross-entropy per word compares with other models'
    rewrites_stories = False  # before it reads them. Its cross-entropy then compares with no other

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        """Build the layers from JSON alone. A bundle then fills in the weights."""
        super().__init__()
        self.recipe, self.assets = recipe, assets
        if settings_class(type(self)).model_fields:
            self.settings: Any = storyteller_settings(type(self), recipe)

    @classmethod
    @abstractmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """Make a model that is ready to train, with its vocabulary and any pretrained weights."""

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        """Compute scalars: `loss` is minimised, and `xent`, if given, picks the checkpoint."""
        raise NotImplementedError(f"{type(self).__name__} has no forward(batch, phase)")

    @abstractmethod
    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        """Write one passage per image, and give them sequence after sequence."""

    def phases(self) -> list[Phase]:
        """List the parts of the training. The checkpoint comes from the last."""
        return [STORY] if self.is_trained else []

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        """Give the stories as the model is to learn them."""
        return examples

    @classmethod
    def reads_store(cls, store: str) -> bool:
        """Say whether a run of this class may list that store."""
        return True

    @classmethod
    def check_recipe(cls, recipe: Recipe, run: str, decode: DecodeSettings) -> None:
        """Raise an InputError if the run could not work. It is asked before any long work."""

    def save_extras(self, folder: Path) -> None:
        """Write any further files into its bundle, for other programs to load."""


class TokenStoryteller(Storyteller):
    """A model that predicts tokens. It gets cross-entropy, any `Loss`, and all ways to decode."""

    own_objective: ClassVar[str] = "xent"  # what `forward` computes. Only xent takes an added loss
    follows_guidance = True

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self._label_smoothing = recipe.objective_settings(XentSettings).label_smoothing
        self.added_loss: Loss | None = None
        if recipe.run.loss:
            kind = load_class(recipe.run.loss, Loss, "objective")
            self.added_loss = kind(recipe.objective_settings(settings_class(kind)), self.width())

    @abstractmethod
    def width(self) -> int:
        """Give the width of its states, from `settings` and `assets` alone."""

    @abstractmethod
    def states(self, batch: Batch, with_text: bool = True) -> States:
        """Read the batch's true passages. Without `with_text`, the tokens may be left out."""

    @abstractmethod
    def writer(self, pictures: Pictures) -> Writer:
        """Read the images, and give the state from which passages are decoded."""

    @abstractmethod
    def text(self, tokens: list[int]) -> str:
        """Turn a passage's tokens into its text."""

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        """Compute the cross-entropy and any added loss, and their weighted sum as `loss`."""
        weights = self._loss_weights(phase)
        loss_reads_text = self.added_loss is not None and self.added_loss.reads_text
        states = self.states(batch, "xent" in weights or loss_reads_text)
        losses = {}
        if "xent" in weights:
            smoothing = self._label_smoothing if self.training else 0
            losses["xent"] = cross_entropy(states.logits, states.targets, label_smoothing=smoothing)
        if self.added_loss:
            states = with_character_ids(states, batch, self.text, self.added_loss.person_boxes)
            losses[self.added_loss.name] = self.added_loss(batch, states)
        weighted = [weight * losses[name] for name, weight in weights.items()]
        return {"loss": torch.stack(weighted).sum(), **losses}

    def phases(self) -> list[Phase]:
        phases = self.added_loss.phases() if self.added_loss else [STORY]
        frozen = {name for phase in phases for name in phase.frozen}
        if lacking := frozen - {name for name, _ in self.named_modules()}:
            raise InputError(
                f"{type(self).__name__} has no submodule `{min(lacking)}`, which its loss freezes.",
                "Give its language model that name (docs/extending.md).",
            )
        return phases

    def count_tokens(self, batch: Batch) -> int | None:
        """Count the tokens that `states` would predict, to weigh a split batch exactly."""
        return None

    def terms(self, batch: Batch, phase: Phase) -> dict[str, Term]:
        """Describe the scalars of `forward` that are no mean over stories, for a split batch."""
        counts = {"xent": self.count_tokens(batch)}
        if self.added_loss:
            counts[self.added_loss.name] = self.added_loss.count(batch)
        return {
            name: Term(weight, count)
            for name, weight in self._loss_weights(phase).items()
            if (count := counts[name]) is not None
        }

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        return [self.text(passage.tokens) for passage in self.passages(pictures, settings)]

    @torch.no_grad()
    def passages(self, pictures: Pictures, settings: DecodeSettings) -> list[Passage]:
        """Write the passages as tokens, with their probabilities."""
        guides = self._guides(pictures) if settings.cast_bias else []
        return write_passages(self.writer(pictures), pictures, settings, guides, self.text)

    def person_tokens(self) -> dict[int, str]:
        """Give the tokens that are placeholders for people, with their text."""
        return {}

    def attention(self, pictures: Pictures, settings: DecodeSettings) -> list[Attended] | None:
        """Write one sequence's passages, and tell the report where it looked, if it attends."""
        return None

    def _loss_weights(self, phase: Phase) -> dict[str, float]:
        loss = self.added_loss
        if loss is None:
            return {"xent": 1}
        if phase.name == loss.name:
            return {loss.name: 1}
        return {"xent": 1, loss.name: loss.weight}

    def _guides(self, pictures: Pictures) -> list[Guide]:
        tokens = self.person_tokens()
        if not tokens:
            raise SettingError(
                "decode.cast_bias",
                "this model has no token for a placeholder such as [male0] to guide.",
                "Set it to 0, or use a run that makes placeholders for real names, such as cast.",
            )
        by_slot = self.recipe.run.slots is not None
        return [Guide.for_placeholders(cast, tokens, by_slot) for cast in pictures.casts]


def storyteller_class(name: str, setting: str = "storyteller") -> type[Storyteller]:
    return load_class(name, Storyteller, setting)  # type: ignore[type-abstract]


def storyteller_settings(kind: type[Storyteller], recipe: Recipe, run: str = "NAME") -> Any:
    """Give what `self.settings` is. A class with a `params_section` starts from that section."""
    section = recipe.family if kind.params_section else {}
    return recipe.settings(settings_class(kind), section, run)
