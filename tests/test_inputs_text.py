"""Stories, ids and labels as people type them and as spreadsheets save them."""

import csv
import json
import unicodedata

import pytest

from tests.builders import vwp_row, write_csv, write_folders, write_vwp
from vstory.core.errors import InputError
from vstory.data.appearances import read_appearances
from vstory.data.formats import read_listing
from vstory.metrics import score
from vstory.scoring.predictions import read_entries

BREAKS = ["a\ndog", "a\r\ndog", "a\rdog", "a\u2028dog", "a\x85dog", "a\x0cdog"]


def stories(path):
    return {entry.id: entry.text for entry in read_entries(path)}


@pytest.mark.parametrize("layout", ["JSON Lines", "CSV", "tabs"])
def test_odd_stories_in_a_file_keep_their_ids_and_scores(tmp_path, layout):
    odd = [*(text for text in BREAKS if layout != "tabs" or "\n" not in text), "a ||| dog", ""]
    told = dict(enumerate(text for each in odd for text in (each, "the cat sat")))
    rows, file = [{"id": key, "story": text} for key, text in told.items()], tmp_path / "s"
    if layout == "CSV":
        write_csv(file, rows)
    elif layout == "tabs":
        file.write_bytes("".join(f"{key}\t{text}\n" for key, text in told.items()).encode())
    else:
        file.write_bytes("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows).encode())
    references = {key: ["the cat sat" if key % 2 else "a dog"] for key in told}
    each = score(file, references, metrics="rouge_l").per_story("s")
    assert each == score({"s": told}, references, metrics="rouge_l").per_story("s")
    assert [each[str(key)]["rouge_l"] for key in told if key % 2] == [100] * len(odd)


@pytest.mark.parametrize("odd", [*BREAKS, "a ||| dog"])
def test_a_break_inside_a_vwp_passage_starts_no_other(tmp_path, odd):
    rows = [vwp_row(1, 1, passages=["one .", odd, "three ."]), vwp_row(2, 2)]
    listing = read_listing(write_vwp(tmp_path, rows))[1]
    assert (listing.stories[0].passages, listing.problems) == (("one .", odd, "three ."), [])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_quotes_are_no_part_of_a_tab_separated_story(tmp_path, quoting):
    told = {"7": "we ate , then left .", "8": 'she said " hi " .', "9": '" go "'}
    with (tmp_path / "s").open("w", newline="") as file:
        csv.writer(file, "excel-tab", quoting=quoting).writerows(told.items())
    assert stories(tmp_path / "s") == told


@pytest.mark.parametrize("story", ['" go home "', '"go," he said. "now."', '" go'])
def test_a_storys_own_quotes_stay(tmp_path, story):
    (tmp_path / "s").write_text(f"7\t{story}\n8\tthe end\n")
    assert stories(tmp_path / "s") == {"7": story, "8": "the end"}


@pytest.mark.parametrize(
    "text", ["id;story\n7;a\n7,21576E+16;b\n", "7\ta\n7.21576E+16\tb\n7.21576E+16\tc\n"]
)
def test_an_id_that_a_spreadsheet_rounded_is_named(tmp_path, text):
    (tmp_path / "s").write_text(text)
    with pytest.raises(InputError, match=r"(row 3|line 2): the id 7.21576E\+16 has been rounded"):
        stories(tmp_path / "s")


@pytest.mark.parametrize("typed", ["we did n\u2019t see a café", "we did n't see a cafe\u0301"])
def test_another_spelling_of_a_mark_is_normalised(typed):
    sides = {"s": {1: typed}}, {1: ["we did n't see a café"]}
    assert score(*sides, metrics="rouge_l").systems["s"]["rouge_l"] == 100


def test_a_story_from_a_word_processor_is_not_passed_over_in_silence(tmp_path):
    write_folders(tmp_path, "ab")
    (tmp_path / "a/story.txt").rename(tmp_path / "a/story.rtf")
    (problem,) = read_listing(tmp_path)[1].problems
    assert (problem.kind, problem.place) == ("warning", str(tmp_path / "a"))
    assert "story.rtf; a story must be saved as plain text" in problem.message


def test_paragraphs_may_end_in_carriage_returns_alone(tmp_path):
    (write_folders(tmp_path, "a") / "a/story.txt").write_bytes(b"One\rtwo.\r\rThree.\r\rFour.\r")
    assert read_listing(tmp_path)[1].stories[0].passages == ("One two.", "Three.", "Four.")


def labels(tmp_path, sequences):
    (tmp_path / "a.json").write_text(f'{{"source": "mine", "sequences": {{{sequences}}}}}')
    return read_appearances(tmp_path / "a.json").sequences


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("Zoë ", "Zoë"), (unicodedata.normalize("NFD", "Zoë"), "Zoë"), ("", None), (3, "3")],
)
def test_a_typed_label_is_the_name_that_was_meant(tmp_path, typed, meant):
    ((person,),) = labels(tmp_path, f'"7": [[{{"character": {json.dumps(typed)}}}]]')["7"]
    assert person.character == meant


@pytest.mark.parametrize("again", ["7", "7.0"])
def test_two_labellings_of_one_story_are_refused(tmp_path, again):
    assert labels(tmp_path, f'"7": [[]], "{again}": [[]]') == {"7": ((),)}
    with pytest.raises(InputError, match=r"a\.json: has '7' twice"):
        labels(tmp_path, f'"7": [[]], "{again}": [[{{"character": "Ann"}}]]')


def test_a_misspelt_key_of_a_person_gets_a_warning(tmp_path, caplog):
    labels(tmp_path, '"7": [[{"character": "Ann", "Main": false, "score": NaN}]]')
    assert "'Main' is not read; rename it if you meant 'main'" in caplog.text
    assert "score" not in caplog.text


def test_windows_1252_may_hold_a_run_of_bytes_that_is_valid_utf8(tmp_path):
    (tmp_path / "s").write_bytes("7\tZoë said “café…”\n".encode("cp1252"))
    assert stories(tmp_path / "s") == {"7": "Zoë said “café…”"}
