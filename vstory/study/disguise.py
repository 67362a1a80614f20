"""One form for every system's stories, so that casing, spacing, names and layout give none away."""

import logging
import re
from collections.abc import Sequence
from itertools import chain, count

from vstory.core.errors import listed
from vstory.metrics.predictions import Entry
from vstory.study.questions import Kind
from vstory.study.sampling import Sampled
from vstory.text.lexicon import given_names
from vstory.text.normalise import normalise, sentences
from vstory.text.placeholders import PERSON, PLACEHOLDER
from vstory.text.reading_form import anonymise, for_a_reader, with_names

log = logging.getLogger(__name__)

Stories = dict[str, list[str]]  # each system's passages for one sequence

_STAND_INS = {
    "male": "Tom David Peter Kevin Oscar Henry Simon Victor Lucas Edward".split(),
    "female": "Anna Laura Sarah Emma Nina Clara Julia Helen Monica Diana".split(),
}


def has_passage_per_picture(sampled: Sampled) -> bool:
    return all(len(s.passages or ()) == len(sampled.pictures) for s in sampled.stories.values())


def disguise(sample: Sequence[Sampled], kind: Kind) -> list[Stories]:
    texts = (normalise(story.text) for sampled in sample for story in sampled.stories.values())
    # VIST's [male] does not say which man, so it can't be named, and no other system's men may be.
    numbered = all(number for text in texts for _, number in PERSON.findall(text))
    disguised = [
        {
            system: _readable(_parts(story, sampled, kind), sampled.cast, numbered)
            for system, story in sampled.stories.items()
        }
        for sampled in sample
    ]
    if whole := [s.sequence.id for s in sample if not has_passage_per_picture(s)]:
        log.warning(
            "warning: in %d of %d sequences a story lacks one passage per picture, so all their "
            "stories are shown %s: %s.",
            len(whole),
            len(sample),
            "whole" if kind == "pairwise" else "by sentence",
            listed(whole),
        )
    _warn_of_placeholders(disguised)
    return disguised


def _parts(story: Entry, sampled: Sampled, kind: Kind) -> Sequence[str]:
    if story.passages and has_passage_per_picture(sampled):
        return story.passages
    by_sentence = [" ".join(sentence) for sentence in sentences(story.text)] or [""]
    return by_sentence if kind == "errors" else [story.text]


def _readable(passages: Sequence[str], cast: Sequence[str], numbered: bool) -> list[str]:
    plain = [normalise(passage) for passage in anonymise(passages, cast, numbered)[0]]
    names = _names(plain, cast) if numbered else {}
    return [_tidy(with_names(for_a_reader(passage), names)) for passage in plain]


def _names(passages: list[str], cast: Sequence[str]) -> dict[str, str]:
    """A name for each placeholder, of which `anonymise` gave the first numbers to the cast.

    Every system draws on the cast's names, so that none stands out for having known them.
    """
    sexes = {name: given_names().get(name.lower()) for name in map(_given_name, cast)}
    people = {person[0]: person[1] for person in PERSON.finditer(" ".join(passages))}
    of_cast = {f"[{sexes[name]}{slot}]": name for slot, name in enumerate(map(_given_name, cast))}
    names: dict[str, str] = {}
    for placeholder in sorted(people, key=lambda placeholder: placeholder not in of_cast):
        sex = people[placeholder]
        choices = chain(
            [of_cast[placeholder]] if placeholder in of_cast else [],
            [name for name in sexes if sexes[name] == sex],
            _STAND_INS[sex],
            (f"{_STAND_INS[sex][0]} {number}" for number in count(2)),
        )
        names[placeholder] = next(name for name in choices if name not in names.values())
    return names


def _given_name(name: str) -> str:
    return name.strip().partition(" ")[0].title()


def _tidy(passage: str) -> str:
    """A plural's apostrophe is attached, and a missing last stop added."""
    if passage.count(" '") == 1:  # two are quotes
        passage = passage.replace("s '", "s'")
    return re.sub(r"(?<=[\w\]])$", ".", passage)


def _warn_of_placeholders(disguised: list[Stories]) -> None:
    used = {
        system: {p for each in disguised for p in PLACEHOLDER.findall(" ".join(each[system]))}
        for system in disguised[0]
    }
    common = set.intersection(*used.values())
    for system, placeholders in used.items():
        if telling := sorted(placeholders - common):
            log.warning(
                "warning: raters may know %s by %s, which not every system writes.",
                system,
                listed(telling),
            )
