"""Scores from elsewhere, and the control rows outside the pipeline."""

import pytest

from tests.builders import write_lines, write_vist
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
        ('system,id,mark\na,1,"1,204"\na,2,987\n', "row 2: mark is '1,204', which could have"),
        ("system;id;mark\na;1;0,5\na;2;1.204\n", "row 3: mark is '1.204', which could have"),
        ("system;id;mark\na;1;987\na;2;1.204\n", "row 3: mark is '1.204', which could have"),
        ("system,id,cider\na,1,2\n", "another metric is called cider"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, text)


def test_truth_values_and_percentages_are_read_and_text_is_named(tmp_path):
    text = "system;id;ok;share;mark;why\na;1;TRUE;70%;1,250;x\na;2;false;60 %;0,750;4/5\n"
    scores = imported(tmp_path, text)
    assert scores.systems["a"] == {"ok": 0.5, "share": 65, "mark": 1}
    assert scores.notes[-1].endswith("not read, for lack of numbers: why.")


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


@pytest.mark.parametrize("told", [["a b c d ."], ["a .", "b .", "c .", "d ."]])
def test_the_wrong_images_get_whole_stories_however_those_are_cut(tmp_path, told):
    write_vist(tmp_path, {1: (90, [1, 2]), 2: (91, [3, 4])})
    stories = write_lines(tmp_path / "s.jsonl", [{"id": n, "passages": told} for n in (1, 2)])
    scores = score(stories, tmp_path, metrics="length", controls=True).systems
    assert scores["control_wrong_images_s"] == scores["s"] == {"length": 4}


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("system,id,mark\na,1,100\na,2,66.667\n", 83.3335),
        ('[{"system":"a","id":1,"mark":200},{"system":"a","id":2,"mark":1.204}]', 100.602),
    ],
)
def test_three_decimals_are_not_taken_for_thousands(tmp_path, text, mean):
    assert imported(tmp_path, text).systems["a"]["mark"] == pytest.approx(mean)
