"""VWP's official CSV files."""

import logging
from pathlib import Path

from vstory.core.errors import InputError, listed
from vstory.core.files import atomic
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.records import SPLITS
from vstory.corpus.vist import VistReader
from vstory.corpus.vwp import VwpReader
from vstory.fetch.client import Client, DeadLinkError, FailedError
from vstory.fetch.ledger import open_ledger
from vstory.fetch.saving import save

log = logging.getLogger(__name__)

_RELEASE = "vwp_v2.1"


def provide_tables(root: Path, base_url: str, client: Client) -> None:
    """Download the tables, unless the folder has any."""
    index = FolderIndex(root)
    if VistReader(index).sources():
        raise InputError(f"{root}: holds VIST.", "Give VWP a folder of its own.")
    if tables := VwpReader(index).sources():
        log.info("Using %s.", listed([str(table) for table in tables]))
        return
    if (root / _RELEASE).exists():
        raise InputError(f"{root / _RELEASE}: exists, but holds no VWP table.", "Move it away.")
    # All or none, or the next run would take one split for the whole data set.
    with open_ledger(root), atomic(root / _RELEASE) as scratch:
        for split in SPLITS:
            name = f"{_RELEASE}_{split}.csv"
            _download(f"{base_url.rstrip('/')}/{name}", scratch / name, client)


def _download(url: str, table: Path, client: Client) -> None:
    cure = "Check the network and --base-url, or put VWP's CSV files into the folder yourself."
    log.info("Downloading %s", url)
    try:
        save(table, client.download(url))
    except (DeadLinkError, FailedError) as error:
        raise InputError(f"{url}: {error}.", cure) from None
    try:
        is_table = table in VwpReader(FolderIndex(table.parent)).sources()
    except InputError:
        is_table = False
    if not is_table:
        raise InputError(f"{url}: is cut off, or is no CSV with an img_id_list column.", cure)
