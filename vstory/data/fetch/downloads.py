"""Getting all the images of a data set, so that a later run resumes."""

import json
import logging
import math
import random
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from vstory.core.errors import InputError, counted
from vstory.core.files import atomic, write_json
from vstory.core.images import BadImageError, measure
from vstory.core.limits import MAX_MEGAPIXELS
from vstory.core.reading import read_json
from vstory.data.fetch.client import (
    BusyError,
    Client,
    DeadLinkError,
    FailedError,
    HostDownError,
    On429,
    RefusedError,
)
from vstory.data.folder import DEAD_LINKS
from vstory.data.formats import reader_class
from vstory.data.listing import FolderIndex, Listing

log = logging.getLogger(__name__)

_LEDGER = ".fetched.jsonl"
_VERSION = 1  # of the ledger, and of the list of dead links
_RESERVE = 50_000_000  # bytes of the disk, for the list of dead links and for other programs
_SECONDS_BETWEEN_SAVES = 30
_FEW_REFUSALS = 30  # as many as one private album or scene may have

Status = Literal["kept", "downloaded", "dead", "failed", "untried"]


@dataclass(frozen=True)
class Wanted:
    """An image that a data set names."""

    name: str  # what the data set calls it
    path: str | None  # where the reader finds or will find it; None if no name is safe
    urls: tuple[str, ...]  # the best first; a later one stands in for a dead one
    on_disk: bool
    convert: Callable[[bytes], bytes] = bytes  # from the download to the file


@dataclass(frozen=True)
class Loss:
    """A link that gave no image."""

    url: str | None
    reason: str
    dead: bool  # or else it failed, and may work later


@dataclass(frozen=True)
class Outcome:
    wanted: Wanted
    status: Status
    losses: list[Loss] = field(default_factory=list)
    body: bytes = b""


@dataclass
class Tally:
    statuses: Counter[Status] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # of the dead and the failed
    replaced: int = 0  # damaged files
    substituted: int = 0  # images whose best link gave none

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        if outcome.status == "downloaded":
            self.replaced += outcome.wanted.on_disk
            self.substituted += bool(outcome.losses)
        elif outcome.losses:
            self.reasons[outcome.losses[-1].reason] += 1


def download_images(
    root: Path, images: list[Wanted], client: Client, retry_dead: bool = False
) -> Tally:
    """Workers only read and ask. This thread alone writes, so that a stop leaves no stray file."""
    with locked_folder(root):
        journal = _Journal(root)
        pending, tally = journal.pending(images), Tally()
        tally.statuses["kept"] = len(images) - len(pending)
        known = {} if retry_dead else dict(journal.losses)
        for image in random.sample(images, len(images)):  # each host's last link counts
            if image.on_disk and image.urls and image.name not in journal.losses:
                client.note_working(image.urls[0])
        room = threading.Semaphore(2 * client.limits.workers)  # for downloads not yet written

        def work(image: Wanted) -> Outcome:
            room.acquire()
            return _attempt(image, root, client, known.get(image.name, []))

        # Unlike concurrent.futures, this pool doesn't make Ctrl-C wait for a stalled request.
        pool = ThreadPool(client.limits.workers)
        progress = tqdm(
            desc="fetch", total=len(images), initial=tally.statuses["kept"], mininterval=1
        )
        try:
            with pool, progress, logging_redirect_tqdm([logging.getLogger("vstory")]):
                for is_last_pass in (False, True):
                    outcomes, pending = pool.imap_unordered(work, pending), []
                    for outcome in outcomes:
                        room.release()
                        journal.record(outcome)
                        # A refusal is judged again once another link has shown how the host is.
                        is_unjudged = any(loss.url in client.unjudged for loss in outcome.losses)
                        if outcome.status == "failed" and is_unjudged and not is_last_pass:
                            pending.append(outcome.wanted)
                            continue
                        tally.add(outcome)
                        dead, failed = tally.statuses["dead"], tally.statuses["failed"]
                        progress.set_postfix_str(f"{dead} dead, {failed} failed", refresh=False)
                        progress.update()
        finally:
            _doubt_refusals(client.refused, journal.losses, tally)
            journal.save_losses()
    return tally


def _doubt_refusals(refused: set[str], losses: dict[str, list[Loss]], tally: Tally) -> None:
    """If most images are refused, they count as failed. A cache may serve what it served before."""
    dead = [name for name, tries in losses.items() if all(loss.dead for loss in tries)]
    doubted = [name for name in dead if any(loss.url in refused for loss in losses[name])]
    if len(doubted) > max(_FEW_REFUSALS, tally.statuses["kept"] + tally.statuses["downloaded"]):
        for name in doubted:
            losses[name] = [replace(loss, dead=False) for loss in losses[name]]
        tally.statuses.update({"dead": -len(doubted), "failed": len(doubted)})


def _attempt(wanted: Wanted, root: Path, client: Client, known: list[Loss]) -> Outcome:
    """Get one image: from the disk if it is whole there, or else from its first live link."""
    if wanted.path is None:
        return Outcome(wanted, "dead", [Loss(None, "has no safe file name", dead=True)])
    if wanted.on_disk:
        with suppress(BadImageError, FileNotFoundError):
            measure((root / wanted.path).read_bytes(), max_megapixels=math.inf)
            return Outcome(wanted, "kept")
    known_dead, losses = {loss.url: loss for loss in known if loss.dead}, []
    for url in wanted.urls:
        if url in known_dead:
            losses.append(known_dead[url])
            continue
        on_429: On429 = "move on" if url != wanted.urls[-1] else "wait"
        # Flickr refuses originals with 429, also those of a photo that was deleted.
        if on_429 == "wait" and len(losses) > 1 and all(loss.dead for loss in losses):
            on_429 = "count as dead"
        try:
            body = client.download(url, _require_image, on_429)
            return Outcome(wanted, "downloaded", losses, wanted.convert(body))
        except (BusyError, DeadLinkError) as error:
            losses.append(Loss(url, str(error), dead=isinstance(error, DeadLinkError)))
        except FailedError as error:  # any other passing fault is no reason for a worse link
            return Outcome(wanted, "failed", [*losses, Loss(url, str(error), dead=False)])
        except HostDownError:
            return Outcome(wanted, "untried")
    if not all(loss.dead for loss in losses):
        return Outcome(wanted, "failed", sorted(losses, key=lambda loss: not loss.dead))
    return Outcome(wanted, "dead", losses or [Loss(None, "has no link", dead=True)])


def _require_image(body: bytes, length_announced: bool) -> None:
    try:
        measure(body, MAX_MEGAPIXELS)
    except BadImageError as error:
        is_whole = length_announced or body.lstrip().startswith(b"<")
        raise (RefusedError if is_whole else FailedError)(str(error)) from None


class _Journal:
    """What earlier runs learnt: the files that proved whole, and the links that gave no image."""

    def __init__(self, root: Path) -> None:
        self.root, self._saved = root, time.monotonic()
        self.losses = _read_losses(root / DEAD_LINKS)  # by image, in the order of their last try
        self._stored = list(self.losses.items()) if (root / DEAD_LINKS).exists() else None
        self._sizes: dict[str, int] = {}
        with (root / _LEDGER).open("ab+") as ledger:
            ledger.seek(0)
            line = b"\n"
            for line in ledger:
                # A torn line, or one of another version, only means that its image is opened again.
                with suppress(ValueError, KeyError, TypeError):
                    if (entry := json.loads(line))["version"] == _VERSION:
                        self._sizes[entry["path"]] = entry["size"]
            if not line.endswith(b"\n"):
                ledger.write(b"\n")

    def pending(self, images: list[Wanted]) -> list[Wanted]:
        """The images not known to be whole. What failed goes last, so that it blocks no other."""
        images = [image for image in images if not (image.on_disk and self._is_whole(image.path))]
        names = {image.name for image in images}
        self.losses = {name: losses for name, losses in self.losses.items() if name in names}
        rank = {name: number for number, name in enumerate(self.losses)}
        return sorted(images, key=lambda image: rank.get(image.name, -1))

    def _is_whole(self, path: str | None) -> bool:
        file = self.root / (path or "")
        return file.is_file() and file.stat().st_size == self._sizes.get(path or "")

    def record(self, outcome: Outcome) -> None:
        """Write a downloaded image, and note how the attempt went."""
        name, path = outcome.wanted.name, outcome.wanted.path
        if outcome.status in ("dead", "failed"):
            if outcome.status == "failed":
                self.losses.pop(name, None)
            self.losses[name] = outcome.losses
        elif path and outcome.status != "untried":
            if outcome.status == "downloaded":
                save(self.root / path, outcome.body)
            entry = {"version": _VERSION, "path": path, "size": (self.root / path).stat().st_size}
            with (self.root / _LEDGER).open("a") as ledger:
                ledger.write(json.dumps(entry) + "\n")
            self.losses.pop(name, None)
        if time.monotonic() > self._saved + _SECONDS_BETWEEN_SAVES:
            self.save_losses()

    def save_losses(self) -> None:
        if (losses := list(self.losses.items())) != self._stored:
            links = [{"image": name, **asdict(loss)} for name, tries in losses for loss in tries]
            write_json(self.root / DEAD_LINKS, {"version": _VERSION, "links": links})
        self._stored, self._saved = losses, time.monotonic()


def _read_losses(path: Path) -> dict[str, list[Loss]]:
    losses: dict[str, list[Loss]] = {}
    if not path.exists():
        return losses
    fault = "is no list of dead links"
    with suppress(InputError, KeyError, TypeError):
        document = read_json(path)
        if document["version"] == _VERSION:
            for link in document["links"]:
                loss = Loss(link["url"], str(link["reason"]), bool(link["dead"]))
                losses.setdefault(link["image"], []).append(loss)
            return losses
        fault = f"has format version {document['version']!r}, but this vstory reads {_VERSION}"
    raise InputError(f"{path}: {fault}.", "Remove it; its links are then tried again.")


@contextmanager
def locked_folder(root: Path) -> Iterator[None]:
    """Keep a second download out of the folder."""
    try:
        lock = FileLock(root / ".fetch.lock").acquire(blocking=False)
    except Timeout:
        problem = f"{root}: another `vstory fetch` is downloading into this folder."
        raise InputError(problem, "Wait for it, or stop it.") from None
    with lock:
        yield


def save(target: Path, body: bytes) -> None:
    """Write a download, unless that would fill the disk."""
    with atomic(target) as scratch:
        if (free := shutil.disk_usage(target.parent).free) < len(body) + _RESERVE:
            raise InputError(
                f"{target}: the disk has only {free / 1e6:.0f} MB free.",
                "Free some space, then run the command again. It resumes.",
            )
        scratch.write_bytes(body)


def image_path(*names: str) -> str | None:
    """A path from a data set's own words, unless one could leave the folder or be overlooked."""
    plain = r"(?!__MACOSX)\w[\w .+()-]*"
    if all(re.fullmatch(plain, name) and len(name.encode()) <= 200 for name in names):
        return "/".join(["images", *names]) + ".jpg"
    return None


def require_no_other(index: FolderIndex, wanted: str) -> None:
    """Refuse a folder that holds VWP or VIST, unless that is the `wanted` data set."""
    for name in ("vwp", "vist"):
        if name != wanted and reader_class(name)(index).sources():
            raise InputError(f"{index.root}: holds {name.upper()}.", "Give another folder.")


def warn_of_bad_stories(listing: Listing) -> None:
    if faults := [problem for problem in listing.problems if problem.kind == "story"]:
        count = counted(len(faults), "story has a problem", "stories have problems")
        log.warning("warning: %s, which `vstory check` lists. The first: %s", count, faults[0])
