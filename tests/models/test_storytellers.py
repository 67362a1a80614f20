import json
from dataclasses import replace

import pytest
import torch

from tests.models.toy import RUNS, STORIES, build
from vstory.core.devices import Hardware
from vstory.core.errors import InputError
from vstory.features.table import TEXT_STORES
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.data import Features
from vstory.models.generation import write_stories
from vstory.models.settings import DecodeSettings, Schedule
from vstory.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("seeded")

SEQUENCES = {str(number): story.images for number, story in enumerate(STORIES)}
TOLD = {str(number): list(story.passages) for number, story in enumerate(STORIES)}


def write(model, features, sequences=SEQUENCES, **settings):
    decode = DecodeSettings(**{"max_tokens": 12} | settings)
    stories = write_stories(model, features, sequences, decode, torch.device("cpu"))
    return {sequence: story.passages for sequence, story in stories.items()}


# The others are these with a store fewer.
@pytest.fixture(scope="module", params=sorted(RUNS.keys() - {"seq2seq", "tapm", "vcl_body"}))
def trained(request, stores, cpu):
    torch.manual_seed(0)
    model, features = build(request.param, stores)
    rate = 1e-2 if "grid" in RUNS[request.param].stores else 4e-3
    schedule = Schedule(
        epochs=80, batch_size=4, learning_rate=rate, warmup_steps=3, validate_every=20
    )
    targets = model.targets(features, STORIES)
    Trainer(model, features, schedule, cpu, seed=0).fit(targets, targets)
    return model, features


def test_each_model_overfits_a_few_stories(trained):
    assert write(*trained) == TOLD


@pytest.mark.parametrize("method", [{"beam": 3}, {"sample": True, "top_p": 0.3}])
def test_every_way_of_decoding_tells_what_was_learnt(trained, method):
    assert write(*trained, **method) == TOLD


def test_writing_needs_nothing_but_the_pictures(trained):
    model, features = trained
    stores = {name: store for name, store in features.stores.items() if name not in TEXT_STORES}
    assert write(model, Features(stores)) == TOLD


def test_a_story_follows_its_images(trained):
    swapped = {"0": SEQUENCES["3"], "3": SEQUENCES["0"]}
    assert write(*trained, swapped) == {"0": TOLD["3"], "3": TOLD["0"]}


def test_a_bundle_writes_the_same_stories(trained, tmp_path):
    model, features = trained
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    assert {path.suffix for path in (tmp_path / "bundle").iterdir()} == {
        ".json",
        ".safetensors",
        ".md",
    }
    assert write(load_bundle(tmp_path / "bundle", features).model, features) == TOLD


def test_the_sentence_lstm_never_reads_the_sentence_that_it_is_to_write(stores):
    model, features = build("bert_hlstm", stores)
    batch = features.batch(STORIES[:1])
    sentences = batch.sentences.float().requires_grad_()
    model(replace(batch, sentences=sentences))["loss"].backward()
    assert sentences.grad.any(dim=1).tolist() == [True, True, False]


def test_the_word_table_starts_from_bert(stores):
    model, features = build("bert_hlstm", stores)
    (dog,) = model.vocabulary.encode("dog")
    assert torch.equal(model.word_table.weight[dog], features.vectors("words", ["dog"])[0].float())


@pytest.mark.parametrize(
    ("run", "family"),
    [(run, {}) for run in ("vcl_insightface", "oracle", "bert_hlstm", "hlstm", "enc_attn_dec")]
    + [("tapm_obj", {"context": "image"}), ("vcl", {"context": "sliding"})],
)
def test_a_sequence_gets_the_same_story_alone_and_in_a_batch(stores, run, family):
    model, features = build(run, stores, **family)  # untrained, so that no choice is safely ahead
    for method in ({}, {"beam": 2, "no_repeat_ngram": 2}, {"sample": True}):
        alone, together = (
            write(model, features, batch_size=size, max_tokens=5, **method) for size in (1, 4)
        )
        assert alone == together


@pytest.mark.parametrize(("context", "is_blind"), [("image", True), ("story", False)])
def test_context_image_sees_its_own_image_alone(stores, context, is_blind):
    model, features = build("seq2seq_obj", stores, context=context)
    first, second = (replace(STORIES[2], images=(image, "i")) for image in "ab")
    silent = [replace(story, passages=("", story.passages[1])) for story in (first, second)]
    read = [model.states(features.batch([story])) for story in silent]
    last = [states.tokens[states.owners == 1] for states in read]
    assert torch.allclose(*last, atol=1e-4) == is_blind


def test_placeholders_are_single_tokens_in_the_full_vocabulary(stores):
    model, _ = build("seq2seq_obj", stores, vocabulary="full")
    ((first, *rest),) = model.vocabulary.encode(["[male1] 's café"])
    assert [model.vocabulary.decode(tokens) for tokens in ([first], rest)] == ["[male1]", "'s café"]


def test_a_sampled_softmax_estimates_the_full_one_and_is_for_training_only(stores, monkeypatch):
    monkeypatch.setattr("vstory.models.gpt.decoder._COMMONEST_TOKENS", 10)
    model, features = build("seq2seq", stores, vocabulary="full", softmax_samples=50)
    batch = features.batch(STORIES)
    exact = {model.eval()(batch)["xent"].item() for _ in range(2)}
    drawn = {model.train()(batch)["xent"].item() for _ in range(4)}
    assert (len(exact), len(drawn)) == (1, 4)
    assert sum(drawn) / 4 == pytest.approx(exact.pop(), rel=0.05)
    assert torch.equal(model.train().states(batch).token_ids, model.eval().states(batch).targets)


def test_a_story_longer_than_the_window_is_fitted(stores):
    model, features = build("vcl", stores)
    long = replace(STORIES[0], images=("b",) * 64, passages=("he met " * 20,) * 64)
    assert len(model.states(features.batch([long])).targets) == 64 * 42  # nothing is cut
    assert len(write(model, features, {"long": ("b",) * 40}, max_tokens=70)["long"]) == 40
    with pytest.raises(InputError, match="129 images, but a row fits 128"):
        write(model, features, {"longer": ("b",) * 129})


@pytest.mark.parametrize("run", RUNS)
def test_losses_hold_in_mixed_precision(stores, run):
    model, features = build(run, stores)
    exact = model(features.batch(STORIES))["xent"].item()
    with Hardware(torch.device("cpu"), "bf16").autocast():
        losses = model(features.batch(STORIES))
    losses["loss"].backward()
    assert losses["xent"].item() == pytest.approx(exact, rel=0.05)


class TestRefusedBundles:
    @pytest.fixture
    def saved(self, stores, tmp_path):
        model, features = build("bert_hlstm", stores)
        save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
        return tmp_path / "bundle", features

    def test_other_features(self, saved, stores):
        folder, features = saved
        with pytest.raises(InputError, match="kind 'global' instead of 'grid'"):
            load_bundle(folder, Features({**features.stores, "grid": stores["global"]}))

    def test_another_vocabulary(self, saved):
        file = saved[0] / "assets.json"
        assets = json.loads(file.read_text())
        file.write_text(json.dumps(assets | {"words": assets["words"][::-1]}))
        with pytest.raises(InputError, match=r"assets\.json: is not the vocabulary"):
            load_bundle(*saved)

    def test_a_web_page_as_weights(self, saved):
        (saved[0] / "model.safetensors").write_text("<html>Sign in</html>")
        with pytest.raises(InputError, match=r"model\.safetensors: is missing, cut off or no"):
            load_bundle(*saved)

    def test_a_newer_format(self, saved):
        file = saved[0] / "bundle.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 3}))
        with pytest.raises(InputError, match="has format version 3"):
            load_bundle(*saved)
