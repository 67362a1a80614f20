import json

import pytest

from tests.builders import write_vist
from vstory.core.errors import InputError
from vstory.data.formats import read_listing


def test_parts_are_ordered_and_ids_are_one_whatever_their_type(tmp_path):
    write_vist(tmp_path, {"2": ("9", ["30", "10", "20"]), 1: (9, [30, 10, 20])}, "val")
    name, listing = read_listing(tmp_path)
    (sequence,) = listing.sequences
    assert (name, sequence.images, sequence.split) == ("vist", ("30", "10", "20"), "val")
    assert {story.sequence for story in listing.stories} == {sequence.id}
    assert listing.stories[0].passages == tuple(f"part {n} of story 1 ." for n in range(3))


def test_a_story_with_a_lost_part_is_named(tmp_path):
    path = write_vist(tmp_path, {1: (9, [1, 2, 3])})
    document = json.loads(path.read_text())
    del document["annotations"][1]
    path.write_text(json.dumps(document))
    (problem,) = read_listing(tmp_path)[1].problems
    assert "story 1: its photos are numbered [0, 2]" in str(problem)


def test_a_story_that_lost_its_end_gets_a_warning(tmp_path):
    write_vist(tmp_path, {1: (9, [1, 2, 3]), 2: (9, [1, 2]), 3: (9, [1, 2, 3])})
    (problem,) = read_listing(tmp_path)[1].problems
    assert "story 2: has 2 parts where most have 3" in str(problem)


def test_a_test_file_may_withhold_its_text(tmp_path):
    path = write_vist(tmp_path, {1: (9, [1, 2])})
    path.write_text(path.read_text().replace('"text"', '"hidden"'))
    _, listing = read_listing(tmp_path)
    assert (len(listing.sequences), listing.stories, listing.problems) == (1, [], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"annotations": [[{"story_id"', "line 1, column 30: not valid JSON"),
        ("[]", "has no list of annotations"),
        ('{"annotations": [[{"story_id": 1}]]}', "annotation 1: has no album_id"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    write_vist(tmp_path, {1: (9, [1])}).write_text(text)
    with pytest.raises(InputError, match=message):
        read_listing(tmp_path)


def test_the_real_sample(real_data):
    _, listing = read_listing(real_data / "vist")
    assert (len(listing.sequences), len(listing.stories), len(listing.files)) == (17, 57, 85)
    assert listing.problems == []
