"""What the vision-language model is asked, and what is kept of its answer."""

from collections import Counter
from string import Formatter

from vstory.corpus.cast import Cast
from vstory.text.normalise import sentence_texts
from vstory.text.raw_answers import clean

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
_STOPS = tuple(".!?\"'\u201d\u2019\u3002\uff01\uff1f\u0964\u061f\u00bb)")
_ENOUGH = 0.75  # of the words asked for: another sentence would overshoot by more


def fields_of(template: str) -> set[str]:
    """The names in a template's braces, each with any format that follows it."""
    parts = Formatter().parse(template)
    return {
        name + (f"!{kind}" if kind else "") + (f":{spec}" if spec else "")
        for _, name, spec, kind in parts
        if name is not None
    }


def request(template: str, **values: object) -> str:
    """Fill in a template. A line whose fields are all empty is left out."""
    known = {name: values.get(name) or "" for name in FIELDS}
    lines = ((line, fields_of(line)) for line in template.strip().splitlines())
    kept = (line for line, own in lines if not own or any(known[name] for name in own))
    return "\n".join(line.format_map(known) for line in kept)


def names_of(cast: Cast) -> list[str]:
    """A name for each slot. Those who matter take the first stand-ins."""
    spare, matter = (name for name in _STAND_INS if name not in cast.names), _who_matters(cast)
    order = sorted(range(len(cast.names)), key=lambda slot: slot not in matter)
    names = {slot: cast.names[slot] or next(spare) for slot in order}
    return [names[slot] for slot in range(len(names))]


def shown_in(cast: Cast, turn: int) -> list[str]:
    """The names of those in a picture who matter, from left to right."""
    names, boxes, matter = names_of(cast), cast.boxes[turn], _who_matters(cast)
    order = sorted(boxes, key=lambda slot: box.left + box.right if (box := boxes[slot]) else 0)
    return list(dict.fromkeys(names[slot] for slot in order if slot in matter))


def _who_matters(cast: Cast) -> set[int]:
    """The slots of those who have a name of their own, or who are in several pictures."""
    seen = Counter(slot for shown in cast.boxes for slot in shown)
    return {slot for slot, name in enumerate(cast.names) if name or seen[slot] > 1}


def joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def is_long_enough(parts: list[str], sentences: int, words: int | None) -> bool:
    """Whether these sentences make a passage. `words`, if given, decides."""
    return len(" ".join(parts).split()) >= _ENOUGH * words if words else len(parts) >= sentences


def is_finished(answer: str, sentences: int, words: int | None = None) -> bool:
    """Whether the answer holds a passage. A last full stop doesn't count: it may be a number's."""
    return is_long_enough(sentence_texts(" ".join(clean(answer)))[:-1], sentences, words)


def passage_of(answer: str, sentences: int, words: int | None = None) -> str:
    """The answer's first whole sentences, or all of it where none is whole."""
    parts = sentence_texts(" ".join(" ".join(clean(answer)).split()))
    if len(parts) > 1 and not parts[-1].endswith(_STOPS):
        parts.pop()
    ends = (n for n in range(1, len(parts)) if is_long_enough(parts[:n], sentences, words))
    return " ".join(parts[: next(ends, len(parts))])
