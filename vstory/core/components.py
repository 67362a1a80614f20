"""Importing a component that a setting names as `module:Class`."""

import importlib
import sys
from pathlib import Path
from typing import Any, TypeVar

from vstory.core.errors import InputError

T = TypeVar("T")


def import_name(name: str, setting: str) -> Any:
    """Import `module:attribute`. Modules in the current folder are found too."""
    module, _, attribute = name.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # last, so that a stray file there hides no installed package
    try:
        return getattr(importlib.import_module(module), attribute)
    except SyntaxError as error:
        place = f"{error.filename}, line {error.lineno}"
        raise InputError(f"{place}: {error.msg}.", "Mend that line.") from None
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{setting}: {name} can't be imported ({error}).",
            "Write it as module:Name, and run from the folder that holds the module.",
        ) from None


def load_class(name: str, base: type[T], setting: str) -> type[T]:
    """Import `module:Class`, a subclass of `base`. `setting` says where the user named it."""
    found = import_name(name, setting)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{setting}: {name} is no {base.__name__}.", f"Derive it from {base.__name__}."
        )
    return found
