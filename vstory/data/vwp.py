"""Visual Writing Prompts: the official CSV files and their frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from vstory.core.errors import InputError, counted
from vstory.core.reading import Row, as_id, as_name, read_table
from vstory.data.listing import FolderIndex, ImageFile, Problem, split_named
from vstory.data.reader import Example, Reader
from vstory.data.records import Character, Split

IMAGE_ID = re.compile(r"tt\d+_(\d+)_(\d+)")
_NOTHING = ("", "{}", "nan", "NaN", "None")


def _tables(index: FolderIndex) -> dict[Path, list[Row]]:
    files = index.documents(".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet")
    tables = {path: read_table(path, lambda header: "img_id_list" in header) for path in files}
    return {path: rows for path, rows in tables.items() if rows is not None}


@dataclass(frozen=True)
class Entry:
    """One row of a table: a story, its frames and its characters."""

    file: Path
    row: Row

    def cell(self, column: str) -> str:
        return "" if self.row[column] in _NOTHING else self.row[column]

    @property
    def id(self) -> str:
        return as_id(self.cell("story_id")) or f"{self.file.stem}-{self.row.number}"

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.row.number} (story {self.id})"

    @property
    def split(self) -> Split | None:
        return split_named(self.cell("split"), *reversed(re.split(r"[\W_]", self.file.stem)))

    @property
    def images(self) -> tuple[str, ...]:
        """The list's ids; none if the cell is cut off or is no list."""
        inside = re.fullmatch(r"\[(.*)\]", self.cell("img_id_list"), re.DOTALL)
        return tuple(re.findall(r"[^\s,;'\"\u2018\u2019]+", inside[1])) if inside else ()

    @property
    def named(self) -> tuple[str, ...]:
        """The story with real names."""
        if whole := self.cell("sep_story").removesuffix("[SENT]"):
            return tuple(passage.strip() for passage in whole.split("[SENT]"))
        return tuple(text for n in range(10) if (text := self.cell(f"text{n}")))

    @property
    def passages(self) -> tuple[str, ...]:
        """The story with placeholders; with names only where the file has no such column."""
        if "anonymised_story" not in self.row.cells:
            return self.named
        whole = self.cell("anonymised_story")
        return tuple(re.split(r" {2,}", whole)) if whole else ()


class VwpReader(Reader):
    expects = "VWP's CSV files, with an img_id_list column"
    benchmark = True

    def sources(self) -> list[Path]:
        return list(_tables(self.index))

    def read(self) -> Iterator[Example | Problem]:
        problems: list[Problem] = []
        by_sequence: dict[object, list[Entry]] = {}
        for entry in distinct_entries(self.index, problems):
            by_sequence.setdefault((entry.split, entry.images), []).append(entry)
        yield from problems
        for entry in (entry for entries in by_sequence.values() for entry in entries):
            images, passages, named = entry.images, entry.passages, entry.named
            film = entry.cell("imdb_id") or images[0].split("_")[0]
            withheld = entry.split == "test" and not passages and not named
            yield Example(
                id=entry.id,
                place=entry.place,
                files=[(id_, _find_frame(entry, n, self.index)) for n, id_ in enumerate(images)],
                passages=None if withheld else passages,
                split=entry.split,
                source=film,
                scene=entry.cell("scene_full_id") or film,
                characters=_cast(entry, self.index),
                named=named,
            )


def distinct_entries(index: FolderIndex, problems: list[Problem]) -> list[Entry]:
    """The tables' sound rows, each id once. What is wrong with the others joins `problems`."""
    entries: dict[str, Entry] = {}
    for file, rows in _tables(index).items():
        if rows and "anonymised_story" not in rows[0].cells and Entry(file, rows[0]).named:
            message = "no anonymised_story column, so its stories keep their names"
            problems.append(Problem("warning", str(file), message))
        duplicates = 0
        for entry in (Entry(file, row) for row in rows):
            first = entries.get(entry.id)
            if entry.row.overflows:
                problems.append(Problem("story", entry.place, "more cells than the header has"))
            elif not entry.images:
                problems.append(Problem("story", entry.place, "img_id_list is no list of ids"))
            elif first is None:
                entries[entry.id] = entry
            elif (first.images, first.passages) != (entry.images, entry.passages):
                message = f"another story has this id, in {first.file}, row {first.row.number}"
                problems.append(Problem("story", entry.place, message))
            else:
                duplicates += 1
                if first.split != entry.split:
                    message = f"is in both {first.split} and {entry.split}; the first counts"
                    problems.append(Problem("warning", entry.place, message))
        if duplicates:
            message = f"{counted(duplicates, 'duplicate row')}, read once"
            problems.append(Problem("warning", str(file), message))
    if not entries and not problems:
        raise InputError(f"{index.root}: the CSV has a header but no rows.", "Fetch it again.")
    return list(entries.values())


def _cast(entry: Entry, index: FolderIndex) -> tuple[Character, ...]:
    return tuple(
        Character(
            id=f"char{n}",
            name=as_name(name),
            portrait=_find(index, url_path(entry.cell(f"char{n}_url")), f"{entry.id}_char{n}"),
        )
        for n in range(5)
        if (name := entry.cell(f"char{n}"))
    )


def url_path(url: str) -> PurePosixPath:
    return PurePosixPath(unquote(re.split(r"[?#]", url)[0]))


def _find(index: FolderIndex, link: PurePosixPath, flat_name: str) -> str | None:
    # Every scene has a shot_0001_img_0.jpg of its own, so a link matches with its folder.
    return index.image(flat_name) or index.image(link.stem, link.parent.name)


def _find_frame(entry: Entry, position: int, index: FolderIndex) -> ImageFile:
    link = url_path(entry.cell(f"link{position}"))
    if not link.name and (parts := IMAGE_ID.fullmatch(entry.images[position])):
        scene = url_path(entry.cell("link0")).parent.name or entry.cell("scene_full_id")
        link = PurePosixPath(scene, f"shot_{parts[1]}_img_{parts[2]}.jpg")
    flat_name = f"{entry.id}_img{position}"
    if path := _find(index, link, flat_name):
        return ImageFile(path, found=True)
    by_link = f" (or {link.parent.name}/{link.name})" if link.name else ""
    return ImageFile(f"{flat_name}.jpg{by_link}", found=False)
