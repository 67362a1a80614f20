"""Anyone's own stories: a folder of images per sequence, with optional text and portraits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from vstory.core.errors import InputError, counted, listed
from vstory.core.limits import MAX_IMAGES, MAX_STORY_FILE_MB
from vstory.core.reading import as_name, numbered_lines, read_text
from vstory.corpus import appearances
from vstory.corpus.folder_index import FolderIndex, natural_order
from vstory.corpus.listing import ImageFile, Problem, split_named
from vstory.corpus.reader import Example, Reader
from vstory.corpus.records import Character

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


class FolderReader(Reader):
    expects = "a folder of images for each sequence"

    def sources(self) -> list[Path]:
        return [self.index.root / folder for folder in _folders(self.index)[0] if folder != "."]

    def read(self) -> Iterator[Example | Problem]:
        root, (images, portraits) = self.index.root, _folders(self.index)
        if loose := images.pop(".", None):
            message = (
                f"{counted(len(loose), 'image')} in no sequence's folder, not read: {listed(loose)}"
            )
            yield Problem("warning", str(root), message)
        texts = defaultdict(list)
        for path in sorted(self.index.documents(".txt"), key=lambda p: natural_order(p.name)):
            texts[path.parent].append(path)
        yield from _passed_over(self.index, {root / folder for folder in images})
        for folder, files in images.items():
            top, *below = PurePosixPath(folder).parts
            split = split_named(top) if below else None
            sequence = Example(
                id=folder,
                place=str(root / folder),
                files=[(file, ImageFile(file, found=True)) for file in files],
                passages=None,
                split=split,
                source=f"{top}/{below[0]}" if split else top,
                scene=folder,
                characters=_cast(folder, portraits),
            )
            yield sequence
            yield from (_with_story(sequence, path) for path in texts[root / folder])


def _passed_over(index: FolderIndex, sequences: set[Path]) -> Iterator[Problem]:
    """A warning for each folder with files that are not read."""
    names = defaultdict(list)
    for path in index.others:
        is_story = path.parent in sequences and path.suffix.lower() == ".txt"
        if not is_story and path.name.lower() != appearances.FILE:
            names[path.parent].append(path.name)
    for folder, files in names.items():
        message = f"not read: {listed(files, MAX_IMAGES)}"
        if any(name.lower().endswith(_WORD_PROCESSORS) for name in files):
            message += "; a story must be saved as plain text (.txt)"
        yield Problem("warning", str(folder), message)


def _cast(folder: str, portraits: dict[str, list[str]]) -> tuple[Character, ...]:
    """The portraits beside the sequence or above it. The nearest of a name counts."""
    places = reversed([PurePosixPath(folder), *PurePosixPath(folder).parents])
    paths = (path for place in places for path in portraits.get(str(place), ()))
    named = {as_name(PurePosixPath(path).stem): path for path in paths}
    return tuple(Character(id=name, name=name, portrait=path) for name, path in named.items())


def _with_story(sequence: Example, path: Path) -> Example:
    story = replace(sequence, id=f"{sequence.id}/{path.name}", place=str(path))
    try:
        text = re.sub(r"\r+\n|\r", "\n", read_text(path, MAX_STORY_FILE_MB))
    except InputError as error:
        return replace(story, fault=error.problem.removeprefix(f"{path}: ").rstrip("."))
    lines = tuple(line.strip() for _, line in numbered_lines(text))
    paragraphs = tuple(" ".join(p.split()) for p in re.split(r"\n\s*\n", text) if p.strip())
    for passages in (lines, paragraphs):
        if len(passages) == len(story.files):
            return replace(story, passages=passages, named=passages)
    return replace(
        story,
        fault=f"{counted(len(story.files), 'image')} but {counted(len(lines), 'line')} in "
        f"{counted(len(paragraphs), 'paragraph')}; write one of either per image",
    )
