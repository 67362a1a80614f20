"""The cross-entropy of stories under a trained storyteller, with the right and the wrong images."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from vstory.core.pairing import wrong_partners
from vstory.corpus.stored import Corpus
from vstory.models.batches import Batch
from vstory.models.data import Example, Features, image_keys
from vstory.models.storyteller import Storyteller, TokenStoryteller

Xent = dict[str, dict[str, tuple[float, int]]]  # "right" or "wrong", then sequence: nats, tokens

_BYTES_AT_ONCE = 4000  # of text. This bounds the tokens in any script, and so the rows of logits


@torch.no_grad()
def measure_xent(
    model: Storyteller,
    features: Features,
    corpus: Corpus,
    targets: list[Example],
    device: torch.device,
) -> Xent:
    """`targets` are the test stories as the model learns them. Empty if it gives no `xent`.

    The wrong images are another sequence's, repeated or cut to the story's length.
    """
    if not model.phases():
        return {}
    model = model.to(device).eval()
    sequences, keys = corpus.sequences_in("test"), image_keys(corpus, "test")
    shown = {"right": keys}
    if len(sequences) > 1:
        partners = wrong_partners([len(s.images) for s in sequences], [s.source for s in sequences])
        shown["wrong"] = {s: keys[sequences[n].id] for s, n in zip(keys, partners, strict=True)}
    owners = [story.sequence for story in corpus.stories_in("test")]
    found: Xent = defaultdict(dict)
    size = _BYTES_AT_ONCE if isinstance(model, TokenStoryteller) else 0
    for chosen in tqdm(list(_batches(targets, size)), "xent"):
        passages = tuple(passage for n in chosen for passage in targets[n].passages)
        for side, images in shown.items():
            own = [images[owners[n]] for n in chosen]
            pictures = replace(features.pictures(own, len(passages) // len(own)), casts=())
            if not (stories := _by_story(model, Batch(pictures, passages).to(device))):
                return {}
            for n, (nats, tokens) in zip(chosen, stories, strict=True):
                before = found[side].get(owners[n], (0.0, 0))
                found[side][owners[n]] = before[0] + nats, before[1] + tokens
    return dict(found)


def _batches(stories: list[Example], size: int) -> Iterator[list[int]]:
    """The places of stories with as many passages, and about `size` bytes of text together."""
    pending: dict[int, list[int]] = defaultdict(list)
    for place, story in enumerate(stories):
        own = pending[len(story.passages)]
        own.append(place)
        if sum(len(text.encode()) + 1 for n in own for text in stories[n].passages) >= size:
            yield pending.pop(len(story.passages))
    yield from pending.values()


def _by_story(model: Storyteller, batch: Batch) -> list[tuple[float, int]]:
    """Each story's nats and tokens. A model that has no tokens gets one story, and counts words."""
    if not isinstance(model, TokenStoryteller):
        xent = model(batch, model.phases()[-1]).get("xent")
        words = sum(len(passage.split()) + 1 for passage in batch.passages)
        return [] if xent is None else [(float(xent) * words, words)]
    states, lengths = model.states(batch), batch.pictures.lengths
    nats = cross_entropy(states.logits, states.targets, reduction="none").cpu().double()
    stories = states.owners.cpu() // lengths[0]
    sums, counts = (stories.bincount(each, len(lengths)).tolist() for each in (nats, None))
    return list(zip(sums, counts, strict=True))
