"""Getting one image: from the disk if it is whole there, or else from its first live link."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vstory.core.images import BadImageError, measure
from vstory.core.limits import MAX_MEGAPIXELS
from vstory.fetch.client import BusyError, Client, DeadLinkError, FailedError, HostDownError, On429
from vstory.fetch.dead_links import Loss
from vstory.fetch.wanted import Wanted

Status = Literal["kept", "downloaded", "dead", "failed", "untried"]


@dataclass(frozen=True)
class Outcome:
    wanted: Wanted
    status: Status
    body: bytes = b""
    losses: list[Loss] = field(default_factory=list)


def attempt(wanted: Wanted, root: Path, client: Client, known: list[Loss]) -> Outcome:
    """Links that are `known` to be dead are not asked for. Nothing is written."""
    if wanted.path is None:
        return Outcome(wanted, "dead", losses=[Loss(None, "has no safe file name", dead=True)])
    if wanted.on_disk and _is_whole(root / wanted.path):
        return Outcome(wanted, "kept")
    losses: list[Loss] = []
    for url in wanted.urls:
        if old := next((loss for loss in known if loss.dead and loss.url == url), None):
            losses.append(old)
            continue
        on_429: On429 = "move on" if url != wanted.urls[-1] else "wait"
        # Flickr refuses originals with 429, also those of a photo that was deleted.
        if on_429 == "wait" and len(losses) > 1 and all(loss.dead for loss in losses):
            on_429 = "count as dead"
        try:
            body = client.download(url, _require_image, on_429)
            return Outcome(wanted, "downloaded", body, losses)
        except BusyError as error:
            losses.append(Loss(url, str(error), dead=False))
        except DeadLinkError as error:
            losses.append(Loss(url, str(error), dead=True))
        except FailedError as error:  # any other passing fault is no reason for a worse link
            return Outcome(wanted, "failed", losses=[*losses, Loss(url, str(error), dead=False)])
        except HostDownError:
            return Outcome(wanted, "untried")
    if not all(loss.dead for loss in losses):
        return Outcome(wanted, "failed", losses=sorted(losses, key=lambda loss: not loss.dead))
    return Outcome(wanted, "dead", losses=losses or [Loss(None, "has no link", dead=True)])


def _is_whole(file: Path) -> bool:
    try:
        measure(file.read_bytes(), max_megapixels=math.inf)
    except (BadImageError, FileNotFoundError):
        return False
    return True


def _require_image(body: bytes, length_announced: bool) -> None:
    try:
        measure(body, MAX_MEGAPIXELS)
    except BadImageError as error:
        if length_announced or body.lstrip().startswith(b"<"):
            raise DeadLinkError(str(error)) from None
        raise FailedError(str(error)) from None
