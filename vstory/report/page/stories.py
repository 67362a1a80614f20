"""The story browser's data: frames, who is in them, and every run's marked passages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vstory.core.assignment import everyone
from vstory.corpus.records import SYNTHETIC, Image, Sequence
from vstory.corpus.stored import Corpus
from vstory.metrics.character_statistics import shown_matrix
from vstory.report.page.marking import mark_story

REFERENCE = "data set's story"  # no run can have this name

_METRICS = {
    "cm": "CM",
    "cm_tracked": "CM tracked",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "rouge_l": "ROUGE-L",
}


@dataclass(frozen=True)
class Told:
    passages: list[str]
    scores: Mapping[str, float]


def browser_data(
    corpus: Corpus, sequences: list[Sequence], runs: dict[str, dict[str, Told]]
) -> dict[str, Any]:
    """`sequences` carry the labels or the tracks that mentions are held against."""
    references = {s.sequence: Told(list(s.passages), {}) for s in reversed(corpus.stories)}
    systems = runs | {REFERENCE: references}
    images = {image.id: image for image in corpus.images}
    entries = [
        _entry(each, images, [told.get(each.id) for told in systems.values()]) for each in sequences
    ]
    scored = {
        m for entry in entries for story in entry["stories"] if story for m in story["scores"]
    }
    sources = sorted({each.appearances.source for each in sequences if each.appearances})
    return {
        "systems": list(systems),
        "metrics": {metric: heading for metric, heading in _METRICS.items() if metric in scored},
        "labels": sources,
        "synthetic": SYNTHETIC in sources,
        "sequences": entries,
    }


def picture_id(image_hash: str) -> str:
    return f"p{image_hash[:16]}"


def _entry(sequence: Sequence, images: dict[str, Image], told: list[Told | None]) -> dict[str, Any]:
    shown = sequence.shown() or []
    cast = everyone(shown)
    names = {character.id: character.name for character in sequence.characters}
    frames: list[dict[str, Any]] = [
        {"picture": picture_id(images[i].hash), "size": [images[i].width, images[i].height]}
        for i in sequence.images
    ]
    people = sequence.appearances.people if sequence.appearances else ()
    for frame, here, persons in zip(frames, shown, people, strict=False):
        frame["shown"] = sorted(map(cast.index, here))
        frame["boxes"] = [
            [cast.index(person.character), *map(round, person.box.clip(*frame["size"]))]
            for person in persons
            if person.box and person.main and person.character in here
        ]
    matrix, stories = shown_matrix(sequence), list[dict[str, Any] | None]()
    for story in told:
        if story is None:
            stories.append(None)
            continue
        marked = mark_story(story.passages, list(names.values()), matrix)
        scores = {m: round(story.scores[m], 1) for m in _METRICS if m in story.scores}
        stories.append({"passages": marked, "scores": scores})
    return {
        "id": sequence.id,
        "source": sequence.source,
        "cast": [names.get(character, character) for character in cast],
        "frames": frames,
        "stories": stories,
    }
