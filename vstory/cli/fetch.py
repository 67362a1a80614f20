"""vstory fetch"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vstory.core.errors import InputError, counted
from vstory.fetch.limits import Limits

if TYPE_CHECKING:
    from vstory.fetch.client import Client
    from vstory.fetch.downloads import Tally
    from vstory.fetch.wanted import Wanted

VWP_TABLES = "https://huggingface.co/datasets/tonyhong/vwp/resolve/main"

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The data set's folder.")]
Rate = Annotated[float, typer.Option(metavar="N", help="The most requests in a second.")]
Workers = Annotated[int, typer.Option(metavar="N", help="Downloads at a time.")]
Retries = Annotated[int, typer.Option(metavar="N", help="Further tries of a link that fails.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long a host may be silent.")]
RetryDead = Annotated[
    bool, typer.Option("--retry-dead", help="Also try the links that were found dead before.")
]

fetch = typer.Typer(
    help="Download a data set. Run it again to resume.", no_args_is_help=True, rich_markup_mode=None
)


@fetch.command()
def vwp(
    folder: Folder,
    base_url: Annotated[
        str, typer.Option(metavar="URL", help="Where the CSV files are, if DIR has none.")
    ] = VWP_TABLES,
    rate: Rate = Limits.rate,
    workers: Workers = Limits.workers,
    retries: Retries = Limits.retries,
    timeout: Timeout = Limits.timeout,
    retry_dead: RetryDead = False,
) -> None:
    """Download VWP's CSV files, frames and portraits."""
    from vstory.fetch.client import Client
    from vstory.fetch.vwp_images import wanted_images
    from vstory.fetch.vwp_tables import provide_tables

    client = Client(Limits(rate, workers, retries, timeout))
    _make(folder)
    provide_tables(folder, base_url, client)
    _download(folder, wanted_images(folder), client, retry_dead)


@fetch.command()
def vist(
    folder: Folder,
    sis: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="A SIS file, or a folder or tar archive of them, to copy into DIR. May repeat.",
        ),
    ] = None,
    rate: Rate = Limits.rate,
    workers: Workers = Limits.workers,
    retries: Retries = Limits.retries,
    timeout: Timeout = Limits.timeout,
    retry_dead: RetryDead = False,
) -> None:
    """Download the photos that VIST's story-in-sequence (SIS) files name."""
    from vstory.fetch.client import Client
    from vstory.fetch.sis_files import provide_sis_files
    from vstory.fetch.vist_images import wanted_images

    client = Client(Limits(rate, workers, retries, timeout))
    if sis:
        _make(folder)
    provide_sis_files(folder, sis or [])
    _download(folder, wanted_images(folder), client, retry_dead)


def _make(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: is a file.", "Give the folder for the data set.")
    folder.mkdir(parents=True, exist_ok=True)


def _download(folder: Path, images: "list[Wanted]", client: "Client", retry_dead: bool) -> None:
    from vstory.fetch import dead_links
    from vstory.fetch.downloads import download_images

    tally = download_images(folder, images, client, retry_dead)
    print(_summary(tally, folder / dead_links.FILE))
    count = tally.statuses
    if left := count["failed"] + count["untried"]:
        hosts = [f"Gave up on {host}: {reason}." for host, reason in client.down.items()]
        raise InputError(
            "\n".join([f"{counted(left, 'image')} could not be fetched this time.", *hosts]),
            "Check the network, then run the command again. It resumes.",
        )
    if not count["kept"] + count["downloaded"]:
        raise InputError(
            f"{folder}: not one image could be had.",
            "Try a link in a browser. If it works there, run again with --retry-dead.",
        )
    skip = "; set corpus.on_bad_image: skip to do without the dead" if count["dead"] else ""
    print(f"Next: vstory check {folder}{skip}")


def _summary(tally: "Tally", dead_links: Path) -> str:
    count = tally.statuses
    lines = [
        f"images:       {count.total()}",
        f"already here: {count['kept']}",
        f"downloaded:   {count['downloaded']}",
    ]
    if tally.replaced:
        lines.append(f"  {tally.replaced} in place of a damaged file")
    if tally.substituted:
        lines.append(f"  {tally.substituted} from another link or size, as the first gave none")
    lines += [f"dead:         {count['dead']}", f"failed:       {count['failed']}"]
    if count["untried"]:
        lines.append(f"not tried:    {count['untried']}")
    if tally.reasons:
        lines.append(f"{dead_links} lists the links. The commonest reasons:")
        lines += [f"  {number} x {reason}" for reason, number in tally.reasons.most_common(8)]
    return "\n".join(lines)
