import pytest

from tests.builders import three_splits, vwp_row, write_vwp
from vstory.core.errors import InputError
from vstory.data.prepare import prepare_corpus
from vstory.data.records import SPLITS, Corpus
from vstory.data.settings import CorpusSettings


def prepare(folder, **settings):
    return prepare_corpus(CorpusSettings(dir=str(folder), **settings))


@pytest.fixture
def damaged(tmp_path):
    write_vwp(tmp_path, [*three_splits(), vwp_row(15, 5), vwp_row(16, 6)], flat=True)
    (tmp_path / "images/12_img0.jpg").write_text("<html>gone</html>")
    (tmp_path / "images/15_img1.jpg").write_bytes(b"")
    (tmp_path / "images/16_img2.jpg").unlink()
    return tmp_path


def test_every_bad_image_is_named_in_one_pass(damaged):
    with pytest.raises(InputError) as raised:
        prepare(damaged)
    for part in ("12_img0.jpg", "web page", "15_img1.jpg", "empty", "16_img2.jpg", "missing"):
        assert part in raised.value.problem
    assert "corpus.on_bad_image: skip" in raised.value.cure


def test_skipping_drops_their_sequences_and_counts_them(damaged, caplog):
    corpus = prepare(damaged, on_bad_image="skip")
    assert [sequence.id for sequence in corpus.sequences] == ["11", "13", "14"]
    assert (
        {i.path[7:9] for i in corpus.images} == {s.id for s in corpus.stories} == {"11", "13", "14"}
    )
    assert "Skipped 3 of 6 sequences." in caplog.text


def test_bad_stories_stop_the_run_or_are_skipped(tmp_path):
    rows = [
        *three_splits(),
        vwp_row(15, 5, "test", passages=["one ."]),
        vwp_row(16, 6, shots=range(5)),
    ]
    write_vwp(tmp_path, rows)
    with pytest.raises(
        InputError, match=r"(?s)3 images but 1 passage\..*5 images, over the limit of 4"
    ):
        prepare(tmp_path, max_images=4)
    assert len(prepare(tmp_path, max_images=4, on_bad_story="skip").sequences) == 4


def test_a_split_by_film_shares_no_film(tmp_path):
    rows = [
        vwp_row(10 * film + n, film, shots=(n, 5, 6)) for film in range(1, 11) for n in range(2)
    ]
    corpus = prepare(write_vwp(tmp_path, rows), split="source")
    films = [{sequence.source for sequence in corpus.sequences_in(split)} for split in SPLITS]
    assert [len(each) for each in films] == [7, 1, 2]
    assert len(set.union(*films)) == 10


def test_a_split_by_film_leaves_out_storyless_sequences_and_joins_repeated_ones(tmp_path, caplog):
    rows = [*three_splits(), vwp_row(15, 1, "val"), vwp_row(16, 6, "test", passages=[])]
    corpus = prepare(write_vwp(tmp_path, rows), split="source")
    assert (len(corpus.sequences), len(corpus.images), corpus.stories[-1].sequence) == (4, 12, "11")
    assert "Left out 1 sequence with no story." in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "the val split has no usable sequence"),
        ({"split": "source"}, "too few usable films"),
        ({"max_megapixels": 0.001, "on_bad_image": "skip"}, "no sequence is usable"),
        ({"format": "vist"}, "holds vwp, not vist"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        prepare(write_vwp(tmp_path, three_splits()[:2]), **settings)


def test_the_corpus_is_stored_with_its_version(tmp_path):
    corpus = prepare(write_vwp(tmp_path / "raw", three_splits()))
    corpus.write(tmp_path)
    assert Corpus.read(tmp_path) == corpus
    file = tmp_path / "stories.jsonl"
    file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match=r"stories\.jsonl, line 1: has format version 2"):
        Corpus.read(tmp_path)


def test_new_text_leaves_the_images_file_alone(tmp_path):
    before = prepare(write_vwp(tmp_path, three_splits()))
    after = prepare(write_vwp(tmp_path, [vwp_row(10, 2), *reversed(three_splits())]))
    assert after.images == before.images
    assert after.stories != before.stories


def test_testing_on_validation_holds_whole_scenes_out_of_train(tmp_path):
    rows = [vwp_row(10 * film + n, film, "train", (n, 7, 8)) for film in range(8) for n in (1, 2)]
    write_vwp(tmp_path, [*rows, vwp_row(98, 8, "val"), vwp_row(99, 9, "test")])
    corpus = prepare(tmp_path, split="validation", val_share=0.25)
    train, val, test = ({s.scene for s in corpus.sequences_in(split)} for split in SPLITS)
    assert (len(train), len(val), len(train | val), test) == (6, 2, 8, {"tt0000008_0001_0"})
    assert not any("tt0000009" in image.id for image in corpus.images)
    assert "99" not in {story.id for story in corpus.stories}


def test_testing_on_validation_needs_that_split(tmp_path):
    write_vwp(tmp_path, [vwp_row(1, 1), vwp_row(2, 2)])
    with pytest.raises(InputError, match="needs a val split"):
        prepare(tmp_path, split="validation")


def test_duplicates_with_ids_of_their_own_are_counted(tmp_path, caplog):
    rows = three_splits()
    write_vwp(tmp_path, [*rows, rows[0] | {"story_id": 21}, rows[0] | {"story_id": 22}])
    assert len(prepare(tmp_path).stories) == 6
    assert "2 duplicates of another story's images and text, kept" in caplog.text
