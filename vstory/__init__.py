"""Visual storytelling with characters who stay the right people, and scores that compare."""

from importlib import import_module
from typing import Any

_HOMES = {
    "GptStoryteller": "vstory.models.gpt.model",
    "InputError": "vstory.core.errors",
    "Loss": "vstory.models.losses",
    "Reader": "vstory.corpus.reader",
    "Settings": "vstory.core.settings",
    "States": "vstory.models.losses",
    "Storyteller": "vstory.models.storyteller",
    "TokenStoryteller": "vstory.models.storyteller",
    "cast": "vstory.inference.casting",
    "load": "vstory.inference.telling",
    "tell": "vstory.inference.telling",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # On first use, since everything imports this package. __init__.pyi has the types.
    if name not in _HOMES:
        raise AttributeError(f"module 'vstory' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
