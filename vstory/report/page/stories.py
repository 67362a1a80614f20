"""The story browser's data: frames, who is in them, and every run's marked passages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vstory.core.assignment import everyone
from vstory.corpus.records import SYNTHETIC, Image, Sequence
from vstory.corpus.stored import Corpus
from vstory.metrics.characters.metrics import shown_matrix
from vstory.report.page.marking import mark_story

REFERENCE = "data set's story"  # no run can have this name


@dataclass(frozen=True)
class ScoredStory:
    passages: tuple[str, ...]  # just one, if the story isn't cut into passages
    scores: Mapping[str, float]


def browser_data(
    corpus: Corpus,
    sequences: list[Sequence],
    runs: dict[str, dict[str, ScoredStory]],
    pictures: Mapping[str, int],
) -> dict[str, Any]:
    """Build what the page's scripts read.

    `sequences` carry the labels or the tracks that mentions are checked against. `pictures` gives
    each thumbnail's place in the page, by its hash.
    """
    references = {s.sequence: ScoredStory(s.passages, {}) for s in reversed(corpus.stories)}
    systems = runs | {REFERENCE: references}
    images = {image.id: image for image in corpus.images}
    sources = sorted({each.appearances.source for each in sequences if each.appearances})
    return {
        "systems": list(systems),
        "labels": sources,
        "synthetic": SYNTHETIC in sources,
        "sequences": [
            _entry(each, images, pictures, [stories.get(each.id) for stories in systems.values()])
            for each in sequences
        ],
    }


def _entry(
    sequence: Sequence,
    images: dict[str, Image],
    pictures: Mapping[str, int],
    stories: list[ScoredStory | None],
) -> dict[str, Any]:
    """The cast is those who are shown, in the order of CM's columns, then the others listed."""
    shown = sequence.shown() or []
    listed = {character.id: character for character in sequence.characters}
    cast = list(dict.fromkeys([*everyone(shown), *listed]))
    names = [listed[each].name if each in listed else None for each in cast]
    portraits = {key: pictures.get(each.portrait_hash or "") for key, each in listed.items()}
    frames: list[dict[str, Any]] = [
        {"picture": pictures[images[i].hash], "size": [images[i].width, images[i].height]}
        for i in sequence.images
    ]
    people = sequence.appearances.people if sequence.appearances and any(shown) else ()
    for frame, here, persons in zip(frames, shown, people, strict=False):
        frame["shown"] = sorted(map(cast.index, here))
        frame["boxes"] = [
            [cast.index(person.character), *map(round, person.box.clip(*frame["size"]))]
            for person in persons
            if person.box and person.main and person.character in here
        ]
    return {
        "id": sequence.id,
        "source": sequence.source,
        "cast": [name or each for name, each in zip(names, cast, strict=True)],
        "portraits": [portraits.get(each) for each in cast],
        "frames": frames,
        "stories": [story and _story(story, sequence, names) for story in stories],
    }


def _story(story: ScoredStory, sequence: Sequence, names: list[str | None]) -> dict[str, Any]:
    """As in CM, a story is aligned if it has a passage for each image, or each labelled one."""
    shown = shown_matrix(sequence)
    passages = story.passages if any(story.passages) else ("",) * len(sequence.images)
    aligned = len(passages) in (len(sequence.images), len(sequence.shown() or ()))
    marked = mark_story(passages, names, shown if aligned else None)
    return {
        "passages": marked.passages,
        "aligned": aligned,
        "againstNames": marked.against_names,
        "scores": {metric: round(value, 3) for metric, value in story.scores.items()},
    }
