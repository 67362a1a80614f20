import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vstory.metrics.characters import character_match, reference_errors
from vstory.report.stories import mark_story
from vstory.text.slots import best_assignment, namesakes, presence

SIGNS = st.sampled_from([-1, 1])


@given(
    arrays(int, (4, 3), elements=SIGNS, fill=st.nothing()),
    arrays(int, (4, 4), elements=SIGNS, fill=st.nothing()),
    st.permutations("ABCD"),
)
def test_names_never_cost_the_assignment_a_point(shown, mentioned, people):
    characters, columns = best_assignment(shown, mentioned, namesakes("ABC", people))
    agreement = (shown[:, characters] == mentioned[:, columns]).mean()
    assert agreement == pytest.approx(character_match(shown, mentioned))


@pytest.mark.parametrize(("name", "wrong"), [("Ann", 0), ("Eve", 1)])
def test_the_count_of_wrong_people_breaks_a_tie_by_name(name, wrong):
    shown = presence([{name}, {name}, set(), set()])
    mentioned = presence([{"Ann"}, {"Ann", "Eve"}, {"Ann"}, set()])
    assert reference_errors(shown, mentioned, namesakes([name], ["Ann", "Eve"]))[2] == wrong


def test_swapped_names_are_marked_by_name_and_cms_choice_is_reported():
    story = mark_story(["Tom woke.", "Ann left."], ["Ann", "Tom"], 2 * np.eye(2) - 1, {})
    assert [passage[0] for passage in story.passages] == [("Tom", [1]), ("Ann", [0])]
    assert story.against_names == [("Tom", 0), ("Ann", 1)]


def test_a_runs_names_count_for_its_placeholders_and_the_nameless_go_by_cm():
    passages, shown = ["[male0] woke .", "[male1] sat .", "[male2] left ."], 2 * np.eye(3) - 1

    def numbers(names):
        story = mark_story(passages, ["Tom", "Sam", None], shown, names)
        return [passage[0][1] for passage in story.passages]

    assert numbers({}) == [[0], [1], [2]]
    assert numbers({"[male1]": "Tom"}) == [[3], [0], [2]]


def test_without_labels_a_name_has_its_characters_number():
    story = mark_story(["A man met Tom."], ["Ann", "Tom"], None, {})
    assert story.passages == [["A ", ("man", [2]), " met ", ("Tom", [1]), "."]]
    assert story.against_names == []


def test_marking_changes_no_character_of_a_real_story(real_data):
    lines = (real_data / "vwp/stories.jsonl").read_text("utf-8").splitlines()
    for passages in (json.loads(line)["segments"] for line in lines[::5]):
        shown = presence([{"Tom"}, *[{"John"}] * (len(passages) - 1)])
        marked = mark_story(passages, ["Tom", "John"], shown, {}).passages
        texts = ["".join(p if isinstance(p, str) else p[0] for p in pieces) for pieces in marked]
        assert texts == passages
