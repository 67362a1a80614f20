"""Fill one image store: python -m stages.encode STORE."""

import sys
from pathlib import Path

from vstory.core import paths
from vstory.core.errors import InputError, suggest
from vstory.core.settings import RuntimeSettings
from vstory.corpus.records import Image, read_records
from vstory.corpus.stored import IMAGES
from vstory.experiment.entry import stage
from vstory.features import encoding
from vstory.runtime.extraction import Extractor
from vstory.runtime.hardware import choose_hardware
from vstory.store.reader import Store
from vstory.vision.encoders import GridEncoder, PooledEncoder
from vstory.vision.settings import CnnSettings, EncoderSettings

CROPS = {
    "obj": (encoding.store_crops, paths.BOXES),
    "body": (encoding.store_bodies, paths.BOXES),
    "regions": (encoding.store_regions, paths.FACES),
}
STORES = ["global", "grid", "insightface", *CROPS]

with stage(before_long_work=True) as params:
    name = sys.argv[1]
    if name not in STORES:
        raise InputError(f"'{name}' is no store that this stage fills.", suggest(name, STORES))
    target, images = paths.store(name), read_records(paths.CORPUS / IMAGES, Image)
    if name == "insightface":
        encoding.store_face_embeddings(target, images, Store(paths.FACES))
    else:
        root = Path(params.read("corpus.dir", str))
        hardware = choose_hardware(params.read("runtime", RuntimeSettings))
        extractor = Extractor.of_project(params, hardware.device, hardware.precision)
        if name == "grid":
            cnn = params.read("cnn", CnnSettings)
            encoding.store_images(target, root, images, GridEncoder(cnn, hardware), cnn, extractor)
        else:
            swin = params.read("swin", EncoderSettings)
            encoder = PooledEncoder(swin, hardware)
            if name in CROPS:
                store, boxes = CROPS[name]
                store(target, root, images, Store(boxes), encoder, swin, extractor)
            else:
                encoding.store_images(target, root, images, encoder, swin, extractor)
