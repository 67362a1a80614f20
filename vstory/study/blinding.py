"""Hides the signs of a system's output format: placeholders, lower case and spaced punctuation.

No written word is replaced, added or dropped, since raters would count that as the story's error.
"""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from random import Random

from vstory.core.errors import listed
from vstory.study.casing import count_spellings, restore_case, usual_capitals
from vstory.study.sampling import Sample, Story
from vstory.text.lexicon import given_names
from vstory.text.placeholders import PERSON, PLACEHOLDER
from vstory.text.reading_form import for_a_reader, with_names

log = logging.getLogger(__name__)

_STAND_INS = {
    "male": "Tom David Peter Kevin Oscar Henry Simon Victor Lucas Edward".split(),
    "female": "Anna Laura Sarah Emma Nina Clara Julia Helen Monica Diana".split(),
}
_SPACED_PUNCTUATION = re.compile(r"[\w\]] [.,!?](?: |$)")


@dataclass(frozen=True)
class Shown:
    """A story as raters see it."""

    passages: list[str]
    names: dict[str, str]  # by the placeholder that each one fills


@dataclass(frozen=True)
class _Format:
    """How a system writes most of its stories. One writer's slip is no format, and stays."""

    lower_case: bool
    spaced: bool

    @classmethod
    def of(cls, texts: Collection[str]) -> "_Format":
        texts = [text for text in texts if text.strip()]
        lower_case = sum(text.islower() for text in texts)
        spaced = sum(bool(_SPACED_PUNCTUATION.search(text)) for text in texts)
        return cls(2 * lower_case > len(texts), 2 * spaced > len(texts))


def blind(sample: Sample, as_written: bool) -> list[dict[str, Shown]]:
    """Each sampled sequence's stories, by system."""
    if as_written:
        shown = [
            {system: Shown(list(story.passages), {}) for system, story in sampled.stories.items()}
            for sampled in sample.sequences
        ]
    else:
        shown = list(_blinded_sequences(sample))
    _warn_of_signs({system: [each[system] for each in shown] for system in sample.texts})
    return shown


def _blinded_sequences(sample: Sample) -> Iterator[dict[str, Shown]]:
    formats = {system: _Format.of(texts) for system, texts in sample.texts.items()}
    cased = [system for system, form in formats.items() if not form.lower_case]
    texts = chain(sample.data_set_texts, *(sample.texts[system] for system in cased))
    spellings = count_spellings(dict.fromkeys(texts))  # `human` repeats the data set's
    for sampled in sample.sequences:
        # The stories for the same pictures count twice, since they name the same places.
        nearby = count_spellings(sampled.stories[system].text for system in cased)
        capitals, cast = usual_capitals(spellings + nearby), [c.name for c in sampled.cast]
        yield {
            system: _blinded(story, formats[system], cast, capitals)
            for system, story in sampled.stories.items()
        }


def _blinded(story: Story, form: _Format, cast: list[str], capitals: Mapping[str, str]) -> Shown:
    passages = list(story.passages)
    if form.spaced:
        passages = [_attach_punctuation(passage) for passage in passages]
    if form.lower_case:
        passages = [restore_case(passage, capitals, cast) for passage in passages]
    names = _choose_names(" ".join(passages), story.names, cast)
    return Shown([with_names(passage, names) for passage in passages], names)


def _attach_punctuation(passage: str) -> str:
    """Takes the spacing of `for_a_reader`, but not its capitals."""
    spaced = re.sub(r"\[ (\w+) \]", r"[\1]", " ".join(passage.split())).replace("$ ", "$")
    written = iter(spaced.replace(" ", ""))
    text = re.sub(r"\S", lambda _: next(written, ""), for_a_reader(spaced))
    return text.replace("s '", "s'") if text.count(" '") == 1 else text  # two are quotes


def _choose_names(text: str, own: Mapping[str, str], cast: Sequence[str]) -> dict[str, str]:
    """A different name for each numbered placeholder. VIST's `[male]` names no one man, and stays.

    The system's own choice comes first, then the cast's names, which the other systems write too.
    """
    sex_of = {person[0]: person[1] for person in PERSON.finditer(text) if person[2]}
    names = {placeholder: own[placeholder] for placeholder in sex_of if placeholder in own}
    sexes = {name: given_names().get(name.lower().partition(" ")[0]) for name in cast}

    def is_free(name: str) -> bool:
        is_written = re.search(rf"\b{re.escape(name)}\b", text, re.IGNORECASE)
        return not is_written and name not in names.values()

    for placeholder, sex in sex_of.items():
        choices = chain(
            (name for fitting in (sex, None) for name in cast if sexes[name] == fitting),
            Random(text).sample(_STAND_INS[sex], len(_STAND_INS[sex])),  # not always Tom
            (f"{_STAND_INS[sex][0]} {number}" for number in count(2)),
        )
        names.setdefault(placeholder, next(filter(is_free, choices)))
    return names


def _warn_of_signs(by_system: dict[str, list[Shown]]) -> None:
    signs = {system: _signs(stories) for system, stories in by_system.items()}
    common = set.intersection(*signs.values())
    for system, found in signs.items():
        if own := sorted(found - common):
            log.warning(
                "warning: raters may know %s by %s, which not every system writes.",
                system,
                listed(own),
            )


def _signs(stories: list[Shown]) -> set[str]:
    texts = [" ".join(story.passages) for story in stories]
    form = _Format.of(texts)
    has = {"lower case": form.lower_case, "spaced punctuation": form.spaced}
    return {*PLACEHOLDER.findall(" ".join(texts)), *(sign for sign in has if has[sign])}
