"""Scores from elsewhere, and the control rows outside the pipeline."""

import pytest

from tests.builders import write_vist
from vstory.metrics import InputError, score

TOLD = {n: f"story {n} ." for n in (1, 2, 3)}


def imported(folder, text, **options):
    (folder / "judge.csv").write_text(text)
    return score({"a": TOLD, "b": TOLD}, TOLD, metrics="", scores=folder / "judge.csv", **options)


def test_a_story_that_one_system_lacks_is_left_out_for_all(tmp_path):
    text = "system;id;mark;why\na;1;0,5;x\na;2;1,5;y\na;3;9;z\nb;1;0;x\nb;2;0;y\nb;3;N/A;z\n"
    scores = imported(tmp_path, text, settings={"mark": {"lower_is_better": True}})
    assert scores.systems == {"a": {"mark": 1}, "b": {"mark": 0}}
    assert scores.columns["mark"].lower_is_better
    assert "mark leaves out 1 story" in scores.notes[0]
    assert "|mark:imported-" in scores.signature


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,mark\n1,2\n", "its fields are id, mark"),
        ("system,id,mark\na,1,2\na,2,good\n", "row 3: mark is 'good'"),
        ("system,id,mark\na,1,2\na,1,3\n", "row 3: a second value"),
        ("system,id,mark\nc,1,2\n", "for no system scored here"),
        ("system,id,mark\na,7,2\n", "for no story"),
        ("system,id,why\na,1,good\n", "no column of numbers"),
        ("system,id,cider\na,1,2\n", "another metric is called cider"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, text)


def test_controls_use_the_training_split_or_say_that_they_do_not(tmp_path):
    write_vist(tmp_path, {1: (90, [1, 2]), 2: (90, [1, 2]), 3: (91, [3, 4])})
    systems, options = {"s": {1: "a b .", 3: "c ."}}, {"metrics": "length,copied", "controls": True}
    assert "put together from the references" in score(systems, tmp_path, **options).notes[0]
    write_vist(tmp_path, {5: (92, [7, 8])}, "train")
    scores = score(systems, tmp_path, **options)
    assert scores.notes == []
    assert scores.systems["control_constant"]["copied"] == 100
    assert scores.systems["control_human"]["copied"] == 0
    assert scores.per_story("control_wrong_images_s")["3"]["length"] == 2
