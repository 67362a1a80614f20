"""The character ids that a loss gets when it needs the tracks."""

import pytest
import torch

import vstory
from tests.manual import blocks
from tests.models.tiny import tiny_gpt2
from tests.models.toy import STORIES
from vstory.models.data import Features
from vstory.models.gpt.decoder import LanguageHead
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.settings import GptSettings
from vstory.models.settings import Recipe, Run

pytestmark = pytest.mark.usefixtures("seeded")


class Spy(vstory.Loss):
    needs_tracks = True

    def forward(self, batch, states):
        self.seen = states
        return states.tokens.sum() * 0


def build(stores, objective, **settings):
    run = Run(objective=objective, stores=["global", "obj"])
    family = GptSettings(model=tiny_gpt2(), encoder_dropout=0, decoder_dropout=0, **settings)
    features = Features({name: stores[name] for name in run.stores}, tracks=stores["cast"])
    recipe = Recipe(run=run, family=family.model_dump(), objective={})
    return GptStoryteller.create(recipe, features, STORIES), features


@pytest.mark.parametrize("samples", [None, 5])
def test_mentions_and_boxes_have_their_characters_ids_whatever_the_softmax(stores, samples):
    model, features = build(stores, f"{__name__}:Spy", softmax_samples=samples)
    batch = features.batch(STORIES[:1])  # [male0] ran . | he met [female0] . | they laughed .
    model.train()(batch)
    states = model.added_loss.seen
    tokens = zip(states.token_ids.tolist(), states.mention_ids.tolist(), strict=True)
    mentions = [(model.text([token]), who) for token, who in tokens if who >= 0]
    assert mentions == [("[male0]", 0), ("he", 0), ("[female0]", 1)]
    assert (states.person_images.tolist(), states.person_ids.tolist()) == (
        [0, 1, 1, 2],
        [0, 0, 1, 0],
    )
    assert "cast" not in batch.pictures.features


def test_a_token_that_no_training_story_has_is_not_taken_for_another():
    head = LanguageHead(torch.nn.Linear(4, 2000), config=None)
    head.train_on_samples([[1500]], samples=5)
    assert head.predict(torch.zeros(1, 4), [1500])[0].shape[1] < 2000
    logits, classes = head.predict(torch.zeros(1, 4), [1200])
    assert (logits.shape[1], classes.tolist()) == (2000, [1200])


def test_the_tutorials_loss_ties_a_mention_to_its_persons_boxes(stores, tmp_path, monkeypatch):
    (tmp_path / "linking.py").write_text(blocks("tutorial.md", "Add a loss", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    model, features = build(stores, "linking:Linking")
    batch, optimizer = features.batch(STORIES), torch.optim.Adam(model.parameters(), 1e-3)
    losses = []
    for _ in range(30):
        losses.append(model(batch)["linking"])
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    nobody = model(features.batch(STORIES[2:3]))
    assert nobody["linking"] == 0
