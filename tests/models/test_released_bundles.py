"""Bundles that the releases wrote, of tiny random models, with what the releases got from them.

The archive has a folder per release: its stores, its bundles, and `expected.json`. That holds,
for each run, the sorted logits of `STORIES`' tokens, their rows' log-sum-exp, the losses, and the
stories by each of `METHODS`.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.models.toy import STORIES
from vstory.features.store import Store
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.data import Features
from vstory.models.generation import write_stories
from vstory.models.settings import DecodeSettings

METHODS = [{}, {"beam": 2, "no_repeat_ngram": 2}, {"sample": True, "temperature": 1.5}]
BUNDLES = [
    *(("1e892e6", run) for run in ("vcl_body", "tapm_obj", "cast", "enc_attn_dec", "bert_hlstm")),
    *(("59368b5", run) for run in ("vcl_body", "vcl", "tapm_obj", "cast", "hlstm", "bert_hlstm")),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("released_bundles.tar.xz"), folder)
    return folder


@pytest.mark.parametrize(("release", "run"), BUNDLES)
def test_a_released_bundle_gives_the_same_logits_and_stories(released, monkeypatch, release, run):
    monkeypatch.chdir(released)  # where its BERT is
    expected = json.loads(Path(release, "expected.json").read_text())[run]
    names = load_bundle(Path(release, run)).manifest.features
    features = Features({name: Store(Path(release, f"{name}.h5")) for name in names})
    model, batch = load_bundle(Path(release, run), features).model, features.batch(STORIES)

    is_whole = getattr(model.settings, "vocabulary", None) == "full"
    assert model.spells_any_word == is_whole  # a cut one had no letters
    states = model.states(batch)
    target_logits = states.logits.gather(1, states.targets[:, None])[:, 0]
    assert sorted(target_logits.tolist()) == pytest.approx(expected["target_logits"], abs=1e-4)
    log_sums = states.logits.logsumexp(1)
    assert sorted(log_sums.tolist()) == pytest.approx(expected["log_sums"], abs=1e-4)
    losses = {name: model(batch)[name].item() for name in expected["losses"]}
    assert losses == pytest.approx(expected["losses"], abs=1e-4)

    sequences = {str(n): story.images for n, story in enumerate(STORIES)}
    style = load_bundle(Path(release, run)).manifest.style
    for method, passages in zip(METHODS, expected["stories"], strict=True):
        decode = DecodeSettings(max_tokens=4, **method)
        stories = write_stories(model, features, sequences, decode, torch.device("cpu"), style)
        assert [story.passages for story in stories.values()] == passages, method

    save_bundle(Path("again"), model, features, seed=0, step=1)
    assert torch.equal(load_bundle(Path("again")).model.states(batch).logits, states.logits)
