"""Work out who is who in every sequence."""

from pathlib import Path

from pydantic import BaseModel

from vstory.core import paths
from vstory.core.settings import RuntimeSettings
from vstory.corpus.appearances import write_appearances
from vstory.corpus.records import Image, Sequence, read_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.corpus.tracks import SOURCE, with_tracks
from vstory.experiment.entry import stage
from vstory.features.character_ids import store_cast
from vstory.features.sheets import write_sheets
from vstory.features.tracking import TrackerInputs, track_sequences
from vstory.runtime.extraction import Extractor
from vstory.runtime.hardware import choose_hardware
from vstory.store.reader import Store
from vstory.vision.faces import InsightFaceModel
from vstory.vision.settings import FaceSettings, TrackSettings

with stage(before_long_work=True) as params:
    settings, runtime = params.read("track", TrackSettings), params.read("runtime", RuntimeSettings)
    root, boxes = Path(params.read("corpus.dir", str)), Store(paths.BOXES)
    images = read_records(paths.CORPUS / IMAGES, Image)
    sequences = read_records(paths.CORPUS / SEQUENCES, Sequence)
    sections: dict[str, BaseModel] = {"track": settings}
    faces = None
    if settings.faces:
        model = InsightFaceModel(params.read("faces", FaceSettings), runtime.device)
        faces, sections["faces"] = (Store(paths.FACES), model), model.settings
    hardware = choose_hardware(runtime)
    sightings = TrackerInputs(root, settings, hardware, boxes, faces)
    kept = {s.id: s.appearances.people for s in sequences if s.appearances and settings.keep_labels}
    unknown = (sequence for sequence in sequences if sequence.id not in kept)
    extractor = Extractor.of_project(params, hardware.device)
    tracks = kept | track_sequences(images, unknown, sightings, extractor)
    tracked = [with_tracks(sequence, tracks[sequence.id]) for sequence in sequences]
    store_cast(paths.store("cast"), images, tracked, boxes, **sections)
    test_first = sorted(tracked, key=lambda sequence: sequence.split != "test")
    write_sheets(paths.SHEETS, root, images, test_first[: settings.sheets])
    write_appearances(paths.TRACKS, SOURCE, tracks)
