"""Editing a training story for the run `named`."""

import numpy as np
import pytest

from vstory.text.retelling import retell


def versions(story):
    return {
        tuple(passage.text for passage in retell(story, np.random.default_rng(seed)))
        for seed in range(30)
    }


@pytest.mark.parametrize(
    ("passage", "retold"),
    [
        ("He hid. Then he slept.", "[male0] hid. Then he slept."),
        ("his hat fell .", "[male0] 's hat fell ."),
        ("His hat fell.", "[male0]'s hat fell."),
        ("they 're late .", "they 're late ."),
        ("They sang.", "[male0] and [female1] sang."),
        ("He's late.", "He's late."),
        ("A waiter shouted. She ran.", "[female1] ran."),
        ("A guard shouted.", "A guard shouted."),
        ("", ""),
    ],
)
def test_a_passage_names_its_people_and_drops_strangers(passage, retold):
    first = "[male0] and [female1] met."
    assert versions([first, passage]) == {(first, retold)}


def test_some_passages_keep_only_their_scenery_and_then_list_nobody():
    story = ["It rained. [male0] hid."]
    assert versions(story) == {tuple(story), ("It rained.",)}
    for seed in range(10):
        (passage,) = retell(story, np.random.default_rng(seed))
        assert passage.people == ({"[male0]"} if "hid" in passage.text else set())
