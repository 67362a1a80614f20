"""Contact sheets of a corpus's tracks."""

import re
from pathlib import Path

from vstory.core.files import atomic, hash_text
from vstory.corpus.image_files import load_image
from vstory.corpus.records import Image, Sequence
from vstory.report.contact_sheet import draw_sheet


def write_sheets(target: Path, root: Path, images: list[Image], tracked: list[Sequence]) -> None:
    by_id = {image.id: image for image in images}
    with atomic(target) as folder:
        folder.mkdir()
        for sequence in tracked:
            name = re.sub(r"[^\w-]", "_", sequence.id)
            name += "" if name == sequence.id else f"-{hash_text(sequence.id)[:6]}"
            frames = (load_image(root, by_id[image]) for image in sequence.images)
            draw_sheet(frames, sequence).save(folder / f"{name}.jpg", quality=88)
