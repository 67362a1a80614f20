"""The GPT storyteller on tiny random models of many families, against plain transformers."""

from dataclasses import replace

import pytest
import torch
import transformers
from safetensors import safe_open
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch.nn.functional import cross_entropy

from tests.builders import write_tiny_vit
from tests.models.tiny import TEXT, write_bert, write_language_model
from tests.models.toy import STORIES, build
from vstory.core.errors import InputError
from vstory.models.bundle import load_bundle, save_bundle
from vstory.models.decoding import END
from vstory.models.gpt.settings import GptSettings
from vstory.models.gpt.vocabulary import Vocabulary
from vstory.models.settings import DecodeSettings

pytestmark = pytest.mark.usefixtures("seeded")

FAMILIES = {
    "gpt2": {},
    "llama": {"starts_with_bos": True, "tie_word_embeddings": True},
    "qwen2": {"tie_word_embeddings": False},
    "qwen3": {},
    "gemma2": {"starts_with_bos": True, "sliding_window": 8, "final_logit_softcapping": 2.0},
    "gemma3_text": {"starts_with_bos": True, "sliding_window": 8},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0},
    "gpt_neox": {},
    "mamba": {},
    "phi": {},  # its head has a bias
    "bloom": {},  # it takes no positions
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    target = tmp_path_factory.mktemp(request.param)
    return write_language_model(
        target, request.param, initializer_range=0.2, **FAMILIES[request.param]
    )


def plain_inputs(model, plain, tokenizer, pictures):
    """The vectors before a lone image's passage: the start token, and the image twice."""
    start = torch.tensor(tokenizer("")["input_ids"], dtype=torch.long)
    image = model.encode(pictures).images
    return torch.cat([plain.get_input_embeddings()(start), image, image])[None]


@torch.no_grad()
def test_the_loss_and_the_greedy_text_are_those_of_plain_transformers(stores, folder):
    settings = {"model": folder, "layers": None, "vocabulary": "full", "image_on_tokens": True}
    model, features = build("seq2seq", stores, placeholder_tokens=False, **settings)
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = features.batch([replace(STORIES[0], images=("a",), passages=("he met a zebra .",))])
    prefix = plain_inputs(model.eval(), plain, tokenizer, batch.pictures)

    ids = torch.tensor(tokenizer.encode(" he met a zebra .", add_special_tokens=False))
    embeds = torch.cat([prefix, plain.get_input_embeddings()(ids)[None]], dim=1)
    logits = plain(inputs_embeds=embeds).logits[0, -len(ids) - 1 :]
    expected = cross_entropy(logits, torch.tensor([*ids, tokenizer.eos_token_id]))
    assert model(batch)["loss"].item() == pytest.approx(expected.item(), abs=1e-4)

    for options in ({}, {"repetition_penalty": 1.3}):
        written = plain.generate(
            inputs_embeds=prefix, max_new_tokens=12, min_new_tokens=1, **options
        )
        text = tokenizer.decode(written[0], skip_special_tokens=True).strip()
        assert model.write(batch.pictures, DecodeSettings(max_tokens=12, **options)) == [text]


def assert_writing_is_as_training(model, features, stories, **method):
    """Each written token has the probability that the training pass gives it."""
    model.eval().lm_head.layer.register_forward_hook(ends_sooner)
    pictures = features.pictures([story.images for story in stories])
    written = model.passages(pictures, DecodeSettings(max_tokens=5, **method))
    assert len({len(passage.tokens) for passage in written}) > 1  # so the cache has padding
    model.vocabulary.encode = lambda _: [passage.tokens for passage in written]
    states = model.states(features.batch(stories))
    probs = states.logits.softmax(1).gather(1, states.targets[:, None])[states.targets != END, 0]
    expected = [p for passage in written for p in passage.probabilities]
    assert probs.tolist() == pytest.approx(expected, rel=2e-3)


def ends_sooner(layer, inputs, logits):
    """Makes the end likely after about a third of the states, so that passages differ in length."""
    logits[..., END] += 30 * ((3 * inputs[0][..., 0]).frac().abs() > 0.67)


@pytest.mark.parametrize("context", ["story", "image", "sliding"])
def test_every_family_trains_and_writes_in_every_context(stores, folder, context):
    model, features = build("vcl", stores, model=folder, layers=None, context=context)
    for phase in model.phases():
        model(features.batch(STORIES), phase)["loss"].backward()
    assert all(p.grad.isfinite().all() for p in model.decoder.parameters())
    method = {"story": {"beam": 2}, "image": {}, "sliding": {"sample": True}}[context]
    assert_writing_is_as_training(model, features, STORIES, **method)


@pytest.mark.parametrize("beam", [1, 3])
def test_writing_slides_as_training_does(stores, beam):
    settings = {"context": "sliding", "image_on_tokens": True, "window": 48}
    model, features = build("seq2seq_obj", stores, **settings)
    torch.nn.init.normal_(model.on_tokens.weight, std=0.05)
    stories = [replace(s, images=s.images * 4, passages=s.passages * 4) for s in STORIES]
    assert_writing_is_as_training(model, features, stories, beam=beam)


def test_a_bundle_of_any_family_needs_no_pretrained_model_and_ties_as_it_did(
    stores, folder, tmp_path
):
    model, features = build("seq2seq", stores, model=folder, layers=None)
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    loaded, batch = load_bundle(tmp_path / "bundle").model, features.batch(STORIES)
    assert loaded(batch) == model.eval()(batch)
    is_tied = transformers.AutoConfig.from_pretrained(folder).tie_word_embeddings
    assert (loaded.lm_head.layer.weight is loaded.decoder.get_input_embeddings().weight) == is_tied
    with safe_open(tmp_path / "bundle/model.safetensors", "pt") as file:
        assert ("lm_head.layer.weight" in file.keys()) != is_tied  # noqa: SIM118


@pytest.mark.parametrize("family", ["gemma2", "gpt_neo"])
def test_the_first_layers_of_a_model_with_kinds_of_layers_can_be_kept(stores, tmp_path, family):
    folder = write_language_model(tmp_path, family, **FAMILIES[family])
    assert build("seq2seq", stores, model=folder, layers=1)[0].decoder.config.num_hidden_layers == 1
    with pytest.raises(InputError, match=r"gpt\.layers: .* has only 2"):
        build("seq2seq", stores, model=folder, layers=3)


def test_first_layers_without_attention_are_refused(stores, tmp_path):
    folder = write_language_model(tmp_path, "lfm2", **FAMILIES["lfm2"])
    with pytest.raises(InputError, match="no attention in these layers"):
        build("seq2seq", stores, model=folder, layers=1)


def test_a_config_with_an_infinity_can_be_saved(stores, tmp_path):
    folder = write_language_model(tmp_path / "model", "llama", limit=float("inf"))
    model, features = build("seq2seq", stores, model=folder)
    save_bundle(tmp_path / "bundle", model, features, seed=0, step=1)
    assert load_bundle(tmp_path / "bundle").model.decoder.config.limit == float("inf")


@pytest.mark.parametrize("adds_its_space_in", ["normalizer", "pre_tokenizer"])
def test_a_sentencepiece_tokenizer_keeps_placeholders_whole(adds_its_space_in):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always")
    pieces.decoder = decoders.Metaspace()
    pieces.train_from_iterator([f"{TEXT} [0]'."], trainers.BpeTrainer(special_tokens=["</s>"]))
    if adds_its_space_in == "normalizer":
        spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        pieces.normalizer, pieces.pre_tokenizer = normalizers.Sequence(spaces), None
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="</s>")
    text = "he met [male0]'s dog"
    vocabulary, _ = Vocabulary.build(tokenizer, len(tokenizer), [text], GptSettings())
    (tokens,) = vocabulary.encode([text])
    assert [vocabulary.decode([token]) for token in tokens[:3]] == ["he", "met", "[male0]"]
    assert vocabulary.people() == {tokens[2]: "[male0]"}
    assert vocabulary.decode(tokens) == text


@pytest.mark.parametrize("write", [write_bert, write_tiny_vit])
def test_a_model_that_writes_no_text_is_refused(stores, tmp_path, write):
    write(tmp_path)
    with pytest.raises(InputError, match="is no causal language model"):
        build("seq2seq", stores, model=str(tmp_path))


def test_hooks_on_the_decoder_fire_in_training_and_in_writing(stores):
    model, features = build("seq2seq", stores)
    calls, batch = [], features.batch(STORIES[:1])
    model.decoder.h[0].register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    model(batch)
    model.eval().write(batch.pictures, DecodeSettings(max_tokens=2))
    assert set(calls) == {True, False}


def test_a_cut_vocabulary_spells_the_words_that_it_lacks(stores):
    model, _ = build("seq2seq", stores, vocabulary="corpus")
    text = "Then We wait for a café <|endoftext|> 猫"
    (tokens,) = model.vocabulary.encode([text])
    assert END not in tokens
    assert model.text(tokens) == text


@pytest.mark.parametrize("context", ["story", "sliding"])
def test_every_token_of_a_long_book_is_scored_once_in_rows_that_fit(stores, context):
    model, features = build("seq2seq_obj", stores, context=context)
    book = replace(STORIES[0], images=("b",) * 25, passages=(" ".join(["he met"] * 50),) * 25)
    batch, widths = features.batch([book]), []
    model.decoder.register_forward_hook(lambda _, __, output: widths.append(output[0].shape[1]))
    assert len(model.states(batch).tokens) == model.count_tokens(batch) == 25 * 101
    assert max(widths) <= 1024


def test_context_dropout_trains_passages_alone_and_leaves_validation_whole(stores):
    def loss(training, **family):
        torch.manual_seed(0)
        model, features = build("seq2seq", stores, image_on_tokens=True, **family)
        return model.train(training)(features.batch(STORIES))["xent"].item()

    alone, whole = loss(True, context="image"), loss(True, context="sliding")
    assert alone != pytest.approx(whole)
    assert loss(True, context="sliding", context_dropout=1.0) == pytest.approx(alone)
    assert loss(False, context="sliding", context_dropout=1.0) == pytest.approx(whole)
