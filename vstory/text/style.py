"""How a corpus writes its stories, so that a storyteller's output can match it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Self

from pydantic import BaseModel

from vstory.text.normalise import normalise
from vstory.text.placeholders import PERSON
from vstory.text.reading_form import anonymise

_MOST_NAMES = 40


class TextStyle(BaseModel):
    normalised: bool = True  # lower case with spaced punctuation, as VIST and VWP are
    # By sex, the commonest first. Only where vstory put placeholders in the place of real names.
    names: dict[str, list[str]] = {}

    @classmethod
    def of(cls, stories: Sequence[Sequence[str]], needs_placeholders: bool) -> Self:
        """Go by the majority of the training stories."""
        texts = [" ".join(story) for story in stories]
        normalised = 2 * sum(text == normalise(text) for text in texts) > len(texts)
        if not needs_placeholders or 4 * sum(map(_has_placeholder, texts)) > len(texts):
            return cls(normalised=normalised)
        found = Counter(
            (match[1], name)
            for story in stories
            for placeholder, name in anonymise(story, rare=True)[1].items()
            if (match := PERSON.fullmatch(placeholder))
        )
        names: dict[str, list[str]] = {}
        for (sex, name), _ in found.most_common():
            names.setdefault(sex, []).append(name)
        return cls(normalised=normalised, names={s: n[:_MOST_NAMES] for s, n in names.items()})

    def as_learnt(self, passages: tuple[str, ...], cast: Sequence[str] = ()) -> tuple[str, ...]:
        """The story as the model reads it: with placeholders for names, if it needs them."""
        if not self.names or any(map(_has_placeholder, passages)):
            return passages
        return tuple(anonymise(passages, cast, rare=True)[0])

    def names_for(self, passages: list[str], known: Mapping[str, str], seed: int) -> dict[str, str]:
        """A name for each placeholder: the `known` one, or else one from the training stories."""
        names = dict(known)
        for match in PERSON.finditer(" ".join(passages)):
            pool = self.names.get(match[1]) or list(chain(*self.names.values()))
            start = seed % len(pool)
            spare = chain(pool[start:], pool[:start], (f"{pool[0]} {n}" for n in count(2)))
            names.setdefault(match[0], next(n for n in spare if n not in names.values()))
        return names


def _has_placeholder(text: str) -> bool:
    return PERSON.search(text) is not None
