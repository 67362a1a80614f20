"""What `cast` and `tell` make of their arguments, before any model loads."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vstory as library
from tests.builders import save_picture, smooth_picture, vstory, write_video
from vstory.core.errors import InputError
from vstory.data.appearances import Cast, write_appearances
from vstory.data.records import Person
from vstory.report.embedding import story_page
from vstory.telling.image_sequence import Limits, gather, with_corrections

pytestmark = pytest.mark.slow


@pytest.fixture
def day(tmp_path):
    folder = tmp_path / "un été"
    for name in ("10.JPG", "2.jpg", "1.jpg", "._1.jpg", "portraits/Zoë.jpg"):
        save_picture(folder / name)
    for name in (".DS_Store", "Thumbs.db", "story.txt"):
        (folder / name).write_bytes(b"\0")
    return folder


def names(album):
    return [Path(image.id).name for image in album.images]


def test_a_folder_is_in_natural_order_which_is_shown(day, tmp_path, caplog):
    caplog.set_level(logging.INFO, "vstory")
    album = gather([day], {}, Limits(), tmp_path)
    assert names(album) == ["1.jpg", "2.jpg", "10.JPG"]
    assert "in this order: 1.jpg, 2.jpg, 10.JPG" in caplog.text
    assert "not read: story.txt." in caplog.text
    assert (album.sequence.id, album.sequence.characters[0].name) == ("un été", "Zoë")


def test_files_keep_the_order_given(day, tmp_path):
    given = ["2.jpg", "Thumbs.db", "1.jpg", "2.jpg"]
    album = gather([day / name for name in given], {}, Limits(), tmp_path)
    assert names(album) == ["2.jpg", "1.jpg", "2.jpg"]


def test_a_video_is_a_frame_per_shot(tmp_path):
    frames = [np.asarray(smooth_picture(seed)) for seed in (1, 2) for _ in range(20)]
    video = write_video(tmp_path / "clip.MOV", frames)
    assert names(gather([video], {}, Limits(), tmp_path)) == ["clip.MOV#t=0.50", "clip.MOV#t=1.50"]
    with pytest.raises(InputError, match="at a frame per shot: has 2 images, over the limit of 1"):
        gather([video], {}, Limits(images=1), tmp_path)


@pytest.mark.parametrize("command", ["cast", "tell"])
def test_every_bad_image_is_named_before_any_model_loads(day, command):
    (day / "3.jpg").write_bytes(b"")
    (day / "4.jpg").write_text("<!DOCTYPE html>")
    (day / "5.jpg").write_bytes((day / "1.jpg").read_bytes()[:-300])
    watch = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    program = f"{watch}; from vstory.cli.main import main; main()"
    arguments = [sys.executable, "-c", program, command, day, day / "6.jpg"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "False\n")
    for fault in ("3.jpg: is empty", "4.jpg: is a web page", "5.jpg: is cut", "6.jpg: is missing"):
        assert fault in done.stderr


def test_bad_images_can_be_skipped_and_are_counted(day, tmp_path, caplog):
    (day / "2.jpg").write_bytes(b"")
    assert names(gather([day], {}, Limits(skip_bad_images=True), tmp_path)) == ["1.jpg", "10.JPG"]
    assert "Skipped 1 image" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["cast", "--max-images", 2], "has 3 images, over the limit of 2"),
        (["tell", "--max-megapixels", 0.001], "over the limit of 0.001 (--max-megapixels)"),
        (["cast", "--portrait", "Ann"], "is not NAME=FILE"),
        (["cast", "--portrait", "Ann=none.jpg"], "none.jpg, the portrait of Ann: is missing"),
        (["cast", "--portrait", "A=1.jpg", "--portrait", "A=2.jpg"], "A is given twice"),
        (["cast", "--sheet", "1.jpg"], "is one of the inputs"),
        (["cast", "--output", "mine.json"], "may hold your corrections"),
        (["tell", "--page", "story.txt"], "Name a .html"),
        (["tell", "--words", 0], "--words: is 0"),
        (["tell", "--template", "mine.json"], "--template: {} is none of the fields {story}"),
        (["tell", "--endpoint", "localhost:8000"], "--endpoint: 'localhost:8000' is no URL"),
        (["tell", "--device", "gpu"], "--device: 'gpu' is unknown"),
        (["tell", "--model", "data/models/none-0"], "is no folder with a bundle.json"),
    ],
)
def test_a_bad_request_gets_one_message(day, options, message):
    (day / "mine.json").write_text("{}")
    done = vstory(*options, ".", cwd=day)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False)
    assert message in done.stderr


def test_a_missing_extra_gives_its_install_command(day, monkeypatch):
    monkeypatch.setattr("vstory.telling.preprocessing.find_spec", lambda name: name != "torch")
    with pytest.raises(library.InputError, match=r"(?s)has no torch.*pip install"):
        library.tell(day)


def test_corrections_name_the_cast(day, tmp_path):
    ann, other = Person(character="Ann"), Person(character="person2")
    album, file = gather([day], {}, Limits(), tmp_path), tmp_path / "who.json"
    write_appearances(file, "mine", {"x": ((other,), (), (ann, other))})
    corrected = Cast.of(with_corrections(album, file).sequence)
    assert corrected == Cast((None, "Ann"), ({0: None}, {}, {0: None, 1: None}))
    for people, message in [(((ann,),), "for 1 image, but"), (((ann, ann),) * 3, "'Ann' twice")]:
        write_appearances(file, "mine", {"x": people})
        with pytest.raises(InputError, match=message):
            with_corrections(album, file)


def test_markup_stays_text_in_the_page():
    page = story_page([smooth_picture()], ["<script>{x}</script> & co"], "<b>")
    assert "&lt;script&gt;{x}&lt;/script&gt; &amp; co" in page
    assert not any(tag in page for tag in ("<script", "<b>", "http"))


def test_cuda_without_a_gpu_stops_the_command(day):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = vstory("cast", day, "--no-faces", "--device", "cuda", env=hidden)
    assert (done.returncode, "--device: is cuda" in done.stderr) == (1, True)
