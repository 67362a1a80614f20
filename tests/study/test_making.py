import base64
import io
import json
import shutil
from collections import Counter

import pytest
from PIL import Image

from tests.bare import bare_vstory
from tests.builders import vstory, write_folders, write_lines, write_vist
from tests.study.studies import IDS, content_of, new_study, study, write_system
from vstory.core.errors import InputError
from vstory.data.settings import CorpusSettings
from vstory.study.formats import read_key
from vstory.study.making import Design, make_study, shuffle
from vstory.study.page import Wording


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
    made = make_study(systems, CorpusSettings(dir=str(data)), tmp_path / "s.html", design)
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
        assert len(content_of(page)["pictures"]) <= len(shown) + 1  # its own, and one spare's


@pytest.mark.parametrize("kind", ["pairwise", "errors"])
@pytest.mark.parametrize(("size", "spares"), [(4, 3), (7, 1), (8, 0)])
def test_a_check_shows_no_story_of_a_real_item(tmp_path, data, kind, size, spares):
    files = [
        write_lines(
            tmp_path / f"{name}.jsonl",
            [{"id": i, "passages": [f"{name} saw {i}."] * 3} for i in IDS],
        )
        for name in ("Tom", "Ann")
    ]
    page, _, key = new_study(tmp_path, data, files, kind, size, attention_checks=3)
    screens = {item["id"]: item for item in content_of(page)["items"]}
    checks = [screens[number] for number in key.checks]
    assert (len(sequences_of(key)), len(checks)) == (size, 3)
    assert not [sequence for sequence in sequences_of(key) if sequence in str(checks)]
    with_real_stories = [check for check in checks if " saw 7" in str(check)]
    assert len(with_real_stories) == spares
    rated = {picture for number in key.items for picture in screens[number]["pictures"]}
    assert all(rated.isdisjoint(check["pictures"]) for check in with_real_stories)


@pytest.mark.parametrize(
    ("title", "page", "named"),
    [
        ("Qwen vs Llama", "study", "qwen3vl, llamascout_model"),
        ("Which model tells the better story?", "study", None),
        ("", "qwen-study", "qwen3vl"),
    ],
)
def test_a_title_that_gives_a_system_away_is_warned_of(tmp_path, data, caplog, title, page, named):
    files = [write_system(tmp_path, name, ["x"] * 3) for name in ("qwen3vl", "llamascout_model")]
    new_study(tmp_path, data, files, size=1, name=page, wording=Wording(title))
    assert caplog.messages == (
        [f"warning: your own text on the page names {named}."] if named else []
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_researchers_texts_are_read_as_they_were_saved(tmp_path, data, systems, encoding):
    (tmp_path / "c.txt").write_text("Zoë asks.\n\nIs yak_model good?\n", encoding, newline="\r\n")
    options = ["--consent", tmp_path / "c.txt", "--page", tmp_path / "study.html"]
    study("new", *systems, "--data", data, *options)
    assert "Zoë asks.\n\nIs yak_model good?<" in (tmp_path / "study.html").read_text("utf-8")


def test_bad_options_get_one_message(tmp_path, data, systems):
    (tmp_path / "empty.txt").write_text("\n")
    for options, message in [
        (["--kind", "pairs"], "Did you mean 'pairwise'"),
        (["--consent", tmp_path / "empty.txt"], "empty.txt: holds no plain text"),
    ]:
        with pytest.raises(InputError, match=message):
            study("new", *systems, "--data", data, "--page", tmp_path / "s.html", *options)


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


@pytest.mark.parametrize("option", [(), ("--data", "pictures")])
def test_raters_see_the_pictures_in_the_projects_order(tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pictures/day").mkdir(parents=True)
    for name, hour, width in (("a", 11, 40), ("b", 10, 20)):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:06:01 {hour}:00:00"
        Image.new("RGB", (width, 20)).save(f"pictures/day/{name}.jpg", exif=exif.tobytes())
    corpus = "corpus: {format: folder, dir: pictures, settings: {order: time}}"
    (tmp_path / "params.yaml").write_text(corpus)
    study("new", write_system(tmp_path, "vcl", ["x", "y"], ["day"]), "--kind", "errors", *option)
    content = content_of(tmp_path / "study.html")
    urls = [content["pictures"][index] for index in content["items"][0]["pictures"]]
    shown = [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls]
    assert [picture.width for picture in shown] == [20, 40]
