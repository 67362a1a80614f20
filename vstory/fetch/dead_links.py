"""The list of the links that gave no image."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from vstory.core.errors import InputError
from vstory.core.files import write_json
from vstory.core.reading import read_json

FILE = "dead-links.json"
_VERSION = 1


@dataclass(frozen=True)
class Loss:
    url: str | None
    reason: str
    dead: bool  # or else it failed, and may work later


class DeadLinks:
    """By image, in the order in which they were last tried."""

    def __init__(self, root: Path, names: Collection[str]) -> None:
        self.path = root / FILE
        stored = _read(self.path) if self.path.exists() else {}
        self.losses = {name: losses for name, losses in stored.items() if name in names}
        self._changed = not self.path.exists() or len(stored) != len(self.losses)

    def record(self, name: str, losses: list[Loss]) -> None:
        """No losses: the image is there."""
        before = self.losses.get(name, [])
        if losses != before or not all(loss.dead for loss in losses):
            self._changed = True
            self.losses.pop(name, None)
            if losses:
                self.losses[name] = losses

    def save(self) -> None:
        if not self._changed:
            return
        links = [
            {"image": name, "url": loss.url, "reason": loss.reason, "dead": loss.dead}
            for name, losses in self.losses.items()
            for loss in losses
        ]
        write_json(self.path, {"version": _VERSION, "links": links})
        self._changed = False


def _read(path: Path) -> dict[str, list[Loss]]:
    losses: dict[str, list[Loss]] = {}
    try:
        document = read_json(path)
        version = document["version"]
        for link in document["links"] if version == _VERSION else ():
            loss = Loss(link["url"], str(link["reason"]), bool(link["dead"]))
            losses.setdefault(link["image"], []).append(loss)
    except (InputError, KeyError, TypeError):
        raise InputError(
            f"{path}: is no list of dead links.", "Remove it; its links are then tried again."
        ) from None
    if version != _VERSION:
        raise InputError(
            f"{path}: has format version {version!r}, but this vstory reads version {_VERSION}.",
            "Upgrade vstory, or remove the file; its links are then tried again.",
        )
    return losses
