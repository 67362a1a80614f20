"""The test data's VWP sequences with their further stories, split into folds by film."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from vstory.core.files import hash_text
from vstory.core.reading import read_json_lines
from vstory.core.settings import Settings as BaseSettings
from vstory.data.listing import Problem
from vstory.data.reader import Example
from vstory.data.records import Split
from vstory.data.vwp import VwpReader

FOLDS = 3
_VALIDATION_FILMS = 3
_TRAINING_AUTHORS = ("human", "gpt4o", "qwen3vl")


class FilmReader(VwpReader):
    """Stories keep their real names. Two models' stories join people's, in training only."""

    class Settings(BaseSettings):
        fold: int = 0  # the one that is tested

    def read(self) -> Iterator[Example | Problem]:
        further = defaultdict(list)
        for _, story in read_json_lines(self.root / "stories.jsonl"):
            further[str(story["story_id"])].append(story)
        rows = [row for row in super().read() if isinstance(row, Example)]
        splits = self._splits({row.source for row in rows})
        for row in rows:
            if not all(file.found for _, file in row.files):
                continue
            row = replace(row, passages=row.named, split=splits[row.source])
            yield row
            authors = _TRAINING_AUTHORS if row.split == "train" else ("human",)
            for number, story in enumerate(further[row.id]):
                passages = tuple(segment.strip() for segment in story["segments"])
                is_wanted = story["author"] == "human" or story["prompt"] == "original"
                is_whole = len(passages) == len(row.files) and all(passages)
                if story["author"] in authors and is_wanted and is_whole:
                    yield replace(row, id=f"{row.id}-{number}", passages=passages, named=passages)

    def _splits(self, films: set[str]) -> dict[str, Split]:
        shuffled = sorted(films, key=hash_text)
        tested = shuffled[self.settings.fold :: FOLDS]
        validation = [film for film in shuffled if film not in tested][:_VALIDATION_FILMS]
        return {
            film: "test" if film in tested else "val" if film in validation else "train"
            for film in films
        }
