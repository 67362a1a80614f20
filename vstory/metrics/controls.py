"""Systems that never look at the right pictures. A score means little until it beats them."""

from dataclasses import replace

import numpy as np

from vstory.metrics.alignment import Alignment, Case
from vstory.metrics.catalogue import Statistics
from vstory.metrics.characters.metrics import against_tracks, cm_statistics, matrices, shown_matrix
from vstory.metrics.constant import best_constant
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry
from vstory.metrics.references import References
from vstory.text.normalise import sentence_texts

CONSTANT, HUMAN, WRONG_IMAGES = "control_constant", "control_human", "control_wrong_images"
SHUFFLED, EMPTY, STRANGERS = "control_cm_shuffled", "control_cm_empty", "control_cm_strangers"
FLOORS = (CONSTANT, SHUFFLED, EMPTY, STRANGERS)

DESCRIPTIONS = {
    WRONG_IMAGES: "The run, given the pictures of another film, album or book.",
    CONSTANT: "One story for every sequence, put together from common training passages.",
    HUMAN: "One of the data set's own stories, scored against the sequence's other stories.",
    SHUFFLED: "The data set's own stories, with their passages in random order.",
    EMPTY: "Stories that mention nobody.",
    STRANGERS: "Stories with a new stranger in every passage.",
}

_SHUFFLES = 20
_ENOUGH_STORIES = 100  # to put a constant story together from


def wrong_images_row(run: str) -> str:
    return f"{WRONG_IMAGES}_{run}"


def control_systems(
    alignment: Alignment, references: References, training: list[Entry]
) -> tuple[dict[str, list[Case]], list[str]]:
    """The stories of the control rows for anyone's systems, and a warning if one is due."""
    cases, notes = alignment.cases, []
    if not training:
        scored = {story.place for case in cases for story in case.references}
        stories = [story for each in references.stories.values() for story in each]
        training = [story for story in stories if story.place not in scored]
        if len(training) < _ENOUGH_STORIES:
            training = stories
            notes.append(
                f"{CONSTANT} is put together from the references, which flatters it. "
                "Give training stories with --train."
            )
    systems = {
        wrong_images_row(name): wrong_images(each, alignment.clusters)
        for name, each in alignment.systems.items()
        if len(each) > 1
    }
    cut = [
        s if s.passages else replace(s, passages=tuple(sentence_texts(s.text))) for s in training
    ]
    if cut := [story.normalised() for story in cut if story.passages]:
        systems[CONSTANT] = constant_story(cases, cut)
    if any(case.references for case in cases):
        systems[HUMAN] = held_out_human(cases)
    return systems, notes if cut else []


def _with_story(case: Case, story: Entry) -> Case:
    """The case with another story, whose passages are repeated or cut to fit the images."""
    written = story.as_written
    if not (written.passages and case.sequence):
        return replace(case, story=story)
    count = len(case.sequence.images)
    passages = tuple(written.passages[turn % len(written.passages)] for turn in range(count))
    fitted = replace(written, text=" ".join(passages), passages=passages)
    return replace(case, story=fitted.normalised() if story.original else fitted)


def wrong_images(cases: list[Case], clusters: list[str]) -> list[Case]:
    """Each sequence gets the story that the system wrote for another one.

    A story depends only on its own images, so this is the system run on the wrong images. The
    other sequence is from another film or album, and equally long, where there is such a one.
    """
    lengths = np.array(
        [len(c.sequence.images if c.sequence else c.story.passages or ()) for c in cases]
    )
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    swapped = []
    for place, case in enumerate(cases):
        unfit = 2 * (cluster_of == cluster_of[place]) + (lengths != lengths[place])
        unfit[place] = 4
        other = cases[rng.choice(np.flatnonzero(unfit == unfit.min()))]
        swapped.append(_with_story(case, other.story))
    return swapped


def constant_story(cases: list[Case], training: list[Entry]) -> list[Case]:
    """`training` is normalised, so that a passage's n-grams count however they were written."""
    cut = [(s.passages, s.as_written.passages or ()) for s in training if s.passages]
    written = {plain: original for both in cut for plain, original in zip(*both, strict=True)}
    best = best_constant([passages for passages, _ in cut])
    passages = tuple(written[passage] for passage in best)
    story = Entry(CONSTANT, " ".join(passages), passages, CONSTANT).normalised()
    return [_with_story(case, story) for case in cases]


def held_out_human(cases: list[Case]) -> list[Case]:
    """Each sequence's first story against its other references, of which there is one fewer."""
    held_out = []
    for case in cases:
        own = [r for r in case.references if case.sequence and r.id == case.sequence.id]
        story = next(iter(own or case.references), None)
        others = [reference for reference in case.references if reference is not story]
        absent = Case(Entry(case.story.id, "", None, HUMAN), [], None, is_absent=True)
        held_out.append(replace(case, story=story, references=others) if story else absent)
    return held_out


def character_floors(
    human: list[Case], cases: list[Case], options: Options
) -> dict[str, Statistics]:
    """CM of the human stories with their passages shuffled, of empty stories, and of strangers."""
    floors: dict[str, Statistics] = {SHUFFLED: {}, EMPTY: {}, STRANGERS: {}}
    tracked = against_tracks(human, options), against_tracks(cases, options)
    for sources, sides in ((("cm", "cm_strict"), (human, cases)), (("cm_tracked",), tracked)):
        for name, versions in _floor_matrices(*sides, options).items():
            for source in sources:
                if all(found := [cm_statistics(pairs, source) for pairs in versions]):
                    floors[name][source] = np.mean([each[source] for each in found], 0)
    return {name: statistics for name, statistics in floors.items() if statistics}


def _floor_matrices(human: list[Case], cases: list[Case], options: Options) -> dict[str, list]:
    """For each floor, the versions to average over: V and T for each story."""
    shown = [shown_matrix(case.sequence) for case in cases]
    own, rng = [matrices(case, options) for case in human], np.random.default_rng(0)
    return {
        SHUFFLED: [[p and (p[0], rng.permutation(p[1])) for p in own] for _ in range(_SHUFFLES)],
        EMPTY: [[None if v is None else (v, np.empty((len(v), 0))) for v in shown]],
        STRANGERS: [[None if v is None else (v, 2 * np.eye(len(v)) - 1) for v in shown]],
    }
