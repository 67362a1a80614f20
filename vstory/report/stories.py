"""The story browser's data: frames, who is in them, and every run's marked passages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from vstory.data.records import SYNTHETIC, Corpus, Image, Sequence
from vstory.metrics.characters import shown_matrix
from vstory.text.mentions import Span, find_mentions
from vstory.text.slots import best_assignment, everyone, namesakes, presence
from vstory.text.words import token_spans

REFERENCE = "data set's story"  # no run can have this name

Piece = str | tuple[str, list[int]]  # plain text, or a mention with its characters' numbers


@dataclass(frozen=True)
class ScoredStory:
    passages: tuple[str, ...]  # just one, if the story isn't cut into passages
    scores: Mapping[str, float] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)  # by placeholder


@dataclass(frozen=True)
class MarkedStory:
    passages: list[list[Piece]]
    # Whom CM matches otherwise than the marks do, with that character's number, or None for nobody.
    against_names: list[tuple[str, int | None]]


def browser_data(
    corpus: Corpus,
    sequences: list[Sequence],
    runs: dict[str, dict[str, ScoredStory]],
    pictures: Mapping[str, int],
) -> dict[str, Any]:
    """Build what the page's scripts read.

    `sequences` carry the labels or the tracks that mentions are checked against. `pictures` gives
    each thumbnail's number in the page, by its hash.
    """
    references = {s.sequence: ScoredStory(s.passages) for s in reversed(corpus.stories)}
    systems = runs | {REFERENCE: references}
    images = {image.id: image for image in corpus.images}
    sources = sorted({s.appearances.source for s in sequences if s.appearances})
    return {
        "systems": list(systems),
        "labels": sources,
        "synthetic": SYNTHETIC in sources,
        "sequences": [
            _card(s, images, pictures, [stories.get(s.id) for stories in systems.values()])
            for s in sequences
        ],
    }


def _card(
    sequence: Sequence,
    images: dict[str, Image],
    pictures: Mapping[str, int],
    stories: list[ScoredStory | None],
) -> dict[str, Any]:
    """One sequence. Its cast is those who are shown, in CM's order, and then the others listed."""
    shown = sequence.shown() or []
    listed = {character.id: character for character in sequence.characters}
    cast = list(dict.fromkeys([*everyone(shown), *listed]))
    names = [listed[key].name if key in listed else None for key in cast]
    portraits = {c.id: pictures.get(c.portrait_hash or "") for c in sequence.characters}
    frames: list[dict[str, Any]] = [
        {"picture": pictures[images[i].hash], "size": [images[i].width, images[i].height]}
        for i in sequence.images
    ]
    people = sequence.appearances.people if sequence.appearances and any(shown) else ()
    for frame, characters, persons in zip(frames, shown, people, strict=False):
        frame["shown"] = sorted(map(cast.index, characters))
        frame["boxes"] = [
            [cast.index(person.character), *map(round, person.box.clip(*frame["size"]))]
            for person in persons
            if person.box and person.main and person.character in characters
        ]
    return {
        "id": sequence.id,
        "source": sequence.source,
        "cast": [name or key for name, key in zip(names, cast, strict=True)],
        "portraits": [portraits.get(key) for key in cast],
        "frames": frames,
        "stories": [story and _story(story, sequence, names) for story in stories],
    }


def _story(story: ScoredStory, sequence: Sequence, cast: list[str | None]) -> dict[str, Any]:
    passages = story.passages if any(story.passages) else ("",) * len(sequence.images)
    # As in CM, a story needs a passage for each image, or for each labelled one.
    aligned = len(passages) in (len(sequence.images), len(sequence.shown() or ()))
    marked = mark_story(passages, cast, shown_matrix(sequence) if aligned else None, story.names)
    return {
        "passages": marked.passages,
        "aligned": aligned,
        "againstNames": marked.against_names,
        "scores": {metric: round(value, 3) for metric, value in story.scores.items()},
    }


def mark_story(
    passages: tuple[str, ...],
    cast: list[str | None],
    shown: np.ndarray | None,
    names: Mapping[str, str],
) -> MarkedStory:
    """Tie each mention to characters, by their number in `cast`. Strangers count on from its end.

    A story that uses the cast's names is matched by name, as in `cm_named`, and any other as in CM.
    `cast` has None for a character without a name, and `names` are those of the placeholders.
    `shown` is V [images, the first characters of `cast`], or None where CM doesn't apply.
    """
    mentions = find_mentions(passages, [name for name in cast if name])
    rows = mentions.passages()
    called = {person: names.get(person, person) for person in everyone(rows)}
    named = {
        person: [number for number in range(len(cast)) if cast[number] == name]
        for person, name in called.items()
        if name in cast
    }
    numbers, against_names = dict(named), []
    costly: dict[str, int] = {}
    if shown is not None:
        rows, visible = rows[: len(shown)], range(shown.shape[1])
        free = [number for number in visible if not (named and cast[number])]
        others = [row - named.keys() for row in rows]
        for character, column in zip(
            *best_assignment(shown[:, free], presence(others)), strict=True
        ):
            numbers[everyone(others)[column]] = [free[character]]
        people = everyone(rows)
        same_name = namesakes(cast[: len(visible)], [called[person] for person in people])
        pairs = zip(*best_assignment(shown, presence(rows), same_name), strict=True)
        by_cm = {people[column]: int(character) for character, column in pairs}
        against_names = [
            (called[person], by_cm.get(person))
            for person, characters in named.items()
            if by_cm.get(person) not in characters and (person in by_cm or characters[0] in visible)
        ]
        # CM pairs a character with a stranger even where nobody at all would fit better.
        lost_points = _count_marks(shown, rows, {person: [n] for person, n in by_cm.items()})
        if _count_marks(shown, rows, numbers) < lost_points:
            costly = {
                person: character
                for person, character in by_cm.items()
                if person not in named and numbers.get(person) != [character]
            }
    strangers = count(len(cast))
    numbers |= {person: [next(strangers)] for person in called if person not in numbers}
    marked = [_pieces(*pair, numbers) for pair in zip(passages, mentions.spans, strict=True)]
    against_names += [(_first_words(marked, numbers[p]), number) for p, number in costly.items()]
    return MarkedStory(marked, against_names)


def _count_marks(shown: np.ndarray, rows: list[set[str]], numbers: dict[str, list[int]]) -> int:
    """How often a character of `shown` is in a frame but not in its passage, or the reverse."""
    mentioned = [{n for person in row for n in numbers.get(person, ())} for row in rows]
    marked = np.array([[n in row for n in range(shown.shape[1])] for row in mentioned])
    return int(np.count_nonzero(marked != (shown > 0)))


def _first_words(passages: list[list[Piece]], numbers: list[int]) -> str:
    """What the story first calls the person who has these numbers."""
    mentions = (piece for pieces in passages for piece in pieces if not isinstance(piece, str))
    return next(words for words, own in mentions if own == numbers)


def _pieces(passage: str, spans: list[Span], numbers: dict[str, list[int]]) -> list[Piece]:
    """Cut a passage into plain text and mentions."""
    tokens = token_spans(passage) if spans else []
    pieces: list[Piece] = []
    end = 0
    for span in spans:
        start = max(end, tokens[span.start][0])
        pieces.append(passage[end:start])
        end = tokens[span.start + span.length - 1][1]
        characters = {number for person in span.people for number in numbers[person]}
        pieces.append((passage[start:end], sorted(characters)))
    return [piece for piece in (*pieces, passage[end:]) if piece]
