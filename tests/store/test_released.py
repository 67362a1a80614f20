"""Stores that earlier releases wrote, of two blank pictures and a model with fixed answers."""

import gzip
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.features.provenance import Provenance
from vstory.features.store import open_store

RELEASED = Path(__file__).with_name("released")
WITH_PEOPLE, EMPTY = RELEASED / "a.png", RELEASED / "b.png"
BOXES = {"box": [[0, 0, 10, 10], [10, 0, 30, 40]], "label": [0, 1], "score": [0.75, 0.5]}
PERSON = {"box": [[10, 0, 30, 40]], "score": [0.5], "detection": [1]}
FACE = {"face": [[15, 0, 25, 10]], "embedding": [[0, 1]], "face_score": [0.5]}
CONTENT = {"detect": BOXES, "faces": PERSON | FACE, "obj": BOXES | {"values": [[10, 10], [20, 40]]}}


@pytest.fixture(params=["1e892e6", "59368b5"])
def released(request, tmp_path):
    for name in CONTENT:
        packed = RELEASED / request.param / f"{name}.h5.gz"
        (tmp_path / f"{name}.h5").write_bytes(gzip.decompress(packed.read_bytes()))
    return {name: open_store(str(tmp_path / f"{name}.h5")) for name in CONTENT}


def test_every_column_is_read_whole(released):
    for name, store in released.items():
        assert {c: store.rows(WITH_PEOPLE, c).tolist() for c in store.columns} == CONTENT[name]
        assert {len(store.rows(EMPTY, column)) for column in store.columns} == {0}
    counts, columns = released["detect"].persons([hash_file(WITH_PEOPLE)])
    assert (list(counts.values()), columns["detection"].tolist()) == ([1], [1])


def test_the_encoders_settings_have_todays_name_in_stores_and_bundles(released):
    with h5py.File(released["obj"].path) as file:
        in_a_bundle = {field: file.attrs[field] for field in Provenance.model_fields}
    for provenance in (released["obj"].provenance, Provenance.model_validate(in_a_bundle)):
        settings = json.loads(provenance.settings)
        assert (set(settings), settings["encoder"]["size"]) == (
            {"detect", "runtime", "encoder"},
            32,
        )


def test_features_fit_whether_or_not_their_commit_was_recorded(released):
    old = released["obj"].provenance
    new = old.model_copy(update={"model": f"{old.model}@{'a' * 40}"})
    assert old.differences(new) == new.differences(old) == []


def test_a_notebook_gets_rows_by_a_pictures_path(released, tmp_path):
    (copy := tmp_path / "moved.png").write_bytes(WITH_PEOPLE.read_bytes())
    rows = released["obj"][str(copy)]
    assert (rows.tolist(), rows.dtype) == (CONTENT["obj"]["values"], np.float32)
    copy.write_bytes(b"edited")
    with pytest.raises(InputError, match=r"has no rows for .*moved\.png"):
        released["obj"][copy]
    with pytest.raises(InputError, match=r"no column 'values'\.\n.*box, label, score"):
        released["detect"][WITH_PEOPLE]
