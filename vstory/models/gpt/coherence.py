"""The Visual Coherence Loss."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vstory.core.batching import cut
from vstory.models.batches import Batch
from vstory.models.gpt.ranking import perfect_identities, ranking_accuracy, shuffled_order
from vstory.models.gpt.settings import VclSettings
from vstory.models.losses import Loss, Phase, States, with_first_phase
from vstory.models.padding import indices


class CoherenceLoss(Loss):
    """The mean hinge over the sequences that have three images or more, and a person."""

    Settings, name = VclSettings, "coherence"

    def __init__(self, settings: VclSettings, width: int) -> None:
        super().__init__(settings, width)
        self.weight = settings.alpha
        self.person_boxes, self.person_states = settings.boxes, settings.states

    def forward(self, batch: Batch, states: States) -> Tensor:
        assert states.persons is not None
        if not (counts := states.person_counts):
            return states.persons.float().sum()  # of nothing: a zero that can be differentiated
        by_image = list(states.persons.split([n for own in counts.values() for n in own]))
        losses = []
        for place, persons in zip(counts, cut(by_image, map(len, counts.values())), strict=True):
            rng = np.random.default_rng([*batch.draw, batch.pictures.seeds[place]])
            order = shuffled_order(len(persons), rng)
            losses.append(coherence_loss(self.similarities(persons), order, self.settings.margin))
        return torch.stack(losses).mean()

    def phases(self) -> list[Phase]:
        settings = self.settings
        return with_first_phase(self.name, settings.pretrain_share, settings.pretrain_extra)

    def reads_persons(self, counts: list[int]) -> bool:
        return len(counts) >= 3 and any(counts)

    def count(self, batch: Batch) -> int:
        boxes = batch.pictures.features["obj"]
        persons = [sum(image) for image in cut(list(boxes.is_person), boxes.counts)]
        counts = list(boxes.counts) if self.person_boxes == "all" else persons
        return sum(map(self.reads_persons, cut(counts, batch.pictures.lengths)))

    def similarities(self, persons: list[Tensor]) -> Tensor:
        return recurrence(persons, self.settings)

    def measure(
        self, similarities: Iterable[Tensor], labels: Iterable[list[set[str]]]
    ) -> dict[str, float]:
        """The ranking accuracy, and what it would be if E knew who is who."""
        perfect = (self.similarities(perfect_identities(shown)) for shown in labels if any(shown))
        accuracies = {
            name: [ranking_accuracy(shown) for shown in matrices if len(shown) >= 3]
            for name, matrices in (("ranking", similarities), ("ranking_perfect", perfect))
        }
        return {name: fmean(own) for name, own in accuracies.items() if own}


def recurrence(persons: list[Tensor], settings: VclSettings) -> Tensor:
    """S [images, instances]: how much each image shows of each person instance.

    `persons` holds E for each image, [persons in it, width]. An image with nobody gives zeros.
    """
    instances = torch.cat(persons).float()
    if settings.centre:
        instances = instances - instances.mean(0)
    if settings.similarity == "cosine":
        instances = normalize(instances, dim=1)
    with torch.autocast(instances.device.type, enabled=False):  # bf16 can't tell 0.99 from 0.995
        similarities = instances @ instances.T
    pool = torch.mean if settings.pool == "mean" else torch.amax
    return torch.stack(
        [
            pool(rows, dim=0) if len(rows) else rows.new_zeros(len(instances))
            for rows in similarities.split([len(image) for image in persons])
        ]
    )


def roughness(shown: Tensor) -> Tensor:
    """C: the Frobenius norm of the differences between adjacent rows of S. Lower is smoother."""
    return (shown.diff(dim=0).square().sum() + 1e-12).sqrt()  # the root has no gradient at zero


def coherence_loss(shown: Tensor, order: list[int], margin: float) -> Tensor:
    """max(0, margin + C(ordered) - C(shuffled)). The paper prints the opposite sign."""
    return (margin + roughness(shown) - roughness(shown[indices(order, shown.device)])).clamp(min=0)
