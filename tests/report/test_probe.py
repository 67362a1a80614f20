"""Table 4, on features whose cosines can be worked out by hand."""

import json

import numpy as np
import pytest

from vstory.core.boxes import REGIONS, Box
from vstory.data.records import SYNTHETIC, Appearances, Image, Person, Sequence
from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store
from vstory.pipeline.analyses import measure_features
from vstory.report.analyses import write_probe

LEFT, RIGHT = Box(0, 0, 40, 100), Box(60, 0, 100, 100)
IMAGES = [Image(id=key, path=key, hash=key, width=100, height=100) for key in "xyz"]
# Per image, each row's detection, region, box and vector.
ROWS = {
    "x": [(1, "body", LEFT, (2, 0)), (1, "face", RIGHT, (1, 0)), (3, "body", RIGHT, (0, 5))],
    "y": [(0, "body", RIGHT, (3, 4)), (0, "face", LEFT, (0, 1)), (2, "body", LEFT, (-1, 0))],
    "z": [],
}
FACES = {"x": [(3, "face", RIGHT, (1, 0))], "y": [(0, "face", LEFT, (-3, 4))], "z": []}
LABELS = {
    "x": [("b", RIGHT._replace(bottom=300)), ("a", LEFT._replace(top=10))],
    "y": [("a", RIGHT), ("b", LEFT._replace(top=20)), (None, LEFT), ("c", None)],
    "z": [("a", LEFT)],
}


def store(path, rows):
    detections, regions, boxes, vectors = zip(
        *(r for each in rows.values() for r in each), strict=True
    )
    write_store(
        path,
        Provenance(kind="test", model=path.stem, weights="", layer="", preprocessing=""),
        {key: len(each) for key, each in rows.items()},
        2,
        [np.array(vectors)],
        {
            "detection": np.array(detections),
            "region": np.array([REGIONS.index(region) for region in regions]),
            "box": np.array(boxes),
        },
        REGIONS,
    )
    return Store(path)


def sequence(images, source="model-labelled", split="train"):
    people = [[Person(character=name, box=box) for name, box in LABELS[key]] for key in images]
    labels = Appearances(source=source, people=people, listed_only=True) if source else None
    return Sequence(id="s", images=[*images], split=split, source="", scene="", appearances=labels)


@pytest.fixture
def probe(tmp_path):
    def run(*sequences, faces=True):
        regions = store(tmp_path / "swin.h5", ROWS)
        embeddings = store(tmp_path / "pack.h5", FACES) if faces else None
        path = tmp_path / "probe.json"
        write_probe(path, measure_features(IMAGES, list(sequences), regions, embeddings))
        return json.loads(path.read_text()), (tmp_path / "probe.md").read_text()

    return run


def test_same_and_diff_are_mean_cosines_of_matched_people(probe):
    result, page = probe(sequence("xyz"))
    features = result["features"]
    assert features["body"] == pytest.approx(
        {
            "model": "swin",
            "same": 60,
            "diff": 40,
            "difference": 20,
            "same_pairs": 1,
            "diff_pairs": 2,
        }
    )
    assert features["face"] == {"model": "swin", "same": 0, "same_pairs": 1, "diff_pairs": 0}
    assert features["insightface"]["diff"] == pytest.approx(-60)
    assert (result["version"], result["matched_boxes"], result["labelled_boxes"]) == (1, 3, 5)
    assert "| body | 60.00 | 40.00 | 20.00 | 1 | 2 | 79.00 | 16.41 | 62.59 |" in page
    assert ("Labels: model-labelled" in page, "synthetic" in page) == (True, False)


def test_pairs_are_pooled_over_splits_and_never_cross_sequences_or_repeat_a_frame(probe):
    sequences = sequence("xyx"), sequence("x", split="test"), sequence("xy", source=None)
    body = probe(*sequences)[0]["features"]["body"]
    assert (body["same_pairs"], body["diff_pairs"]) == (1, 3)
    assert body["diff"] == pytest.approx(80 / 3, abs=1e-3)


def test_the_page_says_what_is_synthetic_or_missing(probe):
    result, page = probe(sequence("xy", SYNTHETIC), sequence("z", "<script>"), faces=False)
    assert list(result["features"]) == list(REGIONS)
    assert ("The data is synthetic" in page, "<script>" in page) == (True, False)
    assert "Nothing was measured" in probe(sequence("xy", source=None))[1]
