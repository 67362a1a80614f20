"""What a validation measures beside the losses: an added loss's own figures, and METEOR."""

from collections import defaultdict

import torch

from vstory.corpus.records import Split
from vstory.corpus.stored import Corpus
from vstory.metrics.ngram import meteor
from vstory.models.data import Features, image_keys
from vstory.models.generation import write_stories
from vstory.models.losses import Phase
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import Storyteller, TokenStoryteller
from vstory.text.normalise import normalise
from vstory.text.style import TextStyle
from vstory.training.curves import Losses
from vstory.training.loop import Measure


def validation_measures(
    model: Storyteller, features: Features, corpus: Corpus, style: TextStyle, device: torch.device
) -> Measure:
    def measure(phase: Phase) -> Losses:
        found = loss_measures(model, features, corpus, "val", device)
        if model.recipe.schedule().keep_best == "meteor" and phase == model.phases()[-1]:
            # Always greedy, since a change to `decode` must not retrain.
            sequences = image_keys(corpus, "val")
            stories = write_stories(model, features, sequences, DecodeSettings(), device, style)
            found["meteor"] = _meteor({key: s.passages for key, s in stories.items()}, corpus)
        return found

    return measure


@torch.no_grad()
def loss_measures(
    model: Storyteller, features: Features, corpus: Corpus, split: Split, device: torch.device
) -> Losses:
    if not isinstance(model, TokenStoryteller) or model.added_loss is None:
        return {}
    model.eval()
    pictures = (features.pictures([keys]).to(device) for keys in image_keys(corpus, split).values())
    similarities = (each for each in map(model.similarities, pictures) if each is not None)
    labels = (sequence.shown() or [] for sequence in corpus.sequences_in(split))
    return model.added_loss.measure(similarities, labels)


def _meteor(stories: dict[str, list[str]], corpus: Corpus) -> float:
    """Under the protocol `vist`, with each sequence's own references."""
    references = defaultdict(list)
    for story in corpus.stories_in("val"):
        references[story.sequence].append(normalise(" ".join(story.passages)))
    pairs = [(normalise(" ".join(stories[key])), own) for key, own in references.items()]
    return 100 * float(meteor.value(meteor.HTER, meteor.statistics(meteor.HTER, pairs).sum(0)))
