"""A synthetic data set of any size, from random crops and sentences of VIST, in its layout."""

import random
from itertools import count
from pathlib import Path

import PIL.Image

from benchmarks.workload import DATA
from vstory.core.files import write_json, write_json_lines
from vstory.core.reading import read_json

IMAGES = 5  # in a sequence


class Generator:
    def __init__(self) -> None:
        self._rng = random.Random(0)
        stories = read_json(DATA / "scores/vist_test_references.json").values()
        parts = (part.strip() for own in stories for text in own for part in text.split(" ."))
        self._sentences = [f"{part} ." for part in parts if part]
        files = sorted((DATA / "vist/images").iterdir())
        self._photos = [PIL.Image.open(file).convert("RGB") for file in files]

    def write_data_set(
        self, root: Path, sequences: dict[str, int], stories: int, size: tuple[int, int]
    ) -> list[str]:
        """No two sequences share a photo. Gives the test sequences' ids."""
        photos = [photo.resize((size[0] + 16, size[1] + 16)) for photo in self._photos]
        numbers, story_ids, tested = count(), count(), []
        spare = stories - sum(sequences.values())  # second stories, for training
        for split, total in sequences.items():
            (folder := root / split).mkdir(parents=True)
            annotations = []
            for place in range(total):
                own = [next(numbers) for _ in range(IMAGES)]
                for photo in own:
                    left, top = self._rng.randrange(16), self._rng.randrange(16)
                    crop = self._rng.choice(photos).crop((left, top, left + size[0], top + size[1]))
                    crop.save(folder / f"{photo}.jpg", comment=str(photo))
                for _ in range(1 + (split == "train" and place < spare)):
                    story = {"story_id": str(next(story_ids)), "album_id": str(own[0] // 25)}
                    tested += [story["story_id"]] * (split == "test")
                    annotations += [
                        [
                            story
                            | {"photo_flickr_id": p, "worker_arranged_photo_order": n, "text": t}
                        ]
                        for n, (p, t) in enumerate(zip(own, self._passages(), strict=True))
                    ]
            write_json(root / f"{split}.story-in-sequence.json", {"annotations": annotations})
        labels = {story: [self._people() for _ in range(IMAGES)] for story in tested}
        write_json(root / "appearances.json", {"source": "synthetic", "sequences": labels})
        return tested

    def write_predictions(self, path: Path, sequences: list[str]) -> None:
        write_json_lines(path, ({"id": each, "passages": self._passages()} for each in sequences))

    def _passages(self) -> list[str]:
        return self._rng.sample(self._sentences, IMAGES)

    def _people(self) -> list[dict[str, object]]:
        shown = self._rng.sample(range(3), self._rng.randint(1, 2))
        return [{"box": [50 * n, 10, 50 * n + 40, 110], "character": "abc"[n]} for n in shown]
