"""Character features, the oracle's slots, and TAPM."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.data.records import Appearances, Character, Image, Person, Sequence
from vstory.features.character_ids import store_oracle
from vstory.features.store import Store
from vstory.models.data import Example, Features
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.tapm import neighbours, ranking_loss
from vstory.text.slots import align_to_slots

pytestmark = pytest.mark.usefixtures("seeded")


def test_a_face_is_added_to_its_own_person_and_a_missing_one_adds_nothing(stores):
    model, features = build("vcl_insightface", stores)
    pictures = features.pictures([("a", "b"), ("h", "g")])  # only b and g's second persons have one
    encoded = model.encoders(pictures)
    plain = model.encoders["obj"](pictures.features["obj"].values)
    assert (encoded.local != plain).any(1).tolist() == [0, 0, 0, 1, 0, 0, 1]
    assert encoded.is_person == (1, 0, 1, 1, 0, 1, 1)
    assert model(features.batch(STORIES[2:3]))["loss"].isfinite()


def oracle(folder, *labels):
    images = [Image(id=name, path=name, hash=name, width=1, height=1) for name in "abc"]
    sequences = [
        Sequence(
            **{"id": order, "images": tuple(order), "split": "train", "source": "", "scene": ""},
            characters=[Character(id=name, name=name) for name in "xyz"],
            appearances=shown
            and Appearances(
                source="test",
                people=[[Person(character=name) for name in names] for names in shown],
                listed_only=True,
            ),
        )
        for order, shown in zip(("abc", "cba", "bac"), labels, strict=False)
    ]
    store_oracle(folder / "oracle.h5", images, sequences)
    return Features({"oracle": Store(folder / "oracle.h5")})


def test_slots_go_by_first_appearance_in_each_sequence(tmp_path):
    features = oracle(tmp_path, ["z", "xz", "yq"], ["yq", "xz", "z"], None)
    rows = features.pictures([tuple("abc"), tuple("cba"), tuple("bac")]).features["oracle"]
    assert rows.counts == (1, 2, 1, 1, 2, 1, 0, 0, 0)  # q is a bystander
    assert rows.values.argmax(1).tolist() == [0, 0, 1, 2, 0, 1, 2, 2]


def test_an_oracle_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs labels for half of the train sequences"):
        oracle(tmp_path, None)


def test_an_oracle_learns_stories_whose_placeholders_are_its_slots(tmp_path):
    story = Example(tuple("abc"), ("it rained .", "[male0] came .", "[female0] left ."))
    unlabelled = replace(story, images=tuple("cba"))
    aligned = GptStoryteller.targets(oracle(tmp_path, ["z", "x", "y"], None), [story, unlabelled])
    assert aligned[0].passages == ("it rained .", "[male1] came .", "[female2] left .")
    assert aligned[1].passages == ("it rained .", "[male0] came .", "[female1] left .")


def test_pronouns_count_in_the_alignment_and_strangers_take_no_slot():
    shown = np.array([[1, 1], [-1, 1], [-1, 1], [1, -1]])
    story = ["[male0] met [female0] .", "he ran .", "he fell on [female1] .", "[female0] , [male]"]
    assert align_to_slots(story, shown) == (
        *("[male1] met [female0] .", "he ran ."),
        *("he fell on [female2] .", "[female0] , [male]"),
    )


def test_tapms_encoder_sees_the_neighbours_in_its_own_sequence_alone(stores):
    model, features = build("tapm", stores)
    first, second = (
        model.encode(features.pictures([("a", "b", last), ("d", "e")])).images for last in "cj"
    )
    assert torch.isclose(first, second, atol=1e-5).all(1).tolist() == [1, 0, 0, 1, 1]
    assert neighbours((3, 2), 1) == [1, 2, -1, 4, -1]


def test_tapms_hinge():
    vectors = torch.eye(3)
    assert ranking_loss(vectors, vectors, [0, 1, 2], margin=1) == 0
    assert ranking_loss(vectors, vectors, [1, 2, -1], margin=1) == pytest.approx((2 + 1) / 2)
    assert ranking_loss(vectors[:1], vectors[:1], [-1], margin=1) == 0


def test_adaptation_trains_the_encoders_and_is_then_dropped(stores):
    model, features = build("tapm_obj", stores)
    first, second = model.phases()
    batch, optimiser = features.batch(STORIES), torch.optim.Adam(model.encoders.parameters(), 1e-3)
    losses = []
    for _ in range(15):
        optimiser.zero_grad()
        losses.append(model(batch, first)["loss"])
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.9 * losses[0]
    assert (first.frozen, set(model(batch, second))) == (("decoder",), {"loss", "xent"})
