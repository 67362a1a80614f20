"""Components: classes that a setting names as `module:Class`, and that own their `Settings`."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any, TypeVar

from vstory.core.errors import InputError
from vstory.core.settings import Settings

T = TypeVar("T")


def is_component(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", name) is not None


def find_modules_here() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # last, so that a stray file there hides no installed package


def import_name(name: str, setting: str) -> Any:
    """Import `module:attribute`. Modules in the current folder are found too."""
    module, _, attribute = name.partition(":")
    find_modules_here()
    try:
        return getattr(importlib.import_module(module), attribute)
    except SyntaxError as error:
        problem = f"{error.filename}, line {error.lineno}: {error.msg}."
        raise InputError(problem, "Mend that line.") from None
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{setting}: {name} can't be imported ({error}).",
            "Write it as module:Name, and run from the folder that holds the module.",
        ) from None


def load_class(name: str, base: type[T], setting: str) -> type[T]:
    """Import `module:Class`, a subclass of `base`. `setting` says where the user named it."""
    component = import_name(name, setting)
    if not (isinstance(component, type) and issubclass(component, base)):
        raise InputError(
            f"{setting}: {name} is no {base.__name__}.", f"Derive it from {base.__name__}."
        )
    return component


def settings_class(component: type) -> type[Settings]:
    """Join the `Settings` of a component and of its base classes, so that each keeps its keys."""
    declared = (vars(base).get("Settings") for base in component.__mro__)
    kinds: list[Any] = [kind for kind in declared if isinstance(kind, type)]
    if not all(issubclass(kind, Settings) for kind in kinds):
        problem = f"{component.__name__}.Settings: has no base class that vstory can read."
        raise InputError(problem, "Write `class Settings(vstory.Settings)`.")
    bases = [k for k in dict.fromkeys(kinds) if not any(k in other.__mro__[1:] for other in kinds)]
    keys = [key for kind in bases for key in kind.model_fields]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(
            f"{component.__name__}.Settings: its base class has a setting '{twice[0]}' too.",
            "Give yours another name.",
        )
    if len(bases) > 1:
        return type("Settings", tuple(bases), {})
    return bases[0] if bases else Settings
