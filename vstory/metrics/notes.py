"""Saying what was left out of a score, and what would make it low for the wrong reason."""

import unicodedata
from collections import Counter
from statistics import fmean

import regex

from vstory.core.errors import counted, listed
from vstory.metrics.alignment import Alignment, Case
from vstory.metrics.options import Options
from vstory.text.normalise import normalise, tokenise
from vstory.text.placeholders import PERSON
from vstory.text.raw_answers import marks

_SAMPLED_TEXTS, _COMPARED_STORIES = 500, 100
_CURLY = frozenset("\u2018\u2019\u201c\u201d")
_BY_THE_WAY = 0.02  # of the words: published references are not spotless either
_SHORTEST, _LONGEST = 0.6, 1.5  # of the references' length, before a warning
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


def label_sources(cases: list[Case]) -> list[str]:
    sequences = (case.sequence for case in cases)
    return sorted({s.appearances.source for s in sequences if s and s.appearances})


def empty_story_notes(alignment: Alignment) -> list[str]:
    return [
        f"{name}: {counted(len(empty), 'story is', 'stories are')} empty: {listed(empty)}."
        for name, cases in alignment.systems.items()
        if (empty := [case.story.id for case in cases if _is_empty(case.story.text)])
    ]


def _is_empty(text: str) -> bool:
    """A failed answer is often saved as the word for a missing value."""
    return text.strip().lower() in ("", "nan", "none", "null")


def text_notes(alignment: Alignment, options: Options) -> list[str]:
    cases = alignment.cases
    scored = sum(bool(case.references) for case in cases)
    if not scored:
        return ["Text metrics are left out: these sequences have no reference stories."]
    notes = []
    if scored < len(cases):
        without = counted(len(cases) - scored, "sequence")
        notes.append(f"Text metrics leave out {without} with no reference story.")
    if scored == 1 and "cider" in options.metrics:
        notes.append("CIDEr is left out: it weighs n-grams across items, and there is only one.")
    references = _sample([entry.text for case in cases for entry in case.references])
    sides = {n: _sample([c.story.text for c in each]) for n, each in alignment.systems.items()}
    for name, texts in (sides | {"the references": references}).items():
        if _is_unsegmented(texts):
            notes.append(
                f"{name}: its script has no spaces between words, so text metrics see whole "
                "phrases as words. Segment both sides into words or characters first."
            )
        elif options.protocol == "vist" and not options.normalise:
            notes += _convention_notes(name, texts, options)
    counts_punctuation = options.protocol == "vist" and alignment.filter.punctuation == "keep"
    return notes + _mismatch_notes(sides, references, counts_punctuation)


def reading_notes(alignment: Alignment, options: Options) -> list[str]:
    """Signs that what was read from a user's file is not the story, or not the story alone."""
    notes = []
    for name, cases in alignment.systems.items():
        sampled = cases[:: len(cases) // _SAMPLED_TEXTS + 1]
        found = [marks(case.story.text) for case in sampled]
        if sum(map(bool, found)) > _BY_THE_WAY / 2 * len(sampled):
            names = list(dict.fromkeys(mark for each in found for mark in each))
            first = next(case.story.id for case, each in zip(sampled, found, strict=True) if each)
            cure = "Remove that." if options.clean else "Pass --clean to remove that."
            notes.append(f"{name}: stories such as {first} hold {listed(names)}. {cure}")
        if options.metrics.keys() & {"bleu", "meteor", "rouge_l", "cider"}:
            scored = [case for case in cases if case.references]
            notes += _comparison_notes(name, scored[:: len(scored) // _COMPARED_STORIES + 1])
    found = [
        marks(text) for text in _sample([r.text for c in alignment.cases for r in c.references])
    ]
    if sum(map(bool, found)) > _BY_THE_WAY * len(found):
        names = list(dict.fromkeys(mark for each in found for mark in each))
        notes.append(f"The references hold {listed(names)}, which count as words. Remove that.")
    return notes


def _comparison_notes(name: str, cases: list[Case]) -> list[str]:
    ours = [tokenise(case.story.text.lower()) for case in cases]
    theirs = [[tokenise(each.text.lower()) for each in case.references] for case in cases]
    if not any(ours):
        return []
    notes, same = [], fmean(a in b for a, b in zip(ours, theirs, strict=True))
    if same >= 0.25:
        notes.append(
            f"{name}: {same:.0%} of its stories equal one of their references. Check that the "
            "right file is read, and the right field (--text-field)."
        )
    length, usual = fmean(map(len, ours)), fmean(fmean(map(len, each)) for each in theirs)
    if not _SHORTEST * usual <= length <= _LONGEST * usual:
        notes.append(
            f"{name}: its stories are far {'longer' if length > usual else 'shorter'} than the "
            f"references, with {length:.0f} words against {usual:.0f}, which lowers n-gram scores. "
            "Check that each side holds whole, single stories."
        )
    return notes


def removal_notes(alignment: Alignment, options: Options) -> list[str]:
    """What a corpus without punctuation means for the scores."""
    notes = ["The corpus has no punctuation, so it is removed from every system's stories too."]
    has_cm = {"cm", "errors"} & options.metrics.keys() and label_sources(alignment.cases)
    if has_cm and options.chains is None:
        notes.append("Without punctuation, CM's resolver reads each passage as one sentence.")
    if by_sentence := [name for name in ("non_redundancy", "copied") if name in options.metrics]:
        notes += [
            f"{name}: {counted(uncut, 'story is', 'stories are')} left out of "
            f"{' and '.join(by_sentence)}: with no punctuation, these need passages."
            for name, each in alignment.systems.items()
            if (uncut := sum(case.story.passages is None for case in each))
        ]
    return notes


def _convention_notes(name: str, texts: list[str], options: Options) -> list[str]:
    notes = []
    if faults := _broken_conventions(texts):
        notes.append(
            f"{name}: {' and '.join(faults)} found, but the vist protocol takes text as "
            "given, in lower case with spaced punctuation. Pass --normalise to mend it."
        )
    spaced = sum(bool(text) and "" in text.split(" ") for text in texts)
    if "rouge_l" in options.metrics and spaced > _BY_THE_WAY * len(texts):
        notes.append(
            f"{name}: stray spaces found, which ROUGE-L counts as words. Remove them, "
            "unless you are reproducing scores that were published so."
        )
    return notes


def _mismatch_notes(
    sides: dict[str, list[str]], references: list[str], counts_punctuation: bool
) -> list[str]:
    punctuated = _is_punctuated(references)
    theirs, their_share = _names_as(references)
    notes = []
    for name, texts in sides.items():
        if counts_punctuation and _is_punctuated(texts) != punctuated:
            notes.append(
                f"{name}: only one of it and the references has punctuation, which counts as words."
            )
        ours, our_share = _names_as(texts)
        if ours != theirs and max(our_share, their_share) > 0.25:
            notes.append(
                f"{name}: has {ours}, but the references have {theirs}."
                + " VWP's references have real names with --names, and placeholders without."
                * ("[male0]" in ours + theirs)
            )
    return notes


def _sample(texts: list[str]) -> list[str]:
    return texts[:: len(texts) // _SAMPLED_TEXTS + 1]


def _is_unsegmented(texts: list[str]) -> bool:
    """Whether the text is mostly in long runs of Chinese, Japanese, Thai or a like script."""
    words = " ".join(texts).split()
    runs = [w for w in words if _UNSPACED.search(w) and len(regex.findall(r"\X", w)) > 7]
    return sum(map(len, runs)) > sum(map(len, words)) / 3


def _broken_conventions(texts: list[str]) -> list[str]:
    text = " ".join(texts)
    words = text.split()
    faults = {
        "upper case": sum(word != word.lower() for word in words),
        "attached punctuation": sum(n * (" " in normalise(w)) for w, n in Counter(words).items()),
        "unusual spaces or accents": sum(
            not unicodedata.is_normalized("NFKC", word) for word in text.split(" ")
        ),
        "curly quotes": sum(not _CURLY.isdisjoint(word) for word in words),
        "split placeholders": 3 * (text.count("[ male") + text.count("[ female")),
    }
    return [fault for fault, count in faults.items() if count > _BY_THE_WAY * len(words)]


def _is_punctuated(texts: list[str]) -> bool:
    told = [text for text in texts if text.strip()]
    return sum(any(stop in text for stop in ".!?") for text in told) >= len(told) / 10


def _names_as(texts: list[str]) -> tuple[str, float]:
    """The kind of placeholder that the texts use, and the share of them that has one."""
    found = [match for text in texts if (match := PERSON.search(normalise(text)))]
    kinds = Counter("[male0]" if match[2] else "[male]" for match in found)
    kind = f"placeholders like {kinds.most_common(1)[0][0]}" if found else "no placeholders"
    return kind, len(found) / len(texts)
