"""From given boxes to the seven regions, with an encoder whose features say what was cropped."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.builders import picture
from vstory.core.boxes import REGIONS, Box, assign_faces, match_boxes, regions_of
from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.core.settings import RuntimeSettings
from vstory.data.records import Appearances, Image, Person, Sequence, write_records
from vstory.data.sample import Shot, draw_cast, paint_shot
from vstory.features.detection import (
    gather_boxes,
    read_given,
    store_detections,
    store_given_persons,
)
from vstory.features.encoding import body_crops, region_crops, store_crops
from vstory.features.extraction import Extractor
from vstory.features.face_finding import store_face_embeddings, store_faces, store_given_faces
from vstory.features.store import Store
from vstory.vision.detector import Detection
from vstory.vision.faces import Face
from vstory.vision.settings import DetectSettings, EncoderSettings, FaceSettings

TALL, SHORT, FACE = Box(10, 10, 70, 130), Box(100, 40, 130, 100), Box(30, 16, 50, 40)
SWIN = EncoderSettings(batch_size=3)


class Measurer:
    """Its features are a crop's width, height and first pixel."""

    weights, layer, preprocessing, width = "none", "size", "none", 5
    runtime = RuntimeSettings()
    section, size, rows = "encoder", 8, 1

    def __init__(self):
        self.crops = 0

    def resize(self, crop):
        return np.array([*crop.size, *crop.getpixel((0, 0))])

    def on_device(self, resized):
        self.crops += len(resized)
        return torch.tensor(np.stack(resized))


class Fixed:
    """A detector and a face model that find the same in every image."""

    name, weights, preprocessing, width = "fixed", "none", "none", 2
    settings, config_hash = FaceSettings(), ""

    def __init__(self, detections=(), faces=()):
        self.labels, self._detections, self._faces = ["dog", "person"], detections, faces

    def detect(self, images):
        return [list(self._detections) for _ in images]

    def find(self, image):
        return list(self._faces)


@pytest.fixture
def images(tmp_path):
    records = []
    for seed in range(3):
        picture(seed, (160, 140)).save(path := tmp_path / f"{seed}.png")
        records.append(
            Image(id=str(seed), path=path.name, hash=hash_file(path), width=160, height=140)
        )
    return records


def sequence(labels, split="train", character="a"):
    """`labels` is {image id: [(box, face)]}."""
    people = [[Person(character=character, box=b, face=f) for b, f in i] for i in labels.values()]
    appearances = Appearances(source="test", people=people, listed_only=False)
    return Sequence(
        id="s", images=list(labels), split=split, source="", scene="", appearances=appearances
    )


def test_a_dog_is_a_character_where_the_settings_say_so(tmp_path, images):
    detector = Fixed([Detection(TALL, 0, 0.9), Detection(SHORT, 1, 0.8)])

    def characters(*classes):
        settings = DetectSettings(characters=list(classes))
        store_detections(tmp_path / "boxes.h5", tmp_path, images, detector, settings)
        store = Store(tmp_path / "boxes.h5")
        return store.digest, store.persons([images[0].hash])[1]["detection"].tolist()

    (people, one), (both, two) = characters("person"), characters("person", "dog")
    assert (one, two, people == both) == ([1], [0, 1], False)
    with pytest.raises(InputError, match=r"no class 'dogs'\.\nDid you mean 'dog'"):
        characters("dogs")


def test_the_seven_regions():
    assert regions_of(TALL, FACE, 200, 150) == {
        "body": TALL,
        "head_from_body": Box(30, 10, 50, 30),
        "upper_from_body": Box(10, 10, 70, 70),
        "face": FACE,
        "head_from_face": Box(30, 10, 50, 40),
        "upper_from_face": Box(10, 10, 70, 100),  # half of the body before it is clipped
        "body_from_face": Box(10, 10, 70, 150),
    }
    assert list(regions_of(Box(0, 0, 2, 9), None, 9, 9)) == ["body", "upper_from_body"]


def test_faces_are_assigned_jointly():
    """The wide box prefers the middle face, which is the only one that the narrow box can have."""
    wide, narrow = Box(0, 0, 100, 200), Box(38, 0, 70, 100)
    middle, left = Box(40, 2, 60, 26), Box(10, 2, 30, 26)
    assert assign_faces([wide], [middle, left]) == {0: 0}
    assert assign_faces([wide, narrow], [middle, left]) == {0: 1, 1: 0}
    assert len(assign_faces([wide, narrow], [middle])) == 1


@pytest.mark.parametrize(
    "face",
    [Box(90, 0, 130, 30), Box(40, 150, 60, 175), Box(48, 2, 52, 7), Box(50, 5, 50, 30)],
    ids=["outside", "at the knees", "far behind", "no width"],
)
def test_a_face_that_cannot_be_the_persons_is_not_assigned(face):
    assert assign_faces([Box(0, 0, 100, 200)], [face]) == {}


def test_every_drawn_figure_gets_its_own_face():
    rng = np.random.default_rng(0)
    for _ in range(5):
        _, people = paint_shot(Shot("on the beach", "ball", (0, 1)), draw_cast(2, rng), rng)
        bodies, faces = [p.body for p in people.values()], [p.face for p in people.values()]
        assert assign_faces(bodies, faces[::-1]) == {0: 1, 1: 0}


def test_boxes_match_one_to_one_above_the_threshold():
    assert match_boxes([TALL._replace(top=20), TALL, SHORT], [TALL], 0.5) == {1: 0}
    assert match_boxes([TALL._replace(top=100)], [TALL], 0.5) == {}
    assert match_boxes([], [TALL], 0.5) == match_boxes([TALL], [], 0.5) == {}


def test_given_boxes_ignore_splits_identities_order_and_repeats(images):
    behind = TALL._replace(left=12)
    first = {"0": [(SHORT, None), (TALL, None), (behind, None)], "1": [(None, None)]}
    second = {"0": [(SHORT._replace(bottom=101), FACE)]}
    given = gather_boxes(images, [sequence(first), sequence(second)])
    assert {g.hash: (g.persons, g.faces) for g in given} == {
        images[0].hash: ((TALL, behind, SHORT), (FACE,)),
        images[1].hash: ((), ()),
    }
    first["0"].reverse()
    changed = [sequence(second, "test", "b"), sequence(first, "val", None), sequence(first)]
    assert gather_boxes(images[::-1], changed) == given


def test_given_is_refused_without_boxes_or_faces(images, tmp_path):
    write_records(path := tmp_path / "g", gather_boxes(images, [sequence({"0": [(None, None)]})]))
    with pytest.raises(InputError, match=r"detect\.backend: is given, but .* no boxes of persons"):
        read_given(path, "persons")
    write_records(path, gather_boxes(images, [sequence({"0": [(TALL, None)]})]))
    assert read_given(path, "persons") == {images[0].hash: (TALL,)}
    with pytest.raises(InputError, match=r"faces\.backend: is given, but .* no boxes of faces"):
        read_given(path, "faces")


def test_given_persons_are_clipped_and_cut_to_the_top_k(images, tmp_path):
    given = {images[0].hash: [Box(-5, 0, 200, 90), Box(300, 0, 400, 90), TALL, SHORT]}
    store_given_persons(tmp_path / "boxes.h5", images, given, top_k=2)
    boxes = Store(tmp_path / "boxes.h5")
    assert boxes.read(images[0].hash, "box").tolist() == [[0, 0, 160, 90], list(TALL)]
    assert [boxes.labels[n] for n in boxes.read(images[0].hash, "label")] == ["person"] * 2
    assert len(boxes.read(images[1].hash, "box")) == 0


def detect(root, images, *found):
    detections = [Detection(box, label, 1 - n / 10) for n, (box, label) in enumerate(found)]
    store_detections(root / "boxes.h5", root, images, Fixed(detections), DetectSettings())
    return Store(root / "boxes.h5")


def test_regions_keep_their_person_and_equal_crops_are_encoded_once(images, tmp_path):
    boxes = detect(tmp_path, images, (TALL, 0), (SHORT, 1), (TALL, 1))
    face = Box(30, 10, 50, 30)  # so that only three of that person's crops differ
    store_given_faces(tmp_path / "faces.h5", images, boxes, {images[1].hash: [face]})
    faces, encoder = Store(tmp_path / "faces.h5"), Measurer()
    store_crops(
        tmp_path / "regions.h5", tmp_path, images, faces, encoder, SWIN, choose=region_crops
    )
    regions = Store(tmp_path / "regions.h5")
    assert encoder.crops == 3 * 6
    for seed, image in enumerate(images):
        rows = zip(*(regions.read(image.hash, c) for c in ("detection", "region")), strict=True)
        assert [(person, REGIONS[region]) for person, region in rows] == [
            *((1, region) for region in REGIONS[:3]),
            *((2, region) for region in REGIONS[: 7 if seed == 1 else 3]),
        ]
        whole = picture(seed, (160, 140))
        crops = [encoder.resize(whole.crop(Box(*box))) for box in regions.read(image.hash, "box")]
        assert np.array_equal(regions.read(image.hash), crops)


def test_only_a_person_with_a_face_has_an_embedding(images, tmp_path):
    boxes = detect(tmp_path, images, (TALL, 0), (SHORT, 1), (TALL, 1))
    found = [Face(Box(140, 0, 170, 30), np.array([1, 0])), Face(FACE, np.array([0, 1]))]
    store_faces(tmp_path / "faces.h5", tmp_path, images, boxes, Fixed(faces=found))
    store_face_embeddings(tmp_path / "insightface.h5", images, Store(tmp_path / "faces.h5"))
    store, key = Store(tmp_path / "insightface.h5"), images[2].hash
    assert (store.read(key, "detection").tolist(), store.read(key).tolist()) == ([2], [[0, 1]])


def test_a_corpus_with_no_person_gives_empty_stores(images, tmp_path):
    boxes = detect(tmp_path, images, (TALL, 0))
    store_faces(tmp_path / "faces.h5", tmp_path, images, boxes, Fixed())
    faces = Store(tmp_path / "faces.h5")
    store_face_embeddings(tmp_path / "insightface.h5", images, faces)
    store_crops(
        tmp_path / "regions.h5", tmp_path, images, faces, Measurer(), SWIN, choose=region_crops
    )
    store_crops(tmp_path / "body.h5", tmp_path, images, boxes, Measurer(), SWIN, choose=body_crops)
    for name, width in {"insightface": 2, "regions": 5, "body": 5}.items():
        assert Store(tmp_path / f"{name}.h5").read(images[0].hash).shape == (0, width)


def test_a_doubtful_duplicate_does_not_take_a_persons_face():
    persons, face = [Box(100, 50, 420, 600), Box(130, 60, 330, 400)], Box(190, 70, 270, 170)
    assert assign_faces(persons, [face]) == {1: 0}
    assert assign_faces(persons, [face], scores=[0.99, 0.1]) == {0: 0}


def test_a_new_photo_alone_is_searched_for_people_and_faces(images, tmp_path):
    kept, boxes = Extractor(tmp_path / "scratch"), tmp_path / "boxes.h5"
    for some in (images[:2], images):
        model = Fixed([Detection(TALL, 1, 1)])
        model.detect, model.find = Mock(wraps=model.detect), Mock(wraps=model.find)
        store_detections(boxes, tmp_path, some, model, DetectSettings(), kept)
        store_faces(tmp_path / "faces.h5", tmp_path, some, Store(boxes), model, kept)
    assert [len(call.args[0]) for call in model.detect.call_args_list] == [1]
    assert model.find.call_count == 1


def test_dropped_boxes_are_counted_in_the_log(images, tmp_path, caplog):
    caplog.set_level("INFO", "vstory")
    detect(tmp_path, images, (TALL, 1), (Box(300, 0, 400, 90), 1), (Box(3, 3, 3, 9), 1))
    assert "Kept 3 boxes. Dropped 6" in caplog.text
