"""Tags, from a SigLIP of random weights in which each image is one word's own vector."""

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.builders import write_tiny_vit
from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.settings import DecodeSettings

WORDS = "ran met laughed it well slept end dog nobody sang".split()
SHOWN = dict(zip("abcdefghij", WORDS, strict=True))


@pytest.fixture
def siglip(tmp_path, seeded):
    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate(["<e>", *WORDS])}, "<e>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<e>")
    small = {"hidden_size": 64, "intermediate_size": 16, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 2}
    text = small | {"vocab_size": 11, "max_position_embeddings": 1}
    model = hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=small))
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "siglip")
    vectors = model.get_text_features(torch.arange(1, 11)[:, None]).pooler_output.detach()

    def stores(name="siglip"):
        made = Provenance(
            kind="siglip", model=str(tmp_path / name), weights="0", layer="", preprocessing=""
        )
        write_store(tmp_path / "siglip.h5", made, dict.fromkeys(SHOWN, 1), 64, [vectors.numpy()])
        return {"siglip": Store(tmp_path / "siglip.h5")}

    return stores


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
