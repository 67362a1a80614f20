"""Contact sheets of a corpus's tracks."""

import re
from pathlib import Path

from vstory.core.files import atomic, hash_text
from vstory.corpus.image_files import load_image
from vstory.corpus.records import Image, Sequence
from vstory.features.cache import FeatureCache
from vstory.report.contact_sheet import draw_sheet
from vstory.vision.settings import TrackSettings


def write_sheets(target: Path, root: Path, images: list[Image], tracked: list[Sequence]) -> None:
    by_id = {image.id: image for image in images}
    with atomic(target) as folder:
        folder.mkdir()
        for sequence in tracked:
            name = re.sub(r"[^\w-]", "_", sequence.id)
            name += "" if name == sequence.id else f"-{hash_text(sequence.id)[:6]}"
            frames = (load_image(root, by_id[image]) for image in sequence.images)
            draw_sheet(frames, sequence).save(folder / f"{name}.jpg", quality=88)


def fill(cache: FeatureCache, target: Path) -> None:
    test_first = sorted(cache.tracked, key=lambda sequence: sequence.split != "test")
    count = cache.params.read("track", TrackSettings).sheets
    write_sheets(target, cache.root, cache.images, test_first[:count])
