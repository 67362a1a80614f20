import json

import pytest

from tests.builders import picture, save_picture, three_splits, vstory, write_folders, write_vwp
from vstory.core.errors import InputError
from vstory.data.appearances import Cast, with_tracks, write_appearances
from vstory.data.formats import read_listing
from vstory.data.prepare import prepare_corpus
from vstory.data.records import Person
from vstory.data.settings import CorpusSettings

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


def test_an_unreadable_table_beside_stories_is_only_named(tmp_path):
    (write_folders(tmp_path, "a") / "notes.xlsx").write_bytes(b"PK\3\4")
    name, listing = read_listing(tmp_path)
    assert (name, listing.problems[0].message) == ("folder", "not read: notes.xlsx")


@pytest.mark.parametrize(
    "layout",
    [
        "1. {}\n2. {}\n3. {}",
        "My day\n\n1) {}\n2) {}\n3) {}",
        "Page 1: {}\nPage 2: {}\nPage 3: {}",
        "Page 1\n{}\n\nPage 2\n{}\n\nPage 3\n{}",
        "**Page 1:** {}\n**Page 2**: {}\n**Page 3** {}",
        "1\n{}\n\n2\n{}\n\n3\n{}",
        "##\n{}\n\n##\n{}\n\n##\n{}\n",
        "# My day\n## Morning\n{}\n## Noon\n{}\n## Night\n{}",
        "## {}\n## {}\n## {}",
        "Title: My day\n{}\n---\n{}\n---\n{}",
        "- {}\n- {}\n- {}",
        "* {}\n* {}\n* {}",
        "Slide 1: {}\nSlide 2: {}\nSlide 3: {}",
        "Seite 1\n{}\nSeite 2\n{}\nSeite 3\n{}",
        "p. 1/3: {}\np. 2/3: {}\np. 3/3: {}",
        "Page one: {}\nPage two: {}\nPage three: {}",
        "0.jpg: {}\n1.jpg: {}\n2.jpg: {}",
        "1 {}\n2 {}\n3 {}",
        "#1 {}\n#2 {}\n#3 {}",
        "I. {}\nII. {}\nIII. {}",
        "a) {}\nb) {}\nc) {}",
        "My day\n======\n\n{}\n{}\n{}",
        "**My day**\n\n{}\n{}\n{}",
        "Page\xa01\xa0: {}\nPage\xa02\xa0: {}\nPage 3 : {}",
        "> {}\n\n> {}\n\n> {}",
        "##{}\n##{}\n##{}",
        "# My day\n\n## {}\n## {}\n## {}",
    ],
)
def test_marks_never_become_text(tmp_path, layout):
    (write_folders(tmp_path, "a") / "a/story.txt").write_text(layout.format(*TOLD))
    assert [story.passages for story in read_listing(tmp_path)[1].stories] == [TOLD]


@pytest.mark.parametrize(
    "text", ["# My day\nA.\nB.", "My day\n1. A.\n2. B.", "# My day\n## A.\n## B."]
)
def test_a_title_does_not_stand_in_for_a_lost_passage(tmp_path, text):
    (write_folders(tmp_path, "a") / "a/story.txt").write_text(text)
    assert "3 images but 2" in str(read_listing(tmp_path)[1].problems[0])


def test_passages_out_of_order_are_not_put_under_the_wrong_pictures(tmp_path):
    (write_folders(tmp_path, "a") / "a/story.txt").write_text("1. A.\n3. C.\n2. B.")
    assert "not in the order of their numbers" in str(read_listing(tmp_path)[1].problems[0])


@pytest.mark.parametrize(
    "lines",
    [
        ("1999. We were young.", "- Run, she said.", "10:30 came, and 3.5 miles were left."),
        ("1 duck swims.", "2 ducks swim.", "3 ducks swim."),
        ("At 7 Tom woke.", "At 8:15 Ann came.", "3 Musketeers left."),
        ("Tom: Run!", "Little Ann: Why?", "Tom: A fox!"),
    ],
)
def test_numbers_and_dashes_of_the_story_itself_stay(tmp_path, lines):
    (write_folders(tmp_path, "a") / "a/story.txt").write_text("\n".join(lines))
    assert read_listing(tmp_path)[1].stories[0].passages == lines


@pytest.mark.parametrize("name", ["{}.txt", "{}.jpg.txt"])
def test_a_text_per_picture_is_one_story(tmp_path, name):
    (write_folders(tmp_path, "a") / "a/story.txt").unlink()
    for number, passage in enumerate(TOLD):
        (tmp_path / "a" / name.format(number)).write_text(f"{passage}\n")
    assert [story.passages for story in read_listing(tmp_path)[1].stories] == [TOLD]
    (tmp_path / "a" / name.format(1)).unlink()
    (problem,) = read_listing(tmp_path)[1].problems
    assert problem.message == "has a .txt per picture, but no text for 1.jpg"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (("1. A.", "2. B.", "3. C."), ("A.", "B.", "C.")),
        (("Route 66: far.", "B.", "C."), ("Route 66: far.", "B.", "C.")),
    ],
)
def test_a_text_per_picture_loses_only_its_numbering(tmp_path, written, read):
    (write_folders(tmp_path, "a") / "a/story.txt").unlink()
    for number, passage in enumerate(written):
        (tmp_path / f"a/{number}.txt").write_text(passage)
    assert read_listing(tmp_path)[1].stories[0].passages == read


def test_whole_stories_may_be_numbered_like_the_pictures(tmp_path):
    write_folders(tmp_path, "a")
    for number in range(3):
        (tmp_path / f"a/{number}.txt").write_text("\n".join(TOLD))
    assert len(read_listing(tmp_path)[1].stories) == 4


def test_an_imagefolder_gets_one_message_with_the_cure(tmp_path):
    for split in ("train", "test"):
        save_picture(tmp_path / split / "1.png")
        (tmp_path / split / "metadata.jsonl").write_text('{"file_name": "1.png", "text": "A."}')
    (problem,) = read_listing(tmp_path)[1].problems
    assert "this is an imagefolder" in problem.message
    assert "story.txt" in problem.message


def test_a_story_in_another_code_page_is_to_be_saved_as_utf8(tmp_path):
    write_folders(tmp_path, "abcd")
    for name in ("a/story.txt", "notes.csv"):
        (tmp_path / name).write_bytes("Лиса\n".encode("cp1251") * 3)
    with pytest.raises(InputError, match=r"a/story\.txt: .*Save it .* UTF-8"):
        prepare(tmp_path, split="source")
