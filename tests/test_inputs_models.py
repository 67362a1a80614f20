"""Pictures of nobody, sequences with no story, and labelled boxes that miss their picture."""

import numpy as np
import pytest
import torch

from tests.builders import picture, three_splits, vwp_row, write_vwp
from tests.models.toy import LABELS, STORIES, build
from vstory.core.boxes import Box
from vstory.data.prepare import prepare_corpus
from vstory.data.records import Appearances, Person, Sequence
from vstory.data.settings import CorpusSettings
from vstory.features.contact_sheet import draw_sheet
from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store
from vstory.models.data import examples, image_keys, store_keys
from vstory.models.generation import write_stories
from vstory.models.settings import DecodeSettings


def store(folder, name, keys, rows, **extras):
    made = Provenance(kind=name, model="toy", weights="0", layer="", preprocessing="")
    values = np.random.default_rng(0).normal(size=(rows * len(keys), 16))
    write_store(folder / f"{name}.h5", made, dict.fromkeys(keys, rows), 16, [values], **extras)
    return Store(folder / f"{name}.h5")


@pytest.mark.parametrize(
    ("run", "label"),
    [("vcl_insightface", None), ("tapm_obj", None), ("cast", 0), ("vcl_insightface", 1)],
    ids=["no detection", "no detection in TAPM", "no person", "no face"],
)
@pytest.mark.slow
def test_a_whole_corpus_without_them_trains_and_gets_stories(tmp_path, seeded, run, label):
    found, nobody = int(label is not None), {"detection": np.zeros(0, int)}
    kinds = {"label": np.full(found * len(LABELS), label or 0)}
    places = store_keys("cast", [story.images for story in STORIES])
    stores = {
        "global": store(tmp_path, "global", LABELS, 1),
        "obj": store(tmp_path, "obj", LABELS, found, columns=kinds, labels=["chair", "person"]),
        "body": store(tmp_path, "body", LABELS, 0, columns=nobody),
        "insightface": store(tmp_path, "insightface", LABELS, 0, columns=nobody),
        "cast": store(tmp_path, "cast", places, 0, columns=nobody),
    }
    model, features = build(run, stores)
    losses = model(features.batch(STORIES))
    losses["loss"].backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert all(w.grad.isfinite().all() for w in model.parameters() if w.grad is not None)
    sequences, decode = {"0": STORIES[0].images}, DecodeSettings(max_tokens=3)
    (story,) = write_stories(model, features, sequences, decode, torch.device("cpu")).values()
    assert len(story.passages) == 3


def test_each_test_sequence_is_told_once_with_two_stories_or_with_none(tmp_path):
    write_vwp(
        tmp_path, [*three_splits(), vwp_row(15, 4, "test"), vwp_row(16, 6, "test", passages=[])]
    )
    corpus = prepare_corpus(CorpusSettings(dir=str(tmp_path)))
    assert (list(image_keys(corpus, "test")), len(examples(corpus, "test"))) == (["14", "16"], 2)


@pytest.mark.parametrize(
    "box", [Box(-9, -9, 99, 99), Box(60, 0, 70, 9), Box(3, 3, 3, 9), Box(30, 20, 10, 5)]
)
def test_a_labelled_box_that_misses_its_picture_still_gives_a_contact_sheet(box):
    shown = Appearances(source="", people=[[Person(character="Ann", box=box)]], listed_only=False)
    sequence = Sequence(id="", images=["a"], split=None, source="", scene="", appearances=shown)
    assert draw_sheet(iter([picture()]), sequence).width
