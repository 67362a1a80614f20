import pytest

from vstory.data.prepare import prepare_corpus
from vstory.data.records import SPLITS
from vstory.data.sample import write_sample
from vstory.data.settings import CorpusSettings, SampleSettings
from vstory.metrics import score
from vstory.text.names import PERSON, renumber


def draw(folder, **changes):
    sizes = {"train_films": 2, "val_films": 1, "test_films": 2, "frames_per_film": 6}
    write_sample(folder, SampleSettings(**(sizes | changes)))
    return prepare_corpus(CorpusSettings(dir=str(folder)))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn") / "sample"
    return folder, draw(folder)


def test_splits_share_no_film_and_no_frame(sample):
    _, corpus = sample
    assert [len({s.source for s in corpus.sequences_in(split)}) for split in SPLITS] == [2, 1, 2]
    assert len({image.hash for image in corpus.images}) == 30


def test_the_seed_fixes_each_film(sample, tmp_path):
    frames = set(draw(tmp_path / "fewer", train_films=1, test_films=1).images)
    assert frames < set(sample[1].images)
    assert frames.isdisjoint(draw(tmp_path / "other", train_films=1, test_films=1, seed=1).images)


def test_placeholders_give_nothing_away(sample):
    for story in sample[1].stories:
        assert len({sex for sex, _ in PERSON.findall(" ".join(story.passages))}) == 1
        assert renumber(list(story.passages)) == list(story.passages)


def test_stories_mention_exactly_those_shown_even_by_pronoun(sample):
    folder, corpus = sample
    stories = {story.sequence: story.passages for story in corpus.stories}
    assert {"they"} < {passage.split()[0] for passages in stories.values() for passage in passages}
    scores = score({"own": stories}, folder, metrics="cm")
    assert scores.systems["own"] == {"cm": 100, "cm_strict": 100}
    assert "labels:synthetic" in scores.signature
