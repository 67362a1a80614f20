"""Visual Storytelling: the official story-in-sequence (SIS) JSON files and their photos."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from vstory.core.errors import InputError
from vstory.core.reading import as_id, read_json
from vstory.data.listing import ImageFile, Problem, split_named
from vstory.data.reader import Example, Reader

_FIELDS = ("story_id", "album_id", "photo_flickr_id", "worker_arranged_photo_order")


class _Part(NamedTuple):
    order: int
    photo: str
    album: str
    text: str


class VistReader(Reader):
    expects = "VIST's *.story-in-sequence.json files"
    benchmark = has_albums = True

    def sources(self) -> list[Path]:
        return self.index.documents("story-in-sequence.json")

    def read(self) -> Iterator[Example | Problem]:
        for file in self.sources():
            split = split_named(*re.split(r"[\W_]", file.name), file.parent.name)
            stories = read_stories(file)
            usual = mode(map(len, stories.values()))
            withheld = split == "test" and not any(p.text for s in stories.values() for p in s)
            for story, parts in stories.items():
                place = f"{file}, story {story}"
                if fault := _fault(parts, withheld):
                    yield Problem("story", place, fault)
                    continue
                if len(parts) < usual:
                    message = f"has {len(parts)} parts where most have {usual}; its end may be lost"
                    yield Problem("warning", place, message)
                files = [(part.photo, self._find(part.photo)) for part in parts]
                passages = None if withheld else tuple(part.text for part in parts)
                yield Example(story, place, files, passages, split, parts[0].album, parts[0].album)

    def _find(self, photo: str) -> ImageFile:
        path = self.index.image(photo)
        return ImageFile(path or f"{photo}.jpg", found=path is not None, may_be_animated=True)


def _fault(parts: list[_Part], withheld: bool) -> str | None:
    orders = [part.order for part in parts]
    if orders != list(range(len(parts))):
        return f"its photos are numbered {orders}, not 0 to {len(parts) - 1}"
    if not withheld and (blank := [part.photo for part in parts if not part.text]):
        return f"photo {blank[0]} has no text"
    return None


def read_stories(file: Path) -> dict[str, list[_Part]]:
    document = read_json(file)
    annotations = document.get("annotations") if isinstance(document, dict) else None
    if not annotations or not isinstance(annotations, list):
        raise InputError(f"{file}: has no list of annotations.", "Use VIST's official SIS file.")
    stories: dict[str, set[_Part]] = {}
    for number, annotation in enumerate(annotations, start=1):
        for item in annotation if isinstance(annotation, list) else [annotation]:
            story, part = _part(item, f"{file}, annotation {number}")
            stories.setdefault(story, set()).add(part)
    return {story: sorted(parts) for story, parts in stories.items()}


def _part(item: Any, place: str) -> tuple[str, _Part]:
    for name in _FIELDS:
        if not isinstance(item, dict) or item.get(name) in (None, ""):
            raise InputError(f"{place}: has no {name}.", "Mend it, or use the official SIS file.")
    story, album, photo, order = (as_id(item[name]) for name in _FIELDS)
    if not order.isdecimal() or len(order) > 9:
        raise InputError(f"{place}: {_FIELDS[3]} is '{order[:20]}'.", "Number the photos from 0.")
    return story, _Part(int(order), photo, album, str(item.get("text") or "").strip())
