"""Checks on the text itself: whether to normalise it, and what would make a score misleading."""

import re
from collections import Counter, defaultdict
from statistics import fmean, median
from typing import TypeVar

import regex

from vstory.core.errors import counted, listed
from vstory.data.records import SYNTHETIC
from vstory.metrics.base import Case, Entry, Evaluation, Options
from vstory.metrics.characters import label_sources
from vstory.metrics.ngram.overlap import NGRAM_METRICS
from vstory.scoring.matching import Alignment
from vstory.text.names import PERSON
from vstory.text.raw_answers import marks
from vstory.text.words import normalise, tokenise

T = TypeVar("T")

SYNTHETIC_NOTE = "The data is synthetic: these scores are no evidence about real stories."
_REFERENCES = "the references"
_TOLERATED = 0.02  # as a share of stories: published files are not spotless either
_ODD_WORDS = 0.003  # VIST's references have 0.1% in another form. Contractions make up more
_SHORTEST, _LONGEST = 0.6, 1.5  # of the references' length, before a warning
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_FAILURE = re.compile(r"sorry|apolog|error|fail|unable|can ?(no|n?['\u2019])t|timed? ?out", re.I)


def _sample(items: list[T], most: int = 500) -> list[T]:
    return items[:: len(items) // most + 1]


def _has_text_metrics(options: Options) -> bool:
    return any(kind.name in options.metrics for kind in NGRAM_METRICS)


def _sides(evaluation: Evaluation) -> dict[str, list[str]]:
    """The texts of each system that is no control, and of the references."""
    sides = {name: [c.story.text for c in evaluation.systems[name]] for name in evaluation.judged}
    return sides | {_REFERENCES: [r.text for case in evaluation.cases for r in case.references]}


def _is_in_form(texts: list[str]) -> bool:
    """Whether these texts are in lower case with spaced punctuation, as `vist` takes them."""
    if any(_CAPITALISED.search(text) for text in texts):
        return False
    sampled = " ".join(_sample(texts))
    words = Counter(filter(None, sampled.split(" ")))
    odd = sum(count for word, count in words.items() if normalise(word) != word)
    odd += 3 * len(re.findall(r"\[ (?:fe)?male", sampled))  # a placeholder that was cut apart
    return odd <= _ODD_WORDS * words.total()


def needs_normalising(evaluation: Evaluation) -> bool:
    """Whether any side is not in the protocol's form. A note says so if another system is."""
    if evaluation.options.protocol != "vist" or not _has_text_metrics(evaluation.options):
        return False
    odd = [name for name, texts in _sides(evaluation).items() if not _is_in_form(texts)]
    if odd and _REFERENCES not in odd and len(odd) < len(evaluation.judged):
        evaluation.notes.append(
            f"All text is normalised, since {listed(odd)} needed it. The other systems' scores "
            "may differ a little from those that they get alone."
        )
    return bool(odd)


def reading_notes(alignment: Alignment, options: Options) -> list[str]:
    """Signs that what was read from a user's file is not the story, or not the story alone."""
    notes = []
    cure = "Remove that." if options.clean else "Pass --clean to remove that."
    for name, cases in alignment.systems.items():
        notes += _mark_notes(name, [case.story for case in cases], _TOLERATED / 2, cure)
        notes += _failure_notes(name, cases)
        if _has_text_metrics(options):
            notes += _comparison_notes(name, _sample([c for c in cases if c.references], 100))
    references = [reference for case in alignment.cases for reference in case.references]
    return notes + _mark_notes(_REFERENCES, references, _TOLERATED, "Remove that.")


def _mark_notes(name: str, stories: list[Entry], tolerated: float, cure: str) -> list[str]:
    sampled = _sample(stories)
    marked = [(story.id, names) for story in sampled if (names := marks(story.text))]
    if len(marked) <= tolerated * len(sampled):
        return []
    kinds = listed(list(dict.fromkeys(mark for _, names in marked for mark in names)))
    return [f"{name}: stories such as {marked[0][0]} hold {kinds}. {cure}"]


def _failure_notes(name: str, cases: list[Case]) -> list[str]:
    """Quote a line that stands for several stories and is an apology, very short or very common."""
    ids = defaultdict(list)
    for case in cases:
        if not _is_empty(case.story.text):
            ids[" ".join(case.story.text.split())].append(case.story.id)
    usual_length = median(map(len, ids)) if ids else 0
    notes = []
    for text in sorted(ids, key=lambda text: -len(ids[text])):
        count = len(ids[text])
        is_suspect = _FAILURE.search(text[:100]) or len(text) < usual_length / 2
        if (count > 1 and is_suspect) or max(2, len(cases) / 20) < count < len(cases):
            notes.append(
                f'{name}: {count} stories are the same line, "{text[:100]}": {listed(ids[text])}. '
                "If that is a failure or a refusal, write them again, since they are scored."
            )
    return notes[:3]


def _comparison_notes(name: str, cases: list[Case]) -> list[str]:
    stories = [tokenise(case.story.text.lower()) for case in cases]
    references = [[tokenise(entry.text.lower()) for entry in case.references] for case in cases]
    if not any(stories):
        return []
    notes = []
    if (same := fmean(s in theirs for s, theirs in zip(stories, references, strict=True))) >= 0.25:
        notes.append(
            f"{name}: {same:.0%} of its stories equal one of their references. Check that the "
            "right file is read, and the right field (--text-field)."
        )
    length, usual = fmean(map(len, stories)), fmean(fmean(map(len, r)) for r in references)
    if not _SHORTEST * usual <= length <= _LONGEST * usual:
        notes.append(
            f"{name}: its stories are far {'longer' if length > usual else 'shorter'} than the "
            f"references, with {length:.0f} words against {usual:.0f}, which lowers n-gram scores. "
            "Check that each side holds whole, single stories."
        )
    return notes


def scoring_notes(evaluation: Evaluation) -> list[str]:
    """What a reader of these scores should know, wherever the stories came from."""
    notes = []
    for name in evaluation.judged:
        if empty := [c.story.id for c in evaluation.systems[name] if _is_empty(c.story.text)]:
            stories = counted(len(empty), "story is", "stories are")
            notes.append(f"{name}: {stories} empty: {listed(empty)}.")
    if _has_text_metrics(evaluation.options):
        notes += _text_metric_notes(evaluation)
    if not evaluation.has_punctuation:
        notes += _unpunctuated_notes(evaluation)
    if SYNTHETIC in label_sources(evaluation.cases):
        notes.append(SYNTHETIC_NOTE)
    return notes


def _is_empty(text: str) -> bool:
    """A failed answer is often saved as the word for a missing value."""
    return text.strip().lower() in ("", "nan", "none", "null")


def _unpunctuated_notes(evaluation: Evaluation) -> list[str]:
    options = evaluation.options
    notes = ["The corpus has no punctuation, so it is removed from every system's stories too."]
    has_cm = {"cm", "errors"} & options.metrics.keys() and label_sources(evaluation.cases)
    if has_cm and options.chains is None:
        notes.append("Without punctuation, CM's resolver reads each passage as one sentence.")
    by_sentence = [name for name in ("non_redundancy", "copied") if name in options.metrics]
    for name in evaluation.judged:
        uncut = sum(case.story.passages is None for case in evaluation.systems[name])
        if uncut and by_sentence:
            notes.append(
                f"{name}: {counted(uncut, 'story is', 'stories are')} left out of "
                f"{' and '.join(by_sentence)}: with no punctuation, these need passages."
            )
    return notes


def _text_metric_notes(evaluation: Evaluation) -> list[str]:
    options, cases = evaluation.options, evaluation.cases
    scored = sum(bool(case.references) for case in cases)
    if not scored:
        return ["Text metrics are left out: these sequences have no reference stories."]
    notes = []
    if scored < len(cases):
        without = counted(len(cases) - scored, "sequence")
        notes.append(f"Text metrics leave out {without} with no reference story.")
    if scored == 1 and "cider" in options.metrics:
        notes.append("CIDEr is left out: it weighs n-grams across items, and there is only one.")
    sides = {name: _sample(texts) for name, texts in _sides(evaluation).items()}
    is_as_given = options.protocol == "vist" and not options.normalise
    counts_punctuation = options.protocol == "vist" and evaluation.has_punctuation
    their_kind, their_share = _placeholder_kind(sides[_REFERENCES])
    for name, texts in sides.items():
        faults = []
        spaced = sum(bool(text) and "" in text.split(" ") for text in texts)
        if _is_unsegmented(texts):
            faults.append(
                "its script has no spaces between words, so text metrics see whole phrases as "
                "words. Segment both sides into words or characters first."
            )
        elif is_as_given and not _is_in_form(texts):
            faults.append("not in lower case with spaced punctuation, which lowers n-gram scores.")
        if is_as_given and "rouge_l" in options.metrics and spaced > _TOLERATED * len(texts):
            faults.append(
                "stray spaces found, which ROUGE-L counts as words. Pass --normalise, unless you "
                "are reproducing scores that were published so."
            )
        if counts_punctuation and _is_punctuated(texts) != _is_punctuated(sides[_REFERENCES]):
            faults.append(
                "only one of it and the references has punctuation, which counts as words."
            )
        kind, share = _placeholder_kind(texts)
        if kind != their_kind and max(share, their_share) > 0.25:
            fault = f"has {kind}, but the references have {their_kind}."
            if "[male0]" in fault:
                fault += " VWP's references have real names with --names, and placeholders without."
            faults.append(fault)
        notes += [f"{name}: {fault}" for fault in faults]
    return notes


def _is_unsegmented(texts: list[str]) -> bool:
    """Whether the text is mostly in long runs of Chinese, Japanese, Thai or a like script."""
    words = " ".join(texts).split()
    runs = [w for w in words if _UNSPACED.search(w) and len(regex.findall(r"\X", w)) > 7]
    return sum(map(len, runs)) > sum(map(len, words)) / 3


def _is_punctuated(texts: list[str]) -> bool:
    told = [text for text in texts if text.strip()]
    return sum(any(stop in text for stop in ".!?") for text in told) >= len(told) / 10


def _placeholder_kind(texts: list[str]) -> tuple[str, float]:
    """The kind of placeholder that the texts use, and the share of them that has one."""
    matches = [match for text in texts if (match := PERSON.search(normalise(text)))]
    kinds = Counter("[male0]" if match[2] else "[male]" for match in matches)
    kind = f"placeholders like {kinds.most_common(1)[0][0]}" if matches else "no placeholders"
    return kind, len(matches) / len(texts)
