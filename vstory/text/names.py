"""Finding a story's names, and the placeholders such as `[male0]` that stand for them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from vstory.text import lexicon
from vstory.text.lexicon import Sex
from vstory.text.words import is_alphabetic, tokenise

PLACEHOLDER = re.compile(r"\[[a-z]+\d*\]")
PERSON = re.compile(r"\[(male|female)(\d*)\]")

_OPENERS = {"", '"', "'", ":", "(", "*", "--", "...", ".", "!", "?"}
_BEFORE_A_NAME = {"and", "with", "to", "at", "tells", "told", "asks", "asked", "named"}
_AFTER_A_NAME = {"'s", "and", "is", "was", "has"}
_NEVER_NAMES = {*lexicon.FUNCTION_WORDS, *lexicon.PRONOUNS, *lexicon.PLURAL_PRONOUNS}
_ARTICLES = ("the", "a", "an")
_NOISE = re.compile(r"(.)\1\1|^(ha|he|ho)\2|^(\w+)-\3-")  # Yesss, Hahaha, Tap-tap-tap
_LISTED = r"\b[A-Z]\w*|\[(?:fe)?male\d+\]"  # VIST's [male] has no number, and may be anyone
_LIST = re.compile(rf"((?:(?:{_LISTED})(?: ?, and| ?,| and) )+)([A-Z]\w*|\[\w+\d\]?)$")
_OPEN_LIST = re.compile(r"(?:,|\band)(?: \[\w*)?$")


def is_list_open(text: str) -> bool:
    """Say whether a list's next name could start, or go on, at the end of this text."""
    return _OPEN_LIST.search(text) is not None


def lists_twice(text: str) -> bool:
    """Say whether the text ends in a list whose last name, or its start, is in it already."""
    if not (found := _LIST.search(text)):
        return False
    names = re.findall(_LISTED, found[1])
    if len(names) == 1 and re.search(", and $", found[1]):  # "Ann hugs Tom, and Tom smiles"
        return False
    return any(name.startswith(found[2]) for name in names)


def renumber(passages: list[str]) -> list[str]:
    """Number each sex's placeholders by first mention, as the references are."""
    seen: dict[str, list[str]] = {"male": [], "female": []}

    def number(match: re.Match[str]) -> str:
        sex, old = match.groups()
        if not old:
            return match[0]
        if old not in seen[sex]:
            seen[sex].append(old)
        return f"[{sex}{seen[sex].index(old)}]"

    return [PERSON.sub(number, passage) for passage in passages]


@dataclass(frozen=True)
class Name:
    key: str  # the same for every spelling of one person
    length: int  # in tokens
    sex: Sex | None
    listed: bool  # a placeholder, or one of the data set's characters


@dataclass(frozen=True)
class _Use:
    """The tokens on either side of one use of a capitalised word."""

    before: str
    after: str

    @property
    def is_inside(self) -> bool:
        """Whether the capital is the word's own, and not the sentence's."""
        return self.before not in _OPENERS

    @property
    def acts(self) -> bool:
        """Whether the word is a subject with no article: "Hare ran", "said Hare"."""
        if self.before in lexicon.SPEECH_VERBS and not _is_capitalised(self.after):
            return True
        is_free = not self.is_inside or self.before.lower() in {",", *lexicon.CONJUNCTIONS}
        return is_free and (self.after in lexicon.VERBS or self.after.endswith("ed"))


class NameFinder:
    """Finds names in one story. A word's uses in all its sentences decide whether it is one."""

    def __init__(self, story: Sequence[Sequence[str]], characters: Sequence[str]) -> None:
        tokens = [token for sentence in story for token in sentence]
        has_capitals = any(token.istitle() and token != "I" for token in tokens)
        self._cased = has_capitals and not " ".join(tokens).isupper()
        self._in_lower_case = {token for token in tokens if token.islower()}
        self._uses: dict[str, list[_Use]] = {}
        for sentence in story:
            padded = ["", *sentence, ""]
            for before, token, after in zip(padded, sentence, padded[2:], strict=False):
                if _is_capitalised(token):
                    self._uses.setdefault(token, []).append(_Use(before, after))
        self._names = {token for token in self._uses if self._cased and self._is_name(token)}
        self._listed = {tuple(tokenise(name.lower())): name for name in characters}
        for parts, character in list(self._listed.items()):
            for part in set(parts) - _NEVER_NAMES - lexicon.TITLES.keys():
                if is_alphabetic(part) and len(part) > 2:
                    self._listed.setdefault((part,), character)
        self._longest = max(map(len, self._listed), default=0)
        self._families: dict[str, list[Name]] = {}  # by surname

    def all_in(self, sentences: Iterable[Sequence[str]]) -> dict[int, Name]:
        """Every name, by the position of its first token, counted over all these sentences."""
        names, start = {}, 0
        for sentence in sentences:
            index = 0
            while index < len(sentence):
                if name := self.at(sentence, index):
                    names[start + index] = name
                index += name.length if name else 1
            start += len(sentence)
        return names

    def at(self, sentence: Sequence[str], index: int) -> Name | None:
        """The name that starts at this token, with its title and surname."""
        word = sentence[index].lower()
        for length in (1, 3):  # other tokenizers cut the brackets off
            if placeholder := PERSON.fullmatch("".join(sentence[index : index + length]).lower()):
                return Name(placeholder[0], length, cast(Sex, placeholder[1]), listed=True)
        title = word.rstrip(".")
        if title in lexicon.TITLES and self._follows_title(sentence, index + 1):
            inner = self._name(sentence, index + 1, titled=True)
            if inner is not None:
                sex = lexicon.TITLES[title] or inner.sex
                family = self._families.get(sentence[index + 1].lower(), [])
                if kin := next((name for name in family if name.sex in (sex, None)), None):
                    return replace(kin, length=2)
                # Mr. and Mrs. Smith are two people.
                is_other = bool(family) or (title == "mrs" and not inner.listed)
                key = f"{title} {sentence[index + 1].lower()}" if is_other else inner.key
                return Name(key, inner.length + 1, sex, inner.listed and not is_other)
        return self._name(sentence, index, titled=False)

    def _follows_title(self, sentence: Sequence[str], index: int) -> bool:
        if index >= len(sentence) or not is_alphabetic(sentence[index]):
            return False
        return sentence[index].istitle() or (not self._cased and sentence[index - 1].endswith("."))

    def _name(self, sentence: Sequence[str], index: int, titled: bool) -> Name | None:
        word = sentence[index].lower()
        for length in range(self._longest, 0, -1):
            parts = tuple(token.lower() for token in sentence[index : index + length])
            is_listed = len(parts) == length and parts in self._listed
            if is_listed and self._means_person(sentence, index):
                return self._with_surname(sentence, index, self._listed[parts], length, listed=True)
        if word in self._families and sentence[index].istitle():
            return replace(self._families[word][0], length=1)
        if titled or self._is_unlisted_name(sentence, index):
            return self._with_surname(sentence, index, word.title(), 1, listed=False)
        return None

    def _with_surname(
        self, sentence: Sequence[str], index: int, key: str, length: int, listed: bool
    ) -> Name:
        first = key.lower().split()[0]
        sex = None if first in lexicon.ANIMALS else lexicon.given_names().get(first)
        name = Name(key, length, sex, listed)
        after = sentence[index + length] if index + length < len(sentence) else ""
        surname = after.lower()
        if after.istitle() and surname not in _NEVER_NAMES and (surname,) not in self._listed:
            if not listed and (surname in lexicon.ANIMALS or self._is_shared(sentence[index])):
                name = replace(name, key=f"{key} {after}", sex=None)
            self._families.setdefault(after.lower(), []).append(name)
            return replace(name, length=length + 1)
        return name

    def _is_shared(self, token: str) -> bool:
        """Whether the token is a title that opens several names, as in Gogo Ann and Gogo Eve."""
        followers = [use.after for use in self._uses.get(token, ())]
        return len(set(followers)) > 1 and all(map(_is_capitalised, followers))

    def _means_person(self, sentence: Sequence[str], index: int) -> bool:
        """Whether a character's name is used as one here: Will is a person, and will a verb."""
        token = sentence[index]
        if token.lower() not in lexicon.EVERYDAY_WORDS | _NEVER_NAMES:
            return True
        if self._cased:
            return token[0].isupper()
        before = sentence[index - 1].lower() if index else ""
        after = sentence[index + 1].lower() if index + 1 < len(sentence) else ""
        if before in lexicon.DEFINITE | lexicon.INDEFINITE:
            return False
        is_subject = after in _AFTER_A_NAME or after.endswith("ed")
        is_object = before in _BEFORE_A_NAME and not is_alphabetic(after)
        return is_subject or is_object or before in _OPENERS

    def _is_unlisted_name(self, sentence: Sequence[str], index: int) -> bool:
        token, word = sentence[index], sentence[index].lower()
        before = sentence[index - 1].lower() if index else ""
        is_common = word in lexicon.common_names() and word not in lexicon.EVERYDAY_WORDS
        if not self._cased:
            return is_common and before not in _ARTICLES and word not in lexicon.PERSON_NOUNS
        if token not in self._names:
            return False
        if before in _ARTICLES:  # "the Hare", but not "the Nile"
            return word in lexicon.ANIMALS
        if before in lexicon.PLACE_PREPOSITIONS:
            return is_common or any(use.acts for use in self._uses[token])
        return True

    def _is_name(self, token: str) -> bool:
        """Whether a capitalised word is a character's name, judged by all its uses."""
        word, uses = token.lower(), self._uses[token]
        if not is_alphabetic(word.replace("-", "").replace("'", "")) or _NOISE.search(word):
            return False
        if word in _NEVER_NAMES or word in lexicon.PERSON_NOUNS or word in lexicon.TITLES:
            return False
        acts, inside = any(use.acts for use in uses), any(use.is_inside for use in uses)
        speaks = any({use.before, use.after} & lexicon.SPEECH_VERBS for use in uses)
        if word in lexicon.times_and_places():
            return speaks and acts
        if word in lexicon.ANIMALS:
            return inside or acts or any(use.after in ("and", "'s", ",") for use in uses)
        located = sum(use.before in lexicon.PLACE_PREPOSITIONS for use in uses)
        is_place = 3 * located >= len(uses) and located >= sum(use.acts for use in uses)
        if not inside and word in self._in_lower_case:
            return False
        if word in lexicon.common_names():
            return True
        if not lexicon.is_english(word):  # but a lone "Eish!" is a cry
            return not is_place and (inside or any(use.after != "!" for use in uses))
        if word in lexicon.given_names():
            return not is_place and (inside or acts or any(u.after in _AFTER_A_NAME for u in uses))
        if inside:  # Sniffles, or the Sun of a fable
            return acts and not is_place
        return speaks and not word.endswith(("s", "ly", "men", "ren", "people"))


def _is_capitalised(token: str) -> bool:
    return token[:1].isupper() and not token.isupper()
