"""Editing a training story, so that each passage plainly says whom it is about."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vstory.text.mentions import Span, find_mentions
from vstory.text.words import normalise, sentences, token_spans

_ENDINGS = {"he": "", "she": "", "him": "", "they": "", "his": "'s"}  # of a name in their place
_CONTRACTION = re.compile(r" ?['\u2019](s|d|ll|re|ve)\b")
_SCENERY_CHANCE = 0.25


class Retold(NamedTuple):
    text: str
    people: set[str]  # whom it mentions


class _Sentence(NamedTuple):
    words: list[tuple[int, int]]  # each one's start and end in the passage
    mentions: list[tuple[int, Span]]  # each with the index of its first word in this sentence

    def people(self) -> set[str]:
        return {person for _, span in self.mentions for person in span.people}


def retell(story: Sequence[str], rng: np.random.Generator) -> list[Retold]:
    """Edit a story whose people are placeholders.

    Sentences about someone without a placeholder, such as "a guard", go where others are left. A
    pronoun becomes a placeholder where it is the passage's first mention of that person. And some
    passages keep only their sentences about nobody, since writers seldom leave a picture empty.
    """
    mentions, retold = find_mentions(story), []
    for passage, spans in zip(story, mentions.spans, strict=True):
        whole = list(_split(passage, spans))
        of_the_cast = [sentence for sentence in whole if sentence.people() <= mentions.listed]
        scenery = [sentence for sentence in whole if not sentence.mentions]
        is_empty_picture = scenery and rng.random() < _SCENERY_CHANCE
        kept = scenery if is_empty_picture else of_the_cast or whole
        retold.append(_join(passage, kept, mentions.listed))
    return retold


def _split(passage: str, spans: list[Span]) -> Iterator[_Sentence]:
    words, lengths = token_spans(passage), list(map(len, sentences(passage)))
    for first, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        own = [(span.start - first, span) for span in spans if 0 <= span.start - first < length]
        yield _Sentence(words[first : first + length], own)


def _join(passage: str, kept: list[_Sentence], cast: frozenset[str]) -> Retold:
    texts, seen = [], set[str]()
    endings = _ENDINGS | {"his": " 's"} if passage == normalise(passage) else _ENDINGS
    for sentence in kept:
        text, position = "", sentence.words[0][0]
        for index, span in sentence.mentions:
            start, end = sentence.words[index]
            pronoun, people = passage[start:end].lower(), set(span.people)
            is_contracted = _CONTRACTION.match(passage, end)
            if pronoun in _ENDINGS and not is_contracted and people and people <= cast - seen:
                text += passage[position:start] + " and ".join(span.people) + endings[pronoun]
                position = end
            seen |= people
        texts.append(text + passage[position : sentence.words[-1][1]])
    return Retold(" ".join(texts), seen)
