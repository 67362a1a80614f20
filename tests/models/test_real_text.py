"""Cased stories with real names, from training to output and cross-entropy."""

import math
from dataclasses import replace

import pytest
import torch

from tests.models.toy import STORIES, build
from vstory.data.appearances import Cast
from vstory.data.records import Corpus, Image, Sequence, Story
from vstory.models.generation import write_stories
from vstory.models.likelihood import measure_xent
from vstory.models.settings import DecodeSettings, Schedule
from vstory.text.style import TextStyle
from vstory.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("seeded")

TEXTS = [
    ("Then Anansi ran.", 'He said, "Nyame, wait!"', "They didn't laugh."),
    ("It rained.", "So Zawadi hid.", "Zawadi's cat (Kit) slept.", "नमस्ते दुनिया।"),
    ("A dog barked all night.", "Nobody came."),
    ("We sang.", "Only Kofi left.", "Was it 3.5 km?"),
]
BOOKS = [replace(story, passages=text) for story, text in zip(STORIES, TEXTS, strict=True)]
CPU = torch.device("cpu")


def learn(run, stores, cpu, style, **family):
    stories = [replace(book, passages=style.as_learnt(book.passages)) for book in BOOKS]
    model, features = build(run, stores, stories=stories, **family)
    rate = 1e-2 if run == "hlstm" else 4e-3
    schedule = Schedule(epochs=90, learning_rate=rate, warmup_steps=3, validate_every=30)
    targets = model.targets(features, stories)
    Trainer(model, features, schedule, cpu, seed=0).fit(targets, targets)
    return model, features


def write(model, features, style):
    sequences = {str(n): book.images for n, book in enumerate(BOOKS)}
    stories = write_stories(model, features, sequences, DecodeSettings(), CPU, style)
    return [tuple(story.passages) for story in stories.values()]


@pytest.fixture(scope="module", params=["seq2seq", "hlstm"])
def trained(request, stores, cpu):
    torch.manual_seed(0)
    style = TextStyle.of(TEXTS, needs_placeholders=False)
    real = {"context": "sliding", "image_on_tokens": True} if request.param == "seq2seq" else {}
    return *learn(request.param, stores, cpu, style, **real), style


def test_a_model_writes_as_its_stories_were_written(trained):
    assert write(*trained) == TEXTS


def test_xent_is_the_pooled_loss_and_rises_with_the_wrong_images(trained):
    model, features, _ = trained
    images = [Image(id=key, path=key, hash=key, width=1, height=1) for key in "abcdefghij"]
    sequences = [
        Sequence(id=str(n), images=book.images, split="test", source=str(n), scene=str(n))
        for n, book in enumerate(BOOKS)
    ]
    stories = [Story(id=str(n), sequence=str(n), passages=text) for n, text in enumerate(TEXTS)]
    xent = measure_xent(model, features, Corpus(images, sequences, stories), BOOKS, CPU)
    right, wrong = (
        sum(nats for nats, _ in xent[side].values()) / sum(n for _, n in xent[side].values())
        for side in ("right", "wrong")
    )
    assert math.isclose(right, model(features.batch(BOOKS))["xent"].item(), rel_tol=1e-3)
    assert wrong > right + 0.3
    for n, book in enumerate(BOOKS):  # the first and the last are measured in one batch
        nats, tokens = xent["right"][str(n)]
        alone = model(features.batch([book]))["xent"].item()
        assert math.isclose(nats / tokens, alone, rel_tol=1e-2)
    assert [n for _, n in xent["right"].values()] == [n for _, n in xent["wrong"].values()]


def test_cast_learns_placeholders_and_gives_back_the_names_of_those_shown(stores, cpu):
    style = TextStyle.of(TEXTS, needs_placeholders=True)
    model, features = learn("cast", stores, cpu, style)
    assert model.person_tokens()
    casts = {book.images: Cast((), ({},) * len(book.images)) for book in BOOKS}
    casts[BOOKS[0].images] = Cast(("Ama", "Yaw"), ({0: None}, *[{0: None, 1: None}] * 2))
    written = write(model, replace(features, casts=casts), style)
    assert written[0] == ("Then Ama ran.", 'He said, "Yaw, wait!"', "They didn't laugh.")
    assert written[3][1].split()[1] in {name for own in style.names.values() for name in own}
    assert "[" not in str(written[1:])[1:]
