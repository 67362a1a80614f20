"""Visual storytelling with characters who stay the right people, and scores that compare."""

from importlib import import_module
from typing import Any

_HOMES = {
    "GptStoryteller": "vstory.models.gpt.model",
    "InputError": "vstory.core.errors",
    "Loss": "vstory.models.losses",
    "Phase": "vstory.models.losses",
    "Reader": "vstory.data.reader",
    "Settings": "vstory.core.settings",
    "States": "vstory.models.losses",
    "Storyteller": "vstory.models.storyteller",
    "TokenStoryteller": "vstory.models.storyteller",
    "cast": "vstory.telling.telling",
    "coherence_loss": "vstory.models.gpt.coherence",
    "load": "vstory.telling.telling",
    "open_store": "vstory.features.store",
    "tell": "vstory.telling.telling",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # On first use, since everything imports this package. __init__.pyi has the types.
    if name == "__version__":
        return import_module("importlib.metadata").version("vstory")
    if name not in _HOMES:
        raise AttributeError(f"module 'vstory' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
