"""Sending a model to another machine by name."""

from typing import Any, Self


class Reloaded:
    """Pickles as the arguments that it was made with: a cluster's worker loads its own weights."""

    _made_with: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Self:
        instance = super().__new__(cls)
        instance._made_with = arguments
        return instance

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), self._made_with
