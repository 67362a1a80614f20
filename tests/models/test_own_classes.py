"""Storytellers and losses that are written from docs/extending.md alone, and the check of runs."""

import pytest
import torch
from torch import nn

import vstory
from tests.models.tiny import tiny_gpt2
from tests.models.toy import STORIES
from vstory.models.checks import check_run
from vstory.models.data import Features
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.settings import DecodeSettings, Recipe, Run, Schedule
from vstory.models.storyteller import storyteller_class
from vstory.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("seeded")


class Letters(vstory.TokenStoryteller):
    """Predicts each byte from its image alone."""

    def __init__(self, recipe, assets):
        super().__init__(recipe, assets)
        self.project, self.decoder = nn.Linear(16, 8), nn.Linear(8, 256)

    @classmethod
    def create(cls, recipe, features, training):
        return cls(recipe, {})

    def width(self):
        return 8

    def persons(self, pictures):
        boxes = pictures.features["obj"]
        is_person = torch.tensor(boxes.is_person)
        images = torch.repeat_interleave(torch.tensor(boxes.counts))
        states = self.project(boxes.values.float())
        return {"persons": states[is_person], "person_images": images[is_person]}

    def states(self, batch, with_text=True):
        images = self.project(batch.pictures.features["global"].values.float())
        pairs = [(n, b) for n, text in enumerate(batch.passages) for b in [*text.encode(), 0]]
        owners, targets = torch.tensor(pairs).T
        logits = self.decoder(images[owners])
        persons = self.persons(batch.pictures)
        return vstory.States(images, images[owners], logits, targets, owners, **persons)

    def writer(self, pictures):
        raise NotImplementedError

    def text(self, tokens):
        return bytes(tokens).decode()


class WithoutPersons(Letters):
    def persons(self, pictures):
        return {}


class WithoutDecoder(Letters):
    def __init__(self, recipe, assets):
        super().__init__(recipe, assets)
        del self.decoder


class WithoutStates(vstory.Storyteller):
    create = forward = write = None


class WithCells(vstory.GptStoryteller):
    local_stores = ("obj", "grid")


class PersonsNearTheirImage(vstory.Loss):
    name, required_stores = "near", ("obj",)

    def forward(self, batch, states):
        return (states.persons - states.images[states.person_images]).square().mean()


class PassagesFirst(vstory.Loss):
    name = "align"

    def phases(self):
        return [vstory.Phase(self.name, 0.5), vstory.Phase("story", 0.5)]

    def forward(self, batch, states):
        return 1 - torch.cosine_similarity(states.images, states.passages).mean()


def recipe(storyteller="vstory:GptStoryteller", objective="vcl", stores=("global", "obj"), **run):
    section = {"vcl": VclSettings, "tapm": TapmSettings}.get(objective, vstory.Settings)
    return Recipe(
        run=Run(storyteller=storyteller, objective=objective, stores=list(stores), **run),
        family=GptSettings(model=tiny_gpt2()).model_dump(),
        objective=section().model_dump(),
    )


def train(recipe, stores, cpu):
    check_run("mine", recipe, DecodeSettings())
    features = Features({name: stores[name] for name in recipe.run.stores})
    model = storyteller_class(recipe.run.storyteller).create(recipe, features, STORIES)
    schedule = Schedule(epochs=40, learning_rate=0.01, warmup_steps=0, validate_every=4)
    return Trainer(model, features, schedule, cpu, seed=0).fit(STORIES, STORIES).points


def test_a_storyteller_of_ones_own_trains_under_the_coherence_loss(stores, cpu):
    points = train(recipe(f"{__name__}:Letters"), stores, cpu)
    assert (points[0].phase, points[-1].phase) == ("coherence", "story")
    assert points[-1].val["coherence"] < points[0].val["coherence"]


@pytest.mark.parametrize(
    ("kind", "lack"),
    [
        ("WithoutPersons", "`persons` and `person_images`"),
        ("WithoutDecoder", "no submodule `decoder`"),
        ("WithoutStates", "has no `states`"),
    ],
)
def test_one_that_cannot_is_told_what_it_lacks(stores, cpu, kind, lack):
    with pytest.raises(vstory.InputError, match=lack):
        train(recipe(f"{__name__}:{kind}"), stores, cpu)


def test_a_second_kind_of_local_feature_takes_one_line(stores):
    mine = recipe(f"{__name__}:WithCells", stores=["global", "obj", "grid"])
    check_run("mine", mine, DecodeSettings())
    features = Features({name: stores[name] for name in mine.run.stores})
    model, batch = WithCells.create(mine, features, STORIES), features.batch(STORIES[:1])
    assert model.encode(batch.pictures).counts == (2 + 6, 3 + 6, 1 + 6)
    assert model.states(batch).person_images.tolist() == [0, 1, 1, 2]
    model(batch)["xent"].backward()
    assert all(parameter.grad.any() for parameter in model.encoders["grid"].parameters())


def test_a_loss_gets_the_passages_in_its_own_phase(stores, cpu):
    points = train(recipe(objective=f"{__name__}:PassagesFirst"), stores, cpu)
    assert [point.val["align"] for point in points if point.phase == "align"][-1] < 0.5


def test_a_storyteller_that_is_not_trained_needs_no_forward():
    class Untrained(vstory.Storyteller):
        is_trained = False
        create = write = None

    assert Untrained(recipe(), {}).phases() == []


def test_a_loss_of_ones_own_gets_the_persons_states(stores, cpu):
    points = train(recipe(objective=f"{__name__}:PersonsNearTheirImage"), stores, cpu)
    assert points[-1].val["near"] < points[0].val["near"] / 2


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"stores": ["global"]}, "CoherenceLoss needs the store obj"),
        ({"stores": ["obj"]}, "needs the store global"),
        ({"objective": "xent", "stores": ["global", "body"]}, "body needs the store obj"),
        ({"stores": ["global", "obj", "grid"]}, "does not read the store grid"),
        ({"objective": "tapm"}, "can't train with the objective tapm"),
        ({"storyteller": "vstory.models.gpt.tapm:Tapm"}, "Set it to tapm"),
        ({"settings": {"alfa": 1}}, "alpha"),
    ],
)
def test_a_run_that_does_not_fit_its_classes_is_refused(run, message):
    with pytest.raises(vstory.InputError, match=message):
        check_run("mine", recipe(**run), DecodeSettings())
