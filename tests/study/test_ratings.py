import json
from pathlib import Path

import pytest

from tests.builders import vstory
from tests.study.rating import report
from tests.study.studies import CRITERIA, findings_of, made_up_key, marks, votes, write_ratings
from vstory.core.errors import InputError
from vstory.study.formats import read_key, read_raters, write_key

STORED = Path(__file__).with_name("stored")  # synthetic studies, as each release wrote them
KEY_1 = """{"version": 1, "study": "abc", "kind": "pairwise", "seed": 0, "systems": ["x", "y"],
"items": {"1": {"sequence": "7", "source": "tt1", "systems": ["y", "x"], "passages": 5}}}"""
RATINGS_1 = """{"version": 1, "study": "abc", "rater": "r1",
"ratings": {"1": {"relevance": "A", "coherence": "tie", "expressiveness": "B"}}}"""


@pytest.mark.parametrize(
    ("folder", "table", "columns", "expected", "kappa"),
    [
        ("1e892e6-pairwise", "wins", ["votes", "win", "loss"], [12, 41.667, 58.333], 0.657),
        ("1e892e6-errors", "errors", ["too_few", "too_many", "wrong"], [0, 0.5, 2.5], -0.143),
        ("59368b5-pairwise", "wins", ["votes", "win", "loss"], [12, 50, 33.333], -0.333),
        ("59368b5-errors", "errors", ["too_few", "too_many", "wrong"], [1.5, 0.5, 1], -0.2),
    ],
)
def test_stored_studies_give_what_their_release_gave_for_the_attentive_raters(
    folder, table, columns, expected, kappa
):
    findings = report(*sorted((STORED / folder).iterdir()))
    assert [findings[table][0][name] for name in columns] == pytest.approx(expected, abs=1e-3)
    assert findings["agreement"][0]["fleiss_kappa"] == pytest.approx(kappa, abs=1e-3)
    assert all(rater["finished"] == rater["items"] for rater in findings["raters"])
    failed = [rater["rater"] for rater in findings["raters"] if rater.get("checks_failed")]
    assert failed == (["failed", "skipped"] if folder.startswith("59368b5") else [])


def test_a_file_that_was_saved_twice_counts_once(tmp_path):
    files = [write_ratings(tmp_path / f"{n}", "r1", votes("A"), seconds={"1": n}) for n in (5, 6)]
    [rater] = read_raters(files, made_up_key())
    assert rater.answers == {"1": dict.fromkeys(CRITERIA, 1)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens(tmp_path, encoding):
    (tmp_path / "key").write_text(KEY_1, encoding, newline="\r\n")
    (tmp_path / "r1").write_text(RATINGS_1, encoding, newline="\r\n")
    [rater] = read_raters([tmp_path / "r1"], read_key(tmp_path / "key"))
    assert rater.answers == {"1": {"relevance": 1, "coherence": 0, "expressiveness": -1}}


def test_version_1_keeps_its_error_counts_where_it_showed_a_row_per_sentence(tmp_path):
    item = {"sequence": "7", "source": "tt1"}
    items = {"1": item | {"systems": ["x"], "passages": 12}}
    items["2"] = item | {"systems": ["y"], "passages": 5}
    (tmp_path / "key").write_text(
        json.dumps(json.loads(KEY_1) | {"kind": "errors", "items": items})
    )
    ratings = {"r1": {"1": marks([1, 12], [9]), "2": marks()}, "r2": {"1": marks([1], [], [11])}}
    rows = findings_of(tmp_path, read_key(tmp_path / "key"), ratings).tables["errors"]
    assert [list(row.values()) for row in rows] == [
        ["x", 1, 1.5, 0.5, 0.5, 2.5, 2.5],
        ["y", 1, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: not valid JSON"),
        (RATINGS_1[:-20], "line 2, column"),
        ("<!DOCTYPE html>", "is a web page"),
        ("[]", "holds no study's ratings"),
        (KEY_1, "holds no study's ratings"),
        (RATINGS_1.replace('"version": 1', '"version": 3'), "Upgrade vstory"),
        (RATINGS_1.replace('"version": 1', '"version": "1"'), 'no number under "version"'),
        (RATINGS_1.replace("abc", "def"), "rates study 'def', but the key is that of 'abc'"),
        (RATINGS_1.replace('"r1"', '" "'), "at rater"),
        (RATINGS_1.replace('"1"', '"9"'), "item 9: the study has only items 1 to 8"),
        (RATINGS_1.replace('"tie"', '"C"'), "item 1: coherence is 'C', not one of A, tie, B"),
        (RATINGS_1.replace('"rater"', '"batch": 2, "rater"'), "has no batch 2"),
        (RATINGS_1.replace('"rater"', '"seconds": {"1": -1}, "rater"'), "at seconds.1"),
        (RATINGS_1.replace('"tie"', "[]"), "item 1: coherence is"),
        (RATINGS_1.replace("coherence", "fun"), "item 1: 'fun' is none of"),
        (RATINGS_1.replace("coherence", "relevance"), "'relevance' stands twice"),
    ],
)
def test_a_faulty_file_is_named_with_the_place(tmp_path, text, message):
    (path := tmp_path / "r1.json").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        read_raters([path], made_up_key())
    assert caught.value.problem.startswith(str(path))


@pytest.mark.parametrize("rating", [marks([0]), marks([4]), marks([1, 1]), marks([True]), {}])
def test_marks_must_be_on_the_storys_passages(tmp_path, rating):
    with pytest.raises(InputError, match="item 2: too_few is"):
        read_raters([write_ratings(tmp_path / "r", "r1", {"2": rating})], made_up_key("errors"))


def test_a_damaged_or_misplaced_key_is_refused(tmp_path):
    for text, message in [
        (KEY_1.replace('["y", "x"]', '["y", "z"]'), "item 1 does not name two"),
        (KEY_1.replace('"source"', '"film"'), r"at items\.1\.source"),
        (RATINGS_1, "Give the key first"),
    ]:
        (tmp_path / "key").write_text(text)
        with pytest.raises(InputError, match=message):
            read_key(tmp_path / "key")


def test_nothing_rated_is_refused(tmp_path):
    with pytest.raises(InputError, match="nothing is rated"):
        read_raters([write_ratings(tmp_path / "r", "r1", {})], made_up_key())


def test_the_command_names_every_faulty_file_and_prints_no_result(tmp_path):
    write_key(tmp_path / "study.key.json", made_up_key())
    write_ratings(tmp_path / "early.json", "r1", votes("A"))
    write_ratings(tmp_path / "late.json", " R1", votes("A", "B"))
    write_ratings(tmp_path / "other.json", "r2", votes("A"), study="def")
    files = sorted(path.name for path in tmp_path.iterdir())
    refused = vstory("study", "report", "study.key.json", *files, cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "late.json: rater 'R1', with 2 items, is also in early.json, with 1" in refused.stderr
    assert "other.json: rates study" in refused.stderr
    mended = [tmp_path / name for name in ("study.key.json", "late.json", "study.key.json")]
    assert report(*mended)["wins"][0]["win"] == 100
