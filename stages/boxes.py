"""Gather the data set's own person and face boxes, for the backends named `given`."""

from vstory.core import paths
from vstory.corpus.records import Image, Sequence, read_records, write_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.experiment.entry import stage
from vstory.features.given import gather_boxes

with stage():
    images = read_records(paths.CORPUS / IMAGES, Image)
    sequences = read_records(paths.CORPUS / SEQUENCES, Sequence)
    write_records(paths.GIVEN, gather_boxes(images, sequences))
