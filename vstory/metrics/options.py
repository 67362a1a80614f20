"""How to score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vstory.core.errors import InputError, suggest
from vstory.corpus.records import Sequence
from vstory.metrics.ngram.protocols import PROTOCOLS
from vstory.text.chains import Chains

if TYPE_CHECKING:
    from vstory.metrics.base import BaseMetric


@dataclass(frozen=True)
class Options:
    protocol: str
    metrics: Mapping[str, "BaseMetric"]
    normalise: bool = False
    people: str = "all"
    plurals: bool = True
    on_bad_story: str = "fail"
    chains: Chains | None = None
    training: frozenset[str] = frozenset()  # its passages and sentences, for `copied`
    tracks: Mapping[str, Sequence] | None = None  # by id, with tracks in the place of labels
    clean: bool = False

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, tuple(PROTOCOLS))
        require_choice("people", self.people, ("all", "listed"))
        require_choice("on-bad-story", self.on_bad_story, ("fail", "skip"))


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"--{option}: '{value}' is unknown.", suggest(value, choices))
