"""Reading params.yaml, one section at a time."""

import json
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from vstory.core.errors import InputError, suggest
from vstory.core.reading import read_text
from vstory.core.settings import ComputeSettings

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
        self._document = document

    @classmethod
    def load(cls, path: Path) -> "Params":
        return cls(parse_yaml(path, YAML(typ="safe", pure=True)))

    def sections(self) -> list[str]:
        return [str(name) for name in self._document]

    def compute(self) -> ComputeSettings:
        """The one section that may be left out."""
        is_given = "compute" in self._document
        return self.read("compute", ComputeSettings) if is_given else ComputeSettings()

    def read(self, key: str, kind: type[T]) -> T:
        """The value at a dotted key, as dvc.yaml declares it, validated as `kind`."""
        value: Any = self._document
        for part in key.split("."):
            if not isinstance(value, dict) or part not in value:
                raise InputError(
                    f"params.yaml: has no {key}.", "Add it, or restore it with `vstory use PRESET`."
                )
            value = value[part]
        try:
            return TypeAdapter(kind).validate_json(json.dumps(value, default=str), strict=True)
        except ValidationError as error:
            raise _explain(error, key, kind) from None


def _explain(error: ValidationError, key: str, kind: Any) -> InputError:
    # A misspelt key is also a missing one; the misspelling is the news.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"]]
    place = f"params.yaml, {'.'.join([key, *path])}"
    if first["type"] == "extra_forbidden":
        return InputError(f"{place}: unknown key.", suggest(path[-1], _keys(kind, path[:-1])))
    if first["type"] == "missing":
        return InputError(f"{place}: is missing.", "Add it; docs/settings.md lists every key.")
    cure = "Correct it; docs/settings.md lists every key."
    if first["type"] == "value_error":
        return InputError(f"{place}: {first['ctx']['error']}.", cure)
    demand = first["msg"].replace("Input should", "it should")
    return InputError(f"{place}: is {json.dumps(first['input'])}, but {demand}.", cure)


def _keys(kind: Any, path: list[str]) -> list[str]:
    for part in path:
        kind = get_args(kind)[1] if get_origin(kind) is dict else kind.model_fields[part].annotation
    return list(kind.model_fields) if issubclass(kind, BaseModel) else []
