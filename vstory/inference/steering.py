"""The options of `tell` that say how a story is to be written, and by which server."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError, SettingError
from vstory.core.params import validated
from vstory.core.reading import read_text
from vstory.models.vlm.settings import VlmSettings


@dataclass(frozen=True)
class Steering:
    """Each field is a key of the `vlm` settings, and None leaves that key as it is."""

    style: str | None = None
    words: int | None = None
    language: str | None = None
    seed: int | None = None
    template: str | None = None
    endpoint: str | None = None

    def __post_init__(self) -> None:
        try:
            validated(self.changes(), VlmSettings, "vlm")
        except SettingError as error:
            option = error.setting.partition(".")[2] or "template"
            raise InputError(f"--{option}: {error.fault}", "Correct it, or leave it out.") from None

    def changes(self) -> dict[str, Any]:
        given = {key: value for key, value in asdict(self).items() if value is not None}
        return given | ({"lead": None} if given.keys() & {"language", "endpoint"} else {})


def read_template(path: Path) -> str:
    return "\n".join(read_text(path.expanduser()).splitlines())
