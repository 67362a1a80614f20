"""Tags: the words that an image-text model finds in each image."""

from dataclasses import replace

import pytest

from tests.builders import write_tiny_vit
from tests.models.conftest import SHOWN
from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.decoding import END
from vstory.models.settings import DecodeSettings


def best_words(model, tags):
    return [model.text([token for token in word if token != END]) for word in tags[:, 0].tolist()]


@pytest.mark.parametrize("context", ["story", "sliding"])
def test_each_image_is_tagged_with_its_own_word_which_gpt_reads(siglip, context, tmp_path):
    model, features = build("tagged", siglip(), context=context)
    batch = features.batch(STORIES)
    best = best_words(model, model.tags(batch.pictures))
    assert best == [SHOWN[image] for story in STORIES for image in story.images]
    model(batch)["loss"].backward()
    assert model.ranks.grad.any(1).all()
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    (tmp_path / "siglip").rename(tmp_path / "gone")  # the bundle needs no text tower
    loaded, short = load_bundle(tmp_path / "bundle", features).model, DecodeSettings(max_tokens=4)
    assert loaded.eval().write(batch.pictures, short) == model.eval().write(batch.pictures, short)


def test_a_word_of_several_tokens_is_a_tag_and_is_read_whole(siglip):
    stories = [replace(story, passages=("a doghe",) * len(story.images)) for story in STORIES]
    model, features = build("tagged", siglip(), stories=stories)
    (word,) = model.vocabulary.encode(["doghe"])
    assert len(word) > 1
    pictures = features.batch(stories[:1]).pictures
    tokens = model.tags(pictures)[0].flatten().tolist()
    assert [token for token in tokens if token != END] in (
        word + model.vocabulary.encode(["a"])[0],
        model.vocabulary.encode(["a"])[0] + word,
    )
    assert model.encode(pictures).counts == (len(word) + 1,) * 3


def test_a_model_that_knows_no_words_is_refused(siglip, tmp_path):
    write_tiny_vit(tmp_path / "vit")
    with pytest.raises(InputError, match=r"features\.siglip\.model: .* can't choose tags"):
        build("tagged", siglip("vit"))


def test_a_hint_brings_a_passages_words_among_its_tags_in_training_only(siglip, monkeypatch):
    model, features = build("tagged", siglip())
    model.settings = model.settings.model_copy(update={"hint": 9.0})
    chosen, choose = [], model.tags
    monkeypatch.setattr(
        model, "tags", lambda pictures: chosen.append(choose(pictures)) or chosen[-1]
    )
    batch = features.batch(STORIES[2:3])
    batch = replace(batch, passages=batch.passages[::-1])
    model.train().states(batch)
    model.eval().states(batch)
    trained, tested = (best_words(model, tags) for tags in chosen)
    assert trained[0] in ("nobody", "came")
    assert tested == [SHOWN["h"], SHOWN["i"]]


def test_stories_without_a_word_that_could_be_a_tag_are_refused(siglip):
    stories = [replace(story, passages=("\u732b\u304c",) * len(story.images)) for story in STORIES]
    with pytest.raises(InputError, match=r"gpt\.model: .* no tags"):
        build("tagged", siglip(), stories=stories)
