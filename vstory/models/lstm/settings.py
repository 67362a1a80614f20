"""The `lstm` section of params.yaml. The defaults are the paper's."""

from pydantic import Field

from vstory.core.settings import Settings
from vstory.models.settings import Schedule


class LstmSettings(Settings):
    hidden: int = Field(default=768, ge=1)
    attention: int = Field(default=768, ge=1)
    dropout: float = Field(default=0.4, ge=0, lt=1)
    vocabulary_size: int = Field(default=18000, ge=1)
    min_count: int = Field(default=1, ge=1)  # rarer words are learnt as one unknown word
    train: Schedule = Schedule(
        batch_size=16, learning_rate=1e-3, weight_decay=0, warmup_steps=0, decay="none"
    )
