"""Systems that never look at the right pictures. A score means little until it beats them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from heapq import nlargest
from statistics import fmean, mode

import numpy as np

from vstory.data.splits import wrong_partners
from vstory.metrics import characters
from vstory.metrics.base import Case, Entry, Evaluation, Statistics
from vstory.metrics.ngram.overlap import ORDERS, Ngram, ngrams_of
from vstory.scoring.matching import Alignment
from vstory.scoring.significance import Difference, Summary
from vstory.text.words import sentence_texts

Tests = dict[str, dict[str, dict[str, Difference]]]  # by row, the other row, and metric

CONSTANT, HUMAN, WRONG_IMAGES = "control_constant", "control_human", "control_wrong_images"
SHUFFLED, EMPTY, STRANGERS = "control_cm_shuffled", "control_cm_empty", "control_cm_strangers"
FLOORS = (CONSTANT, SHUFFLED, EMPTY, STRANGERS)
SHARED = (HUMAN, *FLOORS)

DESCRIPTIONS = {
    WRONG_IMAGES: "The run, given the pictures of another film, album or book.",
    CONSTANT: "One story for every sequence, put together from common training passages.",
    HUMAN: "One of the data set's own stories, scored against the sequence's other stories.",
    SHUFFLED: "The data set's own stories, with their passages in random order.",
    EMPTY: "Stories that mention nobody.",
    STRANGERS: "Stories with a new stranger in every passage.",
}
_LETTERS = dict(zip(FLOORS, "csen", strict=True))  # in tables; the wrong images have w
WORDS = {
    "w": "its own stories for the wrong images",
    "c": "the constant story",
    "s": "shuffled human stories",
    "e": "empty stories",
    "n": "a new stranger in every passage",
}

_SHUFFLES = 20
# For the constant story:
_ENOUGH_STORIES, _MOST_STORIES, _CANDIDATES, _ROUNDS = 100, 5000, 300, 2


def wrong_images_row(run: str) -> str:
    return f"{WRONG_IMAGES}_{run}"


def wrong_image_controls(alignment: Alignment) -> dict[str, list[Case]]:
    """For each system, give each sequence the story that it wrote for another one.

    A story depends only on its own images, so this is the system run on the wrong images. The
    sequences are paired as they are for `xent`: among all that the system told.
    """
    controls = {}
    for name, cases in alignment.systems.items():
        told = alignment.told[name]
        if len(told) < 2:
            continue
        lengths = [len(c.sequence.images if c.sequence else c.story.passages or ()) for c in told]
        partners = wrong_partners(lengths, [case.source for case in told])
        partner_of = {case.story: told[n] for case, n in zip(told, partners, strict=True)}
        controls[wrong_images_row(name)] = [_with_story_of(c, partner_of[c.story]) for c in cases]
    return controls


def shared_controls(
    alignment: Alignment, training: list[Entry], notes: list[str]
) -> dict[str, list[Case]]:
    """The constant story and the held-out human one, where there are stories to make them from."""
    cases, controls = alignment.cases, {}
    if not training:
        scored = {story.location for case in cases for story in case.references}
        stories = alignment.references.all_stories()
        training = [story for story in stories if story.location not in scored]
        if scored and len(training) < _ENOUGH_STORIES:
            training = stories
            notes.append(
                f"{CONSTANT} is put together from the references, which flatters it. "
                "Give training stories with --train."
            )
    if story := _constant_story(training):
        controls[CONSTANT] = [_with_story(case, story) for case in cases]
    if any(case.references for case in cases):
        controls[HUMAN] = list(map(_held_out_human, cases))
    return controls


def _with_story_of(case: Case, partner: Case) -> Case:
    """Passages that never stood for an image each, such as sentences, stay whole as a text."""
    swapped, passages = _with_story(case, partner.story), partner.story.passages or ()
    if partner.sequence and len(passages) != len(partner.sequence.images):
        return replace(swapped, story=replace(swapped.story, text=partner.story.text))
    return swapped


def _with_story(case: Case, story: Entry) -> Case:
    """The case with another story, whose passages are repeated or cut to fit the images."""
    written = story.as_written
    if not (written.passages and case.sequence):
        return replace(case, story=story)
    count = len(case.sequence.images)
    passages = tuple(written.passages[turn % len(written.passages)] for turn in range(count))
    fitted = replace(written, text=" ".join(passages), passages=passages)
    return replace(case, story=fitted.normalised() if story.original else fitted)


def _constant_story(training: list[Entry]) -> Entry | None:
    """Passages are compared in their normalised form, and kept as they were written."""
    stories = []
    as_written: dict[str, str] = {}
    for story in training:
        if story.original is None:
            cut = story.passages or tuple(sentence_texts(story.text))
            story = replace(story, passages=cut).normalised()
        if story.passages:
            stories.append(story.passages)
            as_written.update(zip(story.passages, story.as_written.passages or (), strict=True))
    if not stories:
        return None
    passages = tuple(as_written[passage] for passage in best_constant(stories))
    return Entry(CONSTANT, " ".join(passages), passages, CONSTANT).normalised()


def _counts(text: str) -> Counter[Ngram]:
    words = text.split()
    return Counter(ngram for order in range(1, ORDERS + 1) for ngram in ngrams_of(words, order))


def best_constant(training: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Pick the training passages that together share most n-grams with a training story.

    It climbs, passage by passage, on an F-score of those n-grams.
    """
    training = training[:: len(training) // _MOST_STORIES + 1]
    texts = [" ".join(story) for story in training]
    # How many stories use an n-gram at least once, at least twice, and so on.
    uses = Counter((g, k) for text in texts for g, n in _counts(text).items() for k in range(n))
    usual_words, count = fmean(len(text.split()) for text in texts), mode(map(len, training))

    def fit(passages: list[str]) -> float:
        text, matches = " ".join(passages), [1e-9] * ORDERS
        for ngram, times in _counts(text).items():
            # Less one for the passage's own story, which would always match.
            matches[len(ngram) - 1] += sum(max(0, uses[ngram, k] - 1) for k in range(times))
        words = len(text.split()) + usual_words * len(passages) / count
        return math.prod(matches) ** (1 / ORDERS) / max(1, words)

    passages = dict.fromkeys(passage for story in training for passage in story)
    candidates = nlargest(_CANDIDATES, passages, key=lambda passage: fit([passage]))
    story: list[str] = []
    for turn in [*range(count)] * _ROUNDS:
        story = max(([*story[:turn], new, *story[turn + 1 :]] for new in candidates), key=fit)
    return tuple(story)


def _held_out_human(case: Case) -> Case:
    """The sequence's first story against its other references, of which there is one fewer."""
    if not case.references:
        return replace(case, story=Entry(case.id, "", None, HUMAN), sequence=None, is_absent=True)
    first = [story for story in case.references if case.sequence and story.id == case.sequence.id]
    story = (first or case.references)[0]
    return replace(case, story=story, references=[r for r in case.references if r is not story])


def character_floors(evaluation: Evaluation) -> dict[str, Statistics]:
    """CM of the human stories with their passages shuffled, of empty stories, and of strangers."""
    options = evaluation.options
    floors: dict[str, Statistics] = {SHUFFLED: {}, EMPTY: {}, STRANGERS: {}}
    for columns in (["cm", "cm_strict", "cm_named"], ["cm_tracked"]):
        cases, human = evaluation.cases, evaluation.systems.get(HUMAN, [])
        if "cm_tracked" in columns:
            cases, human = (characters.with_tracks(side, options) for side in (cases, human))
        empty, strangers = [], []
        for case in cases:
            images = range(len(case.sequence.images) if case.sequence else 0)
            empty.append(characters.presence_of(case, [set() for _ in images]))
            strangers.append(characters.presence_of(case, [{f"stranger {n}"} for n in images]))
        floors[EMPTY] |= characters.cm_statistics(empty, columns)
        floors[STRANGERS] |= characters.cm_statistics(strangers, columns)

        stories = [characters.story_presence(case, options) for case in human]
        if not characters.uses_names(human, stories):
            columns = [column for column in columns if column != "cm_named"]
        rng, shuffles = np.random.default_rng(0), []
        for _ in range(_SHUFFLES):
            shuffled = [s and replace(s, mentioned=rng.permutation(s.mentioned)) for s in stories]
            shuffles.append(characters.cm_statistics(shuffled, columns))
        for column in shuffles[0]:
            floors[SHUFFLED][column] = np.mean([shuffle[column] for shuffle in shuffles], 0)
    return {name: statistics for name, statistics in floors.items() if statistics}


def control_tests(summary: Summary, runs: Iterable[str]) -> Tests:
    """Each run against the controls that it should beat."""
    return {
        run: {
            control: summary.compare(run, control, same_seeds=control not in FLOORS)
            for control in (wrong_images_row(run), *FLOORS)
            if control in summary.estimates
        }
        for run in runs
    }


def unbeaten_by_runs(summary: Summary, tests: Tests) -> dict[tuple[str, str], str]:
    """By run and metric, the letters of the controls that it does not beat."""
    letters: dict[tuple[str, str], str] = defaultdict(str)
    for run, against in tests.items():
        for control, gaps in against.items():
            for name, gap in gaps.items():
                if gap.is_testable and not gap.is_gain and summary.metrics[name].must_beat_controls:
                    letters[run, name] += _LETTERS.get(control, "w")
    return dict(letters)


def unbeaten_by_people(summary: Summary) -> dict[str, str]:
    """By metric, a clause on the controls that the data set's own stories don't beat."""
    clauses = {}
    for name, human in summary.estimates.get(HUMAN, {}).items():
        metric, unbeaten = summary.metrics[name], []
        for control in FLOORS:
            if floor := summary.estimates.get(control, {}).get(name):
                is_better = (human.value < floor.value) == metric.lower_is_better
                if not is_better or math.isclose(human.value, floor.value):  # a tie is no win
                    unbeaten.append(f"{WORDS[_LETTERS[control]]} ({metric.text(floor.value)})")
        if unbeaten and metric.must_beat_controls:
            stories = f"the data set's stories ({metric.text(human.value)})"
            clauses[name] = f"{stories} don't beat {' or '.join(unbeaten)}"
    return clauses
