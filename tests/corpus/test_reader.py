"""A user's own reader, as the docs give it."""

import json
import re
import shutil
import sys

import pytest
from ruamel.yaml import YAML

from tests.builders import save_picture, three_splits, vstory, write_folders, write_vwp
from tests.conftest import ROOT
from vstory import Reader
from vstory.core.errors import InputError
from vstory.data.listing import FolderIndex
from vstory.data.prepare import prepare_corpus
from vstory.data.reader import gather
from vstory.data.settings import CorpusSettings

DOCS = (ROOT / "docs/data.md").read_text().partition("## Another layout")[2]
FORMAT = "readers:JsonlReader"


def example(language):
    return re.search(f"```{language}\n(.*?)```", DOCS, re.DOTALL)[1]


def row(story, split, album=None, text=None):
    text = [f"Story {story}.", "The end."] if text is None else text
    photos = [f"{album or story}/{n}.jpg" for n in (2, 1)]
    return {"id": story, "photos": photos, "text": text, "split": split}


def write(folder, rows, name="stories.jsonl"):
    for photo in {photo for each in rows for photo in each["photos"]}:
        save_picture(folder / photo)
    (folder / name).write_text("".join(json.dumps(each) + "\n" for each in rows))
    return folder


ROWS = [row(1, "train"), row(2, "train", album=1), row(3, "validation"), row(4, "test", text=[])]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "readers.py").write_text(example("python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("readers", None)


def test_the_docs_reader_gives_a_corpus(tmp_path):
    data = write(tmp_path / "data", ROWS, "v2.jsonl")
    params = YAML(typ="safe").load(example("yaml"))["corpus"] | {"dir": str(data)}
    corpus = prepare_corpus(CorpusSettings(**params))
    splits = {sequence.id: sequence.split for sequence in corpus.sequences}
    assert splits == {"1": "train", "3": "val", "4": "test"}
    assert corpus.sequences[0].images == ("1/2.jpg", "1/1.jpg")
    assert [story.sequence for story in corpus.stories] == ["1", "1", "3"]


def test_check_names_its_problems(tmp_path):
    rows = [*ROWS, row(5, "train", text=["One."]), row("1", "val", 6), row(7, "test", album=1)]
    (write(tmp_path / "data", rows) / "3/1.jpg").unlink()
    done = vstory("check", "data", "--format", FORMAT, cwd=tmp_path)
    assert done.returncode == 1
    for part in (
        "record 5 of JsonlReader (story 5): 2 images but 1 passage.",
        "(story 1): another story has this id.",
        "3/1.jpg, in story 3: is missing.",
        "2 of test's 4 images are also in train",
    ):
        assert part in done.stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"settings": {"fiel": "a"}}, r"(?s)corpus\.settings\.fiel: .* are: file\."),
        ({"settings": {"file": 1}}, r"corpus\.settings\.file: .* string"),
        ({"format": "readers:json"}, "is no Reader"),
        ({"format": "folder", "settings": {"file": "a"}}, "settings of folder are: order"),
    ],
)
def test_wrong_settings_are_named(tmp_path, settings, message):
    data = write(tmp_path / "data", ROWS)
    with pytest.raises(InputError, match=message):
        prepare_corpus(CorpusSettings(**{"format": FORMAT, "dir": str(data)} | settings))


def listing_of(folder, *records):
    class Given(Reader):
        def read(self):
            yield from records

    return gather(Given(FolderIndex(folder)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pasages": ["a"]}, "Did you mean 'passages'"),
        ({"passages": "One text."}, "passages: Input should be a valid tuple"),
        ({"images": []}, "images: List should have at least 1 item"),
        ({"images": ["../1.jpg"]}, "lies outside"),
        ({"split": "tset"}, "the split is 'tset'"),
    ],
)
def test_a_wrong_record_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=f"(?s)record 1 of Given.*{message}"):
        listing_of(tmp_path, {"id": 1, "images": ["1.jpg"]} | change)


def test_absolute_paths_are_stored_as_relative_ones(tmp_path):
    cast = {"Ann": tmp_path / "ann.jpg", "Bo": None}
    record = {"id": 1, "images": [tmp_path / "a/1.jpg"], "characters": cast}
    (sequence,) = listing_of(tmp_path, record).sequences
    assert sequence.images == ("a/1.jpg",)
    assert [character.portrait for character in sequence.characters] == ["ann.jpg", None]


@pytest.mark.parametrize(
    ("layout", "make"),
    [
        (FORMAT, lambda folder: write(folder, ROWS)),
        ("vwp", lambda folder: write_vwp(folder, three_splits())),
        ("folder", lambda folder: write_folders(folder, ["train/a", "val/b", "test/c"])),
    ],
)
def test_the_corpus_is_the_same_wherever_the_data_lies(tmp_path, layout, make):
    shutil.copytree(make(tmp_path / "here"), tmp_path / "far/away")
    here, there = (
        prepare_corpus(CorpusSettings(format=layout, dir=folder))
        for folder in ("here", str(tmp_path / "far/away"))
    )
    assert here == there
