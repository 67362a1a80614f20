"""A SigLIP of random weights in which each of the toy images is one word's own vector."""

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from vstory.features.provenance import Provenance
from vstory.features.store import Store, write_store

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
