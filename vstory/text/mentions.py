"""Who each passage mentions: a rule-based resolver for names, pronouns and noun phrases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vstory.text import lexicon
from vstory.text.lexicon import Sex
from vstory.text.names import Name, NameFinder
from vstory.text.normalise import is_alphabetic, sentences

_LONGEST_PHRASE = 4
_LIST_LINKS = ([","], ["and"], [",", "and"])
_LINKS = {",", "is", "was", "as"}


@dataclass(frozen=True)
class Span:
    """The tokens of a passage that refer to someone."""

    start: int
    length: int
    people: tuple[str, ...]


@dataclass(frozen=True)
class Mentions:
    singly: list[set[str]]  # per passage
    together: list[set[str]]  # by a plural, such as "they"
    listed: frozenset[str]  # placeholders and the data set's characters, as against invented people
    spans: list[list[Span]] = field(default_factory=list)  # per passage

    def passages(self, plurals: bool = True, listed_only: bool = False) -> list[set[str]]:
        pairs = zip(self.singly, self.together, strict=True)
        rows = [alone | group if plurals else alone for alone, group in pairs]
        return [row & self.listed for row in rows] if listed_only else rows


@dataclass(eq=False)
class _Person:
    key: str
    sex: Sex | None
    listed: bool = False
    named: bool = False
    nouns: set[str] = field(default_factory=set)
    salience: float = 0


class _Mention(NamedTuple):
    start: int
    length: int
    people: Sequence[_Person]
    is_plural: bool = False


def find_mentions(passages: Sequence[str], characters: Sequence[str] = ()) -> Mentions:
    story = [sentences(passage) for passage in passages]
    reader = _Reader(NameFinder([s for passage in story for s in passage], characters))
    read = [reader.read_passage(passage) for passage in story]
    # Keys come last, since "a man" may yet turn out to be Tom.
    return Mentions(
        [{p.key for m in passage if not m.is_plural for p in m.people} for passage in read],
        [{p.key for m in passage if m.is_plural for p in m.people} for passage in read],
        frozenset(person.key for person in reader.people.values() if person.listed),
        [
            [Span(m.start, m.length, tuple(p.key for p in m.people)) for m in passage if m.people]
            for passage in read
        ],
    )


class _Reader:
    """Reads left to right. A pronoun goes to the most salient person whom it fits."""

    def __init__(self, names: NameFinder) -> None:
        self.people: dict[str, _Person] = {}
        self._names = names
        self._group: list[_Person] = []  # whom "they" stands for
        self._company: list[_Person] = []  # those last mentioned in one sentence
        self._here: list[_Person] = []  # mentioned in this sentence
        self._found: list[_Mention] = []  # in this sentence
        self._listing: list[_Person] = []  # "Tom, Ann and Eve"
        self._subject: _Person | None = None  # of this clause
        self._last: tuple[int, _Person] | None = None  # where the last mention ended

    def read_passage(self, passage: list[list[str]]) -> list[_Mention]:
        found, start = [], 0
        for sentence in passage:
            found += [each._replace(start=start + each.start) for each in self._read(sentence)]
            start += len(sentence)
        return found

    def _read(self, sentence: list[str]) -> list[_Mention]:
        for person in self.people.values():
            person.salience /= 2
        self._here, self._found, self._subject, self._last = [], [], None, None
        words = [token.lower() for token in sentence]
        place = 0
        while place < len(words):
            place += self._read_at(sentence, words, place)
        if company := self._new_company():
            self._group, self._company = [], company
        return self._found

    def _new_company(self) -> list[_Person]:
        """This sentence's people, if they are several and not just the group."""
        people = list(dict.fromkeys(self._here))
        return people if len(people) > 1 and not set(people) <= set(self._group) else []

    def _read_at(self, sentence: list[str], words: list[str], place: int) -> int:
        word = words[place]
        if name := self._names.at(sentence, place):
            self._mention(self._named(name, words, place), words, place, name.length)
            return name.length
        if word in lexicon.PRONOUNS:
            self._mention(self._pronoun(word, words[place + 1 : place + 2]), words, place, 1)
        elif word in lexicon.PLURAL_PRONOUNS or self._is_plural_phrase(words, place):
            self._found.append(_Mention(place, 1, self._plural(word), is_plural=True))
        elif word in lexicon.PERSON_NOUNS:
            self._noun_phrase(sentence, words, place)
        elif _is_other_people(word):
            self._group, self._company = [], []
        elif word in lexicon.CONJUNCTIONS and word != "and":
            self._subject = None
        return 1

    def _mention(self, person: _Person, words: list[str], place: int, length: int) -> None:
        after = words[place + length : place + length + 1]
        possessive = words[place] in ("his", "her") or after == ["'s"]
        if self._subject is None and not possessive:
            self._subject = person
            person.salience += 1 if self._here else 2
        person.salience += 1
        link = words[self._last[0] : place] if self._last else []
        self._listing = [*self._listing, person] if link in _LIST_LINKS else [person]
        if "and" in link and len(set(self._listing)) > 1:
            self._group = self._listing
        self._here.append(person)
        self._found.append(_Mention(place, length, [person]))
        self._last = place + length, person

    def _new(self, key: str, sex: Sex | None) -> _Person:
        return self.people.setdefault(key, _Person(key, sex))

    def _named(self, name: Name, words: list[str], place: int) -> _Person:
        if name.key not in self.people and self._last and not self._last[1].named:
            end, described = self._last
            is_linked = words[end:place] in (["named"], ["called"], [","])
            if is_linked and words[end - 1] in described.nouns:
                # "a man named Tom": the description was his.
                del self.people[described.key]
                described.key = name.key
                self.people[name.key] = described
        person = self._new(name.key, name.sex)
        person.named, person.listed = True, person.listed or name.listed
        return person

    def _fitting(self, sex: Sex | None, other_than: _Person | None = None) -> _Person | None:
        others = (person for person in self.people.values() if person is not other_than)
        candidates = [person for person in others if person.sex in (sex, None)]
        nearby = [person for person in candidates if person in self._here] or candidates
        return max(nearby, key=lambda p: p.salience * (1 if p.sex else 0.7), default=None)

    def _pronoun(self, word: str, after: list[str]) -> _Person:
        sex = lexicon.PRONOUNS[word]
        ends_phrase = not after or not is_alphabetic(after[0]) or after[0] in lexicon.FUNCTION_WORDS
        is_object = word == "him" or (word == "her" and ends_phrase)
        person = self._fitting(sex, self._subject if is_object else None) or self._fitting(sex)
        person = person or self._new(f"({sex} {len(self.people)})", sex)
        person.sex = sex
        return person

    def _plural(self, word: str) -> list[_Person]:
        self._group = self._new_company() or self._group
        if not self._group and not self._here and word not in ("them", "their"):
            self._group = self._company  # "Tom met Ann. They left."
        return self._group

    def _is_plural_phrase(self, words: list[str], place: int) -> bool:
        is_phrase = words[place] in lexicon.PLURAL_PHRASES and words[max(0, place - 1)] == "the"
        return is_phrase or (words[place] == "both" and place == 0)

    def _noun_phrase(self, sentence: list[str], words: list[str], place: int) -> None:
        noun, start = words[place], _determiner(words, place)
        after = words[place + 1] if place + 1 < len(words) else ""
        if start is None and noun in lexicon.KIN:
            start = place
        if start is None or after in lexicon.PERSON_NOUNS:
            return
        if after and (name := self._names.at(sentence, place + 1)):  # "his friend Tom"
            self._named(name, words, place + 1).nouns.add(noun)
            return
        sex = lexicon.PERSON_NOUNS[noun]
        person = self._described(words, start, after, sex)
        person = person or self._known(words[start:place], noun, sex)
        person = person or self._new(f"({noun} {len(self.people)})", sex)
        person.nouns.add(noun)
        person.sex = person.sex or sex
        if self._last and self._last[0] > start and self._subject is None:  # "his wife left"
            self._subject = person
        self._mention(person, words, place, 1)

    def _described(
        self, words: list[str], start: int, after: str, sex: Sex | None
    ) -> _Person | None:
        """Whom the phrase describes, as in "Tom, a doctor," and "Tom is a doctor"."""
        if not self._last or self._last[0] != start - 1 or words[start - 1] not in _LINKS:
            return None
        if words[start - 1] == "," and is_alphabetic(after) and after not in lexicon.FUNCTION_WORDS:
            return None  # "Seeing Tom, the guard fired"
        person = self._last[1]
        return person if None in (sex, person.sex) or sex == person.sex else None

    def _known(self, opening: list[str], noun: str, sex: Sex | None) -> _Person | None:
        if opening and opening[0] in lexicon.INDEFINITE:
            return None
        if "other" in opening:
            return self._fitting(sex, other_than=self._fitting(sex))
        called_so = [person for person in self.people.values() if noun in person.nouns]
        if called_so:
            return max(called_so, key=lambda person: person.salience)
        if noun in lexicon.GENERIC_NOUNS and opening in (["the"], ["this"], ["that"]):
            person = self._fitting(sex)
            return None if person in self._here else person
        return None


def _determiner(words: list[str], noun: int) -> int | None:
    """Where the noun's phrase starts, as at "the" in "the tall young man"."""
    for place in range(noun - 1, max(-1, noun - 1 - _LONGEST_PHRASE), -1):
        if words[place] in lexicon.DEFINITE or words[place] in lexicon.INDEFINITE:
            return place
        if words[place] in lexicon.FUNCTION_WORDS or not words[place][0].isalnum():
            return None
    return None


def _is_other_people(word: str) -> bool:
    irregular = word in ("men", "women", "people", "children", "ladies", "police", "crowd")
    return irregular or (word.endswith("s") and word[:-1] in lexicon.PERSON_NOUNS)
