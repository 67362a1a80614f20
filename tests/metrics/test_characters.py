import numpy as np
import pytest

from benchmarks.mentions import agreement, own_stories_cm
from vstory.metrics import character_match
from vstory.metrics.characters import reference_errors
from vstory.text.slots import presence


def matrix(pattern):
    return presence([set(row) for row in pattern.split("|")])


@pytest.mark.parametrize(
    ("mentioned", "expected"),
    [("J|A|A", 0.5), ("J|J|J", 0.83), ("J|JA|J", 1), ("J|A|J", 0.83), ("J|AJ|J", 1)],
    ids=["TAPM", "VCL", "VCL + insightface", "oracle", "human"],
)
def test_the_papers_figure_1(mentioned, expected):
    assert character_match(matrix("J|JA|J"), matrix(mentioned)) == pytest.approx(
        expected, abs=0.005
    )


def test_the_papers_figure_2():
    assert character_match(matrix("J|J|JW|JW|JW"), matrix("0|0|01|01|1")) == pytest.approx(0.9)


def test_the_assignment_is_the_best_not_the_greedy_one():
    # A fits X best (0.8), but B fits only X: the best total is 0.6 + 0.8, not 0.8 + 0.2.
    assert character_match(matrix("AB|AB|A||"), matrix("XY|X|XY|Y|")[:, ::-1]) == pytest.approx(0.7)


def test_only_strict_charges_for_invented_people():
    shown, mentioned = matrix("A|A|A"), matrix("A|AB|AC")
    assert character_match(shown, mentioned) == 1
    assert character_match(shown, mentioned, strict=True) == pytest.approx(1 / 3)


@pytest.mark.parametrize("nobody", [[], [[], [], [], []]])
def test_an_empty_story_is_right_where_nobody_is_shown(nobody):
    assert character_match([[1], [-1], [-1], [-1]], nobody) == 0.75


@pytest.mark.parametrize(
    ("shown", "mentioned", "message"),
    [
        (np.empty((2, 0)), [[1], [1]], "undefined"),
        ([[1], [1]], [[1]], "one row per image"),
        ([[1], [0]], [[1], [1]], "only"),
    ],
)
def test_bad_matrices_are_refused(shown, mentioned, message):
    with pytest.raises(ValueError, match=message):
        character_match(shown, mentioned)


def test_boolean_masks_are_taken():
    shown, mentioned = matrix("J|JA|J"), matrix("J|A|A")
    assert character_match(shown > 0, (mentioned > 0).tolist()) == character_match(shown, mentioned)


def test_the_three_errors():
    shown, mentioned = matrix("A|A|A|AB|AB|B|B|A"), matrix("X|X|X|X|Y|XY|Y|Z")
    assert reference_errors(shown, mentioned) == (2, 1, 1)


def test_vwps_own_stories_score_as_the_data_sets_notes_say(real_data):
    scores = own_stories_cm(real_data / "vwp", chains=True, people="listed", plurals=False)
    assert (scores["cm"], scores["cm_strict"]) == pytest.approx((70.1, 69.2), abs=0.3)
    assert scores["cm_named"] < scores["cm"]  # some writers rename a character


@pytest.mark.parametrize("plurals", [True, False])
def test_the_resolver_is_closer_to_the_chains_than_names_alone(real_data, plurals):
    rates = agreement(real_data / "vwp", plurals)["held_out_films"]
    assert rates["cells"] > 4000
    assert rates["built_in"] > rates["names_alone"]
