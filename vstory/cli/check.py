"""vstory check"""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from vstory.cli.pictures import MaxImages, MaxMegapixels
from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_IMAGES, MAX_MEGAPIXELS


def check(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="VWP, VIST, or a folder per sequence.")
    ],
    layout: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="vwp, vist, folder, or a module:Class."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    max_images: MaxImages = MAX_IMAGES,
    max_megapixels: MaxMegapixels = MAX_MEGAPIXELS,
) -> None:
    """Recognise a data set, open every image, and audit its splits. No model is loaded."""
    from vstory.corpus.audit import audit
    from vstory.corpus.formats import read_listing, reader_class
    from vstory.corpus.inspection import inspect
    from vstory.corpus.listing import Problem
    from vstory.corpus.settings import CorpusSettings

    if layout:
        reader_class(layout, "--format")
    name, listing = read_listing(folder, layout)
    limits = {"max_images": max_images, "max_megapixels": max_megapixels}
    inspection = inspect(folder, listing, CorpusSettings().model_copy(update=limits))
    found = audit(listing, inspection.readable)
    leaks = [
        Problem("warning", str(folder), f"{overlap}; corpus.split: source splits by film or album")
        for overlap in found.shared
    ]
    if found.duplicate_stories:
        groups = listed([" = ".join(ids) for ids in found.duplicate_stories])
        count = counted(len(found.duplicate_stories), "story text stands", "story texts stand")
        leaks.append(Problem("warning", str(folder), f"{count} under several ids: {groups}"))
    problems = inspection.problems + leaks
    report = {
        "format": name,
        "sequences": len(listing.sequences),
        "stories": len(listing.stories),
        "images": len(listing.files),
        "usable_sequences": len(inspection.usable.sequences),
        "labelled_sequences": sum(s.appearances is not None for s in listing.sequences),
        "splits": Counter(sequence.split or "none" for sequence in listing.sequences),
        "audit": asdict(found),
        "problems": [asdict(problem) for problem in problems],
    }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        lines = [f"{'warning' if p.kind == 'warning' else 'problem'}: {p}" for p in problems]
        order = [] if listing.benchmark else _order([s.images for s in listing.sequences])
        print("\n".join([_summary(report), *order, *(lines or ["No problem found."])]))
    if faults := [problem for problem in problems if problem.kind != "warning"]:
        raise InputError(
            f"{folder}: {counted(len(faults), 'problem')} would stop a run.",
            "\n".join(dict.fromkeys(problem.cure for problem in faults)),
        )


def _order(sequences: list[tuple[str, ...]]) -> list[str]:
    """A line on one sequence's images: if possible, one that the alphabet would put otherwise."""
    from vstory.corpus.folder_index import natural_order

    if not (paths := max(sequences, key=lambda paths: list(paths) != sorted(paths), default=())):
        return []
    kind = "natural" if list(paths) == sorted(paths, key=natural_order) else "the reader's"
    names = listed([Path(path).name for path in paths], 12)
    return [f"order:     {kind}, as in {Path(paths[0]).parent}: {names}"]


def _summary(report: dict[str, Any]) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in report["splits"].items())
    return (
        f"format:    {report['format']}\n"
        f"sequences: {report['sequences']} ({splits}); {report['usable_sequences']} usable, "
        f"{report['labelled_sequences']} with character labels\n"
        f"stories:   {report['stories']}\n"
        f"images:    {report['images']}"
    )
