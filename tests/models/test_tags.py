"""Tags: the words that an image-text model finds in each image."""

import pytest

from tests.builders import write_tiny_vit
from tests.models.conftest import SHOWN
from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.settings import DecodeSettings


@pytest.mark.parametrize("context", ["story", "sliding"])
def test_each_image_is_tagged_with_its_own_word_which_gpt_reads(siglip, context, tmp_path):
    model, features = build("tagged", siglip(), context=context)
    batch = features.batch(STORIES)
    best = [model.text(tags[:1]) for tags in model.tags(batch.pictures).tolist()]
    assert best == [SHOWN[image] for story in STORIES for image in story.images]
    model(batch)["loss"].backward()
    assert model.ranks.grad.any(1).all()
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    (tmp_path / "siglip").rename(tmp_path / "gone")  # the bundle needs no text tower
    loaded, short = load_bundle(tmp_path / "bundle", features).model, DecodeSettings(max_tokens=4)
    assert loaded.eval().write(batch.pictures, short) == model.eval().write(batch.pictures, short)


def test_a_model_that_knows_no_words_is_refused(siglip, tmp_path):
    write_tiny_vit(tmp_path / "vit")
    with pytest.raises(InputError, match=r"features\.siglip\.model: .* can't choose tags"):
        build("tagged", siglip("vit"))
