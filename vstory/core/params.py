"""Reading params.yaml, one section at a time."""

import json
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from vstory.core.errors import InputError, SettingError, suggest
from vstory.core.reading import read_text

T = TypeVar("T")


def parse_yaml(path: Path, yaml: YAML) -> dict[str, Any]:
    """As YAML 1.2: `dvc exp run -S` writes 1e-05, which YAML 1.1 reads as text."""
    try:
        document = yaml.load(read_text(path))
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
    def __init__(self, document: dict[str, Any]) -> None:
        self._document: dict[str, Any]
        self._document = {"features": {}, "compute": {}, "lora": {}} | document  # all optional
        if "swin" in document:  # the released name of `encoder`
            if document.get("encoder"):
                raise SettingError("swin", "is another name for encoder.", "Keep one of the two.")
            self._document["encoder"] = self._document.pop("swin")

    @classmethod
    def load(cls, path: Path) -> "Params":
        return cls(parse_yaml(path, YAML(typ="safe", pure=True)))

    def sections(self) -> list[str]:
        return [str(name) for name in self._document]

    def read(self, key: str, kind: type[T]) -> T:
        """The value at a dotted key, validated as `kind`."""
        value: Any = self._document
        for part in key.split("."):
            if not isinstance(value, dict) or part not in value:
                raise InputError(
                    f"params.yaml: has no {key}.", "Add it, or restore it with `vstory use PRESET`."
                )
            value = value[part]
        return validated(value, kind, key)


def validated(value: Any, kind: type[T], key: str) -> T:
    """`value` as a `kind`, or an error that names it by its dotted `key`."""
    try:
        return TypeAdapter(kind).validate_json(json.dumps(value, default=str), strict=True)
    except ValidationError as error:
        raise _explain(error, key, kind) from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _explain(error: ValidationError, key: str, kind: Any) -> InputError:
    # A misspelt key is also a missing one; the misspelling is the news.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"]]
    place = ".".join([key, *path])
    if first["type"] == "extra_forbidden":
        return SettingError(place, "unknown key.", suggest(path[-1], _keys(kind, path[:-1])))
    if first["type"] == "missing":
        return SettingError(place, "is missing.", "Add it; docs/settings.md lists every key.")
    cure = "Correct it; docs/settings.md lists every key."
    if first["type"] == "value_error":
        return SettingError(place, f"{first['ctx']['error']}.", cure)
    demand = first["msg"].replace("Input should", "it should")
    return SettingError(place, f"is {json.dumps(first['input'])}, but {demand}.", cure)


def _keys(kind: Any, path: list[str]) -> list[str]:
    for part in path:
        field = getattr(kind, "model_fields", {}).get(part)
        kind = field.annotation if field else (None, *get_args(kind))[-1]
    return list(getattr(kind, "model_fields", ()))
