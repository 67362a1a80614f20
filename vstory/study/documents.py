"""Opening a study's two stored formats, the key and the ratings."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from vstory.core.errors import InputError
from vstory.core.reading import parse_json, read_text

VERSION = 2  # it only adds fields to version 1, and each has a default

Role = Literal["key", "ratings"]
Model = TypeVar("Model", bound=BaseModel)

CURES: dict[Role, str] = {
    "key": "Restore the key that `vstory study new` wrote beside the page.",
    "ratings": "Ask the rater to open the page and save again: their browser keeps the ratings.",
}
_MAIN_FIELD: dict[Role, str] = {"key": "items", "ratings": "ratings"}


def read_document(path: Path, role: Role, model: type[Model]) -> Model:
    document = _parse(path, role)
    if not isinstance(document, dict) or _MAIN_FIELD[role] not in document:
        raise InputError(
            f"{path}: holds no study's {role}.",
            "Give the key first, and then the files that the raters saved from the page.",
        )
    version = document.get("version")
    if not isinstance(version, int | float):
        raise InputError(f'{path}: has no number under "version".', CURES[role])
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"{path}: has format version {version!r}, but this vstory reads 1 to {VERSION}.",
            "Upgrade vstory.",
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f", at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        message = fault["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{path}{place}: {message[0].lower()}{message[1:]}.", CURES[role]
        ) from None


def _parse(path: Path, role: Role) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
            raise InputError(f"{path}: {twice[0]!r} stands twice in one object.", CURES[role])
        return dict(pairs)

    text = read_text(path)
    if text.lstrip().startswith("<"):
        raise InputError(
            f"{path}: is a web page, not a study's {role}.",
            CURES[role] if role == "key" else "Ask the rater to use the page's own Save button.",
        )
    try:
        return parse_json(text, path, object_pairs_hook=without_repeats)
    except InputError as error:
        raise InputError(error.problem, CURES[role]) from None
