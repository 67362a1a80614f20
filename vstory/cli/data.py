"""The commands that work on a data set: check, fetch and labels."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vstory.cli.pictures import MaxImages, MaxMegapixels
from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS
from vstory.data.fetch import Limits

if TYPE_CHECKING:
    from vstory.data.fetch.client import Client
    from vstory.data.fetch.downloads import Tally, Wanted
    from vstory.data.movienet import Labels
    from vstory.data.records import Sequence

_ORDERS = {"name": "natural", "time": "by capture time"}

VWP_TABLES = "https://huggingface.co/datasets/tonyhong/vwp/resolve/main"
BOOK_TEXTS = "https://codeload.github.com/global-asp/asp-source/tar.gz/99e022369a980bd52bce8c6f86d5f24e9a4ada9d"
BOOK_PICTURES = "https://raw.githubusercontent.com/global-asp/asp-imagebank/a56e6dbe7aeeb8ea3e53d9941664416e2e7356ad"


def check(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="VWP, VIST, or a folder per sequence.")
    ],
    layout: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="vwp, vist, folder, or a module:Class."),
    ] = None,
    order: Annotated[
        str,
        typer.Option(
            help="Order a folder's images by name, or by capture time.", metavar="name|time"
        ),
    ] = "name",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
) -> None:
    """Recognise a data set, open every image, and audit its splits. No model is loaded."""
    from vstory.data.formats import read_listing, reader_class
    from vstory.data.listing import Problem
    from vstory.data.prepare import inspect
    from vstory.data.records import Corpus
    from vstory.data.settings import CorpusSettings
    from vstory.data.splits import audit, leak_note

    if layout:
        reader_class(layout, "--format")
    if order not in _ORDERS:
        raise InputError(f"--order: '{order}' is unknown.", "Use name or time.")
    name, listing = read_listing(folder, layout, {"order": order} if order == "time" else {})
    limits = {"max_images": max_images, "max_megapixels": max_megapixels}
    inspection = inspect(folder, listing, CorpusSettings().model_copy(update=limits))
    corpus = Corpus(inspection.readable, listing.sequences, listing.stories)
    overlaps = audit(corpus, listing.has_albums)
    findings = [
        f"{overlap}; corpus.split: source splits by film or album" for overlap in overlaps.shared
    ]
    if note := leak_note(inspection.usable):
        findings.append(f"{note} With these splits, `dvc repro` stops unless corpus.on_leak is set")
    if overlaps.duplicate_stories:
        groups = listed([" = ".join(ids) for ids in overlaps.duplicate_stories])
        count = counted(len(overlaps.duplicate_stories), "story text stands", "story texts stand")
        findings.append(f"{count} under several ids: {groups}")
    problems = inspection.problems + [Problem("warning", str(folder), text) for text in findings]
    report = {
        "format": name,
        "sequences": len(listing.sequences),
        "stories": len(listing.stories),
        "images": len(listing.files),
        "usable_sequences": len(inspection.usable.sequences),
        "labelled_sequences": sum(s.appearances is not None for s in listing.sequences),
        "splits": Counter(sequence.split or "none" for sequence in listing.sequences),
        "audit": asdict(overlaps),
        "problems": [asdict(problem) for problem in problems],
    }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        lines = [f"{'warning' if p.kind == 'warning' else 'problem'}: {p}" for p in problems]
        kind = _ORDERS[order] if listing.ordered_by_name else "the reader's"
        example = [] if listing.benchmark else _order([s.images for s in listing.sequences], kind)
        print("\n".join([_describe(report), *example, *(lines or ["No problem found."])]))
    if faults := [problem for problem in problems if problem.kind != "warning"]:
        raise InputError(
            f"{folder}: {counted(len(faults), 'problem')} would stop a run.",
            "\n".join(dict.fromkeys(problem.cure for problem in faults)),
        )


def _order(sequences: list[tuple[str, ...]], kind: str) -> list[str]:
    """A line on one sequence's images: if possible, one that the alphabet would put otherwise."""
    if not (paths := max(sequences, key=lambda paths: list(paths) != sorted(paths), default=())):
        return []
    names = listed([Path(path).name for path in paths], 12)
    return [f"order:     {kind}, as in {Path(paths[0]).parent}: {names}"]


def _describe(report: dict[str, Any]) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in report["splits"].items())
    return (
        f"format:    {report['format']}\n"
        f"sequences: {report['sequences']} ({splits}); {report['usable_sequences']} usable, "
        f"{report['labelled_sequences']} with character labels\n"
        f"stories:   {report['stories']}\n"
        f"images:    {report['images']}"
    )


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
    from vstory.data.fetch.client import Client
    from vstory.data.fetch.vwp import provide_tables, wanted_images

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
    from vstory.data.fetch.client import Client
    from vstory.data.fetch.vist import provide_sis_files, wanted_images

    client = Client(Limits(rate, workers, retries, timeout))
    if sis:
        _make(folder)
    provide_sis_files(folder, sis or [])
    _download(folder, wanted_images(folder), client, retry_dead)


@fetch.command()
def books(
    folder: Folder,
    texts_url: Annotated[
        str, typer.Option(metavar="URL", help="A tar archive of global-asp/asp-source.")
    ] = BOOK_TEXTS,
    pictures_url: Annotated[
        str, typer.Option(metavar="URL", help="Where the files of global-asp/asp-imagebank are.")
    ] = BOOK_PICTURES,
    rate: Rate = Limits.rate,
    workers: Workers = Limits.workers,
    retries: Retries = Limits.retries,
    timeout: Timeout = Limits.timeout,
) -> None:
    """Download 317 picture books of the African Storybook project, with their credits."""
    from vstory.data.fetch.books import provide_books
    from vstory.data.fetch.client import Client

    client = Client(Limits(rate, workers, retries, timeout))
    _make(folder)
    pictures = provide_books(folder, texts_url, pictures_url, client)
    _download(folder, pictures, client, retry_dead=True, needs_all=True)


def _make(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: is a file.", "Give the folder for the data set.")
    folder.mkdir(parents=True, exist_ok=True)


def _download(
    folder: Path,
    images: "list[Wanted]",
    client: "Client",
    retry_dead: bool,
    needs_all: bool = False,
) -> None:
    from vstory.data.fetch.downloads import download_images
    from vstory.data.folder import DEAD_LINKS

    tally = download_images(folder, images, client, retry_dead)
    print(_summary(tally, folder / DEAD_LINKS))
    count = tally.statuses
    if left := count["failed"] + count["untried"] + (count["dead"] if needs_all else 0):
        hosts = [f"Gave up on {host}: {reason}." for host, reason in client.down.items()]
        raise InputError(
            "\n".join([f"{counted(left, 'image')} could not be fetched this time.", *hosts]),
            "Check the network, then run the command again. It resumes. "
            "If a host refuses you, wait, and give a lower --rate.",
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


labels = typer.Typer(
    help="Import labels of who is in each image.", no_args_is_help=True, rich_markup_mode=None
)


@labels.command()
def movienet(
    annotations: Annotated[
        Path, typer.Argument(metavar="ANNOTATIONS", help="MovieNet's annotation folder.")
    ],
    data: Annotated[Path, typer.Option(metavar="DIR", help="VWP, with its frames and portraits.")],
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default DIR/appearances.json.")
    ] = None,
) -> None:
    """Write an appearances.json for VWP from MovieNet's actor ids."""
    from vstory.data.appearances import FILE, write_appearances
    from vstory.data.formats import recognise
    from vstory.data.listing import FolderIndex
    from vstory.data.movienet import SOURCE, find_films, label
    from vstory.data.reader import gather
    from vstory.data.vwp import VwpReader

    films, index = find_films(annotations), FolderIndex(data)
    recognise(index, "vwp")
    if output is None and (present := index.documents(FILE)):
        raise InputError(
            f"{present[0]}: already holds labels.", "Move it away, or name a file with --output."
        )
    if (output := output or data / FILE).is_dir():
        raise InputError(f"{output}: is a folder.", "Name a file after --output.")
    listing = gather(VwpReader(index))
    imported = label(data, listing, films)
    print(_coverage(imported, listing.sequences))
    if not imported.sequences:
        raise InputError(
            f"{annotations}: labels no sequence of {data}, so nothing is written.",
            f"Give the annotations of its films, and mend what `vstory check {data}` lists.",
        )
    write_appearances(output, SOURCE, imported.sequences)
    print(f"Wrote {output}.")


def _coverage(imported: "Labels", sequences: "list[Sequence]") -> str:
    every = Counter(sequence.split or "none" for sequence in sequences)
    done = Counter(s.split or "none" for s in sequences if s.id in imported.sequences)
    splits = ", ".join(f"{split} {done[split]} of {count}" for split, count in every.items())
    reasons = Counter(imported.unlabelled.values()).most_common()
    frames = [people for sequence in imported.sequences.values() for people in sequence]
    return "\n".join(
        [
            f"sequences:  {done.total()} of {every.total()} labelled ({splits})",
            *(f"  {count} unlabelled: {reason}" for reason, count in reasons),
            f"frames:     {len(frames)} in those, {frames.count(())} with nobody",
            f"characters: {imported.links['crop']} linked by their portrait's box, "
            f"{imported.links['colour']} by its colours, {imported.links['none']} to no actor",
        ]
    )
