"""Anyone's own stories: a folder of images per sequence, with optional text and portraits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal

from vstory.core import limits
from vstory.core import settings as base
from vstory.core.errors import InputError, counted, listed
from vstory.core.reading import as_name, read_text
from vstory.data import appearances
from vstory.data.image_files import capture_times
from vstory.data.listing import ImageFile, Problem, natural_order, split_named
from vstory.data.reader import Example, Reader
from vstory.data.records import Character

PORTRAITS = "portraits"
CREDITS, DEAD_LINKS = "credits.csv", "dead-links.json"  # which `vstory fetch` writes

_CURES = {  # for files that are not read, by a pattern of their names
    r".*\.(rtf|docx?|odt|pages|md)": "a story must be saved as plain text (.txt)",
    r".*\.(pdf|cb[zr7]|epub|zip)": "save or unpack the pages as images",
    r"metadata\.(jsonl|csv|parquet)": "this is an imagefolder, whose captions don't say where a "
    "story ends; give each story a folder, with a story.txt that has a line per image",
}
_HEADING = re.compile(
    r"""^[ \t]*(\#+([ \t].*)?|[-=*_]{3,}[ \t]*)$  # a heading or a rule
    | \A\s*(title:.*|.+\n={3,}|\*\*[^*\d:\n]+\*\*\ *$)  # a title: named, underlined or bold
    """,
    re.I | re.M | re.VERBOSE,
)
_TITLE = re.compile(r"\A\s*# .*(?=\s*\n##)")  # above headings of a lower level
_NUMBER = re.compile(
    r"""^[ \t]*\**(?:
        [(\[\#]?(?:[^\W\d]+\.?\ ?)?\d{1,2}(?:(?:/|\ of\ )\d+)?  # 1, (1, Page 1, p. 1/3
            (?:[.:)\]\t\u3001](?!\d|jpe?g|png)|\*\*:?|\ [:\-\u2013\u2014]\ |\ *$)
        | [\w-]+\.(?:jpe?g|png|webp|heic)\b[ \t]*[:,;|-]?  # the picture's name
        | (?:page|picture|image|photo|panel|scene|frame|part|chapter)\ [a-z]+:  # Page one:
        | [*•]\ )\**""",
    re.I | re.M | re.VERBOSE,
)
# These may be the story's own words or dialogue, so they are marks only if every line has one.
_BULLET = re.compile(
    r"""^[ \t]*(?:
        [-\u2013+>·]\  | \#+(?!\d)
        | (?:(?:Page\ )?\#?\d{1,2} | [IVXivx]+[.)] | [a-z][.)])\ +(?=[A-Z"“])  # 1, II. or b)
    )""",
    re.M | re.VERBOSE,
)


class FolderReader(Reader):
    expects = "a folder of images for each sequence"
    ordered_by_name = True

    class Settings(base.Settings):
        order: Literal["name", "time"] = "name"

    def sources(self) -> list[Path]:
        folders = self._images_by_folder()
        return [self.index.root / f for f in folders if f.name.lower() not in ("", PORTRAITS)]

    def read(self) -> Iterator[Example | Problem]:
        root, images = self.index.root, self._images_by_folder()
        portraits = {f.parent: images.pop(f) for f in list(images) if f.name.lower() == PORTRAITS}
        if loose := images.pop(PurePosixPath(), None):
            message = f"{counted(len(loose), 'image')} in no sequence's folder, not read"
            yield Problem("warning", str(root), f"{message}: {listed(loose)}")
        folders, texts, others = {root / folder for folder in images}, defaultdict(list), []
        for path in sorted(self.index.others, key=lambda path: natural_order(path.name)):
            if path.parent in folders and path.suffix.lower() == ".txt":
                texts[path.parent].append(path)
            elif path.name.lower() not in (appearances.FILE, CREDITS, DEAD_LINKS):
                others.append(path)
        yield from passed_over(others)
        for folder, files in images.items():
            if self.settings.order == "time":
                times = capture_times(root, files)
                if undated := [file for file in files if file not in times]:
                    message = f"in the names' order, since {undated[0]} has no capture time"
                    yield Problem("warning", str(root / folder), message)
                else:
                    files.sort(key=times.__getitem__)
            top, *below = folder.parts
            split = split_named(top) if below else None
            sequence = Example(
                id=str(folder),
                place=str(root / folder),
                files=[(file, ImageFile(file, found=True)) for file in files],
                passages=None,
                split=split,
                source=f"{top}/{below[0]}" if split else top,
                scene=str(folder),
                characters=_cast(folder, portraits),
            )
            yield sequence
            yield from _stories(sequence, texts[root / folder])

    def _images_by_folder(self) -> dict[PurePosixPath, list[str]]:
        images = defaultdict(list)
        for path in sorted(self.index.images(), key=natural_order):
            images[PurePosixPath(path).parent].append(path)
        return images


def passed_over(files: list[Path]) -> Iterator[Problem]:
    """Warnings that name files which are not read: one per known cure, or else per folder."""
    groups = defaultdict(list)
    for file in files:
        cures = (
            f"; {cure}" for name, cure in _CURES.items() if re.fullmatch(name, file.name, re.I)
        )
        cure = next(cures, "")
        groups[cure, None if cure else file.parent].append(file)
    for (cure, _), group in groups.items():
        folder = os.path.commonpath([file.parent for file in group]) or "."
        names = listed([str(file.relative_to(folder)) for file in group], limits.MAX_IMAGES)
        yield Problem("warning", folder, f"not read: {names}{cure}")


def _cast(
    folder: PurePosixPath, portraits: dict[PurePosixPath, list[str]]
) -> tuple[Character, ...]:
    """The portraits beside the sequence or above it. The nearest of a name counts."""
    paths = (
        path for above in reversed([folder, *folder.parents]) for path in portraits.get(above, ())
    )
    named = {as_name(PurePosixPath(path).stem): path for path in paths}
    return tuple(Character(id=name, name=name, portrait=path) for name, path in named.items())


def _stories(sequence: Example, files: list[Path]) -> Iterator[Example]:
    """A story per text file, and one more from the files that each describe one picture."""
    pictures = [PurePosixPath(picture) for picture, _ in sequence.files]
    captions = {}
    for file in files:
        story = replace(sequence, id=f"{sequence.id}/{file.name}", place=str(file))
        try:
            text = re.sub(r"\r+\n|\r", "\n", read_text(file, limits.MAX_STORY_FILE_MB))
        except InputError as error:
            fault = f"{error.problem.removeprefix(f'{file}: ')} {error.cure}"
            yield replace(story, fault=fault.rstrip("."))
            continue
        text = re.sub(r"[^\S\n\t]", " ", text)  # such as a word processor's no-break spaces
        passages = _passages(text, len(pictures))
        described = [picture for picture in pictures if file.stem in (picture.stem, picture.name)]
        if isinstance(passages, tuple):
            yield replace(story, passages=passages, named=passages)
        elif described:
            captions[described[0]] = _unmarked(text).strip()
        else:
            yield replace(story, fault=passages)
    if sum(bool(_NUMBER.match(text)) for text in captions.values()) >= min(len(pictures), 2):
        captions = {picture: _NUMBER.sub("", text).strip() for picture, text in captions.items()}
    if captions:
        story = replace(sequence, id=f"{sequence.id}/*.txt")
        if lacking := [picture.name for picture in pictures if not captions.get(picture)]:
            yield replace(story, fault=f"has a .txt per picture, but no text for {listed(lacking)}")
        else:
            passages = tuple(" ".join(captions[picture].split()) for picture in pictures)
            yield replace(story, passages=passages, named=passages)


def _unmarked(text: str) -> str:
    """The text without its headings and rules, or without their marks if it has nothing else."""
    body = _HEADING.sub("", text).strip("\n") or re.sub(r"(?m)^#+", "", _TITLE.sub("", text))
    lines = [line for line in body.split("\n") if line.strip()]
    return _BULLET.sub("", body) if len(lines) > 1 and all(map(_BULLET.match, lines)) else body


def _passages(text: str, count: int) -> tuple[str, ...] | str:
    """A story's `count` passages, which are numbered, lines or paragraphs; or why it has none."""
    text = _unmarked(text)
    title, *numbered = _NUMBER.split(text)
    if len(numbered) >= min(count, 2):
        passages = tuple(" ".join(part.split()) for part in numbered if part.strip())
        numbers = [int(n[0]) for mark in _NUMBER.findall(text) if (n := re.search(r"\d+", mark))]
        if numbers != sorted(numbers):
            return "its passages are not in the order of their numbers"
        if len(passages) == count and "\n" not in title.strip():
            return passages
        return (
            f"{counted(count, 'image')} but {counted(len(passages), 'numbered passage')}; "
            "number one per image, with at most a title above them"
        )
    lines = tuple(" ".join(line.split()) for line in text.split("\n") if line.strip())
    paragraphs = tuple(
        " ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()
    )
    if count in (len(lines), len(paragraphs)):
        return lines if len(lines) == count else paragraphs
    return (
        f"{counted(count, 'image')} but {counted(len(lines), 'line')} in "
        f"{counted(len(paragraphs), 'paragraph')}; write one of either per image, and start a "
        "title with '# '"
    )
