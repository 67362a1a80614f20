"""The settings that all storytellers share: runs, schedules and decoding."""

from typing import Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from vstory.core.components import is_component
from vstory.core.errors import suggest
from vstory.core.params import merged, validated
from vstory.core.settings import Settings
from vstory.features.table import SEQUENCE_STORES, TEXT_STORES

S = TypeVar("S", bound=Settings)

BOX_STORE = "obj"  # a vector for each detected box
CAST_STORES = ("cast", "cast_oracle")  # each person's slot: from the tracks, or from the labels
CHARACTER_STORES = ("body", "insightface", *CAST_STORES)  # per person, added to its object
VLM_STORE = "vlm_tokens"  # the output of a vision-language model's vision tower
# Every other store has one vector per image: `global`, and those of the `features` section.

_GPT = "vstory.models.gpt.model:GptStoryteller"
_LOSSES = {"vcl": "vstory.models.gpt.coherence:CoherenceLoss"}
OBJECTIVES = ("xent", "vcl", "tapm", "vlm")  # each has a section of params.yaml; vlm is not trained


def is_pooled(store: str) -> bool:
    others = (*CHARACTER_STORES, *SEQUENCE_STORES, *TEXT_STORES)
    return store not in (BOX_STORE, "grid", "regions", VLM_STORE, *others)


class Run(Settings):
    """One entry of `runs`. `family` and a built-in `objective` name the sections that it reads."""

    storyteller: str = Field(default=_GPT, pattern=r"^[\w.]+:\w+$")
    family: Literal["gpt", "lstm", "vlm", "lora"] = "gpt"
    objective: str = "xent"
    stores: list[str] = Field(default=["global"])
    # Of its storyteller and its loss, over those of the sections.
    settings: dict[str, Any] = Field(default={}, exclude_if=lambda given: not given)
    # A file of someone's stories, in the place of all the above.
    predictions: str | None = Field(default=None, exclude_if=lambda given: not given)

    @model_validator(mode="before")
    @classmethod
    def _predictions_stand_alone(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("predictions"):
            return {"stores": []} | given
        return given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.objective not in OBJECTIVES and not is_component(self.objective):
            cure = suggest(self.objective, [*OBJECTIVES, "module:Class"])
            raise ValueError(f"there is no objective '{self.objective}'. {cure.rstrip('.')}")
        if self.predictions and (self.stores or self.settings or self.storyteller != _GPT):
            raise ValueError("a run with predictions has no storyteller, stores or settings")
        if len(ids := [store for store in SEQUENCE_STORES if store in self.stores]) > 1:
            raise ValueError(f"the stores {ids[0]} and {ids[1]} number the characters differently")
        return self

    @property
    def loss(self) -> str | None:
        """The class of the loss that is added to the cross-entropy, if there is one."""
        return self.objective if is_component(self.objective) else _LOSSES.get(self.objective)

    @property
    def slots(self) -> str | None:
        """The store whose character ids number the model's placeholders, if any."""
        return next((store for store in self.stores if store in SEQUENCE_STORES), None)

    def reads_tracks(self, decode: "DecodeSettings") -> bool:
        """Whether it is given the tracks. Guidance needs them, but an oracle has its labels."""
        is_guided = decode.cast_bias > 0 and self.slots is None and not self.predictions
        return self.slots in CAST_STORES or is_guided


class Recipe(Settings):
    """A run with its two sections: all that says how to build and train a storyteller."""

    run: Run
    family: dict[str, Any]
    objective: dict[str, Any]

    def settings(self, kind: type[S], section: dict[str, Any], run: str = "NAME") -> S:
        """The values of `section`, and over them the keys of `run.settings` that `kind` has."""
        own = {key: value for key, value in self.run.settings.items() if key in kind.model_fields}
        return validated(merged(section, own), kind, f"runs.{run}.settings")

    def objective_settings(self, kind: type[S], run: str = "NAME") -> S:
        """The same for the objective's section, of which `kind` may have only some keys."""
        section = {key: value for key, value in self.objective.items() if key in kind.model_fields}
        return self.settings(kind, section, run)

    def schedule(self, run: str = "NAME") -> "Schedule":
        train = merged(self.family, self.run.settings)["train"]
        return validated(train, Schedule, f"runs.{run}.settings.train")


class Schedule(Settings):
    epochs: float = Field(default=20, gt=0)
    batch_size: int = Field(default=6, ge=1)
    learning_rate: float = Field(default=5e-5, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    decay_biases: bool = True  # whether the weight decay applies to them
    warmup_steps: int | float = Field(default=4000, ge=0)  # below 1: a share of the steps
    decay: Literal["linear", "none"] = "linear"
    clip_norm: float | None = Field(default=1, gt=0)
    validate_every: float = Field(default=1, gt=0)  # epochs
    keep_best: Literal["xent", "meteor"] = "xent"  # on validation; it picks the checkpoint
    patience: int | None = Field(default=None, ge=1)  # validations without a new best, then stop


class XentSettings(Settings):
    label_smoothing: float = Field(default=0, ge=0, lt=1)


class DecodeSettings(Settings):
    max_tokens: int = Field(default=70, ge=1)  # per passage
    batch_size: int = Field(default=32, ge=1)
    beam: int = Field(default=1, ge=1)
    length_penalty: float = Field(default=0, ge=0)
    no_repeat_ngram: int = Field(default=0, ge=0)
    repetition_penalty: float = Field(default=1, ge=1)  # on the tokens that a passage already has
    cast_bias: float = Field(default=0, ge=0)  # on the logits of names
    sample: bool = False
    temperature: float = Field(default=1, gt=0)
    top_k: int | None = Field(default=None, ge=1)
    top_p: float = Field(default=1, gt=0, le=1)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _is_one_method(self) -> Self:
        if self.sample and self.beam > 1:
            raise ValueError("sample: true needs beam: 1")
        if not self.sample and (self.temperature, self.top_k, self.top_p) != (1, None, 1):
            raise ValueError("temperature, top_k and top_p need sample: true")
        return self
