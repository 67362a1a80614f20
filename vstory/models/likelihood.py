"""The cross-entropy of stories under a trained storyteller, with the right and the wrong images."""

from collections import defaultdict
from dataclasses import replace

import torch
from tqdm import tqdm

from vstory.core.pairing import wrong_partners
from vstory.corpus.stored import Corpus
from vstory.models.batches import Batch
from vstory.models.data import Example, Features, image_keys
from vstory.models.storyteller import Storyteller, TokenStoryteller

Xent = dict[str, dict[str, tuple[float, int]]]  # "right" or "wrong", then sequence: nats, tokens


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
    model, phase = model.to(device).eval(), model.phases()[-1]
    sequences, keys = corpus.sequences_in("test"), image_keys(corpus, "test")
    shown = {"right": keys}
    if len(sequences) > 1:
        partners = wrong_partners([len(s.images) for s in sequences], [s.source for s in sequences])
        shown["wrong"] = {s: keys[sequences[n].id] for s, n in zip(keys, partners, strict=True)}
    found: Xent = defaultdict(dict)
    for story, target in zip(tqdm(corpus.stories_in("test"), "xent"), targets, strict=True):
        for side, images in shown.items():
            pictures = features.pictures([images[story.sequence]], len(target.passages))
            batch = Batch(replace(pictures, casts=()), target.passages).to(device)
            if (xent := model(batch, phase).get("xent")) is None:
                return {}
            if isinstance(model, TokenStoryteller) and "xent" in (of := model.terms(batch, phase)):
                tokens = of["xent"].count
            else:
                tokens = sum(len(passage.split()) + 1 for passage in target.passages)
            nats, before = found[side].get(story.sequence, (0.0, 0))
            found[side][story.sequence] = nats + float(xent) * tokens, before + tokens
    return dict(found)
