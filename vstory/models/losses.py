"""Losses that are added to a storyteller's cross-entropy, and the states that they see."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from vstory.models.batches import Batch


@dataclass(frozen=True)
class Phase:
    """A part of a training, with its own warm-up and optimiser state."""

    name: str
    share: float = 1  # of the epochs
    frozen: tuple[str, ...] = ()  # names of submodules


STORY = Phase("story")


def with_first_phase(name: str, share: float, on_top: bool = False) -> list[Phase]:
    """A phase with the decoder frozen, and then the stories."""
    first = Phase(name, share, ("decoder",))
    return [first, Phase(STORY.name, 1 if on_top else 1 - share)] if share else [STORY]


@dataclass(frozen=True)
class States:
    """What a model computed while it read a batch's true passages."""

    images: Tensor  # [images, width]: each image as the decoder gets it
    tokens: Tensor  # [tokens, width]: the last hidden state before each token
    logits: Tensor  # [tokens, vocabulary]
    targets: Tensor  # [tokens]
    owners: Tensor  # [tokens]: the image whose passage each token is in
    # For the sequences of `Loss.reads_persons`: the states of their persons, [persons, width],
    # and by a sequence's place in the batch, how many each of its images has.
    persons: Tensor | None = None
    person_counts: dict[int, list[int]] = field(default_factory=dict)

    @cached_property
    def passages(self) -> Tensor:
        """[images, width]: the mean of each passage's `tokens`."""
        tokens = self.tokens.float()
        sums = tokens.new_zeros(len(self.images), tokens.shape[1]).index_add(0, self.owners, tokens)
        return sums / self.owners.bincount(minlength=len(sums)).clamp(min=1)[:, None]


class Loss(nn.Module):
    """Base class of losses. Name a subclass as `module:Class` in a run's `objective`."""

    name = "objective"  # of its column in the loss curves
    weight = 1.0  # by which it is added, for a loss that is to be logged unweighted
    # For `States.persons`: which boxes count as persons, and how GPT-2 reads them.
    person_boxes, person_states = "persons", "alone"

    def __init__(self, settings: Any, width: int) -> None:
        """`width` is that of the states, for layers of the loss's own."""
        super().__init__()
        self.settings = settings

    def forward(self, batch: Batch, states: States) -> Tensor:
        """A scalar."""
        raise NotImplementedError(f"{type(self).__name__} has no forward(batch, states)")

    def phases(self) -> list[Phase]:
        """In a phase that has the loss's name, it is minimised alone."""
        return [STORY]

    def reads_persons(self, counts: list[int]) -> bool:
        """Whether it needs the person states of a sequence with that many in each image."""
        return False

    def count(self, batch: Batch) -> int | None:
        """How many things it is a mean over, if those are not the batch's stories."""
        return None

    def similarities(self, persons: list[Tensor]) -> Tensor | None:
        """For the report: [images, persons] of one sequence, if it compares them."""
        return None

    def measure(
        self, similarities: Iterable[Tensor], labels: Iterable[list[set[str]]]
    ) -> dict[str, float]:
        """Figures to log, from each validation sequence's `similarities` and its labels."""
        return {}
