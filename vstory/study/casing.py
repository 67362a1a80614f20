"""Restores the capitals of lower-case text. No letter is ever lowered, and no word changed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from vstory.text.lexicon import EVERYDAY_WORDS, FUNCTION_WORDS, common_names

_WORD = re.compile(r"(?<![\w\[])[^\W\d_]+(?![\w\]])")  # but no placeholder
_INSIDE_A_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+\b")
_OPENS_A_SENTENCE = re.compile(
    r"""(^\W*? | (?<!\.\.)(?<!\.\w)[.!?]\ ["(]? | \."\ "? | [,:]\ ") (?<!\[) ([^\W\d_])""",
    re.VERBOSE,
)
_ALWAYS = (
    "I Mr Mrs Ms Dr Monday Tuesday Wednesday Thursday Friday Saturday Sunday "
    "January February April June July September October November December"
).split()


def count_spellings(cased_texts: Iterable[str]) -> Counter[str]:
    """In how many of the texts each spelling stands in mid-sentence."""
    return Counter(word for text in cased_texts for word in set(_INSIDE_A_SENTENCE.findall(text)))


def usual_capitals(spellings: Counter[str]) -> dict[str, str]:
    """The spelling, by lower-case word, of common names and of words that mostly take a capital."""
    capitals = {name: name.title() for name in common_names() if name not in EVERYDAY_WORDS}
    for word, count in reversed(spellings.most_common()):
        if count > 2 * spellings[word.lower()] + 1:  # one "Grand Hotel" doesn't make hotel a name
            capitals[word.lower()] = word
    return capitals | {word.lower(): word for word in _ALWAYS}


def restore_case(passage: str, capitals: Mapping[str, str], cast: Iterable[str]) -> str:
    """Capitalises the starts of sentences, the cast's names, and the words in `capitals`."""
    words = (word for name in cast for word in _WORD.findall(name))
    names = {word.lower(): word for word in words if word.lower() not in FUNCTION_WORDS}
    text = _WORD.sub(lambda word: names.get(word[0]) or capitals.get(word[0], word[0]), passage)
    return _OPENS_A_SENTENCE.sub(lambda start: start[1] + start[2].title(), text)
