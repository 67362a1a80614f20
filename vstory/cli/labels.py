"""vstory labels"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vstory.core.errors import InputError

if TYPE_CHECKING:
    from vstory.corpus.movienet.labels import Labels
    from vstory.corpus.records import Sequence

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
    from vstory.corpus.appearances import FILE, write_appearances
    from vstory.corpus.examples import gather
    from vstory.corpus.folder_index import FolderIndex
    from vstory.corpus.formats import recognise
    from vstory.corpus.movienet.annotations import find_films
    from vstory.corpus.movienet.labels import SOURCE, label
    from vstory.corpus.vwp import VwpReader

    films, index = find_films(annotations), FolderIndex(data)
    recognise(index, "vwp")
    if output is None and (present := index.documents(FILE)):
        raise InputError(
            f"{present[0]}: already holds labels.", "Move it away, or name a file with --output."
        )
    if (output := output or data / FILE).is_dir():
        raise InputError(f"{output}: is a folder.", "Name a file after --output.")
    listing = gather(VwpReader(index))
    found = label(data, listing, films)
    print(_coverage(found, listing.sequences))
    if not found.sequences:
        raise InputError(
            f"{annotations}: labels no sequence of {data}, so nothing is written.",
            f"Give the annotations of its films, and mend what `vstory check {data}` lists.",
        )
    write_appearances(output, SOURCE, found.sequences)
    print(f"Wrote {output}.")


def _coverage(found: "Labels", sequences: "list[Sequence]") -> str:
    every = Counter(sequence.split or "none" for sequence in sequences)
    done = Counter(s.split or "none" for s in sequences if s.id in found.sequences)
    splits = ", ".join(f"{split} {done[split]} of {count}" for split, count in every.items())
    reasons = Counter(found.unlabelled.values()).most_common()
    frames = [people for sequence in found.sequences.values() for people in sequence]
    return "\n".join(
        [
            f"sequences:  {done.total()} of {every.total()} labelled ({splits})",
            *(f"  {count} unlabelled: {reason}" for reason, count in reasons),
            f"frames:     {len(frames)} in those, {frames.count(())} with nobody",
            f"characters: {found.links['crop']} linked by their portrait's box, "
            f"{found.links['colour']} by its colours, {found.links['none']} to no actor",
        ]
    )
