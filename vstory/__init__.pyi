from vstory.core.errors import InputError
from vstory.inference.casting import cast
from vstory.inference.telling import tell

__all__ = ["InputError", "cast", "tell"]
