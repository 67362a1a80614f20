"""Cast-guided decoding: favour the names of those who are shown, and hold back the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vstory.data.appearances import Cast
from vstory.text.names import PERSON


@dataclass(frozen=True)
class Guide:
    """One sequence's guide."""

    cast: Cast
    names: Mapping[int, str]  # the tokens that name someone
    slots: Mapping[str, int] | None  # whom each name means; None if the story is to decide

    @classmethod
    def for_placeholders(cls, cast: Cast, tokens: Mapping[int, str], by_slot: bool) -> "Guide":
        numbers = {name: m[2] for name in tokens.values() if (m := PERSON.fullmatch(name))}
        slots = {name: int(number) for name, number in numbers.items() if number}
        return cls(cast, tokens, slots if by_slot else None)

    def signs(self, story: Sequence[Sequence[int]]) -> dict[int, int]:
        """+1, 0 or -1 for each name's token, as the next of the story's last passage."""
        if len(story) > len(self.cast.boxes):
            return {}
        named = [[self.names[t] for t in passage if t in self.names] for passage in story]
        shown = self.cast.boxes[len(story) - 1]
        slots = self._by_first_mention(named) if self.slots is None else self.slots
        named_here = {slots.get(name) for name in named[-1]}
        has_newcomer = self.slots is None and any(slot not in slots.values() for slot in shown)

        def sign(name: str) -> int:
            if name in ("[male]", "[female]"):  # VIST's could be anyone
                return 1 if len(named[-1]) < len(shown) else -1
            if name not in slots:
                return 1 if has_newcomer else -1
            return int(slots[name] not in named_here) if slots[name] in shown else -1

        return {token: sign(name) for token, name in self.names.items()}

    def _by_first_mention(self, named: list[list[str]]) -> Mapping[str, int | None]:
        """A new name goes to the first of those shown who has none yet."""
        slots: dict[str, int | None] = {}
        for names, shown in zip(named, self.cast.boxes, strict=False):
            for name in names:
                slots.setdefault(name, next((s for s in shown if s not in slots.values()), None))
        return slots


def guided(scores: Tensor, signs: Iterable[Mapping[int, int]], bias: float) -> Tensor:
    """Log-probabilities [rows, vocabulary], once each row's tokens have moved by their signs."""
    moves = torch.zeros(scores.shape)
    for row, by_token in enumerate(signs):
        moves[row, list(by_token)] = torch.tensor(list(by_token.values()), dtype=moves.dtype)
    return (scores + bias * moves.to(scores.device, non_blocking=True)).log_softmax(-1)
