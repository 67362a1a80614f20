"""The cross-entropy of stories under a trained storyteller, with the right and the wrong images."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from vstory.data.records import Corpus
from vstory.data.splits import wrong_partners
from vstory.models.batches import Batch
from vstory.models.data import Example, Features, image_keys
from vstory.models.storyteller import Storyteller, TokenStoryteller

_BYTES_AT_ONCE = 4000  # of text. This bounds the tokens in any script, and so the rows of logits


@dataclass(frozen=True)
class _Measured:
    nats: list[float]  # per story
    tokens: list[int]
    vocabulary: str  # its size, or the model's class if its tokens are its own


@torch.no_grad()
def measure_xent(
    model: Storyteller,
    features: Features,
    corpus: Corpus,
    examples: list[Example],
    device: torch.device,
) -> dict[str, Any]:
    """Measure the cross-entropy of the test stories. The result is empty if the model gives none.

    `right` and `wrong` hold each sequence's nats and tokens, with its own images and with another
    sequence's. `vocabulary` tells models with other tokens apart. `words` counts each sequence's
    words, if the model had to spell them all.
    """
    if not model.phases():
        return {}
    model = model.to(device).eval()
    sequences, stories = corpus.sequences_in("test"), corpus.stories_in("test")
    keys = image_keys(corpus, "test")
    images = {"right": keys}
    if len(sequences) > 1:
        partners = wrong_partners([len(s.images) for s in sequences], [s.source for s in sequences])
        images["wrong"] = {s: keys[sequences[n].id] for s, n in zip(keys, partners, strict=True)}
    bytes_at_once = _BYTES_AT_ONCE if isinstance(model, TokenStoryteller) else 0
    result: dict[str, Any] = {}
    for side, shown in images.items():
        # A model with character ids renumbers a story's people to fit the images. Numbers that
        # were fitted to the right images would be unfair to the wrong ones.
        pairs = zip(examples, stories, strict=True)
        targets = model.targets(features, [replace(e, images=shown[s.sequence]) for e, s in pairs])
        for indices in tqdm(list(_batches(targets, bytes_at_once)), f"xent, {side} images"):
            measured = _measure(model, features, [targets[index] for index in indices], device)
            if measured is None:
                return {}
            result["vocabulary"], sums = measured.vocabulary, result.setdefault(side, {})
            for index, nats, tokens in zip(indices, measured.nats, measured.tokens, strict=True):
                old_nats, old_tokens = sums.get(stories[index].sequence, (0.0, 0))
                sums[stories[index].sequence] = old_nats + nats, old_tokens + tokens
    # A model that reads placeholders in the place of real names is spared spelling those.
    is_verbatim = all(e.passages == s.passages for e, s in zip(examples, stories, strict=True))
    if result and model.spells_any_word and is_verbatim and not model.rewrites_stories:
        result["words"] = dict.fromkeys(result["right"], 0)
        for story in stories:
            result["words"][story.sequence] += len(" ".join(story.passages).split())
    return result


def _batches(stories: list[Example], bytes_at_once: int) -> Iterator[list[int]]:
    """The indices of stories that have as many passages, and about that much text together."""
    pending: dict[int, list[int]] = defaultdict(list)
    for index, story in enumerate(stories):
        batch = pending[len(story.passages)]
        batch.append(index)
        size = sum(len(text.encode()) + 1 for n in batch for text in stories[n].passages)
        if size >= bytes_at_once:
            yield pending.pop(len(story.passages))
    yield from pending.values()


def _measure(
    model: Storyteller, features: Features, stories: list[Example], device: torch.device
) -> _Measured | None:
    """Read equally long stories. Their images are repeated or cut to fit the passages."""
    length = len(stories[0].passages)
    pictures = features.pictures([story.images for story in stories], length)
    passages = tuple(passage for story in stories for passage in story.passages)
    batch = Batch(replace(pictures, casts=()), passages).to(device)
    if not isinstance(model, TokenStoryteller):  # it gets one story, whose words stand for tokens
        if (xent := model(batch, model.phases()[-1]).get("xent")) is None:
            return None
        words = sum(len(passage.split()) + 1 for passage in passages)
        return _Measured([float(xent) * words], [words], type(model).__name__)
    states = model.states(batch)
    nats = cross_entropy(states.logits, states.targets, reduction="none").cpu().double()  # [tokens]
    story_of = states.owners.cpu() // length  # [tokens]
    return _Measured(
        nats=story_of.bincount(nats, len(stories)).tolist(),
        tokens=story_of.bincount(minlength=len(stories)).tolist(),
        vocabulary=type(model).__name__ if model.rewrites_stories else str(states.logits.shape[1]),
    )
