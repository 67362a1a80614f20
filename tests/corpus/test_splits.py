"""Nothing that a model trained on is tested, unless the settings say so."""

import shutil

import pytest
from pydantic import ValidationError

from tests.builders import vwp_row, write_folders, write_labels, write_vwp
from vstory.core.errors import InputError
from vstory.data.prepare import prepare_corpus
from vstory.data.records import SPLITS
from vstory.data.settings import CorpusSettings
from vstory.data.splits import leak_note


def prepare(root, **settings):
    return prepare_corpus(CorpusSettings(**{"format": "folder", "dir": str(root)} | settings))


def ids(corpus, split):
    return {sequence.id for sequence in corpus.sequences_in(split)}


@pytest.fixture
def leaky(tmp_path):
    write_folders(tmp_path, ["train/a", "train/b", "val/c", "val/d", "test/e", "test/f"])
    shutil.copy(tmp_path / "train/a/0.jpg", tmp_path / "test/e/2.jpg")
    (tmp_path / "val/c/story.txt").write_text("TRAIN/B began\nit went on !\nIt ended .")
    return tmp_path


NOTE = "1 of 2 test sequences and 1 of 2 validation sequences share a picture or a story with train"


def test_a_leak_stops_the_run(leaky):
    with pytest.raises(InputError, match=f"(?s){NOTE}: test/e, val/c.*corpus.on_leak"):
        prepare(leaky)


def test_leaks_may_be_dropped(leaky):
    corpus = prepare(leaky, on_leak="drop")
    assert (ids(corpus, "val"), ids(corpus, "test")) == ({"val/d"}, {"test/f"})
    assert (len(corpus.images), len(corpus.stories), leak_note(corpus)) == (12, 4, None)
    shutil.rmtree(leaky / "test/f")
    with pytest.raises(InputError, match="a split is empty"):
        prepare(leaky, on_leak="drop")


def test_leaks_that_are_kept_have_a_note(leaky):
    assert leak_note(prepare(leaky, on_leak="keep")) == f"{NOTE}."


@pytest.mark.parametrize("seed", range(6))
def test_a_drawn_split_keeps_copies_together(tmp_path, seed):
    write_folders(tmp_path, "abcdefgh")
    shutil.copy(tmp_path / "a/0.jpg", tmp_path / "b/1.jpg")
    shutil.copy(tmp_path / "b/story.txt", tmp_path / "c/story.txt")
    shutil.copytree(tmp_path / "d", tmp_path / "untold", ignore=shutil.ignore_patterns("*.txt"))
    corpus = prepare(tmp_path, split="source", split_seed=seed)
    splits = {sequence.id: sequence.split for sequence in corpus.sequences}
    assert (len(splits), leak_note(corpus)) == (9, None)
    assert splits["a"] == splits["b"] == splits["c"]


@pytest.mark.parametrize("seed", range(3))
def test_scenes_that_stand_in_for_validation_share_nothing_with_train(tmp_path, seed):
    rows = [vwp_row(film, film, passages=[f"pair {film // 2} .", "a", "b"]) for film in range(6)]
    write_vwp(tmp_path, [*rows, vwp_row(9, 9, "val")])
    corpus = prepare(tmp_path, format="vwp", split="validation", split_seed=seed)
    assert (len(ids(corpus, "val")), leak_note(corpus)) == (2, None)


def test_synthetic_stories_may_coincide(tmp_path):
    rows = [vwp_row(n, n, split, passages=list("abc")) for n, split in enumerate(SPLITS)]
    write_labels(write_vwp(tmp_path, rows), dict.fromkeys(range(3), "000"))
    with pytest.raises(InputError, match="share a picture or a story"):
        prepare(tmp_path, format="vwp")
    labels = tmp_path / "appearances.json"
    labels.write_text(labels.read_text().replace('"test"', '"synthetic"'))
    assert leak_note(prepare(tmp_path, format="vwp")) is None


def test_the_real_books_share_nothing(real_data):
    assert len(prepare(real_data / "books").sequences) == 317


def test_over_all_folds_each_source_is_tested_once(tmp_path):
    write_folders(tmp_path, [f"{source}/{source}{part}" for source in "abcdefg" for part in (1, 2)])
    (write_folders(tmp_path, ["untold"]) / "untold/story.txt").unlink()
    folds = [prepare(tmp_path, split="source", folds=3, fold=fold) for fold in range(3)]
    tested = [source for c in folds for source in {s.source for s in c.sequences_in("test")}]
    assert sorted(tested) == [*"abcdefg", "untold"]
    assert len({frozenset(ids(corpus, "val")) for corpus in folds}) == 3
    with pytest.raises(InputError, match=r"(?s)too few.*corpus\.folds"):
        prepare(tmp_path, split="source", folds=8)


@pytest.mark.parametrize(
    "settings", [{"folds": 3}, {"fold": 1}, {"split": "source", "folds": 3, "fold": 3}]
)
def test_a_fold_that_would_be_ignored_is_refused(settings):
    with pytest.raises(ValidationError, match="folds"):
        CorpusSettings(**settings)


def test_a_story_is_the_same_however_its_accents_and_quotes_are_stored(tmp_path):
    write_folders(tmp_path, ["train/a", "val/b", "test/c"])
    (tmp_path / "train/a/story.txt").write_text('Zo\u00eb ran.\n"Stop!"\nThe end.', "utf-8")
    (tmp_path / "test/c/story.txt").write_text("Zoe\u0308 ran.\n`` Stop ! ''\nThe end.", "utf-8")
    with pytest.raises(InputError, match="shares a picture or a story"):
        prepare(tmp_path)
