"""How a corpus writes its stories, so that a storyteller's output can match it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, count
from typing import Self

from pydantic import BaseModel

from vstory.text.lexicon import PRONOUNS
from vstory.text.names import PERSON, PLACEHOLDER, Name, NameFinder
from vstory.text.words import normalise, sentences, token_spans, tokenise

STAND_INS = {
    "male": "Tom Ben David Sam Peter Luis Omar Ken".split(),
    "female": "Ann Mia Kate Lucy Sara Rosa Nina Eva".split(),
}
_THINGS = {"location": "town", "organization": "the club"}
_MOST_NAMES = 40


def unused_name(choices: Sequence[str], taken: Collection[str]) -> str:
    """The first choice that is not taken. When all are, it is like "Tom 2"."""
    numbered = (f"{choices[0]} {number}" for number in count(2))
    return next(name for name in chain(choices, numbered) if name not in taken)


def with_names(passage: str, names: Mapping[str, str]) -> str:
    return PERSON.sub(lambda placeholder: names.get(placeholder[0], placeholder[0]), passage)


def merge_repeats(passage: str, placeholder: re.Pattern[str]) -> str:
    """Keep one of a run of equal placeholders, which is how VWP has a name of several words."""
    return re.sub(rf"({placeholder.pattern})(?: \1)+", r"\1", passage)


def without_placeholders(passages: Sequence[str], names: Mapping[str, str]) -> list[str]:
    """Give each person one of `names` or else a stand-in, and other placeholders plain words."""
    known = dict(names)

    def word(placeholder: re.Match[str]) -> str:
        if not (person := PERSON.fullmatch(placeholder[0])):
            return _THINGS.get(placeholder[0].strip("[]0123456789"), placeholder[0])
        return known.setdefault(person[0], unused_name(STAND_INS[person[1]], known.values()))

    return [PLACEHOLDER.sub(word, merge_repeats(text, PLACEHOLDER)) for text in passages]


def for_a_reader(passage: str) -> str:
    """Capitals and attached punctuation, for a normalised passage."""
    text = re.sub(r" ([.,;:!?)]|n't\b|'(?:s|m|d|re|ve|ll)\b)", r"\1", passage).replace("( ", "(")
    text = re.sub(r"\bi\b(?!\.\w)", "I", re.sub(r'" (.*?) "', r'"\1"', text))
    return re.sub(r'(^"?|[.!?]"? "?)([a-z])', lambda start: start[1] + start[2].upper(), text)


def anonymise(
    passages: Sequence[str], cast: Sequence[str] = (), numbered: bool = True, rare: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Put placeholders in the place of names. Also gives the name that each one stands for.

    Those of `cast` are numbered by their position in it. Where a name doesn't give the sex, the
    pronouns in its passages do. Without `rare`, such a name stays unless it is of the cast.
    """
    story = [sentences(passage) for passage in passages]
    finder = NameFinder([sentence for passage in story for sentence in passage], cast)
    numbers, spare = {name: slot for slot, name in enumerate(cast)}, count(len(cast))
    placeholders: dict[str, str] = {}

    def placeholder(name: Name) -> str:
        if name.key not in placeholders:
            words = [w for text in passages if name.key in text for w in tokenise(text.lower())]
            votes = Counter(PRONOUNS[word] for word in words if word in PRONOUNS)
            sex = name.sex or ("female" if votes["female"] > votes["male"] else "male")
            number = numbers[name.key] if name.key in numbers else next(spare)
            placeholders[name.key] = f"[{sex}{number if numbered else ''}]"
        return placeholders[name.key]

    def replaced(text: str, its_sentences: list[list[str]]) -> str:
        spans, parts, end = token_spans(text), [], 0
        for index, name in finder.all_in(its_sentences).items():
            if name.sex or name.listed or rare:
                parts += [text[end : spans[index][0]], placeholder(name)]
                end = spans[index + name.length - 1][1]
        return "".join(parts) + text[end:]

    return list(map(replaced, passages, story)), {p: key for key, p in placeholders.items()}


class TextStyle(BaseModel):
    normalised: bool = True  # lower case with spaced punctuation, as VIST and VWP are
    # By sex, the commonest first. Only where vstory put placeholders in the place of real names.
    names: dict[str, list[str]] = {}

    @classmethod
    def of(cls, stories: Sequence[Sequence[str]], needs_placeholders: bool) -> Self:
        """The style of most of these training stories."""
        texts = [" ".join(story) for story in stories]
        normalised = 2 * sum(text == normalise(text) for text in texts) > len(texts)
        if not needs_placeholders or 4 * sum(bool(PERSON.search(t)) for t in texts) > len(texts):
            return cls(normalised=normalised)
        counts = Counter(
            (match[1], name)
            for story in stories
            for placeholder, name in anonymise(story, rare=True)[1].items()
            if (match := PERSON.fullmatch(placeholder))
        )
        names: dict[str, list[str]] = {}
        for (sex, name), _ in counts.most_common():
            names.setdefault(sex, []).append(name)
        return cls(normalised=normalised, names={s: n[:_MOST_NAMES] for s, n in names.items()})

    def as_learnt(self, passages: tuple[str, ...], cast: Sequence[str] = ()) -> tuple[str, ...]:
        """The story as the model reads it: with placeholders for names, if it needs them."""
        if not self.names or any(map(PERSON.search, passages)):
            return passages
        return tuple(anonymise(passages, cast, rare=True)[0])

    def names_for(self, passages: list[str], known: Mapping[str, str], seed: int) -> dict[str, str]:
        """A name for each placeholder: the `known` one, or else one from the training stories."""
        names = dict(known)
        for match in PERSON.finditer(" ".join(passages)):
            pool = self.names.get(match[1]) or list(chain(*self.names.values()))
            start = seed % len(pool)
            names.setdefault(match[0], unused_name(pool[start:] + pool[:start], names.values()))
        return names
