"""Losses that are added to a storyteller's cross-entropy, and the states that they see."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from torch import Tensor, nn

from vstory.core.errors import InputError
from vstory.models.batches import Batch, indices


@dataclass(frozen=True)
class Phase:
    """A part of a training, with its own warm-up and optimiser state."""

    name: str
    share: float = 1  # of the epochs
    frozen: tuple[str, ...] = ()  # names of submodules


STORY = Phase("story")


@dataclass(frozen=True)
class States:
    """What a model computed while it read a batch's true passages."""

    images: Tensor  # [images, width]: each image as the decoder gets it
    tokens: Tensor  # [tokens, width]: the last hidden state before each token
    logits: Tensor  # [tokens, classes]
    targets: Tensor  # [tokens]: each token's class
    owners: Tensor  # [tokens]: the image whose passage each token is in
    persons: Tensor | None = None  # [persons, width]: the state at each person's box
    person_images: Tensor | None = None  # [persons]: the image that each is in
    token_ids: Tensor | None = None  # [tokens]: as `targets`, unless a softmax is sampled
    # For a loss that `needs_tracks`: a character's id within its sequence, or -1.
    person_ids: Tensor | None = None  # [persons]: who each is
    mention_ids: Tensor | None = None  # [tokens]: whom each token mentions

    def __post_init__(self) -> None:
        if self.token_ids is None:
            object.__setattr__(self, "token_ids", self.targets)

    @cached_property
    def passages(self) -> Tensor:
        """The mean of each passage's `tokens`: [images, width]."""
        tokens = self.tokens.float()
        sums = tokens.new_zeros(len(self.images), tokens.shape[1]).index_add(0, self.owners, tokens)
        return sums / self.owners.bincount(minlength=len(sums)).clamp(min=1)[:, None]

    def persons_by_image(self) -> list[Tensor]:
        """Split `persons` into a tensor [persons, width] for each image."""
        if self.persons is None or self.person_images is None:
            raise InputError(
                "the loss compares persons, but the storyteller's states have none.",
                "Give the run the store obj, and in a storyteller of your own let `states` fill in "
                "`persons` and `person_images` (docs/extending.md).",
            )
        rows: list[list[int]] = [[] for _ in range(len(self.images))]
        for row, image in enumerate(self.person_images.tolist()):
            rows[image].append(row)
        order = indices([row for image in rows for row in image], self.persons.device)
        return list(self.persons[order].split([len(image) for image in rows]))


class Loss(nn.Module):
    """Base class of losses. Name a subclass as `module:Class` in a run's `objective`."""

    name = "objective"  # of its column in the loss curves
    weight = 1.0  # by which it is added. It is logged without it
    required_stores: ClassVar[tuple[str, ...]] = ()
    needs_tracks = False  # if so, the states have character ids. The model is not given them
    reads_text = True  # if not, a phase in which it is minimised alone skips the passages
    person_boxes = "persons"  # which boxes `States.persons` has: persons, or all
    person_states = "alone"  # how the decoder reads them: alone, prefixed, or in the story

    def __init__(self, settings: Any, width: int) -> None:
        """`width` is that of the states, for layers of the loss's own."""
        super().__init__()
        self.settings = settings

    @classmethod
    def check_settings(cls, settings: Any, storyteller: Any) -> None:
        """Raise an InputError if its settings can't work with the storyteller's settings."""

    def forward(self, batch: Batch, states: States) -> Tensor:
        """Compute the loss, as a scalar."""
        raise NotImplementedError(f"{type(self).__name__} has no forward(batch, states)")

    def phases(self) -> list[Phase]:
        """List the training's phases. In one that has the loss's name, it is minimised alone."""
        return [STORY]

    def count(self, batch: Batch) -> int | None:
        """Count the things that it is a mean over, if those are not the batch's stories."""
        return None

    def measure(self, states: States, shown: list[set[str]] | None) -> dict[str, float]:
        """Give figures for one validation sequence, read without text. Their means are logged.

        `shown` has the labelled characters of each image, where the data set has labels.
        """
        return {}

    def heatmap(self, states: States) -> Tensor | None:
        """Give a matrix [images, persons] for one sequence, which the report draws."""
        return None
