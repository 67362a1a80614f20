import pytest

from tests.builders import save_picture, three_splits, vwp_row, write_csv, write_labels, write_vwp
from vstory.core.errors import InputError
from vstory.data.formats import read_listing


def read(folder):
    return read_listing(folder)[1]


@pytest.mark.parametrize("flat", [False, True])
def test_frames_are_found_by_url_or_by_story(tmp_path, flat):
    listing = read(write_vwp(tmp_path, three_splits(), flat=flat))
    expected = "images/12_img1.jpg" if flat else "VST/tt0000002_0001_0/shot_0002_img_0.jpg"
    assert listing.files["tt0000002_0002_0"].path == expected
    assert [s.split for s in listing.sequences] == ["train", "train", "val", "test"]
    assert [c.name for c in listing.sequences[0].characters] == ["Tom", "Zoë"]
    assert listing.stories[0].passages[2] == "[male0] took step 2 , in story 11 ."
    assert listing.problems == []


def test_another_scenes_frame_of_the_same_name_is_not_taken(tmp_path):
    write_vwp(tmp_path, three_splits())
    (tmp_path / "VST/tt0000002_0001_0/shot_0001_img_0.jpg").unlink()
    assert not read(tmp_path).files["tt0000002_0001_0"].found


SPREADSHEETS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "LF": lambda text: text.replace("\r\n", "\n").encode(),
    "CR": lambda text: text.replace("\r\n", "\r").encode(),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank rows": lambda text: text.replace("\r\n", "\r\n,,,\r\n\r\n").encode(),
    "title row": lambda text: f"My stories,,\r\n\r\n{text}".encode(),
    "header case": lambda text: (
        text.replace("story_id", "Story ID").replace("img_id", "IMG_ID").encode()
    ),
    "float ids": lambda text: text.replace("\n12,", "\n12.0,").encode(),
}


@pytest.mark.parametrize("variant", SPREADSHEETS)
def test_a_spreadsheets_copy_gives_the_same_corpus(tmp_path, variant):
    clean = read(write_vwp(tmp_path, three_splits(), flat=True))
    file = tmp_path / "vwp.csv"
    file.write_bytes(SPREADSHEETS[variant](file.read_bytes().decode()))
    assert read(tmp_path) == clean


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_other_delimiters_give_the_same_corpus(tmp_path, delimiter):
    clean = read(write_vwp(tmp_path, three_splits()))
    write_csv(tmp_path / "vwp.csv", three_splits(), delimiter=delimiter)
    assert read(tmp_path) == clean


def test_the_official_files_have_one_split_each_and_duplicates(tmp_path):
    def without(row, *columns):
        return {key: value for key, value in row.items() if key not in ("split", *columns)}

    first, second, val, test = three_splits()
    write_vwp(tmp_path, [without(r) for r in (first, second, first)], "vwp_v2.1_train.csv")
    write_vwp(tmp_path, [without(val)], "vwp_v2.1_val.csv")
    write_vwp(tmp_path, [without(test, "sep_story", "anonymised_story")], "vwp_v2.1_test.csv")
    listing = read(tmp_path)
    splits = {sequence.id: sequence.split for sequence in listing.sequences}
    assert splits == {"11": "train", "12": "train", "13": "val", "14": "test"}
    assert sorted(story.id for story in listing.stories) == ["11", "12", "13"]
    assert [(p.kind, p.message) for p in listing.problems] == [
        ("warning", "1 duplicate row, read once")
    ]


def test_a_lost_link_is_rebuilt(tmp_path):
    row = vwp_row(5, 1, shots=range(1, 11)) | {"link9": ""}
    write_vwp(tmp_path, [row])
    save_picture(tmp_path / "VST/tt0000001_0001_0/shot_0010_img_0.jpg")
    assert read(tmp_path).files["tt0000001_0010_0"].path.endswith("_0/shot_0010_img_0.jpg")


def test_stories_of_one_sequence_are_its_references(tmp_path):
    listing = read(
        write_vwp(tmp_path, [vwp_row(7, 1), vwp_row(8, 1), vwp_row(9, 1, shots=(1, 2, 4))])
    )
    assert [(s.id, s.sequence) for s in listing.stories] == [("7", "7"), ("8", "7"), ("9", "9")]
    assert len(listing.files) == 4


def test_a_story_stays_in_its_own_split(tmp_path):
    rows = [vwp_row(7, 1, "test", passages=[]), vwp_row(8, 1), vwp_row(8, 1, "val")]
    listing = read(write_vwp(tmp_path, rows))
    assert [(s.id, s.split) for s in listing.sequences] == [("7", "test"), ("8", "train")]
    assert [story.sequence for story in listing.stories] == ["8"]
    assert "row 4 (story 8): is in both train and val" in str(listing.problems[0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (vwp_row(12, 2, passages=["one .", "two ."]), "(story 12): 3 images but 2 passages."),
        (vwp_row(12, 2, passages=list("abcd")), "(story 12): 3 images but 4 passages."),
        (vwp_row(12, 2, passages=[]), "(story 12): 3 images but 0 passages."),
        (vwp_row(12, 2) | {"img_id_list": "['tt1_1_0', 'tt"}, "(story 12): img_id_list is no list"),
        (vwp_row(11, 2), "(story 11): another story has this id"),
    ],
)
def test_a_bad_row_is_named_and_never_cut(tmp_path, bad, message):
    listing = read(write_vwp(tmp_path, [vwp_row(11, 1), bad]))
    assert [story.id for story in listing.stories] == ["11"]
    assert f"vwp.csv, row 3 {message}" in str(listing.problems[0])


def test_only_listed_characters_count_as_shown(tmp_path):
    write_labels(write_vwp(tmp_path, three_splits()), {"11.0": ["0", "013", ""], 12: ["0"]})
    listing = read(tmp_path)
    assert listing.sequences[0].shown() == [{"char0"}, {"char0", "char1"}, set()]
    assert listing.sequences[1].shown() is None
    assert "story 12: labels for 1 of 3 images" in str(listing.problems[0])


def test_a_misspelt_key_of_a_label_is_among_the_problems(tmp_path):
    write_labels(write_vwp(tmp_path, three_splits()), {11: ["0", "1", ""]})
    file = tmp_path / "appearances.json"
    file.write_text(file.read_text().replace('"box"', '"bbox"', 1))
    assert "'bbox' is not read" in str(read(tmp_path).problems[0])


def test_labels_follow_the_cast_of_the_story_that_they_name(tmp_path):
    write_vwp(tmp_path, [vwp_row(7, 1), vwp_row(8, 1, names=("Zoë", "Tom"))])
    write_labels(tmp_path, {8: ["0", "0", "1"], 7: ["1", "1", "0"]})
    listing = read(tmp_path)
    assert listing.sequences[0].characters[0].name == "Zoë"
    assert listing.sequences[0].shown()[0] == {"char0"}
    assert "story 8 has the same images and other labels" in str(listing.problems[0])


@pytest.mark.parametrize(("label", "shown"), [("Tom", {"char0"}), ("Tim", set())])
def test_a_label_may_be_a_name_and_must_match_somewhere(tmp_path, label, shown):
    write_labels(write_vwp(tmp_path, [vwp_row(7, 1)]), {7: ["0", "", ""]})
    file = tmp_path / "appearances.json"
    file.write_text(file.read_text().replace("char0", label))
    listing = read(tmp_path)
    assert listing.sequences[0].shown()[0] == shown
    assert ["no label names" in str(p) for p in listing.problems] == ([] if shown else [True])


def test_broken_labels_name_their_place(tmp_path):
    write_vwp(tmp_path, three_splits())
    (tmp_path / "appearances.json").write_text(
        '{"source": "x", "sequences": {"11": [[{"box": 3}]]}}'
    )
    with pytest.raises(InputError, match=r"appearances\.json, at sequences\.11\.0\.0\.character"):
        read(tmp_path)


def test_the_real_sample(real_data):
    name, listing = read_listing(real_data / "vwp")
    assert (name, len(listing.sequences), len(listing.stories)) == ("vwp", 48, 48)
    assert len({sequence.source for sequence in listing.sequences}) == 36
    assert sum(not file.found for file in listing.files.values()) == 2
    assert sum(any(sequence.shown()) for sequence in listing.sequences) == 35
    assert sum(bool(c.portrait) for s in listing.sequences for c in s.characters) == 103


def test_a_lost_link_takes_its_k_and_the_folder_of_link0(tmp_path):
    ids = [f"tt0000001_{n}" for n in ("0001_0", "0002_0", "0003_2")]
    lost = {"link2": "", "scene_full_id": "other", "img_id_list": str(ids)}
    write_vwp(tmp_path, [vwp_row(5, 1) | lost])
    save_picture(tmp_path / (path := "VST/tt0000001_0001_0/shot_0003_img_2.jpg"))
    assert read(tmp_path).files[ids[2]].path == path
