"""The `vlm` and `lora` sections of params.yaml."""

from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from vstory.core.settings import Settings
from vstory.models.settings import Schedule
from vstory.models.vlm.prompts import FIELDS, fields_of

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
KEY_VARIABLE = "VSTORY_API_KEY"


class VlmSettings(Settings):
    model: str = SMALL_MODEL
    endpoint: str | None = None  # of an OpenAI-compatible server, which then gets the pictures
    request_fields: dict[str, Any] = Field(default={})  # for a server; null removes a field
    longest_edge: int = Field(default=512, ge=64)  # images are scaled down to this
    style: str | None = Field(default=None, min_length=1)
    words: int | None = Field(default=None, ge=1, le=500)  # per passage, in place of `sentences`
    language: str | None = Field(default=None, min_length=1)
    seed: int | None = Field(default=None, ge=0)  # samples, and replaces decode.seed
    template: str | None = Field(default=None, min_length=1)  # of the request for a passage
    sentences: int = Field(default=2, ge=1)  # per passage, at most
    lead: bool | None = None  # write sentence by sentence, under rules; null is for small models
    samples: int = Field(default=4, ge=1)  # with `lead`: candidates for a sentence on the picture
    contrast: float = Field(default=1.5, ge=0)  # with `lead`: the weight of contrastive decoding
    no_repeat_ngram: int = Field(default=4, ge=0)  # where decode.no_repeat_ngram is 0
    block_words: bool = True  # keep a local model from writing sexual words, slurs and gore
    batch_size: int = Field(default=8, ge=1)  # requests to a server, or images to encode, at once

    @property
    def is_english(self) -> bool:
        return (self.language or "en").lower().partition("-")[0] in ("en", "english")

    @field_validator("endpoint")
    @classmethod
    def _is_a_plain_url(cls, endpoint: str | None) -> str | None:
        url = urlsplit("http://unset" if endpoint is None else endpoint)
        if url.username or url.password or url.query:
            raise ValueError(f"the URL must hold no login or query. Put a key in ${KEY_VARIABLE}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError(f"'{endpoint}' is no URL such as http://localhost:8000/v1")
        return endpoint

    @field_validator("request_fields")
    @classmethod
    def _keeps_the_request(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if fields.keys() & {"model", "messages", "stream"}:
            raise ValueError("the fields model, messages and stream can't be changed")
        return fields

    @field_validator("template")
    @classmethod
    def _has_known_fields(cls, template: str | None) -> str | None:
        if unknown := sorted(fields_of(template or "") - set(FIELDS)):
            known = ", ".join(f"{{{name}}}" for name in FIELDS)
            raise ValueError(f"{{{unknown[0]}}} is none of the fields {known}. Write a brace twice")
        return template

    @model_validator(mode="after")
    def _ignores_nothing(self) -> Self:
        for name in ("style", "language"):
            if self.template and getattr(self, name) and name not in fields_of(self.template):
                raise ValueError(f"a {name} is given, but the template has no {{{name}}}")
        if self.lead and (self.endpoint or not self.is_english):
            raise ValueError("lead: true needs a local model, and English. Set it to null")
        return self


class LoraSchedule(Schedule):
    epochs: float = Field(default=1, gt=0)
    batch_size: int = Field(default=2, ge=1)
    learning_rate: float = Field(default=5e-4, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    warmup_steps: int | float = Field(default=0.05, ge=0)


class LoraSettings(Settings):
    rank: int = Field(default=16, ge=1)
    scale: float = Field(default=2, gt=0)  # of an adapter's output: LoRA's alpha / rank
    dropout: float = Field(default=0, ge=0, lt=1)
    window: int = Field(default=10, ge=1)  # pictures that are read together, with their passages
    gradient_checkpointing: bool = False
    block_words: bool = True  # as vlm.block_words
    train: LoraSchedule = LoraSchedule()
