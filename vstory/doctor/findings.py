"""What a check reports."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import indent
from typing import Literal, Self

from vstory.core.errors import InputError


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warning", "failed"]
    topic: str
    text: str
    cure: str = ""

    @classmethod
    def of(cls, topic: str, trial: Callable[[], str], cure: str) -> Self:
        """Run a trial, which says what works. `cure` is for an error that brings none."""
        try:
            return cls("ok", topic, trial())
        except InputError as error:
            return cls("failed", topic, error.problem, error.cure)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".strip().splitlines()[0]
            return cls("failed", topic, reason, cure)

    def __str__(self) -> str:
        line = f"{self.status:8} {self.topic:13} {self.text}"
        return f"{line}\n{indent(self.cure, ' ' * 23)}" if self.cure else line


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
