import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.builders import vstory, write_folders, write_lines, write_vist
from tests.study.studies import IDS, content_of, new_study, write_system
from vstory.core.errors import InputError
from vstory.study.key import read_key
from vstory.study.shuffling import shuffle


def sequences_of(key):
    return {item.sequence for item in key.items.values()}


def stories_of(page, key):
    """Each system's passages in the first item."""
    return dict(zip(key.items["1"].systems, content_of(page)["items"][0]["stories"], strict=True))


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


def test_case_spacing_typography_and_names_give_no_system_away(tmp_path, data):
    files = [
        write_system(
            tmp_path,
            "a",
            ["  [male3] did n't see [female1] .", 'i said " no . "', "the boys ' dog ."],
        ),
        write_system(
            tmp_path,
            "b",
            ["Jeremy didn\u2019t see  Susan.", "I said \u201cNo.\u201d", "The boys' DOG"],
        ),
    ]
    page, _, key = new_study(tmp_path, data, files)
    expected = ["Tom didn't see Anna.", 'I said "no."', "The boys' dog."]
    assert stories_of(page, key) == {"a": expected, "b": expected}


def test_different_people_keep_different_names_and_the_cast_its_own(tmp_path, data):
    crowd = " , ".join(f"[male{n}]" for n in range(14))
    files = [write_system(tmp_path, "a", ["Jeremy met Tom.", "Tom left.", crowd])]
    page, _, key = new_study(tmp_path, data, files, "errors")
    first, second, third = stories_of(page, key)["a"]
    assert (first, second) == ("David met Tom.", "Tom left.")
    assert len(set(third.split(", "))) == 14


@pytest.mark.parametrize(
    ("kind", "expected"), [("pairwise", ["We ran. We fell."]), ("errors", ["We ran.", "We fell."])]
)
def test_layout_gives_no_system_away(tmp_path, data, caplog, kind, expected):
    whole = write_lines(
        tmp_path / "a.jsonl", [{"id": i, "story": "we ran . we fell ."} for i in IDS]
    )
    files = [whole, write_system(tmp_path, "b", ["we ran .", "", "we fell ."])]
    page, _, _ = new_study(tmp_path, data, files, kind)
    for item in content_of(page)["items"]:
        assert not item["aligned"]
        assert all(story == expected for story in item["stories"])
    assert "lacks one passage per picture" in caplog.text


def test_a_placeholder_that_only_one_system_writes_is_warned_of(tmp_path, data, systems, caplog):
    new_study(tmp_path, data, [*systems, write_system(tmp_path, "c", ["in [location] ."] * 3)])
    assert "raters may know c by [location]" in caplog.text


def test_vist_has_unnumbered_placeholders_for_all(tmp_path):
    write_vist(tmp_path / "vist", {"1": ("9", ["11", "12"])})
    files = [
        write_system(tmp_path, "a", ["[male] ran .", "ok ."], [1]),
        write_system(tmp_path, "b", ["John ran.", "Ok."], [1]),
    ]
    page, _, key = new_study(tmp_path, tmp_path / "vist", files)
    assert stories_of(page, key) == dict.fromkeys("ab", ["[male] ran.", "Ok."])  # noqa: RUF024
    with pytest.raises(InputError, match="An album's id"):
        new_study(
            tmp_path,
            tmp_path / "vist",
            [write_system(tmp_path, "c", ["x"], [9])],
            "errors",
            name="c",
        )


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
        (systems, {"kind": "pairs"}, "Did you mean 'pairwise'"),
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
    bare = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'h5py', 'matplotlib', 'dvc']));"
        "import vstory.study.printing; from vstory.cli.main import main; main()"
    )
    subprocess.run([sys.executable, "-c", bare, *arguments], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "study.key.json").read_text())["systems"] == ["vcl-0", "human"]
