"""The Visual Coherence Loss of Hong et al. (2023).

In a coherent sequence the same people stay from one image to the next. So who is shown should
change less along the true order of the images than along a shuffle. The loss asks that of the
decoder's states at the person boxes, which must then tell people apart. In the paper's letters:

    E  those states, a tensor [persons, width] for each image
    S  how much each image shows of each person box of the sequence: `recurrence`
    C  how much S changes from one image to the next: `roughness`
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vstory.core.batching import cut
from vstory.core.errors import SettingError
from vstory.models.batches import Batch, indices
from vstory.models.gpt.settings import VclSettings
from vstory.models.losses import STORY, Loss, Phase, States

MIN_IMAGES = 3  # two images have only the reverse order, whose C is the same


def coherence_loss(
    persons: Sequence[Tensor],
    order: Sequence[int] | Tensor,
    margin: float = 1.0,
    similarity: str = "cosine",
    pool: str = "mean",
    centre: bool = False,
) -> Tensor:
    """Compute max(0, margin + C(true order) - C(shuffled)) for one sequence, as a scalar.

    `persons` has a tensor [persons, width] for each image, and `order` is a shuffle of the images'
    indices. `recurrence` explains the last three. The paper prints the opposite sign, which
    would reward incoherence.
    """
    shuffle = [int(image) for image in order]
    if sorted(shuffle) != list(range(len(persons))):
        raise ValueError(f"order must hold each of the {len(persons)} images' indices once")
    shown = recurrence(persons, similarity, pool, centre)  # [images, instances]
    shuffled = shown[indices(shuffle, shown.device)]
    return (margin + roughness(shown) - roughness(shuffled)).clamp(min=0)


def recurrence(
    persons: Sequence[Tensor], similarity: str = "cosine", pool: str = "mean", centre: bool = False
) -> Tensor:
    """Compute S [images, instances]: the similarity of each image's persons to each instance.

    An instance is one person box. `pool` reduces over an image's persons, and an image with nobody
    has a row of zeros. `centre` first subtracts the mean of all instances.
    """
    if similarity not in ("cosine", "dot") or pool not in ("mean", "max"):
        raise ValueError("similarity must be cosine or dot, and pool must be mean or max")
    instances = torch.cat(list(persons)).float()  # [instances, width]
    if centre:
        instances = instances - instances.mean(0)
    if similarity == "cosine":
        instances = normalize(instances, dim=1)
    with torch.autocast(instances.device.type, enabled=False):  # bf16 can't tell 0.99 from 0.995
        pairs = instances @ instances.T  # [instances, instances]
    reduce = torch.mean if pool == "mean" else torch.amax
    blocks = pairs.split([len(image) for image in persons])  # each [persons, instances]
    nobody = pairs.new_zeros(len(instances))
    return torch.stack([reduce(rows, dim=0) if len(rows) else nobody for rows in blocks])


def roughness(shown: Tensor) -> Tensor:
    """Compute C: the Frobenius norm of the differences between adjacent rows of S."""
    return (shown.diff(dim=0).square().sum() + 1e-12).sqrt()  # sqrt's slope is infinite at zero


class CoherenceLoss(Loss):
    """The mean of `coherence_loss` over the batch's sequences, each against one random shuffle."""

    Settings = VclSettings
    name = "coherence"
    required_stores = ("obj",)
    reads_text = False

    def __init__(self, settings: VclSettings, width: int) -> None:
        super().__init__(settings, width)
        self.weight = settings.alpha
        # The storyteller reads these two: which boxes make up E, and how its decoder reads them.
        self.person_boxes = settings.boxes
        self.person_states = settings.states
        self.options = settings.model_dump(include={"similarity", "pool", "centre"})

    def forward(self, batch: Batch, states: States) -> Tensor:
        by_image = states.persons_by_image()  # a tensor [persons, width] per image of the batch
        sequences = cut(by_image, batch.pictures.lengths)
        losses = []
        for persons, seed in zip(sequences, batch.pictures.seeds, strict=True):
            if can_be_ranked([len(image) for image in persons]):
                rng = np.random.default_rng([*batch.draw, seed])  # by training step and sequence
                order = shuffled_order(len(persons), rng)
                losses.append(coherence_loss(persons, order, self.settings.margin, **self.options))
        if not losses:
            return 0 * states.images.float().sum()  # a zero that can be differentiated
        return torch.stack(losses).mean()

    def count(self, batch: Batch) -> int:
        """Count the sequences that `forward` takes the mean of."""
        boxes = batch.pictures.features["obj"]
        counts = list(boxes.counts)  # per image
        if self.person_boxes == "persons":
            counts = [sum(flags) for flags in cut(list(boxes.is_person), boxes.counts)]
        return sum(can_be_ranked(sequence) for sequence in cut(counts, batch.pictures.lengths))

    def phases(self) -> list[Phase]:
        """Train first the encoders with this loss alone, and then everything with the stories.

        Shares are of the epochs. With `pretrain_extra`, the first phase comes on top of them.
        """
        share = self.settings.pretrain_share
        if not share:
            return [STORY]
        story_share = 1 if self.settings.pretrain_extra else 1 - share
        return [Phase(self.name, share, frozen=("decoder",)), Phase(STORY.name, story_share)]

    def heatmap(self, states: States) -> Tensor | None:
        """Give one sequence's S, for the report."""
        persons = states.persons_by_image()
        return recurrence(persons, **self.options) if any(map(len, persons)) else None

    def measure(self, states: States, labels: list[set[str]] | None) -> dict[str, float]:
        """Give one sequence's ranking accuracy, and that with the true identities for E."""
        candidates = {"ranking": states.persons_by_image()}
        if labels:
            candidates["ranking_perfect"] = perfect_identities(labels)
        return {
            name: ranking_accuracy(recurrence(persons, **self.options))
            for name, persons in candidates.items()
            if can_be_ranked([len(image) for image in persons])
        }

    @classmethod
    def check_settings(cls, settings: VclSettings, storyteller: Any) -> None:
        """Refuse to take E from a row of several images, whose positions tell their order."""
        context = getattr(storyteller, "context", "image")
        if settings.states == "story" and context != "image":
            raise SettingError(
                "vcl.states",
                f"is story, but with gpt.context: {context} a box's position then gives away the "
                "order of the images, and the loss learns nothing about people.",
                "Set vcl.states: prefixed, or gpt.context: image.",
            )


def can_be_ranked(person_counts: list[int]) -> bool:
    """Say whether a sequence with that many persons in each image has an order to prefer."""
    return len(person_counts) >= MIN_IMAGES and any(person_counts)


def shuffled_order(images: int, rng: np.random.Generator) -> list[int]:
    """Draw an order that is neither the true one nor its reverse, whose C is the same."""
    if images < MIN_IMAGES:
        raise ValueError("fewer than three images have no other order")
    true_order = list(range(images))
    while True:
        order = rng.permutation(images).tolist()
        if order not in (true_order, true_order[::-1]):
            return order


def ranking_accuracy(shown: Tensor) -> float:
    """Give the share of shuffles of S's rows whose C is above the true order's. Chance is 0.5.

    A tie counts half. A sequence of over five images is tried on 200 fixed shuffles.
    """
    images = len(shown)
    if images <= 5:
        orders = list(map(list, permutations(range(images))))[1:-1]  # all but true and reverse
    else:
        rng = np.random.default_rng(0)
        orders = [shuffled_order(images, rng) for _ in range(200)]
    rows = shown.double().cpu()
    true = rows.diff(dim=0).square().sum()  # C squared
    shuffled = rows[torch.tensor(orders)].diff(dim=1).square().sum((1, 2))  # [orders]
    is_tie = (shuffled - true).abs() <= 1e-6 * true
    return float(torch.where(is_tie, 0.5, (shuffled > true).double()).mean())


def perfect_identities(labels: list[set[str]]) -> list[Tensor]:
    """Make E from the labels of each image: a one-hot vector for each character in it."""
    characters = sorted(set().union(*labels))
    one_hot = torch.eye(len(characters))
    return [one_hot[[characters.index(who) for who in sorted(image)]] for image in labels]
