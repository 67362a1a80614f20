"""A GPT storyteller that reads who is shown, by name, before each passage.

A few hundred stories can't teach a model what a character id means, but a language model already
copies names from its context. So it reads, after each image's tags:

    (Shown: Tom, Ann)
    Tom hands Ann the letter.

Outside this class a story has placeholders, numbered by their character's slot in the cast. They
become names on the way in, and placeholders again on the way out.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field

from vstory.core.batching import cut
from vstory.data.appearances import Cast
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.gpt.encoders import Encoded
from vstory.models.gpt.tags import TaggedGpt
from vstory.models.guidance import Guide
from vstory.models.losses import States
from vstory.models.settings import CAST_STORES, DecodeSettings, Recipe
from vstory.text import lexicon
from vstory.text.names import PERSON
from vstory.text.retelling import retell
from vstory.text.slots import slot_presence
from vstory.text.style import anonymise, for_a_reader, merge_repeats, unused_name, with_names
from vstory.text.words import normalise

OTHERS = "others"  # stands in the list for people without a name, such as "a guard"
_EITHER = "either"  # the sex of a name that both bear
_FEWEST_NAMES = 16  # of each sex


class NamedGpt(TaggedGpt):
    """Reads tags and names as text. Training draws new names for each story, so that it copies."""

    class Settings(TaggedGpt.Settings):
        tags: int = Field(default=4, ge=1)
        tag_words: int = Field(default=400, ge=1)
        image_vectors: bool = False

    required_stores = ("cast",)
    rewrites_stories = True

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        names = {
            name.title(): sex or _EITHER
            for name, sex in sorted(lexicon.common_names().items())
            if name not in lexicon.EVERYDAY_WORDS
        }
        # The vocabulary is made from the text that the model will read.
        as_read = [replace(story, passages=_readable(story.passages, {})) for story in training]
        further = (_listing([*names, OTHERS]), _listing([]), "Tom and Ann's")
        as_read[0] = replace(as_read[0], passages=(*as_read[0].passages, *further))
        model = super().create(recipe, features, as_read)
        model.assets["names"] = model._shortest(names)
        people = (PERSON.search(passage) for story in training for passage in story.passages)
        model.assets["numbered"] = all(person[2] for person in people if person)
        return model

    def states(self, batch: Batch, with_text: bool = True) -> States:
        """Give each story's people names, and read it with a list of names before each passage."""
        pictures, passages, casts = batch.pictures, list[str](), []
        stories = cut(list(batch.passages), pictures.lengths)
        shown = cut(pictures.features["cast"].slots_by_image(), pictures.lengths)
        for story, slots, seed in zip(stories, shown, pictures.seeds, strict=True):
            rng = np.random.default_rng([*batch.draw, seed] if self.training else 0)
            names = self._draw_names(story, slots, rng)
            if self.training:
                # Writers often tell of someone off screen, which would teach it to ignore the list.
                retold = retell(story, rng)
                passages += _readable([passage.text for passage in retold], names)
                lists = [{names.get(who, OTHERS) for who in passage.people} for passage in retold]
            else:
                passages += _readable(story, names)
                by_slot = {_slot(placeholder): name for placeholder, name in names.items()}
                lists = [{by_slot[slot] for slot in image} for image in slots]
            casts.append(_cast_of(lists))
        pictures = replace(pictures, casts=tuple(casts))
        with_lists = replace(batch, pictures=pictures, passages=tuple(passages))
        return super().states(with_lists, with_text)

    def write(self, pictures: Pictures, settings: DecodeSettings) -> list[str]:
        """Write with the cast's names, and then put each one's placeholder in its place."""
        given = pictures.casts or _unnamed_casts(pictures)  # validation has no names
        names = [self._usable_names(cast.names) for cast in given]
        pairs = zip(given, names, strict=True)
        casts = tuple(replace(cast, names=tuple(usable)) for cast, usable in pairs)
        stories = cut(super().write(replace(pictures, casts=casts), settings), pictures.lengths)
        return [
            passage
            for story, usable in zip(stories, names, strict=True)
            for passage in anonymise(story, usable, self.assets["numbered"])[0]
        ]

    def encode(self, pictures: Pictures) -> Encoded:
        """Put the list of those shown after each image's tags."""
        lists = [
            _listing([str(cast.names[slot]) for slot in image])
            for cast in pictures.casts
            for image in cast.boxes
        ]
        tokens = self.vocabulary.encode(lists)
        embedded = self.embed_tokens([token for listing in tokens for token in listing])
        by_image = embedded.split([len(listing) for listing in tokens])  # each [tokens, hidden]
        return super().encode(pictures).with_trailing(by_image)

    @classmethod
    def encoded_stores(cls, stores: Collection[str]) -> list[str]:
        """Leave out the cast, which this model reads as text."""
        return super().encoded_stores([store for store in stores if store not in CAST_STORES])

    def count_tokens(self, batch: Batch) -> int | None:  # type: ignore[override]
        return None  # it depends on the names that `states` draws

    def _guides(self, pictures: Pictures) -> list[Guide]:
        """Guide each name by its first token."""
        guides = []
        for cast in pictures.casts:
            names = list(map(str, cast.names))
            first_tokens = [tokens[0] for tokens in self.vocabulary.encode(names)]
            slots = {name: slot for slot, name in enumerate(names)}
            guides.append(Guide(cast, dict(zip(first_tokens, names, strict=True)), slots))
        return guides

    def _shortest(self, names: dict[str, str]) -> dict[str, list[str]]:
        """Keep the names of one token, by sex. A ban on repeats would hold longer ones back."""
        lengths = dict(zip(names, map(len, self.vocabulary.encode(list(names))), strict=True))
        kept = {}
        for sex in ("male", "female", _EITHER):
            ranked = sorted((name for name in names if names[name] == sex), key=lengths.__getitem__)
            kept[sex] = ranked[: max(_FEWEST_NAMES, sum(lengths[name] == 1 for name in ranked))]
        return kept

    def _draw_names(
        self, story: Sequence[str], slots: list[list[int]], rng: np.random.Generator
    ) -> dict[str, str]:
        """Draw a name for each placeholder, and for each slot that the story never mentions."""
        sexes = {person[0]: person[1] for person in PERSON.finditer(" ".join(story))}
        unmentioned = {slot for image in slots for slot in image} - set(map(_slot, sexes))
        sexes |= {f"[male{slot}]": _EITHER for slot in sorted(unmentioned)}
        names: dict[str, str] = {}
        for placeholder, sex in sexes.items():
            choices = [*self.assets["names"][sex], *self.assets["names"][_EITHER]]
            names[placeholder] = unused_name(rng.permutation(choices).tolist(), names.values())
        return names

    def _usable_names(self, real: Sequence[str | None]) -> list[str]:
        """Keep each name that the model knows. The others get a stand-in, of their sex if known."""
        known = {name for names in self.assets["names"].values() for name in names}
        usable: list[str] = []
        for name in real:
            if name in known and name not in usable:
                usable.append(str(name))
                continue
            first_name = (name or "").lower().partition(" ")[0]
            sex = lexicon.given_names().get(first_name) or _EITHER
            usable.append(unused_name(self.assets["names"][sex], {*usable, *filter(None, real)}))
        return usable


def _listing(names: list[str]) -> str:
    return f"(Shown: {', '.join(names) or 'nobody'})"


def _slot(placeholder: str) -> int | None:
    """Give the number of `[male3]`. VIST's placeholders have none."""
    number = placeholder.strip("[]femal")
    return int(number) if number else None


def _readable(story: Sequence[str], names: dict[str, str]) -> tuple[str, ...]:
    """Write a story as a language model expects it: with names, capitals and attached stops."""
    passages = []
    for passage in story:
        named = with_names(merge_repeats(passage, PERSON), names)
        passages.append(for_a_reader(named) if passage == normalise(passage) else named)
    return tuple(passages)


def _unnamed_casts(pictures: Pictures) -> list[Cast]:
    """Make each sequence's cast from the store `cast`, which has slots but no names."""
    casts = []
    for shown in cut(pictures.features["cast"].slots_by_image(), pictures.lengths):
        _, slots = slot_presence(shown).shape
        casts.append(Cast((None,) * slots, tuple(dict.fromkeys(sorted(image)) for image in shown)))
    return casts


def _cast_of(lists: list[set[str]]) -> Cast:
    """Make the cast that has these names in each image. Slots go by first appearance."""
    in_order = dict.fromkeys(name for image in lists for name in sorted(image - {OTHERS}))
    names = (*in_order, OTHERS)
    shown = [[slot for slot, name in enumerate(names) if name in image] for image in lists]
    return Cast(names, tuple(dict.fromkeys(slots) for slots in shown))
