"""The `lstm` section of params.yaml. The defaults are the paper's."""

from typing import Literal

from pydantic import Field

from vstory.core.settings import Settings
from vstory.models.settings import Schedule


class LstmSchedule(Schedule):
    """Plain Adam at a constant rate."""

    batch_size: int = Field(default=16, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    warmup_steps: int | float = Field(default=0, ge=0)
    decay: Literal["linear", "none"] = "none"


class LstmSettings(Settings):
    hidden: int = Field(default=768, ge=1)  # the width of the image cells and of both LSTMs
    attention: int = Field(default=768, ge=1)  # the width of the attention's keys
    dropout: float = Field(default=0.4, ge=0, lt=1)
    vocabulary_size: int = Field(default=18000, ge=1)
    min_count: int = Field(default=1, ge=1)  # rarer words are learnt as one unknown word
    train: LstmSchedule = LstmSchedule()
