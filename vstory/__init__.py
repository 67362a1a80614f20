"""Visual storytelling with characters who stay the right people, and scores that compare."""

from importlib import import_module
from typing import Any

__all__ = ["InputError", "cast", "tell"]

_HOMES = {
    "InputError": "vstory.core.errors",
    "cast": "vstory.inference.casting",
    "tell": "vstory.inference.telling",
}


def __getattr__(name: str) -> Any:
    # On first use, since everything imports this package. __init__.pyi has the types.
    if name not in _HOMES:
        raise AttributeError(f"module 'vstory' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
