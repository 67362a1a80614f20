"""Character ids for a loss that needs the tracks: whose each box is, and whom each token names."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from vstory.core.batching import cut
from vstory.core.errors import InputError
from vstory.models.batches import Batch, FeatureRows, indices
from vstory.models.decoding import END, Decode
from vstory.models.losses import States
from vstory.models.settings import BOX_STORE
from vstory.text.mentions import Span, find_mentions
from vstory.text.slots import match_to_slots, slot_presence
from vstory.text.words import token_spans

NOBODY = -1


def with_character_ids(states: States, batch: Batch, decode: Decode, boxes: str) -> States:
    """Fill in `mention_ids` and `person_ids` from `batch.tracks`. `boxes` is persons, or all."""
    if batch.tracks is None:
        return states
    device = states.images.device
    mention_ids = _mention_ids(states, batch.tracks, batch.pictures.lengths, decode)
    states = replace(states, mention_ids=indices(mention_ids, device))
    if states.person_images is None or BOX_STORE not in batch.pictures.features:
        return states
    by_image = _box_ids(batch.pictures.features[BOX_STORE], batch.tracks, boxes)
    if len(states.person_images) > sum(map(len, by_image)):
        raise InputError(
            "the loss needs the tracks for all boxes, but the run has other local features too.",
            'Set its `person_boxes` to "persons".',
        )
    remaining = [iter(ids) for ids in by_image]  # an image's persons come in its boxes' order
    person_ids = [next(remaining[image]) for image in states.person_images.tolist()]
    return replace(states, person_ids=indices(person_ids, device))


def _box_ids(boxes: FeatureRows, tracks: FeatureRows, which: str) -> list[list[int]]:
    """Give the character id of each image's person boxes, or of all its boxes."""
    detections = cut(list(tracks.detections), tracks.counts)
    is_person = cut(list(boxes.is_person), boxes.counts)
    ids = []
    for flags, tracked, slots in zip(is_person, detections, tracks.slots_by_image(), strict=True):
        slot_of = dict(zip(tracked, slots, strict=True))
        kept = [box for box, flag in enumerate(flags) if flag or which == "all"]
        ids.append([slot_of.get(box, NOBODY) for box in kept])
    return ids


def _mention_ids(
    states: States, tracks: FeatureRows, lengths: tuple[int, ...], decode: Decode
) -> list[int]:
    """Give each token's character id. A story's people are matched to the tracks as CM does it."""
    assert states.token_ids is not None
    token_ids = states.token_ids.tolist()
    rows: list[list[int]] = [[] for _ in tracks.counts]  # per image: its tokens' rows in `states`
    for row, image in enumerate(states.owners.tolist()):
        if token_ids[row] != END:
            rows[image].append(row)
    ids = np.full(len(token_ids), NOBODY)
    stories = zip(cut(rows, lengths), cut(tracks.slots_by_image(), lengths), strict=True)
    for story_rows, shown in stories:
        passages = [[token_ids[row] for row in passage] for passage in story_rows]
        mentions = find_mentions([decode(tokens) for tokens in passages])
        slots = match_to_slots(mentions.passages(), slot_presence(shown))
        for passage_rows, tokens, spans in zip(story_rows, passages, mentions.spans, strict=True):
            ids[passage_rows] = _passage_ids(tokens, spans, slots, decode)
    return ids.tolist()


def _passage_ids(
    tokens: list[int], spans: list[Span], slots: dict[str, int], decode: Decode
) -> list[int]:
    """Give each token the id of the mention that it ends in. A "they" has no single id."""
    words = token_spans(decode(tokens))  # each word's start and end in the text
    ends = [len(decode(tokens[:count])) for count in range(len(tokens) + 1)]
    ids = [NOBODY] * len(tokens)
    for span in spans:
        if len(span.people) == 1:
            start, end = words[span.start][0], words[span.start + span.length - 1][1]
            for position, (token_start, token_end) in enumerate(pairwise(ends)):
                if max(start, token_start) < token_end <= end:  # a lone space adds no text
                    ids[position] = slots.get(span.people[0], NOBODY)
    return ids
