import json
import shutil
from collections import Counter

import pytest

from tests.bare import bare_vstory
from tests.builders import vstory, write_folders, write_lines, write_vist
from tests.study.studies import IDS, content_of, new_study, write_system
from vstory.core.errors import InputError
from vstory.study.key import read_key
from vstory.study.making import Design, make_study
from vstory.study.shuffling import shuffle


def sequences_of(key):
    return {item.sequence for item in key.items.values()}


def test_the_key_says_whose_story_stands_on_which_side(tmp_path, data, systems):
    page, key_file, key = new_study(tmp_path, data, systems, human=True)
    opening = {"zebra_model": "Tom ran.", "yak_model": "Tom swam.", "human": "Tom sat."}
    assert read_key(key_file) == key
    assert len(key.items) == 4 * 3
    for shown, item in zip(content_of(page)["items"], key.items.values(), strict=True):
        assert [story[0] for story in shown["stories"]] == [opening[s] for s in item.systems]


@pytest.mark.parametrize("kind", ["pairwise", "errors"])
def test_the_page_holds_no_system_id_or_seed(tmp_path, data, systems, kind):
    page, _, _ = new_study(tmp_path, data, systems, kind, seed=918273645, human=True)
    for secret in ("zebra_", "yak_", "human", "918273645", tmp_path.name, *map(str, IDS)):
        assert secret not in page.read_text("utf-8").replace(content_of(page)["id"], "")


def test_the_seed_fixes_the_sample_but_not_the_key(tmp_path, data, systems):
    def key(name, files=systems, **options):
        return new_study(tmp_path, data, files, human=True, name=name, **options)[2]

    first, again = key("first", size=6), key("again", size=6)
    assert sequences_of(first) == sequences_of(again) != sequences_of(key("other", size=6, seed=1))
    assert first.study != again.study
    assert first.items != again.items
    assert sequences_of(key("fewer", systems[::-1], size=3)) < sequences_of(first)


@pytest.mark.parametrize("sequences", [1, 7, 50])
def test_sides_are_balanced_and_each_round_shows_every_sequence(sequences):
    order = shuffle("xyz", sequences, "pairwise")
    sides = Counter(shown for _, shown in order)
    assert len({(place, frozenset(shown)) for place, shown in order}) == len(order) == 3 * sequences
    assert all(abs(count - sides[shown[::-1]]) <= 1 for shown, count in sides.items())
    assert {place for place, _ in order[:sequences]} == set(range(sequences))


def test_compared_stories_share_one_layout(tmp_path, data, caplog):
    whole = write_lines(
        tmp_path / "a.jsonl", [{"id": i, "story": "we ran . we fell ."} for i in IDS]
    )
    files = [whole, write_system(tmp_path, "b", ["we ran .", "", "we fell ."])]
    page, _, _ = new_study(tmp_path, data, files)
    for item in content_of(page)["items"]:
        assert not item["aligned"]
        assert item["stories"] == [["We ran. We fell."]] * 2
    assert "a lacks one passage per picture in 4 of 4" in caplog.text


def test_an_albums_id_is_refused(tmp_path):
    write_vist(tmp_path / "vist", {"1": ("9", ["11", "12"])})
    with pytest.raises(InputError, match="An album's id"):
        new_study(tmp_path, tmp_path / "vist", [write_system(tmp_path, "c", ["x"], [9])], "errors")


@pytest.mark.parametrize("kind", ["pairwise", "errors"])
def test_batches_share_out_whole_sequences_and_each_has_its_checks(tmp_path, data, systems, kind):
    design = Design(kind, 7, human=True, batch_size=10, attention_checks=2)
    made = make_study(systems, data, tmp_path / "s.html", design)
    key = read_key(made.key_file)
    assert [page.name for page in made.pages] == ["s-1.html", "s-2.html", "s-3.html"]
    assert sorted(Counter(item.batch for item in key.items.values()).values()) == [6, 6, 9]
    assert len({(item.sequence, item.batch) for item in key.items.values()}) == 7
    for batch, page in enumerate(made.pages, start=1):
        shown = {item["id"]: str(item["stories"]) for item in content_of(page)["items"]}
        checks = {number for number, check in key.checks.items() if check.batch == batch}
        assert checks == {number for number in shown if "attention check" in shown[number]}
        assert len(checks) == 2
        assert shown.keys() - checks == {n for n, item in key.items.items() if item.batch == batch}
        assert len(content_of(page)["pictures"]) == len(shown) - 2  # only its own sequences'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_researchers_texts_are_read_as_they_were_saved(tmp_path, data, systems, encoding):
    (tmp_path / "c.txt").write_text("Zoë asks.\n\nIs yak_model good?\n", encoding, newline="\r\n")
    made = vstory("study", "new", *systems, "--data", data, "--consent", "c.txt", cwd=tmp_path)
    assert "Zoë asks.\n\nIs yak_model good?<" in (tmp_path / "study.html").read_text("utf-8")
    assert "your own text on the page names yak_model" in made.stderr


def test_bad_options_get_one_message(tmp_path, data, systems):
    (tmp_path / "empty.txt").write_text("\n")
    for options, message in [
        (["--kind", "pairs"], "Did you mean 'pairwise'"),
        (["--consent", "empty.txt"], "empty.txt: holds no plain text"),
    ]:
        refused = vstory("study", "new", *systems, "--data", data, *options, cwd=tmp_path)
        assert refused.returncode == 1
        assert message in refused.stderr


def test_sequences_that_lack_a_story_or_a_picture_are_named_and_left_out(tmp_path, data, caplog):
    copy = shutil.copytree(data, tmp_path / "copy")
    next(copy.rglob("tt0070001*/*.jpg")).write_text("<html>")
    files = [
        write_system(tmp_path, "a", ["x"] * 3, [*IDS, 5]),
        write_system(tmp_path, "b", ["y"] * 3, IDS[:-1]),
    ]
    _, _, key = new_study(tmp_path, copy, files, size=50)
    assert sequences_of(key) == set(map(str, IDS[1:-1]))
    for warning in ("is a web page", "b lacks 1 sequence", "1 story left out", "only 6 sequences"):
        assert warning in caplog.text


@pytest.mark.parametrize("moved", [None, "study.html", "study.key.json"])
def test_a_study_is_never_overwritten(tmp_path, data, systems, moved):
    new_study(tmp_path, data, systems)
    if moved:
        (tmp_path / moved).unlink()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="exists already"):
        new_study(tmp_path, data, systems)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_impossible_studies_are_refused_and_leave_nothing(tmp_path, data, systems):
    halves = [write_system(tmp_path, f"half{n}", ["x"] * 3, IDS[n::2]) for n in range(2)]
    for files, options, message in [
        (systems[:1], {}, "needs two systems"),
        (systems, {"human": True, "batch_size": 2}, "one sequence makes 3 items"),
        (halves, {}, "no sequence has a story from each"),
        ([write_system(tmp_path, "human", ["x"])], {"human": True}, "Rename the file"),
    ]:
        with pytest.raises(InputError, match=message):
            new_study(tmp_path, data, files, **options)
    assert not list(tmp_path.glob("*study*"))


def test_a_project_needs_no_data_option_and_a_bare_install_suffices(tmp_path):
    write_folders(tmp_path / "pictures", ["lake", "hill"])
    write_system(tmp_path, "vcl-0", ["x"] * 3, ["lake", "hill"])
    arguments = ["study", "new", "vcl-0.jsonl", "--human"]
    refused = vstory(*arguments, cwd=tmp_path)
    assert refused.returncode == 1
    assert "--data DIR" in refused.stderr
    (tmp_path / "params.yaml").write_text("corpus: {dir: pictures}")
    bare_vstory(*arguments, cwd=tmp_path)
    assert json.loads((tmp_path / "study.key.json").read_text())["systems"] == ["vcl-0", "human"]
