"""The references' cross-entropy, under a stand-in model that only follows character ids."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from vstory.data.records import Corpus, Image, Sequence, Story
from vstory.features.provenance import Provenance
from vstory.features.store import Store, sequence_keys, write_store
from vstory.models.data import Features, examples, with_slot_numbers
from vstory.models.likelihood import measure_xent
from vstory.models.storyteller import Storyteller

PASSAGES = ("[male0] ran home .", "[male1] hid .")
CPU = torch.device("cpu")


class FollowsSlots(Storyteller):
    """It pays one nat a word, and more for each passage whose person is not the one shown."""

    spells_any_word = True
    create = write = None

    def __init__(self):
        torch.nn.Module.__init__(self)

    @classmethod
    def targets(cls, features, stories):
        return with_slot_numbers(features, stories)

    def forward(self, batch, phase=None):
        shown = batch.pictures.features["oracle"].values.argmax(1).tolist()
        named = [int(re.search(r"\d", passage)[0]) for passage in batch.passages]
        return {"xent": torch.tensor(1.0 + sum(np.not_equal(shown, named)))}


@pytest.fixture
def inputs(tmp_path):
    """Two sequences in which two people take turns. Only their ids are the other way round."""
    images = [Image(id=key, path=key, hash=key, width=1, height=1) for key in "abcd"]
    sequences = [
        Sequence(id=keys, images=tuple(keys), split="test", source=keys, scene=keys)
        for keys in ("ab", "cd")
    ]
    stories = [Story(id=s.id, sequence=s.id, passages=PASSAGES) for s in sequences]
    counts = {key: 1 for sequence in sequences for key in sequence_keys(sequence.images)}
    provenance = Provenance(kind="oracle", model="toy", weights="0", layer="", preprocessing="")
    write_store(tmp_path / "oracle.h5", provenance, counts, 2, [np.eye(2)[[0, 1, 1, 0]]])
    return Features({"oracle": Store(tmp_path / "oracle.h5")}), Corpus(images, sequences, stories)


def test_images_that_differ_only_in_their_numbering_make_no_gap(inputs):
    features, corpus = inputs
    xent = measure_xent(FollowsSlots(), features, corpus, examples(corpus, "test"), CPU)
    assert xent["wrong"] == xent["right"] == {"ab": (9, 9), "cd": (9, 9)}


def test_words_are_counted_only_for_a_model_that_spelt_them_all(inputs):
    features, corpus = inputs
    model, stories = FollowsSlots(), examples(corpus, "test")
    assert measure_xent(model, features, corpus, stories, CPU)["words"] == {"ab": 7, "cd": 7}
    rewritten = [replace(story, passages=("[male0] ran .", "[male1] hid .")) for story in stories]
    assert "words" not in measure_xent(model, features, corpus, rewritten, CPU)
    model.spells_any_word = False
    assert "words" not in measure_xent(model, features, corpus, stories, CPU)
