"""Hides the signs of a system's output format: placeholders, lower case and spaced punctuation.

No written word is replaced, added or dropped, since raters would count that as the story's error.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random

from tabulate import tabulate

from vstory.core.errors import listed
from vstory.study.sampling import Sample, Sampled, Story
from vstory.text import lexicon
from vstory.text.names import PERSON, PLACEHOLDER
from vstory.text.style import STAND_INS, for_a_reader, unused_name, with_names

log = logging.getLogger(__name__)

_LOWER_CASE, _SPACED = "lower case", "spaced punctuation"
_SPACED_PUNCTUATION = re.compile(r"[\w\]] [.,!?](?: |$)")
_WORD = re.compile(r"(?<![\w\[])[^\W\d_]+(?![\w\]])")  # but no placeholder
_INSIDE_A_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+\b")
_OPENS_A_SENTENCE = re.compile(
    r"""(^\W*? | (?<!\.\.)(?<!\.\w)[.!?]\ ["(]? | \."\ "? | [,:]\ ") (?<!\[) ([^\W\d_])""",
    re.VERBOSE,
)
_ALWAYS_CAPITALISED = (
    "I Mr Mrs Ms Dr Monday Tuesday Wednesday Thursday Friday Saturday Sunday "
    "January February April June July September October November December"
).split()


def blind(sample: Sample, as_written: bool) -> Sample:
    """The sample as raters see it. Each story's `names` are those that were filled in."""
    formats = {system: _format_of(texts.values()) for system, texts in sample.texts.items()}
    cased = [texts for system, texts in sample.texts.items() if _LOWER_CASE not in formats[system]]
    # A story counts once, even if it stands both in the data set and in a system's file.
    stories = [*sample.data_set_texts, *(pair for texts in cased for pair in texts.items())]
    distinct = {(sequence, "".join(text.split())): text for sequence, text in stories}
    capitals = _usual_capitals(distinct.values())

    def blinded(sampled: Sampled) -> Sampled:
        cast = [portrait.name for portrait in sampled.cast]
        shown = {
            system: replace(story, names={})
            if as_written
            else _blind_story(story, formats[system], cast, capitals)
            for system, story in sampled.stories.items()
        }
        return replace(sampled, stories=shown)

    sequences = list(map(blinded, sample.sequences))
    _warn_of_signs({name: [s.stories[name].text for s in sequences] for name in sample.texts})
    return replace(sample, sequences=sequences, spares=list(map(blinded, sample.spares)))


def preview(written: Sample, shown: Sample) -> str:
    """List every difference between what the systems wrote and what raters see."""
    entries = []
    changed: Counter[str] = Counter()
    filled: Counter[str] = Counter()
    for before, after in zip(written.sequences, shown.sequences, strict=True):
        for system, story in after.stories.items():
            names = ", ".join(f"{old} = {new}" for old, new in story.names.items())
            lines = [f"  names:   {names}"] if names else []
            for old, new in zip(before.stories[system].passages, story.passages, strict=True):
                if old != new:
                    lines += [f"  written: {old}", f"  shown:   {new}"]
            if lines:
                entries.append("\n".join([f"{system}, sequence {after.sequence.id}", *lines]))
                changed[system] += 1
                filled[system] += len(story.names)
    rows = [[name, len(shown.sequences), changed[name], filled[name]] for name in shown.texts]
    table = tabulate(
        rows, ["system", "stories", "changed", "names filled in"], disable_numparse=[0]
    )
    title = "Every change to the stories of this study. It names the systems: keep it from raters."
    text = "\n\n".join([title, table, *entries]) + "\n"
    return text.encode(errors="backslashreplace").decode()  # a model may stop in mid-emoji


def _format_of(texts: Iterable[str]) -> set[str]:
    """The signs that most of these stories have. One writer's slip is no format, and stays."""
    texts = [text for text in texts if text.strip()]
    counts = {
        _LOWER_CASE: sum(text.islower() for text in texts),
        _SPACED: sum(bool(_SPACED_PUNCTUATION.search(text)) for text in texts),
    }
    return {sign for sign, count in counts.items() if count > len(texts) / 2}


def _usual_capitals(cased_texts: Iterable[str]) -> dict[str, str]:
    """The spelling, by lower-case word, of common names and of words that mostly take a capital."""
    stories = Counter(word for text in cased_texts for word in {*_INSIDE_A_SENTENCE.findall(text)})
    names = lexicon.common_names().keys() - lexicon.EVERYDAY_WORDS
    capitals = {name: name.title() for name in names}
    for word, count in reversed(stories.most_common()):
        # In a single story, the capital of an English word may be its writer's slip.
        if count > 2 * stories[word.lower()] + (1 if lexicon.is_english(word.lower()) else 0):
            capitals[word.lower()] = word
    return capitals | {word.lower(): word for word in _ALWAYS_CAPITALISED}


def _blind_story(
    story: Story, signs: set[str], cast: list[str], capitals: Mapping[str, str]
) -> Story:
    passages = list(story.passages)
    if _SPACED in signs:
        passages = [_attach_punctuation(passage) for passage in passages]
    if _LOWER_CASE in signs:
        passages = [_restore_case(passage, capitals, cast) for passage in passages]
    names = _choose_names(" ".join(passages), story.names, cast)
    return Story(story.id, tuple(with_names(passage, names) for passage in passages), names)


def _attach_punctuation(passage: str) -> str:
    """Take the spacing of `for_a_reader`, but not its capitals."""
    spaced = re.sub(r"\[ (\w+) \]", r"[\1]", " ".join(passage.split())).replace("$ ", "$")
    written = iter(spaced.replace(" ", ""))
    text = re.sub(r"\S", lambda _: next(written, ""), for_a_reader(spaced))
    return text.replace("s '", "s'") if text.count(" '") == 1 else text  # two are quotes


def _restore_case(passage: str, capitals: Mapping[str, str], cast: list[str]) -> str:
    """Capitalise the starts of sentences, the cast's names, and the words in `capitals`."""
    words = _WORD.findall(" ".join(cast))
    names = {word.lower(): word for word in words if word.lower() not in lexicon.FUNCTION_WORDS}
    text = _WORD.sub(lambda word: names.get(word[0]) or capitals.get(word[0], word[0]), passage)
    return _OPENS_A_SENTENCE.sub(lambda start: start[1] + start[2].title(), text)


def _choose_names(text: str, given: Mapping[str, str], cast: Sequence[str]) -> dict[str, str]:
    """A different name for each numbered placeholder. VIST's `[male]` names no one man, and stays.

    The system's own choice comes first, then the cast's names, which the other systems write too.
    """
    sex_of = {person[0]: person[1] for person in PERSON.finditer(text) if person[2]}
    names = {placeholder: given[placeholder] for placeholder in sex_of if placeholder in given}
    sexes = {name: lexicon.given_names().get(name.lower().partition(" ")[0]) for name in cast}
    for placeholder, sex in sex_of.items():
        choices = [name for fitting in (sex, None) for name in cast if sexes[name] == fitting]
        choices += Random(text).sample(STAND_INS[sex], len(STAND_INS[sex]))  # not always Tom
        written = [n for n in choices if re.search(rf"\b{re.escape(n)}\b", text, re.IGNORECASE)]
        names.setdefault(placeholder, unused_name(choices, [*written, *names.values()]))
    return names


def _warn_of_signs(shown: dict[str, list[str]]) -> None:
    signs = {
        system: _format_of(texts) | set(PLACEHOLDER.findall(" ".join(texts)))
        for system, texts in shown.items()
    }
    common = set.intersection(*signs.values())
    for system in shown:
        if telling := listed(sorted(signs[system] - common)):
            log.warning(
                f"warning: raters may know {system} by {telling}, which others don't write."
            )
