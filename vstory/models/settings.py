"""The settings that all storytellers share: runs, schedules and decoding."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from vstory.core.settings import Settings

CHARACTER_STORES = ("body", "insightface", "cast")  # a feature per person, added to its object
SEQUENCE_STORES = ("oracle", "cast")  # slots: what they hold for an image depends on its sequence
TEXT_STORES = ("words", "sentences")

StoreName = Literal[
    "global", "obj", "body", "insightface", "oracle", "cast", "grid", "words", "sentences"
]

_TAPM = "vstory.models.gpt.tapm:Tapm"
_NEEDS = {
    "gpt": ["global"],
    "lstm": ["grid"],
    "vcl": ["obj"],
    "body": ["obj"],
    "insightface": ["obj"],
    "cast": ["obj"],
    "vstory.models.lstm.model:BertHlstm": list(TEXT_STORES),
}
_READS = {
    "gpt": ("global", "obj", *CHARACTER_STORES, *SEQUENCE_STORES),
    "lstm": ("grid", *TEXT_STORES),
    "vlm": ("cast",),
}


class Run(Settings):
    """One entry of `runs`. `family` and `objective` name the sections that it reads."""

    storyteller: str = Field(pattern=r"^[\w.]+:\w+$")
    family: Literal["gpt", "lstm", "vlm"]
    objective: Literal["xent", "vcl", "tapm", "vlm"]  # vlm is not trained
    stores: list[StoreName]

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if (self.family == "vlm") != (self.objective == "vlm"):
            raise ValueError("the family vlm and the objective vlm need each other")
        if self.family == "lstm" and self.objective != "xent":
            raise ValueError(f"the objective {self.objective} needs the family gpt")
        is_built_in = self.storyteller.startswith("vstory.")
        if is_built_in and (self.objective == "tapm") != (self.storyteller == _TAPM):
            raise ValueError(f"the objective tapm and the storyteller {_TAPM} need each other")
        if set(SEQUENCE_STORES) <= set(self.stores):
            raise ValueError("the stores oracle and cast number the characters differently")
        reads = [] if self.family == "vlm" else self.stores  # it looks at the pictures itself
        for part in (self.family, self.objective, self.storyteller, *reads):
            if lacking := [store for store in _NEEDS.get(part, []) if store not in self.stores]:
                raise ValueError(f"{part} needs the store {lacking[0]}")
        unread = [store for store in self.stores if store not in _READS[self.family]]
        if unread and is_built_in:
            raise ValueError(f"{self.storyteller} does not read the store {unread[0]}")
        return self

    @property
    def slots(self) -> str | None:
        """The store whose slots number the model's placeholders, if any."""
        return next((store for store in self.stores if store in SEQUENCE_STORES), None)

    def reads_tracks(self, decode: "DecodeSettings") -> bool:
        """Guidance follows the tracks, but an oracle has its labels."""
        return self.slots == "cast" or (decode.cast_bias > 0 and self.slots is None)


class Recipe(Settings):
    """A run with its two sections: all that says how to build and train a storyteller."""

    run: Run
    family: dict[str, Any]
    objective: dict[str, Any]


class Schedule(Settings):
    epochs: float = Field(default=20, gt=0)
    batch_size: int = Field(default=6, ge=1)
    learning_rate: float = Field(default=5e-5, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    warmup_steps: int = Field(default=4000, ge=0)
    decay: Literal["linear", "none"] = "linear"
    clip_norm: float = Field(default=1, gt=0)
    validate_every: float = Field(default=1, gt=0)  # epochs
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
