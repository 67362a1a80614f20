"""The untrained storyteller: a vision-language model is asked for a passage per picture."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
import torch
from tqdm import tqdm

from vstory.core.batching import cut
from vstory.core.errors import SettingError
from vstory.core.files import remove
from vstory.core.hub import pinned
from vstory.data.appearances import Cast
from vstory.models.batches import Pictures
from vstory.models.data import Example, Features
from vstory.models.guidance import Guide
from vstory.models.settings import DecodeSettings, Recipe, Run
from vstory.models.storyteller import Storyteller, storyteller_settings
from vstory.models.vlm import prompts, weights
from vstory.models.vlm.leading import Leader
from vstory.models.vlm.local import LocalModel
from vstory.models.vlm.prompts import NoPassageError, Question
from vstory.models.vlm.served import Server
from vstory.models.vlm.settings import VlmSettings
from vstory.text.names import PERSON
from vstory.text.style import anonymise

log = logging.getLogger(__name__)

_SAMPLING = {"sample": True, "temperature": 0.6, "top_k": 40, "top_p": 0.9}
_TOKENS_PER_WORD = 3  # with room for other languages than English, and for a last sentence
_DESCRIBING = DecodeSettings(max_tokens=60)
_HOPELESS = 20  # refusals before any passage


class VlmStoryteller(Storyteller):
    """It has no weights of its own: the model is loaded by name, or runs on a server."""

    Settings, params_section = VlmSettings, "vlm"
    required_stores = ()
    is_trained = False
    follows_guidance = True
    spells_any_word = False  # it has no cross-entropy to compare

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.refusals: list[str] = []  # what it gave for each picture that got no passage
        self._device, self._has_written = torch.device("cpu"), False
        self._model: Any = None  # a LocalModel or a Server, once it is started
        self._leader: Leader | None = None
        self._kept: Path | None = None

    @classmethod
    def reads_store(cls, store: str) -> bool:
        return store == "cast"

    @classmethod
    def check_recipe(cls, recipe: Recipe, run: str, decode: DecodeSettings) -> None:
        settings = storyteller_settings(cls, recipe, run)
        if settings.endpoint:
            server = Server(settings)
            server.check_decoding(decode)
            server.probe()
        else:
            weights.load_processor(weights.base_of(settings.model))

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        """Take from the stories only how they write people, so that scores compare."""
        texts = (passage for story in training for passage in story.passages)
        numbers = [match[2] for text in texts if (match := PERSON.search(text))]
        style = "numbered" if any(numbers) else "plain"
        return cls(recipe, {"placeholders": style if numbers else None})

    @classmethod
    def for_readers(cls, settings: VlmSettings, with_cast: bool = True) -> Self:
        """Make a storyteller outside any corpus, where names stay names."""
        name, stores = f"{cls.__module__}:{cls.__name__}", ["cast"] if with_cast else []
        run = Run(storyteller=name, family="vlm", objective="vlm", stores=stores)
        section = settings.model_dump()
        return cls(Recipe(run=run, family=section, objective=section), {"placeholders": None})

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Note the device, which the model is loaded onto when it is first needed."""
        if (device := torch.empty(0).to(*arguments, **options).device) != self._device:
            self._device, self._model = device, None
        return self

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any
    ) -> Any:
        """Open the bundles that it once had, which hold a tensor of no meaning."""
        tensors = {key: value for key, value in state_dict.items() if key != "anchor"}
        return super().load_state_dict(tensors, *arguments, **options)

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        stories = self.compose(pictures, settings)
        casts = pictures.casts or [Cast((), ())] * len(stories)
        return [text for story in map(self.as_scored, stories, casts) for text in story]

    def as_scored(self, story: list[str], cast: Cast) -> list[str]:
        """Turn names into placeholders, if the training stories have those."""
        style = self.assets["placeholders"]
        return anonymise(story, prompts.names_of(cast), style == "numbered")[0] if style else story

    def start(self, decode: DecodeSettings) -> None:
        """Load the model, so that a fault shows before any long work."""
        settings = self.settings
        if self._model is None and settings.endpoint:
            server = Server(settings)
            server.check_decoding(self._decoding(decode))
            self._model = server
        elif self._model is None:
            name = pinned("vlm.model", settings.model)
            log.info("Loading %s.", name)
            self._model = LocalModel(name, self._device, settings.block_words)
            is_small = self._model.model.num_parameters() < weights.SMALL
            if is_small and not settings.is_english:
                log.warning("warning: a model this small may not write %s well.", settings.language)
            elif not settings.is_english:  # the lists are English, which a small model lapses into
                self._model.blocks_words = False
            needs_lead = is_small and settings.is_english and not settings.template
            if settings.lead or (settings.lead is None and needs_lead):
                self._leader = Leader(self._model, settings)

    @contextmanager
    def keeping_answers(self, folder: Path) -> Iterator[None]:
        """Keep a server's answers in `folder` until this block succeeds, for a later try.

        It fails if the model has refused every picture.
        """
        self._kept = folder
        try:
            yield
        finally:
            self._kept = None
        remove(folder)
        self._require_a_passage()

    def compose(self, pictures: Pictures, decode: DecodeSettings) -> list[list[str]]:
        """Write each sequence's passages, with names. A picture that is refused gets ""."""
        self.start(decode)
        settings, decode = self.settings, self._decoding(decode)
        default = prompts.SHORT_TEMPLATE if self._leader else prompts.TEMPLATE
        template = settings.template or default
        casts = pictures.casts or [Cast((), ({},) * length) for length in pictures.lengths]
        openers = cut(list(pictures.images), pictures.lengths)

        def write_story(index: int) -> list[str]:
            images = [prompts.scaled(image(), settings.longest_edge) for image in openers[index]]
            return self._story(images, casts[index], template, decode, progress)

        with tqdm(desc="tell", total=len(pictures.images), leave=False) as progress:
            if not settings.endpoint:
                return [write_story(index) for index in range(len(casts))]
            with ThreadPool(settings.batch_size) as pool:  # of daemons, so Ctrl-C waits for none
                return list(pool.imap(write_story, range(len(casts))))

    def _story(
        self,
        images: list[PIL.Image.Image],
        cast: Cast,
        template: str,
        decode: DecodeSettings,
        progress: tqdm,
    ) -> list[str]:
        settings, story_seed, passages = self.settings, pixel_seed(images), list[str]()
        for turn, image in enumerate(images):
            shown = prompts.shown_in(cast, turn)
            told = shown if self.recipe.run.slots else []  # without the store, it is told nobody
            earlier = tuple(filter(None, passages))
            request = prompts.request(
                template,
                story=" ".join(earlier),
                description="description" in prompts.fields_of(template) and self._describe(image),
                characters=prompts.joined(told),
                number=turn + 1,
                count=len(images),
                **settings.model_dump(include={"style", "words", "language"}),
            )
            seed = int(np.random.default_rng([decode.seed, story_seed, turn]).integers(2**30))
            seeded = decode.model_copy(update={"seed": seed})
            guide = self._guide(cast, turn) if decode.cast_bias else None
            question = Question(
                image, request, seeded, settings.sentences, settings.words, earlier, guide
            )
            if self._leader:
                passages.append(self._leader.passage(question, told, shown if guide else told))
            else:
                passages.append(self._passage(question, turn))
            progress.update()
        return passages

    def _answer(self, question: Question) -> str:
        if self.settings.endpoint:
            return self._model.answer(question, self._kept)
        return self._model.answer(question)

    def _describe(self, image: PIL.Image.Image) -> str:
        with suppress(NoPassageError):
            return self._answer(Question(image, prompts.DESCRIBE, _DESCRIBING))
        return ""

    def _passage(self, question: Question, turn: int) -> str:
        """The model's passage, or "" with a warning. A model that refuses everything is stopped."""
        try:
            passage = self._answer(question)
        except NoPassageError as refusal:
            self.refusals.append(str(refusal))
            count = len(self.refusals)
            log.warning(
                "warning: no passage for picture %d (%d so far). %s", turn + 1, count, refusal
            )
            if count >= _HOPELESS:
                self._require_a_passage()
            return ""
        self._has_written = True
        return passage

    def _require_a_passage(self) -> None:
        """Raise an error if every picture so far was refused."""
        if self.refusals and not self._has_written:
            fault = f"'{self.settings.model}' wrote no passage for any picture. {self.refusals[-1]}"
            raise SettingError("vlm.model", fault, "Check that it reads images, or name another.")

    def _decoding(self, decode: DecodeSettings) -> DecodeSettings:
        """`decode` as the `vlm` settings change it. A seed or several samples turn sampling on."""
        settings = self.settings
        changes = {
            "seed": decode.seed if settings.seed is None else settings.seed,
            "max_tokens": max(decode.max_tokens, _TOKENS_PER_WORD * (settings.words or 0)),
            "no_repeat_ngram": decode.no_repeat_ngram or settings.no_repeat_ngram,
        }
        wants_samples = settings.seed is not None or (self._leader and settings.samples > 1)
        if wants_samples and not decode.sample and decode.beam == 1:
            changes |= _SAMPLING
        return decode.model_copy(update=changes)

    def _guide(self, cast: Cast, turn: int) -> Guide:
        """Guide a name by its first token, unless another name starts with the same."""
        names = prompts.names_of(cast)
        firsts = [self._model.vocabulary.encode(f" {name}")[0] for name in names]
        tokens = {t: name for t, name in zip(firsts, names, strict=True) if firsts.count(t) == 1}
        shown = dict.fromkeys(map(names.index, prompts.shown_in(cast, turn)))
        slots = {name: slot for slot, name in enumerate(names)}
        return Guide(Cast(cast.names, (shown,)), tokens, slots)


def pixel_seed(images: Iterable[PIL.Image.Image]) -> int:
    """A sequence's seed, which is the same whatever files its pixels were saved in."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    return int(digest.hexdigest()[:16], 16)
