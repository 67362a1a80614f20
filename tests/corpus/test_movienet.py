import json

import numpy as np
import pytest
from PIL import Image

from benchmarks.movienet import agreement, relabel
from tests.builders import smooth_picture, vstory, vwp_row, write_vwp
from vstory.data.formats import read_listing

LEFT, RIGHT = (10, 10, 60, 110), (120, 20, 180, 120)
TINTS = {"nm01": (1, 0.2, 0.2), "nm02": (0.2, 0.2, 1), "nm03": (0.2, 1, 0.2), "others": (1, 1, 1)}
SHOTS = {1: {"nm02": LEFT, "nm01": RIGHT}, 2: {}, 3: {"nm03": LEFT, "others": RIGHT}}


def figure(actor, seed, size):
    pixels = np.asarray(smooth_picture(seed, size)) * TINTS[actor]
    return Image.fromarray(pixels.astype(np.uint8))


def annotate(folder, film, shots):
    """At four times the frames' size, as MovieNet's boxes are for larger frames than VWP's."""
    cast = [
        {
            "shot_idx": shot,
            "img_idx": 0,
            "resolution": [800, 480],
            "body": {"type": "detected", "bbox": [4 * side for side in box]},
            "face": None,
            "pid": actor,
        }
        for shot, people in shots.items()
        for actor, box in people.items()
    ]
    (folder / "annotation").mkdir(exist_ok=True)
    (folder / f"annotation/tt{film:07}.json").write_text(json.dumps({"cast": cast or None}))


@pytest.fixture
def data(tmp_path):
    """Only film 1 can be labelled. Tom's portrait is cut from a frame, and Zoë's is another."""
    folder = write_vwp(tmp_path / "vwp", [vwp_row(n, n) for n in range(1, 6)], flat=True)
    for shot, people in SHOTS.items():
        frame = Image.new("RGB", (200, 120), "grey")
        for actor, box in people.items():
            frame.paste(figure(actor, box[0] + shot, (box[2] - box[0], box[3] - box[1])), box)
        frame.save(folder / f"images/1_img{shot - 1}.jpg")
    Image.open(folder / "images/1_img0.jpg").crop(RIGHT).save(folder / "1_char0.jpg")
    figure("nm02", 99, (64, 112)).save(folder / "1_char1.jpg")
    annotate(tmp_path, 1, SHOTS)
    annotate(tmp_path, 2, {})
    annotate(tmp_path, 3, {1: {"others": LEFT, None: RIGHT}})
    annotate(tmp_path, 4, SHOTS)
    return folder


def run(data, *options):
    return vstory("labels", "movienet", data.parent, "--data", data, *options)


def test_actors_become_characters_and_the_rest_stays_unlabelled(data):
    (data.parent / "meta").mkdir()
    (data.parent / "meta/tt0000001.json").write_text('{"cast": [{"id": "nm01"}]}')
    done = run(data)
    for line in (
        "1 of 5 labelled",
        "2 unlabelled: no actor id",
        "1 unlabelled: no portrait matches",
        "1 unlabelled: no annotation file",
        "1 linked by their portrait's box, 1 by its colours",
    ):
        assert line in done.stdout, done.stderr
    listing = read_listing(data)[1]
    first, *others = listing.sequences
    assert (first.shown(), listing.problems) == ([{"char0", "char1"}, set(), set()], [])
    assert [{p.character: p.box for p in people} for people in first.appearances.people] == [
        {"char0": RIGHT, "char1": LEFT},
        {},
        {"nm03": LEFT, None: RIGHT},
    ]
    assert [sequence.shown() for sequence in others] == [None] * 4


def test_a_portrait_of_someone_else_is_linked_to_nobody(data):
    Image.new("RGB", (50, 100), "yellow").save(data / "1_char1.jpg")
    assert "0 by its colours, 1 to no actor" in run(data).stdout


def test_a_frame_without_a_file_is_labelled_too(data):
    (data / "images/1_img2.jpg").unlink()
    run(data)
    assert read_listing(data)[1].sequences[0].appearances.people[2][1].box == LEFT


def test_labels_are_replaced_only_on_request(data):
    (data / "appearances.json").write_text("mine")
    done = run(data)
    assert (done.returncode, "already holds labels" in done.stderr) == (1, True)
    assert run(data, "--output", data.parent / "new.json").returncode == 0
    assert (data / "appearances.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"cast": []}', "labels no sequence"),
        ('{"cast": [{"id": "nm01"}]}', "tt0000001.json, at cast.0.shot_idx"),
        ("<html>", "not valid JSON"),
    ],
)
def test_useless_annotations_write_nothing(data, text, message):
    (data.parent / "annotation/tt0000001.json").write_text(text)
    done = run(data)
    assert (done.returncode, message in done.stderr) == (1, True)
    assert not (data / "appearances.json").exists()


def test_the_real_labels_agree_with_the_model_labelled_ones(real_data, tmp_path):
    found = agreement(real_data / "vwp", relabel(real_data, tmp_path / "vwp"))
    assert found["all"]["sequences"] >= 30
    assert min(part["f1"] for part in found.values()) >= 0.8
