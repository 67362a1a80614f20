"""Who each passage mentions: by rules for English, or by any coreference system's chains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from vstory.core.errors import InputError
from vstory.core.reading import read_json_lines
from vstory.text import lexicon
from vstory.text.lexicon import Sex
from vstory.text.names import Name, NameFinder
from vstory.text.words import is_alphabetic, sentences

_LONGEST_PHRASE = 4
_LIST_LINKS = ([","], ["and"], [",", "and"])
_LINKS = {",", "is", "was", "as"}
_CHAINS_SHAPE = (
    'Give each line "tokens", a list of tokens per passage, and "clusters", chains of '
    "[first, last] token positions counted from 0 over the story."
)


@dataclass(frozen=True)
class Span:
    """The tokens of a passage that refer to someone."""

    start: int
    length: int
    people: tuple[str, ...]  # none for a "they" that can't be placed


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
    resolver = _Resolver(NameFinder([s for passage in story for s in passage], characters))
    read = [resolver.read_passage(passage) for passage in story]
    # Keys come last, since "a man" may yet turn out to be Tom.
    return Mentions(
        [{p.key for m in passage if not m.is_plural for p in m.people} for passage in read],
        [{p.key for m in passage if m.is_plural for p in m.people} for passage in read],
        frozenset(person.key for person in resolver.people.values() if person.listed),
        [[Span(m.start, m.length, tuple(p.key for p in m.people)) for m in row] for row in read],
    )


class _Resolver:
    """Reads left to right. A pronoun goes to the most salient person whom it fits."""

    def __init__(self, names: NameFinder) -> None:
        self.people: dict[str, _Person] = {}
        self._names = names
        self._group: list[_Person] = []  # whom "they" stands for
        self._company: list[_Person] = []  # those last mentioned in one sentence
        self._recent: list[_Person] = []  # mentioned since the story last spoke of other people
        self._here: list[_Person] = []  # mentioned in this sentence
        self._mentions: list[_Mention] = []  # in this sentence
        self._listing: list[_Person] = []  # "Tom, Ann and Eve"
        self._subject: _Person | None = None  # of this clause
        self._last: tuple[int, _Person] | None = None  # where the last mention ended

    def read_passage(self, passage: list[list[str]]) -> list[_Mention]:
        mentions, start = [], 0
        for sentence in passage:
            mentions += [m._replace(start=start + m.start) for m in self._read(sentence)]
            start += len(sentence)
        return mentions

    def _read(self, sentence: list[str]) -> list[_Mention]:
        for person in self.people.values():
            person.salience /= 2
        self._here, self._mentions, self._subject, self._last = [], [], None, None
        words = [token.lower() for token in sentence]
        index = 0
        while index < len(words):
            index += self._read_at(sentence, words, index)
        if company := self._new_company():
            self._group, self._company = [], company
        return self._mentions

    def _new_company(self) -> list[_Person]:
        """This sentence's people, if they are several and not just the group."""
        people = list(dict.fromkeys(self._here))
        return people if len(people) > 1 and not set(people) <= set(self._group) else []

    def _read_at(self, sentence: list[str], words: list[str], index: int) -> int:
        """Note the mention that starts here, if any. Returns the number of tokens read."""
        word = words[index]
        if name := self._names.at(sentence, index):
            self._mention(self._named(name, words, index), words, index, name.length)
            return name.length
        if word in lexicon.PRONOUNS:
            self._mention(self._pronoun(word, words[index + 1 : index + 2]), words, index, 1)
        elif word in lexicon.PLURAL_PRONOUNS or self._is_plural_phrase(words, index):
            self._mentions.append(_Mention(index, 1, self._plural(word), is_plural=True))
        elif word in lexicon.PERSON_NOUNS:
            self._noun_phrase(sentence, words, index)
        elif _is_other_people(word):
            self._group, self._recent = [], []
        elif word in lexicon.CONJUNCTIONS and word != "and":
            self._subject = None
        return 1

    def _mention(self, person: _Person, words: list[str], index: int, length: int) -> None:
        after = words[index + length : index + length + 1]
        possessive = words[index] in ("his", "her") or after == ["'s"]
        if self._subject is None and not possessive:
            self._subject = person
            person.salience += 1 if self._here else 2
        person.salience += 1
        link = words[self._last[0] : index] if self._last else []
        self._listing = [*self._listing, person] if link in _LIST_LINKS else [person]
        if "and" in link and len(set(self._listing)) > 1:
            self._group = self._listing
        self._here.append(person)
        self._recent.append(person)
        self._mentions.append(_Mention(index, length, [person]))
        self._last = index + length, person

    def _person(self, key: str, sex: Sex | None) -> _Person:
        return self.people.setdefault(key, _Person(key, sex))

    def _named(self, name: Name, words: list[str], index: int) -> _Person:
        if name.key not in self.people and self._last and not self._last[1].named:
            end, described = self._last
            is_linked = words[end:index] in (["named"], ["called"], [","])
            if is_linked and words[end - 1] in described.nouns:
                # "a man named Tom": the description was his.
                del self.people[described.key]
                described.key = name.key
                self.people[name.key] = described
        person = self._person(name.key, name.sex)
        person.named, person.listed = True, person.listed or name.listed
        return person

    def _fitting(self, sex: Sex | None, other_than: _Person | None = None) -> _Person | None:
        """The most salient person who may have this sex. Those in this sentence come first."""
        others = (person for person in self.people.values() if person is not other_than)
        candidates = [person for person in others if person.sex in (sex, None)]
        nearby = [person for person in candidates if person in self._here] or candidates
        return max(nearby, key=lambda p: p.salience * (1 if p.sex else 0.7), default=None)

    def _pronoun(self, word: str, after: list[str]) -> _Person:
        sex = lexicon.PRONOUNS[word]
        ends_phrase = not after or not is_alphabetic(after[0]) or after[0] in lexicon.FUNCTION_WORDS
        is_object = word == "him" or (word == "her" and ends_phrase)
        person = self._fitting(sex, self._subject if is_object else None) or self._fitting(sex)
        person = person or self._person(f"({sex} {len(self.people)})", sex)
        person.sex = sex
        return person

    def _plural(self, word: str) -> list[_Person]:
        """Whom "they" stands for: people who were mentioned together, or else the last two."""
        self._group = self._new_company() or self._group
        may_be_things = word in ("them", "their")  # "Tom took them"
        last_two = list(dict.fromkeys(reversed(self._recent)))[:2]
        if not self._group and not may_be_things and len(last_two) == 2:
            self._group = self._company if set(last_two) <= set(self._company) else last_two
        return self._group

    def _is_plural_phrase(self, words: list[str], index: int) -> bool:
        is_phrase = words[index] in lexicon.PLURAL_PHRASES and words[max(0, index - 1)] == "the"
        return is_phrase or (words[index] == "both" and index == 0)

    def _noun_phrase(self, sentence: list[str], words: list[str], index: int) -> None:
        noun, start = words[index], _determiner(words, index)
        after = words[index + 1] if index + 1 < len(words) else ""
        if start is None and noun in lexicon.KIN:
            start = index
        if start is None or after in lexicon.PERSON_NOUNS:
            return
        if after and (name := self._names.at(sentence, index + 1)):  # "his friend Tom"
            self._named(name, words, index + 1).nouns.add(noun)
            return
        sex = lexicon.PERSON_NOUNS[noun]
        person = self._described(words, start, after, sex)
        person = person or self._known(words[start:index], noun, sex)
        person = person or self._person(f"({noun} {len(self.people)})", sex)
        person.nouns.add(noun)
        person.sex = person.sex or sex
        if self._last and self._last[0] > start and self._subject is None:  # "his wife left"
            self._subject = person
        self._mention(person, words, index, 1)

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
    for index in range(noun - 1, max(-1, noun - 1 - _LONGEST_PHRASE), -1):
        if words[index] in lexicon.DEFINITE or words[index] in lexicon.INDEFINITE:
            return index
        if words[index] in lexicon.FUNCTION_WORDS or not words[index][0].isalnum():
            return None
    return None


def _is_other_people(word: str) -> bool:
    irregular = word in ("men", "women", "people", "children", "ladies", "police", "crowd")
    return irregular or (word.endswith("s") and word[:-1] in lexicon.PERSON_NOUNS)


class _ChainsLine(BaseModel):
    tokens: list[list[str]] = Field(validation_alias=AliasChoices("tokens", "sentences"))
    clusters: list[list[tuple[int, int]]]


def _spelling(passages: Iterable[str]) -> tuple[str, ...]:
    """What survives any tokenizer: each passage's letters and digits."""
    texts = (text.replace("[SENT]", "").lower() for text in passages)
    spelt = ["".join(filter(str.isalnum, text)) for text in texts]
    while spelt and not spelt[-1]:
        spelt.pop()
    return tuple(spelt)


@dataclass(frozen=True)
class Chains:
    """A file of chains, keyed by each story's text, so that no story can get another's."""

    path: Path
    by_text: dict[tuple[str, ...], _ChainsLine]

    @classmethod
    def read(cls, path: Path) -> "Chains":
        lines = [_parse_chains(value, f"{path}, line {n}") for n, value in read_json_lines(path)]
        return cls(path, {_spelling(map("".join, line.tokens)): line for line in lines})

    def mentions(self, passages: Sequence[str], characters: Sequence[str]) -> Mentions | None:
        spelling = _spelling(passages)
        line = self.by_text.get(spelling) if spelling else _ChainsLine(tokens=[], clusters=[])
        return None if line is None else _chained_people(line, characters, len(passages))


def _parse_chains(value: Any, origin: str) -> _ChainsLine:
    try:
        line = _ChainsLine.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{origin}: {where}: {first['msg']}.", _CHAINS_SHAPE) from None
    length = sum(map(len, line.tokens))
    if outside := [[a, b] for chain in line.clusters for a, b in chain if not 0 <= a <= b < length]:
        raise InputError(f"{origin}: {outside[0]} is outside its {length} tokens.", _CHAINS_SHAPE)
    return line


def _chained_people(line: _ChainsLine, characters: Sequence[str], passages: int) -> Mentions:
    """Who each passage mentions, by the chains that refer to people.

    A chain is a person's if a mention in it is a name alone, or else he, she or "the man".
    It is a group's if a mention in it is several names and nothing more, as "Tom and Ann" is.
    """
    tokens = [token for passage in line.tokens for token in passage]
    passage_of = [number for number, passage in enumerate(line.tokens) for _ in passage]
    names = NameFinder(line.tokens, characters).all_in(line.tokens)
    singly: dict[int, set[str]] = defaultdict(set)
    together: dict[int, set[str]] = defaultdict(set)
    for index, name in names.items():  # a name that is used once is in no chain
        singly[passage_of[index]].add(name.key)
    for number, chain in enumerate(line.clusters):
        named = [_only_names(tokens, names, first, last) for first, last in chain]
        owners = {key for keys in named if len(keys) == 1 for key in keys}
        group = {key for keys in named if len(keys) > 1 for key in keys}
        if not owners and not group and any(_is_personal(tokens[a : b + 1]) for a, b in chain):
            owners = {f"(chain {number})"}
        for first, _ in chain:
            singly[passage_of[first]] |= owners
            together[passage_of[first]] |= group
    return Mentions(
        [singly[number] for number in range(passages)],
        [together[number] for number in range(passages)],
        frozenset(name.key for name in names.values() if name.listed),
    )


def _is_personal(mention: list[str]) -> bool:
    """A pronoun, or a phrase whose head, before any "of" or "in", is a word for a person."""
    words = [token.lower() for token in mention]
    head = list(takewhile(lambda word: word not in lexicon.FUNCTION_WORDS, words[1:]))[-1:]
    if "'s" in words[:-1]:  # "the man's car"
        head = words[-1:]
    if len(words) == 1:
        return words[0] in lexicon.PRONOUNS
    return any(word in lexicon.PERSON_NOUNS for word in head)


def _only_names(tokens: list[str], names: dict[int, Name], first: int, last: int) -> set[str]:
    """The people whom a span names; nobody if it holds more, as "Tom's office" does."""
    keys, index = set(), first
    while index <= last:
        if index in names:
            keys.add(names[index].key)
        elif tokens[index] not in ("and", ",", "'s"):
            return set()
        index += names[index].length if index in names else 1
    return keys
