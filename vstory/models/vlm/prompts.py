"""What a vision-language model is asked, and what is kept of its answer."""

from collections import Counter
from dataclasses import dataclass
from string import Formatter
from typing import Any

import PIL.Image
import regex

from vstory.data.appearances import Cast
from vstory.models.settings import DecodeSettings
from vstory.text.raw_answers import clean
from vstory.text.words import sentence_texts

FIELDS = ("story", "description", "characters", "number", "count", "style", "words", "language")
TEMPLATE = """\
The story so far: {story}
This is picture {number} of {count}.
It shows: {description}
The characters in it, from left to right: {characters}
Write the next passage of a story, about what happens in this picture. Write fiction in the past \
tense, not a description, and bring in things that can be seen. Give the passage alone.
Style: {style}
Write about {words} words.
Write in {language}."""
# A small model follows no more than this, and gets the story so far as the start of its answer.
SHORT_TEMPLATE = "Write a short story about this picture, in the past tense.\nStyle: {style}"
DESCRIBE = "What does this picture show? Answer in one sentence."

# For tracks that nobody named. They give no sex, since the tracker doesn't guess one.
_STAND_INS = (
    "Alex Sam Robin Jamie Casey Jordan Taylor Morgan Riley Avery Quinn Jesse Drew Kim Dana Charlie"
).split()
_MOST_OBLONG = 8  # some processors refuse a thin strip
_ENOUGH = 0.75  # of the words asked for: another sentence would overshoot by more
_ENDED = regex.compile(r"""[\p{Sentence_Terminal}"'\p{Pe}\p{Pf}]$""")
# The stops of other scripts, which `sentence_texts` doesn't know, with any closing quotes.
_OTHER_STOP = regex.compile(r"(?![.!?])\p{Sentence_Terminal}+[\p{Pe}\p{Pf}]*\K")
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = regex.compile(r"[\p{Han}\p{Hira}\p{Kana}]{1,2}|[^\s\p{Han}\p{Hira}\p{Kana}]+")
# An assistant speaks of itself or of the picture, in the present tense. A story's speech is quoted.
_REFUSAL = regex.compile(
    r"""^[^"\u201c]*?\b(?:
        I(?:.m|\ am)?\ (?:can.?t|cannot|won.t|(?:will|must)\ not|unable|not\ (?:able|comfortable))
            \ (?:\w+\ ){0,3}(?:help(?!\ but|\ \w+ing)|assist|comply|fulfil|identify|provide|creat
            |generat|writ|do\ that|continue\ (?:with\ )?th|describ\w+\ (?:\w+\ )?(?:people|person))
        | I(?:.m|\ am|\ do)?\ (?:can.?t|cannot|don.t|unable|not)\b[^.]{0,50}
            \b(?:image|picture|photo)
        | no\ (?:image|picture|photo)\b[^.]{0,20}\b(?:attached|provided|uploaded)
        | (?:image|picture|photo)\ (?:did\ not|didn.t|failed\ to)\ (?:load|upload|come\ through)
        | (?:please|could\ you|you\ forgot\ to)\ (?:upload|attach|provide|share)
        | your\ (?:message|request|prompt) | I\ (?:must|have\ to)\ decline
        | the\ user\ (?:wants|asks|is\ asking) | (?:content|usage)\ (?:polic|guideline)
        | (?:as|I.m|I\ am)\ an?\ (?:AI|(?:large\ )?language\ model|text.(?:only|based))\b
    ) | ^(?:(?:I.m|I\ am)\ sorry|sorry|I\ apologi[sz]e|(?:my\ )?apologies)(?:[,.!]|\ but|\ I\b)""",
    regex.IGNORECASE | regex.VERBOSE,
)


@dataclass(frozen=True)
class Question:
    """A request to a model, whether it runs here or on a server."""

    image: PIL.Image.Image
    request: str
    decode: DecodeSettings
    sentences: int = 1  # of the answer, at most
    words: int | None = None  # about how many, in the place of `sentences`
    # Only a local model heeds these:
    earlier: tuple[str, ...] = ()  # passages whose n-grams it may not repeat
    guide: Any = None  # a `Guide`, whose module would import torch

    def is_long_enough(self, sentences: list[str]) -> bool:
        if self.words:
            return len(_WORD.findall(" ".join(sentences))) >= _ENOUGH * self.words
        return len(sentences) >= self.sentences

    def is_answered(self, answer: str) -> bool:
        """Whether the answer holds a passage. A last stop doesn't count: it may be a number's."""
        return self.is_long_enough(_sentences(_story_text(answer))[:-1])

    def passage(self, answer: str) -> str:
        """The answer's first whole sentences, or all of it where none is whole."""
        text, kept, end = _story_text(answer), list[str](), 0
        if not text:
            raise NoPassageError("Its answer holds no story.")
        if _REFUSAL.search(text):
            raise NoPassageError(f'It answered: "{text[:200]}"')
        for sentence in _sentences(text):
            is_stump = text.endswith(sentence) and not _ENDED.search(sentence)
            if kept and (is_stump or self.is_long_enough(kept)):
                break
            kept.append(sentence)
            end = text.index(sentence, end) + len(sentence)
        return text[:end]


class NoPassageError(Exception):
    """A model refused a picture, or gave no story for it. The message says what it gave."""


def _story_text(answer: str) -> str:
    """An answer on one line, without its reasoning, preface and markup."""
    return " ".join(" ".join(clean(answer)).split())


def _sentences(text: str) -> list[str]:
    parts = (part.strip() for whole in sentence_texts(text) for part in _OTHER_STOP.split(whole))
    return [part for part in parts if part]


def scaled(image: PIL.Image.Image, longest_edge: int) -> PIL.Image.Image:
    """Scale an image down to `longest_edge`, and widen a thin strip."""
    scale = min(1, longest_edge / max(image.size))
    least = max(image.size) * scale / _MOST_OBLONG
    width, height = (max(1, round(max(edge * scale, least))) for edge in image.size)
    return image.resize((width, height), PIL.Image.Resampling.BICUBIC)


def fields_of(template: str) -> set[str]:
    """The names in a template's braces, each with any format that follows it."""
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(template)
        if name is not None
    }


def request(template: str, **values: object) -> str:
    """Fill in a template. A line whose fields are all empty is left out."""
    known, lines = {name: values.get(name) or "" for name in FIELDS}, []
    for line in template.strip().splitlines():
        if not fields_of(line) or any(known[name] for name in fields_of(line)):
            lines.append(line.format_map(known))
    return "\n".join(lines)


def names_of(cast: Cast) -> list[str]:
    """A name for each slot. The main characters take the first stand-ins."""
    spare, main = (name for name in _STAND_INS if name not in cast.names), _main_slots(cast)
    order = sorted(range(len(cast.names)), key=lambda slot: slot not in main)
    names = {slot: cast.names[slot] or next(spare) for slot in order}
    return [names[slot] for slot in range(len(names))]


def shown_in(cast: Cast, turn: int) -> list[str]:
    """The names of the main characters in a picture, from left to right."""
    names, boxes, main = names_of(cast), cast.boxes[turn], _main_slots(cast)
    order = sorted(boxes, key=lambda slot: box.left + box.right if (box := boxes[slot]) else 0)
    return list(dict.fromkeys(names[slot] for slot in order if slot in main))


def _main_slots(cast: Cast) -> set[int]:
    """The slots of those who have a name of their own, or who are in several pictures."""
    seen = Counter(slot for shown in cast.boxes for slot in shown)
    return {slot for slot, name in enumerate(cast.names) if name or seen[slot] > 1}


def joined(names: list[str]) -> str:
    """Such as "Ann, Tom and Sam"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
