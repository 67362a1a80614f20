"""A vision-language model that writes a passage per image, given who is in each."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from tqdm import tqdm

from vstory.core.batching import cut
from vstory.core.errors import SettingError
from vstory.core.files import remove
from vstory.corpus.cast import Cast
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.guidance import Guide
from vstory.models.losses import STORY, Phase
from vstory.models.settings import DecodeSettings, Recipe, Run
from vstory.models.storyteller import Storyteller
from vstory.models.vlm import prompts
from vstory.models.vlm.composing import Draft, decoding
from vstory.models.vlm.leading import Leader
from vstory.models.vlm.local import LocalModel
from vstory.models.vlm.questions import Question
from vstory.models.vlm.settings import VlmSettings
from vstory.text.placeholders import PERSON
from vstory.text.reading_form import anonymise

if TYPE_CHECKING:
    from vstory.models.vlm.served import Server

log = logging.getLogger(__name__)

_SMALL = 10**9  # parameters: a model with fewer is led, unless vlm.lead says otherwise


class VlmStoryteller(Storyteller):
    """Its bundle holds no weights: the model is loaded by name."""

    Settings, params_section = VlmSettings, "vlm"
    follows_guidance = True
    anchor: Tensor  # says which device `to` chose

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.register_buffer("anchor", torch.zeros(1))
        self._loaded: dict[torch.device, tuple[LocalModel, Leader | None]] = {}
        self._kept: Path | None = None

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """All that it takes from the stories is how they write people, so that scores compare."""
        found = [m for story in training for text in story.passages if (m := PERSON.search(text))]
        style = "numbered" if any(match[2] for match in found) else "plain" if found else None
        return cls(recipe, {"placeholders": style})

    @classmethod
    def for_readers(cls, settings: VlmSettings, with_cast: bool = True) -> Self:
        """A storyteller outside any corpus, where names stay names."""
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
        own, leader = self.settings, self.start(settings)
        template = own.template or (prompts.SHORT_TEMPLATE if leader else prompts.TEMPLATE)
        decode = decoding(own, settings, leader is not None)
        nobody = [Cast((), ({},) * length) for length in pictures.lengths]
        casts = pictures.casts or nobody
        told = casts if self.recipe.run.slots else nobody
        images = cut(list(pictures.images), pictures.lengths)
        drafts = [
            Draft(own, template, decode, *each)
            for each in zip(images, told, pictures.seeds, strict=True)
        ]
        describes = "description" in prompts.fields_of(template)

        def describe(row: int, turn: int) -> None:
            answer = self._answer(drafts[row].description_question(turn))
            drafts[row].descriptions[turn] = prompts.passage_of(answer, 1)

        def go_on(row: int, turn: int) -> None:
            drafts[row].passages.append(self._passage(drafts[row], casts[row], leader))

        everyone = range(len(drafts))
        total = len(pictures.images) * (1 + describes)
        with tqdm(desc="tell", total=total, leave=False) as progress:
            for rows in [everyone] if own.endpoint else ([row] for row in everyone):
                places = [(row, turn) for row in rows for turn in range(len(images[row]))]
                self._run(describe, places * describes, progress)
                for turn in range(max(pictures.lengths)):
                    self._run(go_on, [place for place in places if place[1] == turn], progress)
        return [draft.passages for draft in drafts]

    def start(self, settings: DecodeSettings) -> Leader | None:
        """Load the model, so that a fault shows before any long work. Gives its leader, if any."""
        own, device = self.settings, self.anchor.device
        if own.endpoint:
            self._server.require_servable(settings)
            return None
        if device not in self._loaded:
            model = LocalModel(own.model, device)
            is_small = model.parameters < _SMALL
            if is_small and not own.is_english:
                log.warning("warning: a model this small may not write %s well.", own.language)
            suits = is_small and own.is_english and not own.template
            is_led = suits if own.lead is None else own.lead
            self._loaded[device] = model, Leader(model, own) if is_led else None
        return self._loaded[device][1]

    @contextmanager
    def keeping_answers(self, folder: Path) -> Iterator[None]:
        """Keep a server's answers in `folder` until this block succeeds, for a later try."""
        self._kept = folder
        try:
            yield
        finally:
            self._kept = None
        remove(folder)

    @cached_property
    def _server(self) -> "Server":
        from vstory.models.vlm.served import Server  # its client is slow to import

        return Server(self.settings.endpoint)

    def _run(
        self, task: Callable[[int, int], None], places: Iterable[tuple[int, int]], progress: tqdm
    ) -> None:
        """Side by side on a server, and one after another here."""
        with ExitStack() as stack:
            each: Any = map
            if self.settings.endpoint:  # these threads are daemons, so Ctrl-C waits for no answer
                each = stack.enter_context(ThreadPool(self.settings.batch_size)).imap_unordered
            for _ in each(lambda place: task(*place), places):
                progress.update()

    def _answer(self, question: Question) -> str:
        if self.settings.endpoint:
            return self._server.answer(self.settings.model, question, self._kept)
        return self._loaded[self.anchor.device][0].answer(question)

    def _passage(self, draft: Draft, cast: Cast, leader: Leader | None) -> str:
        own, turn, question = self.settings, len(draft.passages), draft.passage_question()
        if question.decode.cast_bias:
            question = replace(question, guide=self._guide(cast, turn))
        if leader:
            shown = prompts.shown_in(draft.cast, turn)
            allowed = prompts.shown_in(cast, turn) if question.guide else shown
            return leader.passage(question, shown, allowed)
        if not (passage := prompts.passage_of(self._answer(question), own.sentences, own.words)):
            raise SettingError(
                "vlm.model",
                f"'{own.model}' wrote no passage for picture {turn + 1}.",
                "If it reasons before it answers, raise decode.max_tokens, or name another model.",
                "If it reasons before it answers, name a model that doesn't.",
            )
        return passage

    def _guide(self, cast: Cast, turn: int) -> Guide:
        """A name is guided by its first token, unless another name starts with the same."""
        model, names = self._loaded[self.anchor.device][0], prompts.names_of(cast)
        firsts = [model.tokens(f" {name}")[0] for name in names]
        tokens = {t: name for t, name in zip(firsts, names, strict=True) if firsts.count(t) == 1}
        shown = dict.fromkeys(map(names.index, prompts.shown_in(cast, turn)))
        return Guide(Cast(cast.names, (shown,)), tokens, {n: slot for slot, n in enumerate(names)})
