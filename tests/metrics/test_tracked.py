import json

import pytest

from tests.builders import vstory, vwp_row, write_labels, write_lines, write_vwp
from vstory.data.appearances import write_appearances
from vstory.data.records import Person
from vstory.metrics import InputError, score

STORY = {"mine": {7: ["[male0] ran .", "[female0] hid .", "[male0] left ."]}}
A, B = (Person(character=name) for name in ("person1", "person2"))
PASSER_BY = Person(character="person3", main=False)


@pytest.fixture
def data(tmp_path):
    write_appearances(tmp_path / "tracks.json", "tracked", {"7": ((A,), (B, PASSER_BY), (A,))})
    return write_vwp(tmp_path / "vwp", [vwp_row(7, 1, "test")])


def test_tracks_give_a_cm_of_their_own_and_bystanders_do_not_count(data, tmp_path):
    file = write_lines(tmp_path / "mine.jsonl", [{"id": 7, "passages": STORY["mine"][7]}])
    options = ["--metrics", "cm", "--tracks", tmp_path / "tracks.json", "--json"]
    result = json.loads(vstory("score", file, "--references", data, *options).stdout)
    assert result["systems"] == {"mine": {"cm_tracked": 100}}
    assert "|tracks:tracked-" in result["signature"]
    assert "labels:" not in result["signature"]


def test_tracks_leave_the_cm_from_labels_alone(data, tmp_path):
    write_labels(data, {7: "001"})
    plain = score(STORY, data, metrics="cm").systems["mine"]
    both = score(STORY, data, metrics="cm", tracks=tmp_path / "tracks.json").systems["mine"]
    assert (both, plain["cm"] < 100) == (plain | {"cm_tracked": 100}, True)


@pytest.mark.parametrize(
    ("tracks", "message"),
    [({"8": ((A,),)}, "has none of the data set's"), ({"7": ((A,),) * 4}, "for 4 images, but")],
)
def test_tracks_of_other_images_are_refused(data, tmp_path, tracks, message):
    write_appearances(tmp_path / "other.json", "tracked", tracks)
    with pytest.raises(InputError, match=message):
        score(STORY, data, metrics="cm", tracks=tmp_path / "other.json")
