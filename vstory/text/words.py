"""Cutting text into words and punctuation that can be joined again as they were written."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate, pairwise

import regex

_GLUE = "\u2060"  # the word joiner, which BERT's tokenizer ignores


def split_words(text: str) -> list[str]:
    """Where two tokens touch, the punctuation or clitic carries a mark, and the word stays bare."""
    words: list[str] = []
    for chunk in text.split():
        first, *rest = [chunk[start:end] for start, end in token_spans(chunk)] or [chunk]
        words.append(first)
        for token in rest:
            if _is_word(token) and not _is_word(words[-1].strip(_GLUE)):
                words[-1:] = [words[-1] + _GLUE, token]
            else:
                words.append(_GLUE + token)
    return words


def join_words(words: Iterable[str]) -> str:
    return re.sub(f" ?{_GLUE} ?", "", " ".join(words))


def _is_word(token: str) -> bool:
    return token[:1].isalnum() or (token.startswith("[") and len(token) > 1)


_TYPOGRAPHY = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "--", "\u2014": "--"}
)
_STOPS = {".", "!", "?"}
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))\b"
_JOINER = r"[-/&\u00b7\u05f3\u05f4]"  # with Catalan's middle dot, and Hebrew's marks inside words
# Unlike `re`, `regex` counts combining marks as parts of a word.
_TOKEN = regex.compile(
    rf"""
      \[[a-z]+\d*\]                         # a placeholder
    | (?-i: \[\ (?:(?:fe)?male\d*|location)\ \] | `` | '' )  # as other tokenizers leave them
    | (?:[a-z]\.){{2,}} | (?:mrs?|ms|dr|st|jr|sr|vs|prof)\.  # an abbreviation
    | {_CLITIC}
    | \w+? (?={_CLITIC})                    # what a clitic leans on
    | \w+ (?: (?: {_JOINER} | (?!{_CLITIC})' | (?<=\d)[.,:](?=\d) ) \w+ )*
    | \.{{2,}} | -{{2,}}
    | (?![\s\x1c-\x1f]) \X                  # any other sign, or a whole emoji sequence
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_CHARACTER = regex.compile(r"\X")  # as a reader sees it: a letter with its marks
_ALPHABETIC = regex.compile(r"\p{L}[\p{L}\p{M}\p{Join_Control}]*")


def _plain_characters(text: str) -> list[tuple[str, tuple[int, int]]]:
    """Each character in its plain form, with its start and end in `text`."""
    text = text.replace("\u00b4", "'")  # an accent typed as an apostrophe: NFKC would split it
    return [
        (unicodedata.normalize("NFKC", match[0]).translate(_TYPOGRAPHY), match.span())
        for match in _CHARACTER.finditer(text)
    ]


def tokenise(text: str) -> list[str]:
    """Words and punctuation, in their own case."""
    if not text.isascii():
        text = "".join(plain for plain, _ in _plain_characters(text))
    return ['"' if t in ("``", "''") else t.replace(" ", "") for t in _TOKEN.findall(text)]


def token_spans(text: str) -> list[tuple[int, int]]:
    """The start and end in `text` of each token of `tokenise(text)`."""
    characters = _plain_characters(text)
    origins = [span for plain, span in characters for _ in plain]
    tokens = _TOKEN.finditer("".join(plain for plain, _ in characters))
    return [(origins[token.start()][0], origins[token.end() - 1][1]) for token in tokens]


def is_alphabetic(token: str) -> bool:
    """`str.isalpha` for any script: letters may carry combining marks."""
    return _ALPHABETIC.fullmatch(token) is not None


def normalise(text: str) -> str:
    """Lower case with spaced punctuation, as the references of VIST and VWP are."""
    return " ".join(tokenise(text.lower()))


def sentences(text: str) -> list[list[str]]:
    """The tokens of each sentence. Further stops, and a closing quote, stay with their sentence."""
    cut: list[list[str]] = []
    ended, quoted = True, False
    for token in tokenise(text):
        closes = token in _STOPS or token == ")" or (token == '"' and quoted)
        if not cut or (ended and not closes):
            cut.append([])
            ended = False
        cut[-1].append(token)
        ended = ended or token in _STOPS
        quoted ^= token == '"'
    return cut


def sentence_texts(text: str) -> list[str]:
    """Each sentence as it was written."""
    spans, ends = token_spans(text), list(accumulate(map(len, sentences(text))))
    return [text[spans[first][0] : spans[end - 1][1]] for first, end in pairwise([0, *ends])]
