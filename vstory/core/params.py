"""Reading params.yaml, one section at a time."""

import json
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from vstory.core import paths
from vstory.core.errors import InputError, SettingError, suggest
from vstory.core.reading import read_text

T = TypeVar("T")


def parse_yaml(path: Path, yaml: YAML | None = None) -> dict[str, Any]:
    """Read a mapping as YAML 1.2: `dvc exp run -S` writes 1e-05, which YAML 1.1 reads as text."""
    try:
        document = (yaml or YAML(typ="safe", pure=True)).load(read_text(path))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML "
            f"({getattr(error, 'problem', error)}).",
            "Mend that line.",
        ) from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: holds no settings.", f"Restore it with `git checkout {path}`.")
    return document


class Params:
    """The settings of a project. A section that is left out, or left empty, has its defaults."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = {name: value for name, value in document.items() if value is not None}

    @classmethod
    def load(cls, path: Path) -> "Params":
        return cls(parse_yaml(path))

    def read(self, key: str, kind: type[T]) -> T:
        """The value at a dotted key, validated as `kind`."""
        value: Any = merged({"corpus": {"dir": paths.SAMPLE.as_posix()}}, self.document)
        for part in key.split("."):
            value = value.get(part, {}) if isinstance(value, dict) else value
        return validated(value, kind, key)


def validated(value: Any, kind: type[T], key: str) -> T:
    """`value` as a `kind`, or an error that names it by its dotted `key`."""
    try:
        return TypeAdapter(kind).validate_json(json.dumps(value, default=str), strict=True)
    except ValidationError as error:
        raise _explain(error, key, kind) from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, at every depth."""
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _explain(error: ValidationError, key: str, kind: Any) -> InputError:
    # A misspelt key is also a missing one; the misspelling is the news.
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"]]
    setting = ".".join([key, *path])
    if first["type"] == "extra_forbidden":
        return SettingError(setting, "unknown key.", suggest(path[-1], _keys(kind, path[:-1])))
    if first["type"] == "missing":
        return SettingError(setting, "is missing.", "Add it; docs/settings.md lists every key.")
    cure = "Correct it; docs/settings.md lists every key."
    if first["type"] == "value_error":
        return SettingError(setting, f"{first['ctx']['error']}.", cure)
    demand = first["msg"].replace("Input should", "it should")
    return SettingError(setting, f"is {json.dumps(first['input'])}, but {demand}.", cure)


def _keys(kind: Any, path: list[str]) -> list[str]:
    for part in path:
        field = getattr(kind, "model_fields", {}).get(part)
        kind = field.annotation if field else (None, *get_args(kind))[-1]
    return list(getattr(kind, "model_fields", ()))
