"""Store who is shown in each image, from the labels."""

from vstory.core import paths
from vstory.corpus.records import Image, Sequence, read_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.experiment.entry import stage
from vstory.features.character_ids import store_oracle

with stage():
    store_oracle(
        paths.store("oracle"),
        read_records(paths.CORPUS / IMAGES, Image),
        read_records(paths.CORPUS / SEQUENCES, Sequence),
    )
