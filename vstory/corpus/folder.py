"""Anyone's own stories: a folder of images per sequence, with optional text and portraits."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from vstory.core.errors import InputError, counted
from vstory.core.reading import as_name, numbered_lines, read_text
from vstory.corpus.folder_index import FolderIndex, natural_order
from vstory.corpus.listing import ImageFile, Listing, Problem, split_named
from vstory.corpus.records import Character, Sequence, Story

EXPECTS = "a folder of images for each sequence"

PORTRAITS = "portraits"
_WORD_PROCESSORS = (".rtf", ".doc", ".docx", ".odt", ".pages")


def _folders(index: FolderIndex) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each sequence's images and its portraits, in natural order."""
    images, portraits = defaultdict(list), defaultdict(list)
    for path in sorted(index.images(), key=natural_order):
        parent = PurePosixPath(path).parent
        if parent.name.lower() == PORTRAITS:
            portraits[str(parent.parent)].append(path)
        else:
            images[str(parent)].append(path)
    return images, portraits


def sources(index: FolderIndex) -> list[Path]:
    return [index.root / folder for folder in _folders(index)[0] if folder != "."]


def read(index: FolderIndex) -> Listing:
    listing = Listing()
    images, portraits = _folders(index)
    if loose := images.pop(".", None):
        message = f"{counted(len(loose), 'image')} in no sequence's folder, not read"
        listing.problems.append(Problem("warning", str(index.root), message))
    texts = defaultdict(list)
    for path in sorted(index.documents(".txt"), key=lambda path: natural_order(path.name)):
        texts[path.parent].append(path)
    for path in index.documents(*_WORD_PROCESSORS):
        if path.parent.relative_to(index.root).as_posix() in images and not texts[path.parent]:
            message = "is not read; if it is the story, save it as plain text (.txt)"
            listing.problems.append(Problem("warning", str(path), message))
    for folder, files in images.items():
        top, *below = PurePosixPath(folder).parts
        split = split_named(top) if below else None
        sequence = Sequence(
            id=folder,
            images=tuple(files),
            split=split,
            source=f"{top}/{below[0]}" if split else top,
            scene=folder,
            characters=_cast(folder, portraits),
            open_cast=True,
        )
        listing.sequences.append(sequence)
        listing.files |= {file: ImageFile(file, found=True) for file in files}
        listing.casts[folder], listing.aliases[folder] = sequence.characters, folder
        for path in texts[index.root / folder]:
            _add_story(listing, sequence, path)
    return listing


def _cast(folder: str, portraits: dict[str, list[str]]) -> tuple[Character, ...]:
    """The portraits beside the sequence or above it. The nearest of a name counts."""
    places = reversed([PurePosixPath(folder), *PurePosixPath(folder).parents])
    paths = (path for place in places for path in portraits.get(str(place), ()))
    named = {as_name(PurePosixPath(path).stem): path for path in paths}
    return tuple(Character(id=name, name=name, portrait=path) for name, path in named.items())


def _add_story(listing: Listing, sequence: Sequence, path: Path) -> None:
    try:
        text = re.sub(r"\r+\n|\r", "\n", read_text(path))
    except InputError:
        fault = "not text in UTF-8, UTF-16 or Windows-1252"
    else:
        lines = [line.strip() for _, line in numbered_lines(text)]
        paragraphs = [" ".join(p.split()) for p in re.split(r"\n\s*\n", text) if p.strip()]
        for passages in (lines, paragraphs):
            if len(passages) == len(sequence.images):
                story = Story(
                    id=f"{sequence.id}/{path.name}", sequence=sequence.id, passages=tuple(passages)
                )
                listing.stories.append(story)
                listing.aliases[story.id], listing.named[story.id] = sequence.id, story.passages
                return
        fault = (
            f"{counted(len(sequence.images), 'image')} but {counted(len(lines), 'line')} in "
            f"{counted(len(paragraphs), 'paragraph')}; write one of either per image"
        )
    listing.problems.append(Problem("story", str(path), fault))
    listing.spoilt.add(sequence.id)
