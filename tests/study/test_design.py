"""Batches, attention checks and the export, from the raters' files to the command's output."""

import csv
import io

import pytest

from tests.study.studies import made_up_key, marks, study, votes, write_ratings
from vstory.core.errors import InputError
from vstory.study.findings import find
from vstory.study.formats import Check, read_raters, write_key
from vstory.study.printing import answers_csv

ASKED = {"relevance": "B", "coherence": "A", "expressiveness": "tie"}


@pytest.fixture
def key():
    """Items 1 and 2 and a check are batch 1. Items 3 and 4 are batch 2."""
    key = made_up_key(sequences=4)
    key.items["3"].batch = key.items["4"].batch = key.raters_per_item = 2
    key.checks["5"] = Check(passages=3, batch=1, expected=ASKED)
    return key


@pytest.fixture
def files(tmp_path):
    second = {number: given for number, given in votes(*"AAAB").items() if number in "34"}
    seconds = {"1": 10, "2": 30.5, "5": 99}
    return [
        write_ratings(tmp_path / "a", "=r1", votes("A", "B") | {"5": ASKED}, seconds=seconds),
        write_ratings(tmp_path / "b", "=R1", second, batch=2),
        write_ratings(tmp_path / "c", "r2", votes("B", "tie") | {"5": votes("A")["1"]}),
    ]


def test_a_raters_batches_are_joined_and_checks_are_no_votes(key, files):
    found = find(key, read_raters(files, key), exclude_failed=False)
    assert [list(row.values()) for row in found.tables["raters"]] == [
        ["=r1", 4, 4, 20.25, 1, 0],
        ["r2", 2, 2, 0, 1],
    ]
    assert (found.tables["wins"][0]["votes"], found.tables["wins"][0]["win"]) == (6, 75)
    assert [(row["raters"], row["missing"]) for row in found.tables["batches"]] == [(2, 0), (1, 1)]
    assert "counts, as you gave --include-failed: r2" in found.notes[0]


@pytest.mark.parametrize("options", [[], ["--exclude-failed"]])
def test_raters_who_failed_are_left_out_and_their_batch_reopens(
    tmp_path, key, files, options, caplog
):
    write_key(tmp_path / "key", key)
    printed = study("report", tmp_path / "key", *files, *options, "--format=csv")
    wins = next(csv.DictReader(io.StringIO(printed)))
    assert (wins["votes"], wins["win"]) == ("4", "100.0")
    assert "attention check is left out: r2" in caplog.text
    assert "batch 1 needs 1, batch 2 needs 1" in caplog.text


@pytest.mark.parametrize(
    ("answers", "checks"),
    [
        ("A+AA+", [True, True]),
        ("A AA ", [False, False]),
        ("A+AA ", [True, False]),  # skips the last screen
        ("A~AA+", [False, True]),  # answers one question of a check, and goes on
        ("A+A  ", [True]),  # stops before the second check
        ("A+A ~", [True]),
        ("A    ", [False]),  # stops before any
        ("     ", []),
    ],
)
def test_a_skipped_check_is_failed_but_one_never_reached_is_not(tmp_path, answers, checks):
    key = made_up_key(sequences=5)
    for number in "25":
        del key.items[number]
        key.checks[number] = Check(passages=3, batch=1, expected=ASKED)
    meaning = {"A": votes("A")["1"], "+": ASKED, "~": {"relevance": "B"}, " ": {}}
    ratings = {str(number): meaning[sign] for number, sign in enumerate(answers, start=1)}
    [rater] = read_raters([write_ratings(tmp_path / "r", "r1", ratings)], key)
    assert rater.checks == checks
    counted = answers.count("A") if all(checks) else 0
    assert find(key, [rater]).tables["wins"][0]["votes"] == counted


def test_an_item_of_another_batch_is_refused(tmp_path, key):
    with pytest.raises(InputError, match="item 1: it is in batch 1, but the file is for batch 2"):
        read_raters([write_ratings(tmp_path / "r", "r1", votes("A"), batch=2)], key)


@pytest.mark.parametrize(
    ("given", "passed"),
    [(marks([2], wrong=[1]), True), (marks([1]), False), (marks([2], [2], [2]), False)],
)
def test_an_error_check_looks_only_at_its_own_passage(tmp_path, given, passed):
    key = made_up_key("errors", 1)
    key.checks["3"] = Check(passages=3, batch=1, expected=marks([2]))
    [rater] = read_raters([write_ratings(tmp_path / "r", "r1", {"3": given})], key)
    assert rater.checks == [passed]


def test_the_export_has_a_row_per_answer_with_the_winner(tmp_path, key, files):
    write_key(tmp_path / "key", key)
    rows = list(csv.DictReader(io.StringIO(study("export", tmp_path / "key", *files))))
    assert len(rows) == 6 * 3
    columns = ["rater", "sequence", "system_a", "answer", "winner", "seconds", "checks_failed"]
    assert [[rows[n][column] for column in columns] for n in (3, 12, 15)] == [
        ["'=r1", "s1", "theirs", "B", "ours", "30.5", "0"],
        ["r2", "s0", "ours", "B", "theirs", "", "1"],
        ["r2", "s1", "theirs", "tie", "", "", "1"],
    ]


def test_unconfirmed_marks_are_exported_but_not_counted(tmp_path):
    key, ratings = made_up_key("errors", 1), {"1": marks([1]), "2": marks([1, 3])}
    raters = read_raters([write_ratings(tmp_path / "r", "r1", ratings, unfinished=["2"])], key)
    found = find(key, raters)
    assert [row["sequences"] for row in found.tables["errors"]] == [1, 0]
    assert "only in the export: r1 (1 item)" in found.notes[1]
    row = list(csv.DictReader(io.StringIO(answers_csv(key, raters))))[3]
    columns = ["system", "question", "answer", "marked", "finished"]
    assert [row[column] for column in columns] == ["theirs", "too_few", "2", "1 3", "0"]
