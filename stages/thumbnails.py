"""Shrink the test images for the report page, so that an experiment need not read them again."""

from pathlib import Path

from vstory.core import paths
from vstory.data.records import IMAGES, SEQUENCES, Image, Sequence, read_records
from vstory.pipeline.entry import stage
from vstory.report.embedding import write_thumbnails

with stage() as params:
    sequences = read_records(paths.CORPUS / SEQUENCES, Sequence)
    tested = {image for s in sequences if s.split == "test" for image in s.images}
    images = [image for image in read_records(paths.CORPUS / IMAGES, Image) if image.id in tested]
    write_thumbnails(paths.THUMBNAILS, Path(params.read("corpus.dir", str)), images)
