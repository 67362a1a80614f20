"""Find the face of every person who shows one."""

from pathlib import Path

from vstory.core import paths
from vstory.core.settings import RuntimeSettings
from vstory.corpus.records import Image, read_records
from vstory.corpus.stored import IMAGES
from vstory.experiment.entry import stage
from vstory.features.face_finding import store_faces, store_given_faces
from vstory.features.given import read_given
from vstory.runtime.extraction import Extractor
from vstory.store.reader import Store
from vstory.vision.faces import InsightFaceModel
from vstory.vision.settings import FaceSettings

with stage(before_long_work=True) as params:
    settings = params.read("faces", FaceSettings)
    images, boxes = read_records(paths.CORPUS / IMAGES, Image), Store(paths.BOXES)
    if settings.backend == "given":
        store_given_faces(paths.FACES, images, boxes, read_given(paths.GIVEN, "faces"))
    else:
        model = InsightFaceModel(settings, params.read("runtime", RuntimeSettings).device)
        root = Path(params.read("corpus.dir", str))
        store_faces(
            paths.FACES, root, images, boxes, model, Extractor.of_project(params, model.device)
        )
