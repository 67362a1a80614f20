"""A vision-language model that writes a passage per image, given who is in each."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from vstory.core.batching import batched, cut
from vstory.corpus.cast import Cast
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.guidance import Guide
from vstory.models.losses import STORY, Phase
from vstory.models.settings import DecodeSettings, Recipe, Run
from vstory.models.storyteller import Storyteller
from vstory.models.vlm import prompts
from vstory.models.vlm.asking import Question, Vlm
from vstory.models.vlm.settings import VlmSettings
from vstory.text.placeholders import PERSON
from vstory.text.reading_form import anonymise


class VlmStoryteller(Storyteller):
    """Its bundle holds no weights: the model is loaded by name."""

    Settings, params_section = VlmSettings, "vlm"
    follows_guidance = True
    anchor: Tensor  # says which device `to` chose

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.register_buffer("anchor", torch.zeros(1))
        self._loaded: dict[torch.device, Vlm] = {}

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """All that it takes from the stories is how they write people, so that scores compare."""
        found = [m for story in training for text in story.passages if (m := PERSON.search(text))]
        style = "numbered" if any(match[2] for match in found) else "plain" if found else None
        return cls(recipe, {"placeholders": style})

    @classmethod
    def for_readers(cls, settings: VlmSettings, with_cast: bool = True) -> Self:
        """Outside any corpus, where names stay names."""
        name = f"{cls.__module__}:{cls.__name__}"
        run = Run(
            storyteller=name, family="vlm", objective="vlm", stores=["cast"] if with_cast else []
        )
        section = settings.model_dump()
        return cls(Recipe(run=run, family=section, objective=section), {"placeholders": None})

    def phases(self) -> list[Phase]:
        return []

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        raise TypeError("the vlm storyteller is not trained, and has no loss")

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        stories = self.compose(pictures, settings)
        casts = pictures.casts or [Cast((), ())] * len(stories)
        return [p for each in zip(stories, casts, strict=True) for p in self.as_scored(*each)]

    def as_scored(self, story: list[str], cast: Cast) -> list[str]:
        style = self.assets["placeholders"]
        return anonymise(story, prompts.names_of(cast), style == "numbered")[0] if style else story

    def compose(self, pictures: Pictures, settings: DecodeSettings) -> list[list[str]]:
        """Each sequence's passages, as the model wrote them."""
        vlm, images = self._vlm(), cut(list(pictures.images), pictures.lengths)
        nobody = [Cast((), ({},) * length) for length in pictures.lengths]
        casts = pictures.casts or nobody
        given = casts if self.recipe.run.slots else nobody
        stories: list[list[str]] = [[] for _ in images]
        # A sampled story has its own seed, whatever its batch.
        size = 1 if settings.sample else self.settings.batch_size
        progress = tqdm(desc="passages", total=len(pictures.images), leave=False, disable=None)
        for turn in range(max(pictures.lengths)):
            for rows in batched((n for n, own in enumerate(images) if turn < len(own)), size):
                questions = []
                for row in rows:
                    shown = prompts.shown_in(given[row], turn)
                    lead = prompts.lead(turn, len(images[row]), shown) if self.settings.lead else ""
                    signs = self._signs(casts[row], turn, lead) if settings.cast_bias else None
                    request = prompts.request(stories[row], shown)
                    questions.append(Question(images[row][turn](), request, lead, signs))
                seed = np.random.default_rng([settings.seed, pictures.seeds[rows[0]], turn])
                with torch.random.fork_rng([self.anchor.device] if self.anchor.is_cuda else []):
                    torch.manual_seed(seed.integers(2**62))
                    for row, passage in zip(rows, vlm.answer(questions, settings), strict=True):
                        stories[row].append(passage)
                progress.update(len(rows))
        progress.close()
        return stories

    def _vlm(self) -> Vlm:
        if self.anchor.device not in self._loaded:
            self._loaded[self.anchor.device] = Vlm(self.settings, self.anchor.device)
        return self._loaded[self.anchor.device]

    def _signs(self, cast: Cast, turn: int, lead: str) -> Callable[[list[int]], dict[int, int]]:
        """A name is guided by its first token, unless another name starts with the same."""
        vlm, names = self._vlm(), prompts.names_of(cast)
        firsts = [vlm.tokens(f" {name}")[0] for name in names]
        tokens = {t: name for t, name in zip(firsts, names, strict=True) if firsts.count(t) == 1}
        guide = Guide(cast, tokens, {name: slot for slot, name in enumerate(names)})
        opening = vlm.tokens(lead)
        return lambda written: guide.signs([*[()] * turn, opening + written])
