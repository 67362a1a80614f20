"""The requests that make a story: the same ones for a local model and for a server."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import PIL.Image

from vstory.corpus.cast import Cast
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import prompts
from vstory.models.vlm.questions import Question, scaled
from vstory.models.vlm.settings import VlmSettings

_SAMPLING = {"sample": True, "temperature": 0.6, "top_k": 40, "top_p": 0.9}
_TOKENS_PER_WORD = 3  # with room for other languages than English, and for a last sentence
_DESCRIBING = DecodeSettings(max_tokens=60)


@dataclass
class Draft:
    """One sequence's story, while it is written."""

    settings: VlmSettings
    template: str
    decode: DecodeSettings
    images: list[Callable[[], PIL.Image.Image]]
    cast: Cast  # as far as the model is told it
    seed: int
    descriptions: dict[int, str] = field(default_factory=dict)  # by picture
    passages: list[str] = field(default_factory=list)

    def description_question(self, turn: int) -> Question:
        is_finished = partial(prompts.is_finished, sentences=1)
        return Question(self._image(turn), prompts.DESCRIBE, _DESCRIBING, is_finished)

    def passage_question(self) -> Question:
        """The request for the next passage. Its seed comes from the sequence, not its batch."""
        settings, turn = self.settings, len(self.passages)
        request = prompts.request(
            self.template,
            story=" ".join(self.passages),
            description=self.descriptions.get(turn),
            characters=prompts.joined(prompts.shown_in(self.cast, turn)),
            number=turn + 1,
            count=len(self.images),
            style=settings.style,
            words=settings.words,
            language=settings.language,
        )
        seed = int(np.random.default_rng([self.decode.seed, self.seed, turn]).integers(2**30))
        return Question(
            self._image(turn),
            request,
            self.decode.model_copy(update={"seed": seed}),
            partial(prompts.is_finished, sentences=settings.sentences, words=settings.words),
            tuple(self.passages),
        )

    def _image(self, turn: int) -> PIL.Image.Image:
        return scaled(self.images[turn](), self.settings.longest_edge)


def decoding(settings: VlmSettings, decode: DecodeSettings, is_led: bool) -> DecodeSettings:
    """`decode` as the `vlm` settings change it. A seed, or several samples, turn sampling on."""
    wants_samples = settings.seed is not None or (is_led and settings.samples > 1)
    changes = {
        "seed": decode.seed if settings.seed is None else settings.seed,
        "max_tokens": max(decode.max_tokens, _TOKENS_PER_WORD * (settings.words or 0)),
        "no_repeat_ngram": decode.no_repeat_ngram or settings.no_repeat_ngram,
        **(_SAMPLING if wants_samples and not decode.sample and decode.beam == 1 else {}),
    }
    return decode.model_copy(update=changes)
