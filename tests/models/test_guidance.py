import pytest
import torch

from tests.models.test_decoding import Toy
from vstory.data.appearances import Cast
from vstory.models.batches import Pictures
from vstory.models.decoding import write_passages
from vstory.models.guidance import Guide
from vstory.models.settings import DecodeSettings

TOKENS = {1: "[male0]", 2: "[male1]", 3: "[female0]"}


def guide(*shown, by_slot=False, tokens=TOKENS):
    return Guide.for_placeholders(
        Cast((None,) * 3, tuple(map(dict.fromkeys, shown))), tokens, by_slot
    )


def test_slots_say_whom_a_placeholder_means():
    assert guide([1], by_slot=True).signs([[]]) == {1: -1, 2: 1, 3: -1}
    assert guide([0, 1], by_slot=True).signs([[1, 9]]) == {1: 0, 2: 1, 3: 0}


def test_otherwise_a_placeholder_keeps_whom_it_first_stood_for():
    story = guide([0], [1], [0], [])
    assert story.signs([[3]]) == {1: -1, 2: -1, 3: 0}
    assert story.signs([[3], []]) == {1: 1, 2: 1, 3: -1}
    assert story.signs([[3], [1], []]) == {1: -1, 2: -1, 3: 1}
    assert set(story.signs([[3], [1], [3], []]).values()) == {-1}


def test_unnumbered_placeholders_are_favoured_up_to_the_number_shown():
    story = guide([0, 1], tokens={1: "[male]"})
    assert [story.signs([[1] * n])[1] for n in range(3)] == [1, 1, -1]


@pytest.mark.parametrize("method", [{}, {"beam": 2}, {"sample": True, "top_k": 1}])
def test_guidance_turns_a_blind_model_to_those_shown(method):
    def blind(row, story):
        return [0.97, 0.01, 0.01, 0.01] if story and story[-1] else [0.01, 0.6, 0.3, 0.09]

    def write(bias):
        guides = [guide([0], [1], [0]), guide([0])] if bias else []
        settings = DecodeSettings(cast_bias=bias, **method)
        with torch.no_grad():
            written = write_passages(Toy(blind, 2), Pictures((3, 1), {}, (0, 1)), settings, guides)
        return [passage.tokens for passage in written]

    assert (write(0), write(2)) == ([[1], [1], [1], [1]], [[1], [2], [1], [1]])
