"""The prompted storyteller, with a model on this machine."""

import json
from pathlib import Path

import peft
import PIL.Image
import pytest
import torch
import transformers as hf

import vstory as library
from tests.builders import smooth_picture
from tests.models import tiny_vlms
from tests.models.tiny_vlms import FAMILIES, write_vlm
from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.params import validated
from vstory.data.appearances import Cast, write_appearances
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import prompts, weights
from vstory.models.vlm.local import LocalModel, Vocabulary
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.prompts import NoPassageError, Question
from vstory.models.vlm.settings import SMALL_MODEL, VlmSettings
from vstory.telling.preprocessing import faces_by_default
from vstory.text.words import sentence_texts

RELEASED = Path(__file__).with_name("vlm_59368b5")
LEFT, MIDDLE, RIGHT = (Box(x, 0, x + 30, 90) for x in (0, 30, 60))
CAST = Cast(("Alex", None, None), ({0: RIGHT, 1: MIDDLE, 2: LEFT}, {}, {2: LEFT}))
ALONE = Cast(("<image>Zoë", "Bartholomew"), ({0: None},))
THREE, ONE, CPU = ("1", "2", "3"), ("4",), torch.device("cpu")
FEATURES = Features(
    {}, {THREE: CAST, ONE: ALONE}, lambda key: smooth_picture(int(key), (64 * int(key), 64))
)


def write(model, *sequences, max_tokens=8, **decode):
    pictures = FEATURES.pictures(list(sequences))
    return model.write(pictures, DecodeSettings(max_tokens=max_tokens, **decode))


def storyteller(model, with_cast=True, **settings):
    return VlmStoryteller.for_readers(VlmSettings(model=model, **settings), with_cast)


def ask(request="Go.", image=None, max_tokens=8, **more):
    return Question(
        image or smooth_picture(), request, DecodeSettings(max_tokens=max_tokens), **more
    )


def continuation(model, question, rule=lambda scores, written: None, **options):
    return model.write(question, rule, lambda text: False, **options)


def tell_unlabelled(files, folder, **options):
    """Tell with labels that show nobody, so that nothing is tracked."""
    write_appearances(folder / "who.json", "mine", {"x": ((),) * len(files)})
    return library.tell(files, appearances=folder / "who.json", **options)


def test_only_those_with_a_portrait_or_who_recur_are_named_from_left_to_right():
    assert [prompts.shown_in(CAST, turn) for turn in range(3)] == [["Sam", "Alex"], [], ["Sam"]]


def test_a_line_of_a_template_goes_if_its_fields_are_empty():
    template = "So far: {story}\nGo on {{now}}.\nIn {language}, as {style}"
    assert prompts.request(template, style="a {joke}") == "Go on {now}.\nIn , as a {joke}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "{stroy}"}, "{stroy} is none of"),
        ({"template": "{story.__class__}"}, "is none of"),
        ({"template": "Go on. {"}, "Single '{'"),
        ({"template": "Go on.", "style": "noir"}, "the template has no {style}"),
        ({"request_fields": {"stream": True}}, "can't be changed"),
        ({"lead": True, "language": "French"}, "needs a local model, and English"),
        ({"endpoint": "http://me:secret@localhost/v1"}, "must hold no login"),
    ],
)
def test_settings_that_would_be_misread_are_refused(settings, message):
    with pytest.raises(InputError) as refusal:
        validated(settings, VlmSettings, "vlm")
    assert (message in str(refusal.value), "secret" in str(refusal.value)) == (True, False)


@pytest.mark.parametrize(
    ("answer", "words", "passage", "finished"),
    [
        ('Mr. Li paid 2.50. "Go!" He went. And', None, 'Mr. Li paid 2.50. "Go!"', True),
        ("She ran. It cost 2.", None, "She ran. It cost 2.", False),
        ("She ran. Then she", None, "She ran.", False),
        ("<think>Hm. So.</think>**Picture 1:** no\nstop", None, "no stop", False),
        ("She ran. He hid. We all ate. It rained.", 8, "She ran. He hid. We all ate.", True),
        ("猫が来た。「走れ。」犬も来た。それ", None, "猫が来た。「走れ。」", True),
        ("猫が来た。犬も来た。鳥も来た。それ", 4, "猫が来た。", True),
        ("वह आया। वह गया। फिर", None, "वह आया। वह गया।", True),
    ],
)
def test_a_passage_is_whole_sentences(answer, words, passage, finished):
    question = ask(sentences=2, words=words)
    assert (question.passage(answer), question.is_answered(answer)) == (passage, finished)


@pytest.mark.parametrize(
    "answer",
    [
        "I'm sorry, but I can't help with that.",
        "I\u2019m unable to identify the people here.",
        "I don't see an image in your message.",
        "It seems that no picture was attached.",
        "Unfortunately, I cannot view images.",
        "As an AI, I have no eyes.",
        "I apologize, but that is against my guidelines.",
        "I can't assist with this request.",
        "Okay, the user wants a story.",
        "There is no image in your message.",
        "It looks like the image didn't come through.",
        "It seems you forgot to attach the photo.",
        "I'm afraid I can't describe real people.",
        "I'm not comfortable writing about this.",
        "I am a text-only model.",
        "Sorry, that is not allowed.",
        "This goes against the content policy.",
    ],
)
def test_a_refusal_is_no_passage(answer):
    with pytest.raises(NoPassageError, match=answer[-12:]):
        ask().passage(answer)


@pytest.mark.parametrize(
    "answer",
    [
        '"I can\'t help you," said Ann.',
        'Tom said, "I am sorry, but I don\'t see the picture."',
        "I couldn't see the picture on the wall.",
        "I can't help but smile.",
        "I can't believe how far we came.",
        "Sorry for the mess, Ann swept up.",
        "We saw an image provided by the museum.",
        "I can't describe how happy we were.",
    ],
)
def test_a_story_is_no_refusal(answer):
    assert ask().passage(answer) == answer


@pytest.mark.parametrize(
    ("device", "free", "name"),
    [
        ("cpu", 99, SMALL_MODEL),
        ("cuda", 2, SMALL_MODEL),
        ("cuda", 8, "VL-2B"),
        ("cuda", 79, "VL-8B"),
    ],
)
def test_the_default_model_fits_the_machine_and_is_named(monkeypatch, caplog, device, free, name):
    caplog.set_level("INFO", "vstory")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free << 30, 80 << 30))
    assert name in weights.default_model(torch.device(device))
    assert name in caplog.text


def test_no_face_pack_is_downloaded_unless_a_portrait_needs_it(monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO", "vstory")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("VSTORY_FACE_PACK", raising=False)
    assert (faces_by_default(has_portraits=False), faces_by_default(True)) == (False, True)
    assert "Tracking without faces" in caplog.text
    (tmp_path / ".insightface/models/buffalo_l").mkdir(parents=True)
    assert faces_by_default(has_portraits=False)


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    return write_vlm(tiny_vlms.smolvlm, tmp_path_factory.mktemp("smol"))


def generated(model, processor, image, request, count):
    """What plain transformers writes, without control tokens."""
    content = [{"type": "image", "image": image}, {"type": "text", "text": request}]
    options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    chat = [{"role": "user", "content": content}]
    inputs = processor.apply_chat_template(chat, add_generation_prompt=True, **options)
    controls = list(processor.tokenizer.added_tokens_decoder)
    output = model.generate(**inputs, max_new_tokens=count, suppress_tokens=controls)
    return processor.decode(output[0, -count:])


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_text_is_that_of_transformers(family, tmp_path):
    name, image = write_vlm(family, tmp_path), smooth_picture(1)
    plain = hf.AutoModelForImageTextToText.from_pretrained(name)
    expected = generated(plain, hf.AutoProcessor.from_pretrained(name), image, "Go.", 6)
    model = storyteller(name, template="Go.", no_repeat_ngram=0)
    pictures = Features({}, None, lambda key: image).pictures([ONE])
    assert model.write(pictures, DecodeSettings(max_tokens=6)) == [
        ask(sentences=2).passage(expected)
    ]

    def never_end(scores, written):
        scores[0] = -torch.inf

    beside_a_blank = continuation(LocalModel(name, CPU), ask("Go.", image, 6), never_end, tries=3)
    assert beside_a_blank == expected
    plain.bfloat16().save_pretrained(name)  # as real checkpoints are
    assert continuation(LocalModel(name, CPU), ask("Go.", image, 2), contrast=1)


@pytest.mark.parametrize(
    ("fastest", "small", "dtype"),
    [("bf16", 10**9, torch.bfloat16), ("fp32", 10**9, torch.float32), ("fp32", 9, torch.bfloat16)],
)
def test_only_a_small_model_is_widened_and_only_where_16_bits_are_slow(
    smol, tmp_path, monkeypatch, fastest, small, dtype
):
    weights.load_model(smol).bfloat16().save_pretrained(tmp_path)
    monkeypatch.setattr(weights, "fastest_precision", lambda _: fastest)
    monkeypatch.setattr(weights, "SMALL", small)
    assert weights.load_onto(CPU, str(tmp_path)).dtype == dtype


def test_a_model_too_large_is_refused_before_its_weights_are_read(smol, tmp_path):
    config = hf.AutoConfig.from_pretrained(smol)
    config.text_config.intermediate_size = 10**11
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"needs 38400.0 GB, but the cpu has"):
        weights.load_onto(CPU, str(tmp_path))


def test_contrast_favours_what_the_picture_suggests_and_each_picture_is_encoded_once(smol):
    model, encoded = LocalModel(smol, CPU), []
    model.model.model.vision_model.register_forward_hook(lambda *_: encoded.append(1))

    def answers(image):
        return {continuation(model, ask("Go.", image, 20), contrast=weight) for weight in (0, 20)}

    assert len(answers(smooth_picture())) == 2
    assert len(answers(smooth_picture().point(lambda _: 128))) == 1  # as blank as the other view
    assert len(encoded) == 2


@pytest.mark.parametrize(
    ("opening", "closed"),
    [("<think>\n", "</think>"), ("{{ '<think>' if enable_thinking is not false }}", "assistant:")],
)
def test_a_thinking_model_is_past_its_thought(smol, opening, closed):
    model, prompts_read = LocalModel(smol, CPU), []
    model.processor.chat_template += opening
    model.model.register_forward_pre_hook(
        lambda _, __, inputs: prompts_read.append(inputs["input_ids"][0]), with_kwargs=True
    )
    model.answer(ask())
    assert model.processor.decode(prompts_read[0]).strip().endswith(closed)


@pytest.mark.parametrize(
    ("text", "request_text", "blocks", "is_written"),
    [
        (" A nude man", "Go.", True, False),
        ('"NUDE," he', "Go.", True, False),
        (" A nude man", "Go.", False, True),
        (" The corpse", "Go.", True, False),
        (" Ann, Beheaded.", "Go.", True, False),
        (" A murder", "Style: a murder mystery", True, True),
        (" In Essex, a class", "Go.", True, True),
        (" Then Dick ran", "It shows Dick.", True, True),
    ],
)
def test_a_listed_word_is_written_only_if_the_user_gave_it(
    smol, text, request_text, blocks, is_written
):
    model = LocalModel(smol, CPU, blocks)
    wanted = model.vocabulary.encode(text)

    def insist(scores, written):
        scores[wanted[len(written) % len(wanted)]] += 1000

    written = continuation(model, ask(request_text, max_tokens=len(wanted)), insist)
    assert (written == text, "nude" in written.lower()) == (is_written, not blocks)


@pytest.mark.parametrize(("small", "blocks"), [(10**9, True), (9, False)])
def test_in_another_language_only_a_small_model_keeps_the_lists(smol, monkeypatch, small, blocks):
    monkeypatch.setattr(weights, "SMALL", small)
    asked = []
    monkeypatch.setattr(Vocabulary, "block_words", lambda *_, **__: asked.append(1))
    write(storyteller(smol, language="French", template="{language}"), ONE)
    assert bool(asked) == blocks


@pytest.mark.parametrize(
    ("lead", "method"), [(True, {"beam": 2}), (True, {}), (False, {"sample": True, "top_p": 0.9})]
)
def test_a_sequence_gets_the_same_story_alone_and_in_a_batch(smol, lead, method):
    model = storyteller(smol, lead=lead)
    alone = write(model, THREE, **method) + write(model, ONE, **method)
    assert write(model, THREE, ONE, **method) == alone


def test_the_same_pixels_and_seed_give_the_same_story_from_any_file(smol, tmp_path):
    tags = PIL.Image.Exif()
    tags[PIL.ExifTags.Base.Orientation] = 6
    smooth_picture().save(tmp_path / "a.bmp")
    smooth_picture().rotate(90, expand=True).save(tmp_path / "a.png", exif=tags)
    (tmp_path / "ask.txt").write_text("Go.")
    options = {"model": smol, "words": 1, "template": tmp_path / "ask.txt"}
    first, turned, other = (
        tell_unlabelled([tmp_path / file], tmp_path, seed=seed, **options).passages
        for file, seed in (("a.bmp", 1), ("a.png", 1), ("a.bmp", 2))
    )
    assert first == turned != other


def test_guidance_brings_in_the_names_of_those_shown(smol, tmp_path):
    model, processor = weights.load_model(smol), weights.load_processor(smol)
    processor.tokenizer.add_tokens([" Alex", " Sam", " Robin"])
    model.resize_token_embeddings(len(processor.tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    untold = storyteller(str(tmp_path), with_cast=False, lead=False)
    plain, guided = (write(untold, THREE, cast_bias=bias) for bias in (0, 50))
    assert "Alex" not in plain[0]
    assert ("Alex" in guided[0], "Sam" in guided[0], "Alex" in guided[1]) == (True, True, False)


@pytest.fixture
def adapter(smol, tmp_path):
    """Someone's peft folder, and the model that it holds."""
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(weights.load_model(smol), config)
    model.save_pretrained(tmp_path / "adapter")
    smooth_picture().save(tmp_path / "a.png")
    return tmp_path / "adapter", model


def test_a_peft_folder_writes_as_peft_does(smol, adapter):
    folder, model = adapter
    expected = generated(model, weights.load_processor(smol), smooth_picture(), "Go.", 6)
    adapted, base = (
        LocalModel(name, CPU).answer(ask(max_tokens=6)) for name in (str(folder), smol)
    )
    assert adapted == ask().passage(expected) != base


def test_an_adapter_that_would_be_ignored_is_refused(adapter, tmp_path):
    folder, config = adapter[0], adapter[0] / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"target_modules": ["k_proj"]}))
    with pytest.raises(InputError, match="missing adapter keys"):
        tell_unlabelled([tmp_path / "a.png"], tmp_path, model=folder)
    (folder / "adapter_model.safetensors").unlink()
    with pytest.raises(InputError, match=r"(?s)--model: .* is a PEFT adapter.*merge_and_unload"):
        tell_unlabelled([tmp_path / "a.png"], tmp_path, model=folder)


def test_a_released_bundle_of_the_untrained_storyteller_tells(monkeypatch, tmp_path):
    monkeypatch.chdir(RELEASED)
    smooth_picture().save(tmp_path / "a.png")
    model = library.load("vlm")
    assert (model.settings.words, model.state_dict()) == (3, {})
    (tmp_path / "ask.txt").write_text("Go.")
    assert all(model.tell([tmp_path / "a.png"], template=tmp_path / "ask.txt").passages)


@pytest.mark.slow
def test_a_real_model_goes_on_from_the_names_for_as_many_words_as_asked():
    model = storyteller(SMALL_MODEL, samples=2)
    (usual,) = write(model, ONE, max_tokens=70)
    model = storyteller(SMALL_MODEL, samples=1, words=50)
    (longer,) = write(model, ONE)
    assert usual.startswith("<image>Zoë ")
    assert len(sentence_texts(usual)) == 2
    assert not {"is", "image", "picture"} & set(usual.split())
    assert 37 < len(longer.split()) < 65
