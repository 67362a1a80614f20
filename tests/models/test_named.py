"""The run `named`, which reads who is shown as names before each passage."""

import re
from dataclasses import replace

import pytest

from tests.models.tiny import tiny_gpt2
from tests.models.toy import STORIES
from vstory.data.appearances import Cast
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.data import Features
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.named import NamedGpt
from vstory.models.gpt.settings import GptSettings
from vstory.models.settings import DecodeSettings, Recipe, Run
from vstory.pipeline.validation import built_in_runs


@pytest.fixture
def named(siglip, stores):
    run = built_in_runs()["named"]
    run = Run(**run | {"settings": run["settings"] | {"model": tiny_gpt2()}})
    recipe = Recipe(run=run, family=GptSettings(softmax_samples=5).model_dump(), objective={})
    features = Features(siglip() | {"cast": stores["cast"]})
    return NamedGpt.create(recipe, features, NamedGpt.targets(features, STORIES)), features


def read(model, batch, monkeypatch):
    """The names that are listed for each image, and the passages, as the decoder gets them."""
    seen = []
    with monkeypatch.context() as patch:
        patch.setattr(GptStoryteller, "states", lambda self, batch, with_text: seen.append(batch))
        model.states(batch)
    (cast,) = seen[0].pictures.casts
    return [[cast.names[slot] for slot in image] for image in cast.boxes], seen[0].passages


def test_a_story_has_the_names_that_its_lists_have(named, monkeypatch):
    model, features = named
    batch = features.batch(NamedGpt.targets(features, STORIES[:1]))
    lists, passages = read(model.eval(), batch, monkeypatch)
    first, second = lists[1]
    assert lists == [[first], [first, second], [first]]
    assert passages == (f"{first} ran.", f"He met {second}.", "They laughed.")


def test_training_draws_new_names_at_each_step_and_lists_those_mentioned(named, monkeypatch):
    model, features = named
    batch = features.batch(STORIES[3:])
    draws = [read(model.train(), replace(batch, draw=(n,)), monkeypatch) for n in range(6)]
    assert len({passages for _, passages in draws}) > 3
    for lists, passages in draws:
        assert lists == [[], *([passage.split()[0]] for passage in passages[1:])]


def test_the_sampled_softmax_keeps_every_name_as_a_target(named):
    model, features = named
    states = model.train().states(features.batch(STORIES))
    pairs = set(zip(states.token_ids.tolist(), states.targets.tolist(), strict=True))
    assert len(pairs) == len({token for token, _ in pairs}) == len({cls for _, cls in pairs})


def copy_the_lists(self, pictures, settings):
    (given,) = pictures.casts
    return [" met ".join(given.names[s] for s in image) + " there." for image in given.boxes]


def test_the_written_names_become_their_slots_placeholders(named, monkeypatch):
    model, features = named
    known = model.assets["names"]["female"][0]
    cast = Cast((None, "Xanthippe", known), ({0: None}, {1: None, 2: None}, {}))

    def check_and_copy(self, pictures, settings):
        (given,) = pictures.casts
        assert (len(set(given.names)), given.names[2]) == (3, known)
        return copy_the_lists(self, pictures, settings)

    monkeypatch.setattr(GptStoryteller, "write", check_and_copy)
    pictures = replace(features.pictures([STORIES[0].images]), casts=(cast,))
    story = model.eval().write(pictures, DecodeSettings())
    assert [re.findall(r"male(\d)\]", passage) for passage in story] == [["0"], ["1", "2"], []]


def test_the_decoder_reads_the_lists_and_a_bundle_writes_the_same(named, tmp_path):
    model, features = named
    pictures = features.pictures([STORIES[0].images])
    alone, both = (
        replace(pictures, casts=(Cast((None, None), (shown,) * 3),))
        for shown in ({0: None}, {0: None, 1: None})
    )
    assert sum(model.encode(both).counts) > sum(model.encode(alone).counts)
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    loaded, short = load_bundle(tmp_path / "bundle", features).model, DecodeSettings(max_tokens=4)
    assert loaded.eval().write(both, short) == model.eval().write(both, short)


def test_guidance_brings_in_the_name_of_the_one_shown(named):
    model, features = named
    cast = Cast((None,), ({0: None},) * 3)
    pictures = replace(features.pictures([STORIES[0].images]), casts=(cast,))
    (guide,) = model._guides(replace(pictures, casts=(replace(cast, names=("Tom",)),)))
    assert guide.signs([[]]) == {model.vocabulary.encode(["Tom"])[0][0]: 1}
    assert len(model.eval().write(pictures, DecodeSettings(max_tokens=2, cast_bias=9))) == 3


def test_with_no_cast_given_it_lists_those_of_the_store(named, monkeypatch):
    model, features = named
    monkeypatch.setattr(GptStoryteller, "write", copy_the_lists)
    story = model.eval().write(features.pictures([STORIES[0].images]), DecodeSettings())
    assert [re.findall(r"male(\d)\]", passage) for passage in story] == [["0"], ["0", "1"], ["0"]]
