"""Find the people and things in every image."""

from pathlib import Path

from vstory.core import paths
from vstory.core.settings import RuntimeSettings
from vstory.corpus.records import Image, read_records
from vstory.corpus.stored import IMAGES
from vstory.experiment.entry import stage
from vstory.features.detection import load_detector, store_detections, store_given_persons
from vstory.features.given import read_given
from vstory.runtime.extraction import Extractor
from vstory.runtime.hardware import choose_hardware
from vstory.vision.settings import DetectSettings

with stage(before_long_work=True) as params:
    settings = params.read("detect", DetectSettings)
    images = read_records(paths.CORPUS / IMAGES, Image)
    if settings.backend == "given":
        store_given_persons(paths.BOXES, images, read_given(paths.GIVEN, "persons"), settings.top_k)
    else:
        root = Path(params.read("corpus.dir", str))
        hardware = choose_hardware(params.read("runtime", RuntimeSettings))
        extractor = Extractor.of_project(params, hardware.device, hardware.precision)
        detector = load_detector(settings, hardware)
        store_detections(paths.BOXES, root, images, detector, settings, extractor)
