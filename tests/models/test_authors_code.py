"""The settings of `vwp-paper`, against what the authors' code does."""

import shutil

import pytest
import torch

from tests.builders import three_splits, write_vwp
from tests.conftest import ROOT
from tests.models.tiny import tiny_gpt2
from tests.models.toy import STORIES, build
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.losses import STORY
from vstory.models.settings import DecodeSettings
from vstory.pipeline.presets import use_preset
from vstory.training.batches import RankBatch
from vstory.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture(scope="module")
def paper(tmp_path_factory, stores):
    """Builds a run of the preset, on one small layer."""
    folder = tmp_path_factory.mktemp("paper")
    path = shutil.copy(ROOT / "params.yaml", folder / "params.yaml")
    params = use_preset(path, "vwp-paper", write_vwp(folder / "vwp", three_splits()))
    small = {"model": tiny_gpt2(), "layers": 1, "vocabulary": "corpus"}
    gpt = params.read("gpt", dict) | small | {"decoder_dropout": 0}
    return lambda run: build(
        run, stores, params.read(params.read(f"runs.{run}.objective", str), dict), **gpt
    )


def test_dropout_is_on_the_output_and_not_in_the_encoders(paper):
    model, features = paper("seq2seq_obj")
    first, second = (model.train().states(features.batch(STORIES)) for _ in range(2))
    assert torch.equal(first.tokens, second.tokens)
    assert not torch.equal(first.logits, second.logits)
    plain = first.tokens @ model.decoder.wte.weight.T
    assert torch.allclose(model.eval().states(features.batch(STORIES)).logits, plain, atol=1e-3)
    assert [p.shape for p in model.encoders["obj"].parameters()] == [(64, 16), (64,)]


def test_a_placeholder_is_spelt_out(paper):
    model, _ = paper("seq2seq")
    (tokens,) = model.vocabulary.encode(["[male0]"])
    assert len(tokens) > 3
    assert model.text(tokens) == "[male0]"


def test_no_gradient_is_clipped_and_no_bias_decays(paper, cpu):
    model, features = paper("seq2seq")
    trainer = Trainer(model, features, model.recipe.schedule(), cpu, seed=0)
    trainer.train_step(RankBatch([features.batch(STORIES)], len(STORIES)), STORY)
    # After one step, Adam's first moment is a tenth of the gradient.
    moments = [state["exp_avg"] for state in trainer.optimizer.state.values()]
    assert 10 * torch.nn.utils.get_total_norm(moments) > 2
    decays = {p: g["weight_decay"] for g in trainer.optimizer.param_groups for p in g["params"]}
    layer = model.decoder.h[0].mlp.c_fc
    assert (decays[layer.weight], decays[layer.bias]) == (0.01, 0)


@pytest.mark.parametrize("with_text", [True, False])
def test_the_coherence_loss_reads_every_box_after_its_image(paper, with_text):
    model, features = paper("vcl")
    batch = features.batch(STORIES[:1])
    states, encoded = model.states(batch, with_text), model.encode(batch.pictures)
    assert states.person_images.tolist() == [0, 0, 1, 1, 1, 2]
    row = torch.cat([encoded.images[1:2], encoded.local[2:5]]) + model.image_marks.weight[0]
    expected = model.decoder(inputs_embeds=row[None]).last_hidden_state[0, 1:]
    assert torch.allclose(states.persons[2:5], expected, atol=1e-3)


def test_tapm_gives_each_feature_five_tokens_of_context(paper):
    model, features = paper("tapm_obj")
    first, second = (
        model.encode(features.pictures([(*"abde", last), ("h", "i")])) for last in "cf"
    )
    assert first.counts == (12, 13, 11, 12, 11, 10, 10)
    moved = (~torch.isclose(first.local, second.local, atol=1e-5)).any(1).split(first.counts)
    # By the story's mean, and from two images before the changed one.
    expected = [[0, 5], [0, 5], [0, 4, 5, 9], [0, 3, 5, 8], [0, 5, 10], [], []]
    assert [image.nonzero().flatten().tolist() for image in moved] == expected


@pytest.mark.parametrize("run", ["vcl", "tapm_obj"])
def test_a_bundle_keeps_these_settings(paper, tmp_path, run):
    model, features = paper(run)
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    loaded, batch = load_bundle(tmp_path / "bundle", features).model, features.batch(STORIES)
    assert loaded.eval()(batch) == model.eval()(batch)
    decode = DecodeSettings(max_tokens=3)
    assert loaded.write(batch.pictures, decode) == model.write(batch.pictures, decode)
