"""Asking a storyteller what it sees in one test sequence."""

from itertools import islice

import torch
from torch import Tensor

from vstory.models.data import Features, Keys
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import Storyteller, TokenStoryteller
from vstory.report.insights import Insight
from vstory.text.placeholders import renumber

_MOST_TRIED = 50


@torch.no_grad()
def look_inside(
    model: Storyteller,
    features: Features,
    sequences: dict[str, Keys],
    settings: DecodeSettings,
    device: torch.device,
) -> Insight | None:
    """At the first sequence that gives anything: one with no person has no similarities."""
    if not isinstance(model, TokenStoryteller):
        return None
    model = model.to(device).eval()
    for name, images in islice(sequences.items(), _MOST_TRIED):
        pictures = features.pictures([images]).to(device)
        if (similarities := model.similarities(pictures)) is not None:
            return Insight(name, list(map(_rounded, similarities)), _persons(features, images))
        if story := model.attention(pictures, settings):
            texts = renumber([" ".join(word for word, _ in passage) for passage in story])
            attention = [
                list(zip(text.split(), (_rounded(cells) for _, cells in passage), strict=True))
                for text, passage in zip(texts, story, strict=True)
            ]
            return Insight(name, attention=attention)
    return None


def _persons(features: Features, images: Keys) -> list[tuple[int, list[float]]]:
    boxes = features.stores["obj"]
    return [
        (place, box.tolist())
        for place, key in enumerate(images)
        for box, label in zip(boxes.read(key, "box"), boxes.read(key, "label"), strict=True)
        if label in boxes.character_labels
    ]


def _rounded(values: Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]
