from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from tests.models.toy import STORIES, build
from vstory.models.decoding import END
from vstory.models.gpt.layout import NO_TARGET
from vstory.models.gpt.sliding import slide
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import STORY

pytestmark = pytest.mark.usefixtures("seeded")


@given(st.lists(st.lists(st.integers(1, 40), min_size=1, max_size=30), min_size=1, max_size=3))
def test_every_token_is_scored_once_in_a_window_that_fits(stories):
    places = iter(range(10**6))
    blocks = [[next(places) for _ in range(size)] for story in stories for size in story]
    rows, targets = slide(blocks, blocks, tuple(map(len, stories)), window=40)
    assert max(map(len, rows)) <= 40
    assert all(row == list(range(row[0], row[-1] + 1)) for row in rows)
    assert [t for row in targets for t in row if t != NO_TARGET] == sum(blocks, [])  # noqa: RUF017


def test_a_new_window_starts_with_the_latest_passages_of_its_own_story():
    blocks = [[n] * 10 for n in range(6)]
    rows, _ = slide(blocks, blocks, (5, 1), window=40)
    assert [sorted(set(row)) for row in rows] == [[0, 1, 2, 3], [2, 3, 4], [5]]


def test_no_passage_of_a_long_book_is_cut(stores):
    model, features = build("vcl", stores, context="sliding")
    book = replace(STORIES[0], images=("b",) * 25, passages=(" ".join(["he met"] * 50),) * 25)
    with patch("vstory.models.storyteller.cross_entropy", wraps=cross_entropy) as loss:
        model(batch := features.batch([book]))
    assert len(loss.call_args.args[1]) == model.terms(batch, STORY)["xent"].count == 25 * 101


@pytest.mark.parametrize("by_row", [True, False])
@pytest.mark.parametrize("beam", [1, 3])
def test_writing_slides_as_training_does(stores, beam, by_row):
    model, features = build("seq2seq_obj", stores, context="sliding", image_on_tokens=True)
    torch.nn.init.normal_(model.on_tokens.weight, std=0.05)
    model.window = model.decoder.config.n_positions = 48
    stories = [replace(s, images=s.images * 3, passages=s.passages * 3) for s in STORIES]
    pictures, make = features.pictures([story.images for story in stories]), model.writer

    def writer(pictures):
        made = make(pictures)
        made.attends_by_row = by_row
        return made

    model.writer = writer
    written = model.eval().passages(pictures, DecodeSettings(beam=beam, max_tokens=5))
    model.vocabulary.encode = lambda _: [passage.tokens for passage in written]
    with patch("vstory.models.storyteller.cross_entropy", wraps=cross_entropy) as loss:
        model(features.batch(stories))
    logits, targets = loss.call_args.args
    chances = logits.softmax(1).gather(1, targets[:, None])[targets != END, 0].tolist()
    assert chances == pytest.approx([p for each in written for p in each.probabilities], rel=1e-2)


def test_context_dropout_trains_passages_alone_and_leaves_validation_whole(stores, seeded):
    def loss(training, **family):
        torch.manual_seed(0)
        model, features = build("seq2seq", stores, image_on_tokens=True, **family)
        return model.train(training)(features.batch(STORIES))["xent"].item()

    alone, whole = loss(True, context="image"), loss(True, context="sliding")
    assert alone != pytest.approx(whole)
    assert loss(True, context="sliding", context_dropout=1.0) == pytest.approx(alone)
    assert loss(False, context="sliding", context_dropout=1.0) == pytest.approx(whole)
