"""Getting all the images of a data set, and keeping count."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from vstory.fetch.attempt import Outcome, Status, attempt
from vstory.fetch.client import Client
from vstory.fetch.dead_links import DeadLinks
from vstory.fetch.ledger import Ledger, open_ledger
from vstory.fetch.saving import save
from vstory.fetch.wanted import Wanted

_SECONDS_BETWEEN_SAVES = 30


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
    with open_ledger(root) as ledger:
        dead_links = DeadLinks(root, {image.name for image in images})
        known = {} if retry_dead else dict(dead_links.losses)
        pending = _pending(images, ledger, dead_links)
        tally = Tally(Counter({"kept": len(images) - len(pending)}))
        room = threading.Semaphore(2 * client.limits.workers)  # for downloads not yet written

        def work(image: Wanted) -> Outcome:
            room.acquire()
            return attempt(image, root, client, known.get(image.name, []))

        # Unlike concurrent.futures, this pool doesn't make Ctrl-C wait for a stalled request.
        pool = ThreadPool(client.limits.workers)
        progress = tqdm(
            desc="fetch", total=len(images), initial=tally.statuses["kept"], mininterval=1
        )
        saved = time.monotonic()
        try:
            with pool, progress, logging_redirect_tqdm([logging.getLogger("vstory")]):
                for outcome in pool.imap_unordered(work, pending):
                    room.release()
                    _keep(outcome, root, ledger, dead_links)
                    tally.add(outcome)
                    dead, failed = tally.statuses["dead"], tally.statuses["failed"]
                    progress.set_postfix_str(f"{dead} dead, {failed} failed", refresh=False)
                    progress.update()
                    if time.monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                        dead_links.save()
                        saved = time.monotonic()
        finally:
            dead_links.save()
    return tally


def _pending(images: list[Wanted], ledger: Ledger, dead_links: DeadLinks) -> list[Wanted]:
    pending = []
    for image in images:
        if image.path and image.on_disk and ledger.vouches_for(image.path):
            dead_links.record(image.name, [])
        else:
            pending.append(image)
    # What failed last goes last, or a few bad links would have every run give up on their host.
    rank = {name: number for number, name in enumerate(dead_links.losses)}
    return sorted(pending, key=lambda image: rank.get(image.name, -1))


def _keep(outcome: Outcome, root: Path, ledger: Ledger, dead_links: DeadLinks) -> None:
    name, path = outcome.wanted.name, outcome.wanted.path
    if outcome.status in ("dead", "failed"):
        dead_links.record(name, outcome.losses)
    elif path and outcome.status != "untried":
        if outcome.status == "downloaded":
            save(root / path, outcome.body)
        ledger.add(path)
        dead_links.record(name, [])
