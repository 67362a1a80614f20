"""Extraction that resumes, and reuses what it has."""

import resource
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from tests.builders import picture
from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.core.settings import RuntimeSettings
from vstory.data.records import Image
from vstory.features.detection import store_given_persons
from vstory.features.encoding import store_crops, store_images
from vstory.features.extraction import Extractor
from vstory.features.store import Store
from vstory.vision.settings import EncoderSettings

SETTINGS = EncoderSettings(batch_size=2)  # 32 crops to a shard


class Counting:
    """A feature depends on its batch, as a real model's last bits do."""

    layer, preprocessing, width, rows, runtime = "", "", 2048, 1, RuntimeSettings()
    section, size = "encoder", 8

    def __init__(self, stop_after=float("inf"), weights="first"):
        self.crops, self.weights, self._stop_after = 0, weights, stop_after

    def resize(self, image):
        return np.full(self.width, np.asarray(image).mean())

    def on_device(self, resized):
        self.crops += len(resized)
        if self.crops > self._stop_after:
            raise KeyboardInterrupt
        return torch.tensor(np.stack(resized) + resized[0] / 100)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, images = tmp_path_factory.mktemp("photos"), []
    for n in range(101):
        picture(n, (8, 8)).save(path := root / f"{n}.png")
        images.append(Image(id=str(n), path=path.name, hash=hash_file(path), width=8, height=8))
    return root, images


def encode(folder, photos, count=100, precision="fp32", **options):
    """As under DVC, which deletes a stage's output first. Gives the crops that were encoded."""
    (target := folder / "global.h5").unlink(missing_ok=True)
    encoder, extractor = Counting(**options), Extractor(folder / "scratch", precision=precision)
    store_images(target, photos[0], photos[1][:count], encoder, SETTINGS, extractor)
    return encoder.crops


def test_a_stopped_extraction_goes_on_and_ends_with_the_same_file(photos, tmp_path):
    encode(tmp_path / "whole", photos)
    with pytest.raises(KeyboardInterrupt):
        encode(tmp_path, photos, stop_after=70)
    assert not (tmp_path / "global.h5").exists()
    assert encode(tmp_path, photos) == 100 - 64
    assert hash_file(tmp_path / "global.h5") == hash_file(tmp_path / "whole/global.h5")


def test_a_new_photo_costs_only_its_own_features_and_no_second_copy(photos, tmp_path):
    encode(tmp_path, photos)
    before = {
        image.hash: Store(tmp_path / "global.h5").read(image.hash) for image in photos[1][:100]
    }
    assert encode(tmp_path, photos, count=101) == 1
    store = Store(tmp_path / "global.h5")
    assert len(store) == 101
    assert all(np.array_equal(store.read(key), values) for key, values in before.items())
    (kept,) = (path for path in (tmp_path / "scratch/global").rglob("*") if path.is_file())
    assert kept.samefile(store.path)
    assert encode(tmp_path, photos, count=50) == 0


@pytest.mark.parametrize("change", [{"weights": "second"}, {"precision": "bf16"}])
def test_nothing_is_reused_from_other_weights_or_another_precision(photos, tmp_path, change):
    encode(tmp_path, photos)
    assert encode(tmp_path, photos, **change) == 100
    assert len(list((tmp_path / "scratch/global").iterdir())) == 1


def test_a_box_that_moved_is_encoded_again(photos, tmp_path):
    root, images = photos[0], photos[1][:3]

    def crops(right):
        given = {images[0].hash: [Box(0, 0, right, 8)], images[1].hash: [Box(0, 0, 4, 4)] * 2}
        store_given_persons(tmp_path / "boxes.h5", images, given, top_k=5)
        boxes, encoder, extractor = (
            Store(tmp_path / "boxes.h5"),
            Counting(),
            Extractor(tmp_path / "s"),
        )
        store_crops(tmp_path / "obj.h5", root, images, boxes, encoder, SETTINGS, extractor)
        return encoder.crops, [Store(tmp_path / "obj.h5").count(image.hash) for image in images]

    assert [crops(4), crops(4), crops(6)] == [(n, [1, 2, 0]) for n in (2, 0, 1)]


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_shard_never_reaches_the_store(photos, tmp_path, damage):
    encode(tmp_path / "whole", photos)
    with pytest.raises(KeyboardInterrupt):
        encode(tmp_path, photos, stop_after=40)
    (shard,) = tmp_path.glob("scratch/**/*.npz")
    raw = shard.read_bytes()
    shard.write_bytes(raw[:5000] if damage == "cut" else raw[:50000] + bytes(9) + raw[50009:])
    if damage == "flipped":
        with pytest.raises(InputError, match="was damaged, and is now deleted"):
            encode(tmp_path, photos)
    encode(tmp_path, photos)
    assert hash_file(tmp_path / "global.h5") == hash_file(tmp_path / "whole/global.h5")


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("size", "left"), [(100_000, 100), (300_000, 0)])
def test_a_write_that_fails_names_its_file_and_loses_no_shard(photos, tmp_path, size, left):
    with pytest.raises(OSError, match=r"\.npz|global\.h5"), files_of_at_most(size):
        encode(tmp_path, photos)
    assert not list(tmp_path.glob("*.h5"))
    assert encode(tmp_path, photos) == left
