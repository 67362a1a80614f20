from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.models.checks import check_run
from vstory.models.generation import similarities
from vstory.models.gpt.coherence import (
    CoherenceLoss,
    coherence_loss,
    ranking_accuracy,
    recurrence,
    roughness,
    shuffled_order,
)
from vstory.models.gpt.settings import VclSettings
from vstory.models.losses import States
from vstory.models.settings import DecodeSettings

pytestmark = pytest.mark.usefixtures("seeded")


def persons(pattern, scale=1):
    return [scale * torch.eye(2)[["AB".index(p) for p in image]] for image in pattern.split("|")]


def shown(pattern, scale=1, **settings):
    return recurrence(persons(pattern, scale), **settings)


@pytest.mark.parametrize(
    ("pattern", "pool", "expected"),
    [
        ("A|A|B|B", "mean", 2),
        ("A|B|A|B", "mean", 3.464),
        ("AB|AB|A", "mean", 1.118),
        ("AB|AB|A", "max", 1.414),
    ],
)
def test_the_check_values(pattern, pool, expected):
    assert roughness(shown(pattern, pool=pool)).item() == pytest.approx(expected, abs=1e-3)


def test_only_the_dot_product_sees_length():
    assert roughness(shown("A|A|B|B", scale=3)) == pytest.approx(2)
    assert roughness(shown("A|A|B|B", scale=3, similarity="dot")) == pytest.approx(18)


@pytest.mark.parametrize("pool", ["mean", "max"])
def test_an_image_with_nobody_is_a_row_of_zeros(pool):
    assert shown("A||A", pool=pool).tolist() == [[1, 1], [0, 0], [1, 1]]


def test_the_loss_rewards_the_coherent_order():
    assert coherence_loss(persons("A|A|B|B"), [0, 2, 1, 3], margin=1) == 0
    assert coherence_loss(persons("A|B|A|B"), [0, 2, 1, 3], margin=1) == pytest.approx(
        2.464, abs=1e-3
    )


def test_centring_takes_away_what_all_states_share():
    persons = [person[None] + 30 for person in torch.eye(2)[[0, 0, 1, 1]]]
    assert roughness(recurrence(persons)) < 0.01
    assert roughness(recurrence(persons, centre=True)) == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    # Of the 22 shuffles of A|A|B|B, 6 keep the pairs together, and tie.
    [("A|AB|B", 1), ("A|B|A", 0), ("A|A|A", 0.5), ("A|A|B|B", 19 / 22)],
)
def test_ranking_accuracy_is_the_share_of_rougher_shuffles(pattern, expected):
    assert ranking_accuracy(shown(pattern)) == pytest.approx(expected)


def test_a_long_sequence_is_ranked_against_a_draw_of_its_shuffles():
    assert ranking_accuracy(shown("A|A|A|A|AB|AB|B|B|B|B")) > 0.99


def test_perfect_identities_are_measured_where_there_are_labels():
    def measure(pattern, labels):
        rows = torch.cat(persons(pattern))
        images = torch.arange(len(rows))
        states = States(rows, *[None] * 4, persons=rows, person_images=images)
        return CoherenceLoss(VclSettings(), 2).measure(states, labels)

    assert measure("A|B|A", [{"x"}, {"x", "y"}, {"y"}]) == {"ranking": 0, "ranking_perfect": 1}
    assert measure("A|B|A", None) == {"ranking": 0}
    assert measure("A|B", [{"x"}, {"y"}]) == {}


def test_an_order_that_is_no_shuffle_is_refused():
    with pytest.raises(ValueError, match="each of the 3 images"):
        coherence_loss(persons("A|B|A"), [0, 0, 1])


def test_the_gradient_is_finite_when_nothing_changes():
    person = torch.ones(1, 4, requires_grad=True)
    coherence_loss([person] * 3, [1, 0, 2], 1).backward()
    assert person.grad.isfinite().all()


def test_a_shuffle_is_never_the_order_or_its_reverse():
    orders = {tuple(shuffled_order(3, np.random.default_rng(seed))) for seed in range(100)}
    assert orders == {(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1)}


def test_the_loss_trains_the_local_encoder(stores):
    model, features = build("vcl", stores, vcl={"margin": 0.3})
    first, batch = model.phases()[0], features.batch(STORIES)

    def mean_loss():
        with torch.no_grad():
            return sum(model(replace(batch, draw=(n,)), first)["loss"] for n in range(12)) / 12

    before = mean_loss()
    optimiser = torch.optim.Adam(model.encoders["obj"].parameters(), 1e-3)
    for step in range(40):
        model.zero_grad()
        model(replace(batch, draw=(100 + step,)), first)["loss"].backward()
        optimiser.step()
    assert mean_loss() < before * 0.8
    gradients = [parameter.grad for parameter in model.encoders["global"].parameters()]
    assert not any(gradient is not None and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("states", ["alone", "prefixed"])
def test_the_loss_sees_persons_alone_and_no_position(stores, states):
    model, features = build("vcl", stores, vcl={"margin": 5, "states": states})
    first, batch = model.phases()[0], features.batch(STORIES[:1])
    objects = batch.pictures.features["obj"]
    objects.values[torch.tensor(objects.is_person).logical_not()] = 9
    with_odd_chairs = model(batch, first)["loss"]
    assert model(features.batch(STORIES[:1]), first)["loss"] == with_odd_chairs != 5
    thrice = features.batch([type(STORIES[0])(("b", "b", "b"), STORIES[0].passages)])
    assert model(thrice, first)["loss"].item() == pytest.approx(5, abs=1e-4)


def test_a_prefixed_person_is_read_after_the_end_token(stores):
    model, features = build("vcl", stores, vcl={"states": "prefixed"})
    batch = features.batch(STORIES[:1])
    row = torch.stack([model.decoder.wte.weight[0], model.encode(batch.pictures).local[0]])
    expected = model.decoder(inputs_embeds=row[None]).last_hidden_state[0, 1]
    assert torch.allclose(model.states(batch).persons[0], expected, atol=1e-3)


@pytest.mark.parametrize("images", [("a", "b"), ("d", "h", "j"), ("h", "i", "h")])
def test_short_or_empty_sequences_add_nothing(stores, images):
    model, features = build("vcl", stores)
    story = type(STORIES[0])(images, STORIES[0].passages[: len(images)])
    losses = model(features.batch([story]))
    losses["loss"].backward()
    assert losses["coherence"] == 0
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_alpha_weighs_the_coherence_loss(stores):
    model, features = build("vcl", stores, vcl={"alpha": 0.5})
    losses = {name: loss.item() for name, loss in model(features.batch(STORIES)).items()}
    assert losses["coherence"] > 0
    assert losses["loss"] == pytest.approx(losses["xent"] + 0.5 * losses["coherence"])


def test_the_reports_matrix_is_the_one_that_the_loss_reads(stores):
    model, features = build("vcl", stores, vcl={"margin": 5})
    batch = features.batch(STORIES[:1])
    states = model.eval().states(batch)
    expected = recurrence(states.persons.split([1, 2, 1]))
    assert torch.allclose(similarities(model, batch.pictures), expected, atol=1e-5)
    assert similarities(model, features.pictures([("h", "i")])) is None


@pytest.mark.parametrize("context", ["story", "sliding"])
def test_states_whose_position_gives_the_order_away_are_refused(stores, context):
    def check(context):
        model, _ = build("vcl", stores, vcl={"states": "story"}, context=context)
        check_run("vcl", model.recipe, DecodeSettings())

    check("image")
    with pytest.raises(InputError, match=r"vcl\.states: is story, .* gives away the order"):
        check(context)
