import csv
from dataclasses import replace
from unittest import mock

import pytest
import torch
from accelerate import Accelerator

from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.core.settings import ComputeSettings
from vstory.models.settings import Schedule
from vstory.models.storyteller import Storyteller
from vstory.pipeline.generating import look_inside
from vstory.report.curves import read_curves
from vstory.training.history import write_curves
from vstory.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("seeded")


def fit(model, features, cpu, validation=STORIES, seed=0, **settings):
    schedule = Schedule(**{"batch_size": 4, "warmup_steps": 0, "learning_rate": 1e-3} | settings)
    return Trainer(model, features, schedule, cpu, seed).fit(STORIES, validation)


def test_the_best_checkpoint_is_kept_not_the_last(stores, cpu, caplog):
    caplog.set_level("INFO", "vstory")
    model, features = build("bert_hlstm", stores)
    # The better it learns which images these passages belong to, the worse it does here.
    passages = ("nobody came .", "the end", "a dog barked all night long .")
    contrary = [replace(STORIES[0], passages=passages)]
    history = fit(model, features, cpu, contrary, epochs=40, learning_rate=1e-2)
    best = min(history.points, key=lambda point: point.val["xent"])
    assert history.best_step == best.step < history.points[-1].step
    assert model(features.batch(contrary))["xent"].item() == pytest.approx(best.val["xent"])
    assert f"Kept step {best.step}, which has the best val_xent." in caplog.text


def test_training_stops_once_validation_has_stalled(stores, cpu):
    model, features = build("hlstm", stores)
    contrary = [replace(STORIES[0], passages=("nobody came .", "the end", "a dog barked ."))]
    history = fit(model, features, cpu, contrary, epochs=200, learning_rate=1e-2, patience=3)
    assert len(history.steps) == history.best_step + 3 < 200


def test_vcl_can_get_as_many_steps_on_text_as_its_baseline(stores, cpu):
    history = fit(*build("vcl", stores, vcl={"pretrain_extra": True}), cpu, epochs=10)
    assert ["xent" in step for step in history.steps] == [False] * 3 + [True] * 10


def test_the_ablations_of_vcl_each_lack_one_use_of_the_loss(stores, cpu):
    first, joint = (
        fit(*build(run, stores, vcl={"pretrain_extra": True, "margin": 5}), cpu, epochs=3).steps
        for run in ("vcl_first_only", "vcl_joint_only")
    )
    assert [step["loss"] == step.get("xent") for step in first] == [False, True, True, True]
    assert [step["loss"] > step["xent"] for step in joint] == [True] * 3


def test_a_measured_meteor_can_pick_the_checkpoint(stores, cpu, tmp_path):
    schedule = Schedule(epochs=3, warmup_steps=0, learning_rate=1e-3, keep_best="meteor")
    scores = iter([10.0, 30.0, 20.0])
    trainer = Trainer(
        *build("hlstm", stores), schedule, cpu, 0, measure=lambda _: {"meteor": next(scores)}
    )
    history = trainer.fit(STORIES, STORIES)
    assert history.points[2].val["xent"] < history.points[1].val["xent"]
    write_curves(file := tmp_path / "curves.csv", history.points)
    assert history.best_step == read_curves("hlstm", 0, file, file)[0].kept == 2


def test_vcls_first_phase_leaves_gpt2_alone_and_never_gives_the_checkpoint(stores, cpu, tmp_path):
    model, features = build("vcl", stores)
    watched = (model.decoder.h[0].mlp.c_fc.weight, model.encoders["obj"].layers[0].weight)
    first = [weight.clone() for weight in watched]
    moved = []

    def note(module, arguments):
        if module.training:
            changed = (not torch.equal(*pair) for pair in zip(watched, first, strict=True))
            moved.append((arguments[1].name, *changed))

    model.register_forward_pre_hook(note)
    history = fit(model, features, cpu, epochs=10)
    assert moved[2:5] == [("coherence", False, True), ("story", False, True), ("story", True, True)]
    assert history.best_step > 3
    write_curves(tmp_path / "curves.csv", history.points)
    rows = list(csv.DictReader((tmp_path / "curves.csv").read_text().splitlines()))
    assert [bool(row["val_xent"]) for row in rows] == [False] * 3 + [True] * 7
    assert all(row["train_loss"] and row["val_coherence"] for row in rows)


def test_a_gradient_scaler_changes_no_phases_result(stores, cpu):
    """fp16 scales the loss. Here the scaler runs on the CPU, where it must cancel out."""

    def weights(scaler):
        torch.manual_seed(0)
        model, features = build("vcl", stores)
        with mock.patch(
            "vstory.training.loop.Accelerator", return_value=Accelerator(cpu=True)
        ) as made:
            made.return_value.scaler, made.return_value.native_amp = scaler, False
            schedule = Schedule(epochs=4, batch_size=4, warmup_steps=0, learning_rate=1e-3)
            trainer = Trainer(model, features, schedule, cpu, 0)
        accelerator = made.return_value
        accelerator.native_amp = scaler is not None
        with mock.patch.object(Accelerator, "mixed_precision", "fp16" if scaler else "no"):
            trainer.fit(STORIES, STORIES)
        return model.encoders["global"].layers[0].weight

    assert torch.allclose(weights(torch.amp.GradScaler("cpu")), weights(None), atol=1e-5)


def test_the_seed_fixes_the_weights(stores, cpu):
    def weights(seed):
        torch.manual_seed(0)
        model, features = build("vcl", stores, encoder_dropout=0.5)
        fit(model, features, cpu, seed=seed, epochs=1, batch_size=1)
        return model.encoders["obj"].layers[0].weight

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


def test_divergence_is_an_error(stores, cpu):
    with pytest.raises(InputError, match=r"(?s)diverged.*gpt\.train\.learning_rate"):
        fit(*build("seq2seq_obj", stores), cpu, epochs=4, learning_rate=1e30)


@pytest.mark.parametrize(
    ("run", "settings", "factors"),
    [
        ("hlstm", {"warmup_steps": 2, "epochs": 6}, [0, 0.5, 1, 0.75, 0.5, 0.25]),
        ("hlstm", {"warmup_steps": 0.5, "epochs": 4, "decay": "none"}, [0, 0.5, 1, 1]),
        # Each phase has its own warm-up and decay.
        ("vcl", {"warmup_steps": 0.4, "epochs": 8}, [1, 0.5, 0, 0.5, 1, 0.75, 0.5, 0.25]),
    ],
)
def test_the_rate_warms_up_then_decays(stores, cpu, run, settings, factors):
    trainer = Trainer(*build(run, stores), Schedule(learning_rate=1e-3, **settings), cpu, 0)
    rates = []
    trainer.optimizer.optimizer.register_step_pre_hook(
        lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"] / 1e-3)
    )
    trainer.fit(STORIES, STORIES)
    assert rates == pytest.approx(factors)


def test_a_warm_up_that_fills_any_phase_is_refused_before_the_first_step(stores, cpu):
    model, features = build("vcl", stores, vcl={"pretrain_share": 0.7})
    model.register_forward_pre_hook(lambda *_: pytest.fail("it trained"))
    refusal = r"(?s)gpt\.train\.warmup_steps: is 3, .*'story' has only 3 steps.*such as 0\.1"
    with pytest.raises(InputError, match=refusal):
        fit(model, features, cpu, epochs=10, warmup_steps=3)


def test_a_layer_that_the_model_has_frozen_is_not_trained(stores, cpu):
    model, features = build("hlstm", stores)
    frozen = model.word_table.requires_grad_(False).weight.clone()
    fit(model, features, cpu, epochs=2)
    assert torch.equal(model.word_table.weight, frozen)


class Own(Storyteller):
    """A user's, with layers under names that the built-in ones have as methods."""

    def __init__(self, recipe, assets):
        super().__init__(recipe, assets)
        self.attention = self.terms = self.similarities = torch.nn.Linear(1, 1)

    @classmethod
    def create(cls, recipe, features, training):
        return cls(recipe, {})

    def forward(self, batch, phase):
        loss = self.attention(self.terms(self.similarities(torch.ones(1)))).square().sum()
        return {"loss": loss} | ({"sometimes": loss} if batch.pictures.lengths[0] == 3 else {})

    def write(self, pictures, settings):
        return []


def test_a_users_storyteller_may_name_its_layers_and_scalars_as_it_likes(stores, cpu):
    built_in, features = build("seq2seq", stores)
    model = Own.create(built_in.recipe, features, STORIES)
    schedule = Schedule(epochs=3, batch_size=2, warmup_steps=0, learning_rate=0.01)
    trainer = Trainer(model, features, schedule, cpu, 0, ComputeSettings(micro_batch=1))
    first, *_, last = trainer.fit(STORIES, STORIES[:1] * 2 + STORIES[1:3]).points
    assert last.val["loss"] < first.val["loss"]
    assert look_inside(model, features, {"a": STORIES[0].images}, None, cpu.device) is None
