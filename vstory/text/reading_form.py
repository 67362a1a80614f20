"""From the scored form of a story to one for a reader, and from names to placeholders."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count

from vstory.text.lexicon import PRONOUNS
from vstory.text.names import Name, NameFinder
from vstory.text.normalise import sentences, token_spans, tokenise
from vstory.text.placeholders import PERSON, PLACEHOLDER

_STAND_INS = {
    "male": "Tom Ben David Sam Peter Luis Omar Ken".split(),
    "female": "Ann Mia Kate Lucy Sara Rosa Nina Eva".split(),
}
_THINGS = {"location": "town", "organization": "the club"}


def with_names(passage: str, names: Mapping[str, str]) -> str:
    return PERSON.sub(lambda placeholder: names.get(placeholder[0], placeholder[0]), passage)


def without_placeholders(passages: Sequence[str], names: Mapping[str, str]) -> list[str]:
    """Give each person one of `names` or else a stand-in, and other placeholders plain words."""
    known = dict(names)

    def word(placeholder: re.Match[str]) -> str:
        if not (person := PERSON.fullmatch(placeholder[0])):
            return _THINGS.get(placeholder[0].strip("[]0123456789"), placeholder[0])
        first = _STAND_INS[person[1]]
        spare = chain(first, (f"{first[0]} {number}" for number in count(2)))
        return known.setdefault(person[0], next(n for n in spare if n not in known.values()))

    # A name of several words is its placeholder several times.
    merged = (re.sub(rf"({PLACEHOLDER.pattern})(?: \1)+", r"\1", text) for text in passages)
    return [PLACEHOLDER.sub(word, text) for text in merged]


def for_a_reader(passage: str) -> str:
    """Capitals and attached punctuation, for a normalised passage."""
    text = re.sub(r" ([.,;:!?)]|n't\b|'(?:s|m|d|re|ve|ll)\b)", r"\1", passage).replace("( ", "(")
    text = re.sub(r"\bi\b(?!\.\w)", "I", re.sub(r'" (.*?) "', r'"\1"', text))
    return re.sub(r'(^"?|[.!?]"? "?)([a-z])', lambda start: start[1] + start[2].upper(), text)


def anonymise(
    passages: Sequence[str], cast: Sequence[str] = (), numbered: bool = True, rare: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Put placeholders in the place of names. Also gives the name that each one stands for.

    Those of `cast` are numbered by their place in it. Where a name doesn't give the sex, the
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

    def replaced(text: str, own: list[list[str]]) -> str:
        spans, parts, done, first = token_spans(text), [], 0, 0
        for sentence in own:
            for place in range(len(sentence)):
                start = spans[first + place][0]
                name = finder.at(sentence, place) if start >= done else None
                if name and (name.sex or name.listed or rare):
                    parts += [text[done:start], placeholder(name)]
                    done = spans[first + place + name.length - 1][1]
            first += len(sentence)
        return "".join(parts) + text[done:]

    return list(map(replaced, passages, story)), {p: key for key, p in placeholders.items()}
