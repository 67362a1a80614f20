"""Shrink the test images for the report page, so that an experiment need not read them again."""

from pathlib import Path

from vstory.core import paths
from vstory.corpus.records import Image, Sequence, read_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.experiment.entry import stage
from vstory.report.thumbnails import write_thumbnails

with stage() as params:
    sequences = read_records(paths.CORPUS / SEQUENCES, Sequence)
    tested = {image for each in sequences if each.split == "test" for image in each.images}
    images = [image for image in read_records(paths.CORPUS / IMAGES, Image) if image.id in tested]
    write_thumbnails(paths.THUMBNAILS, Path(params.read("corpus.dir", str)), images)
