import json

import pytest

from tests.builders import picture, save_picture, three_splits, vstory, write_folders, write_vwp
from vstory.core.errors import InputError
from vstory.corpus.appearances import write_appearances
from vstory.corpus.cast import Cast
from vstory.corpus.formats import read_listing
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.records import Person
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.tracks import with_tracks

TOLD = ("Zoë woke up.", "She ran.", "It rained.")


def prepare(root, **settings):
    return prepare_corpus(CorpusSettings(format="folder", dir=str(root), **settings))


def test_images_are_in_natural_order_and_system_files_are_ignored(tmp_path):
    day = tmp_path / "été à Paris"
    for name in ("10.JPG", "2.jpg", "1.jpg", "._1.jpg", "portraits/Zoë.png"):
        save_picture(day / name)
    for name in (".DS_Store", "Thumbs.db"):
        (day / name).write_bytes(b"\0")
    name, listing = read_listing(tmp_path)
    (sequence,) = listing.sequences
    assert (name, listing.problems, listing.stories) == ("folder", [], [])
    assert sequence.images == tuple(f"été à Paris/{n}" for n in ("1.jpg", "2.jpg", "10.JPG"))
    assert [character.name for character in sequence.characters] == ["Zoë"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["\n".join(TOLD), "\r\n".join(TOLD) + "\r\n", "Zoë\r\nwoke up.\r\n\r\nShe ran.\n \nIt rained."],
)
def test_a_passage_is_a_line_or_a_paragraph(tmp_path, text, encoding):
    write_folders(tmp_path, ["day"])
    (tmp_path / "day/story.txt").write_bytes(text.encode(encoding))
    assert [story.passages for story in read_listing(tmp_path)[1].stories] == [TOLD]


def test_rare_suffixes_are_read_and_every_other_file_is_named(tmp_path):
    day = tmp_path / "day"
    day.mkdir()
    kinds = {"1.jpe": "JPEG", "2.mpo": "MPO", "3.jpg_large": "JPEG", "4.HIF": "HEIF"}
    for name, kind in kinds.items():
        more = {"save_all": True, "append_images": [picture(1)]} if kind == "MPO" else {}
        picture().save(day / name, kind, **more)
    for name in ("day/5.CR2", "day/6", "day/desktop.ini", "notes.txt"):
        (tmp_path / name).write_bytes(b"x")
    done = vstory("check", tmp_path)
    assert (done.returncode, "1.jpe, 2.mpo, 3.jpg_large, 4.HIF" in done.stdout) == (0, True)
    assert f"{day}: not read: 5.CR2, 6.\n" in done.stdout
    assert f"{tmp_path}: not read: notes.txt.\n" in done.stdout


def test_a_story_that_does_not_fit_is_named(tmp_path):
    write_folders(tmp_path, "abcd")
    (tmp_path / "b/story.txt").write_text("One.\nTwo.")
    with pytest.raises(InputError, match=r"b/story.txt: 3 images but 2 lines in 1 paragraph"):
        prepare(tmp_path, split="source")
    assert len(prepare(tmp_path, split="source", on_bad_story="skip").sequences) == 3


def test_a_folder_without_text_is_there_to_be_told(tmp_path):
    write_folders(tmp_path, "abcd")
    (tmp_path / "c/story.txt").unlink()
    corpus = prepare(tmp_path, split="source")
    assert "c" in {sequence.id for sequence in corpus.sequences_in("test")}
    assert (len(corpus.stories), len(corpus.images)) == (3, 12)


def test_folders_above_give_the_split_the_source_and_shared_portraits(tmp_path):
    write_folders(tmp_path, ["train/trip/1", "train/trip/2", "val/x", "test/y"])
    for portrait in ("portraits/Ann.jpg", "portraits/Bo.jpg", "val/x/portraits/Ann.jpg"):
        save_picture(tmp_path / portrait)
    found = {sequence.id: sequence for sequence in prepare(tmp_path).sequences}
    assert [s.split for s in found.values()] == ["test", "train", "train", "val"]
    assert found["train/trip/1"].source == found["train/trip/2"].source
    assert [c.portrait for c in found["val/x"].characters] == [
        "val/x/portraits/Ann.jpg",
        "portraits/Bo.jpg",
    ]


def test_a_bad_portrait_is_a_warning_and_names_nobody(tmp_path, caplog):
    write_folders(tmp_path, "abc")
    save_picture(tmp_path / "a/portraits/Ann.jpg")
    (tmp_path / "a/portraits/Bo.jpg").write_text("<html>")
    ann, bo = prepare(tmp_path, split="source").sequences[0].characters
    assert (len(ann.portrait_hash), bo.portrait) == (64, None)
    assert "Bo.jpg: is a web page, so it names nobody" in caplog.text


def test_check_recognises_folders_but_not_in_another_data_set(tmp_path):
    report = json.loads(vstory("check", write_folders(tmp_path / "own", "ab"), "--json").stdout)
    assert [report[key] for key in ("format", "sequences", "stories", "images")] == [
        "folder",
        2,
        2,
        6,
    ]
    vwp = write_vwp(tmp_path / "vwp", three_splits())
    assert read_listing(vwp)[0] == "vwp"
    with pytest.raises(InputError, match="holds vwp, not folder"):
        read_listing(vwp, "folder")


def test_corrected_tracks_count_with_or_without_portraits(tmp_path):
    save_picture(write_folders(tmp_path, "ab") / "a/portraits/Ann.jpg")
    people = tuple((Person(character=name),) for name in ("Ann", "Tom", "person1"))
    write_appearances(tmp_path / "appearances.json", "corrected", dict.fromkeys("ab", people))
    for sequence in read_listing(tmp_path)[1].sequences:
        assert Cast.of(sequence).names == ("Ann", "Tom", None)
        assert Cast.of(with_tracks(sequence, people)) == Cast.of(sequence)


def test_a_line_too_many_is_not_cut(tmp_path):
    (write_folders(tmp_path, "abcd") / "b/story.txt").write_text("A.\nB.\nC.\nD.")
    with pytest.raises(InputError, match="3 images but 4 lines"):
        prepare(tmp_path, split="source")
