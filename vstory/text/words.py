"""Cutting text into words and punctuation that can be joined again as they were written."""

import re
from collections.abc import Iterable

from vstory.text.normalise import token_spans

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
