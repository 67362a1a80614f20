"""Files, ids and stories that are too large are refused by a message that names the limit."""

import json

import pytest

from tests.builders import three_splits, vstory, vwp_row, write_folders, write_vist, write_vwp
from vstory.core.errors import InputError
from vstory.core.reading import read_json
from vstory.data.formats import read_listing
from vstory.data.prepare import prepare_corpus
from vstory.data.settings import CorpusSettings


@pytest.mark.parametrize("depth", [101, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deep_json(tmp_path, depth, opening, closing):
    file = tmp_path / "a.json"
    file.write_text(opening * 100 + "1" + closing * 100)
    assert read_json(file) == json.loads(file.read_text())
    file.write_text(opening * depth + "1" + closing * depth)
    with pytest.raises(InputError, match=r"a\.json: .* limit of 100 levels"):
        read_json(file)


def test_a_file_of_gigabytes_is_not_read(tmp_path):
    with (tmp_path / "vwp.csv").open("wb") as sparse:
        sparse.truncate(50 * 10**9)
    with pytest.raises(InputError, match=r"vwp\.csv: has 50,000 MB, over the limit of 1,000 MB"):
        read_listing(tmp_path)


def test_a_huge_story_file_spoils_only_its_story(tmp_path):
    with (write_folders(tmp_path, "ab") / "a/story.txt").open("wb") as sparse:
        sparse.truncate(11 * 10**6)
    listing = read_listing(tmp_path)[1]
    assert "over the limit of 10 MB" in str(listing.problems[0])
    assert [story.sequence for story in listing.stories] == ["b"]


def test_an_id_of_5000_digits(tmp_path):
    long = "7" * 5000
    (problem,) = read_listing(write_vwp(tmp_path / "vwp", [vwp_row(long, 1)]))[1].problems
    assert "5,000 characters, over the limit of 1,000" in str(problem)
    assert len(str(problem)) < 600
    file = write_vist(tmp_path / "vist", {"ID": (9, [1])})
    file.write_text(file.read_text().replace('"ID"', long))
    with pytest.raises(InputError, match="number over the limit of 4,300 digits"):
        read_listing(tmp_path / "vist")


@pytest.mark.parametrize("passage", [" word" * 100_000, " Yes," * 1000], ids=["words", "marks"])
def test_a_story_too_long_for_meteor_is_named_before_training(tmp_path, passage):
    write_vwp(tmp_path, [*three_splits(), vwp_row(15, 5, "test", passages=[passage, "a", "b"])])
    done = vstory("check", tmp_path)
    assert (done.returncode, "story 15: " in done.stdout) == (1, True)
    with pytest.raises(InputError, match=r"story 15: .* METEOR's limit of 2,000"):
        prepare_corpus(CorpusSettings(dir=str(tmp_path)))
    corpus = prepare_corpus(CorpusSettings(dir=str(tmp_path), on_bad_story="skip"))
    assert len(corpus.sequences) == len(corpus.stories) == 4
    write_vwp(tmp_path, [*three_splits(), vwp_row(15, 5, "train", passages=[passage, "a", "b"])])
    assert len(prepare_corpus(CorpusSettings(dir=str(tmp_path))).stories) == 5
