import h5py
import numpy as np
import pytest
from torch.utils.data import DataLoader

from vstory.core.errors import InputError
from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store

MADE = Provenance(kind="obj", model="swin", weights="abc", layer="pooled", preprocessing="224")
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def write(path, batches=(VALUES[:1], VALUES[1:])):
    write_store(path, MADE, {"a": 2, "none": 0, "b": 1}, 4, batches, {"label": np.arange(3)})
    return Store(path)


def test_each_key_gets_its_own_rows(tmp_path):
    store = write(tmp_path / "s.h5")
    assert (store.read("a") == VALUES[:2]).all()
    assert store.read("none").shape == (0, 4)
    assert store.read("b", "label").tolist() == [2]
    with h5py.File(store.path) as file:
        assert (file["values"].dtype, file["values"].chunks) == (np.float16, None)


def test_equal_features_give_equal_files_and_digests(tmp_path):
    first, second = write(tmp_path / "1.h5"), write(tmp_path / "2.h5", [VALUES])
    assert first.path.read_bytes() == second.path.read_bytes()
    assert write(tmp_path / "3.h5", [VALUES + 1]).digest != first.digest


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_can_read_a_store_that_is_open(tmp_path, start):
    store = write(tmp_path / "s.h5")
    store.read("a")
    loader = DataLoader(
        ["b"], None, collate_fn=store.read, num_workers=1, multiprocessing_context=start
    )
    assert [rows.tolist() for rows in loader] == [VALUES[2:].tolist()]


@pytest.mark.parametrize(
    ("batches", "error"), [([VALUES[:2]], RuntimeError), ([VALUES * 1e6], InputError)]
)
def test_missing_or_infinite_rows_leave_no_store(tmp_path, batches, error):
    with pytest.raises(error):
        write(tmp_path / "s.h5", batches)
    assert list(tmp_path.iterdir()) == []


def test_mismatches_are_refused_by_name(tmp_path):
    store = write(tmp_path / "s.h5")
    store.require(MADE.model_copy(update={"model": "a/copy/of/swin"}), "it")
    with pytest.raises(InputError, match=r"weights abc \(of swin\) instead of def \(of swin\)"):
        store.require(MADE.model_copy(update={"weights": "def"}), "it")
    with pytest.raises(InputError, match="made from another corpus"):
        store.read("c")


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = write(tmp_path / "s.h5").path
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(InputError, match="has format version 2"):
        Store(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"s\.h5: is damaged"):
        Store(path)
