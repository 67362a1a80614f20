"""The prompted storyteller, with a model on this machine."""

import pytest
import torch

from tests.builders import smooth_picture, write_tiny_qwen, write_tiny_smolvlm
from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.params import validated
from vstory.corpus.cast import Cast
from vstory.inference.preprocessing import faces_by_default
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import prompts, weights
from vstory.models.vlm.local import LocalModel
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.questions import Question
from vstory.models.vlm.settings import LARGER_MODEL, SMALL_MODEL, VlmSettings
from vstory.text.normalise import sentence_texts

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


def test_only_those_with_a_portrait_or_who_recur_are_named_from_left_to_right():
    assert [prompts.shown_in(CAST, turn) for turn in range(3)] == [["Sam", "Alex"], [], ["Sam"]]


def test_a_line_of_a_template_goes_if_its_fields_are_empty():
    template = "So far: {story}\nGo on {{now}}.\nIn {language}, as {style}"
    assert prompts.request(template, style="a {joke}") == "Go on {now}.\nIn , as a {joke}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "{stroy}"}, "{stroy} is none of the fields"),
        ({"template": "{story.__class__}"}, "is none of the fields"),
        ({"template": "Go on. {"}, "Single '{'"),
        ({"template": "Go on.", "style": "noir"}, "the template has no {style}"),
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
    ],
)
def test_a_passage_is_whole_sentences(answer, words, passage, finished):
    assert prompts.passage_of(answer, 2, words) == passage
    assert prompts.is_finished(answer, 2, words) == finished


@pytest.mark.parametrize(
    ("device", "free", "name"),
    [("cpu", 0, SMALL_MODEL), ("cuda", 2, SMALL_MODEL), ("cuda", 8, LARGER_MODEL)],
)
def test_the_default_model_fits_the_machine_and_is_named(monkeypatch, caplog, device, free, name):
    caplog.set_level("INFO", "vstory")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free << 30, 80 << 30))
    assert weights.default_model(torch.device(device)) == name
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
    return write_tiny_smolvlm(tmp_path_factory.mktemp("smol"))


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    """Another family, with positions in three dimensions and a size of its own for each image."""
    return write_tiny_qwen(tmp_path_factory.mktemp("qwen"))


@pytest.mark.parametrize(("fastest", "dtype"), [("bf16", torch.bfloat16), ("fp32", torch.float32)])
def test_weights_keep_their_precision_where_it_is_fast(smol, tmp_path, monkeypatch, fastest, dtype):
    weights.load_model(smol).bfloat16().save_pretrained(tmp_path)
    monkeypatch.setattr(weights, "fastest_precision", lambda _: fastest)
    assert weights.place(weights.load_model(str(tmp_path)), CPU).dtype == dtype


@pytest.mark.parametrize("family", ["smol", pytest.param("qwen", marks=pytest.mark.slow)])
@pytest.mark.parametrize("count", [1, 3])
def test_greedy_answers_are_those_of_transformers(request, family, count):
    name, image = request.getfixturevalue(family), smooth_picture()
    processor, plain = weights.load_processor(name), weights.load_model(name)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Go."}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    inputs = processor(text=[text], images=[[image]], return_tensors="pt")
    marks = list(processor.tokenizer.added_tokens_decoder)
    new = plain.generate(**inputs, max_new_tokens=8, suppress_tokens=marks)[0, -8:]
    question = Question(image, "Go.", DecodeSettings(max_tokens=8))
    written = LocalModel(name, CPU).write(question, lambda scores, _: None, count=count)
    assert written == processor.decode(new)


def test_contrast_favours_what_the_picture_suggests_and_each_picture_is_encoded_once(smol):
    model, encoded = LocalModel(smol, CPU), []
    model.model.model.vision_model.register_forward_hook(lambda *_: encoded.append(1))

    def answers(image):
        question = Question(image, "Go.", DecodeSettings(max_tokens=20))
        return {model.write(question, lambda scores, _: None, contrast=c) for c in (0, 20)}

    assert len(answers(smooth_picture())) == 2
    assert len(answers(smooth_picture().point(lambda _: 128))) == 1  # as blank as the other view
    assert len(encoded) == 2


@pytest.mark.slow
@pytest.mark.parametrize("lead", [True, False])
@pytest.mark.parametrize("method", [{}, {"beam": 2}, {"sample": True, "top_p": 0.9}])
def test_a_sequence_gets_the_same_story_alone_and_in_a_batch(qwen, lead, method):
    model = storyteller(qwen, lead=lead)
    alone = write(model, THREE, **method) + write(model, ONE, **method)
    assert write(model, THREE, ONE, **method) == alone


def test_a_seed_gives_its_own_story_every_time(smol):
    first, again, second = (write(storyteller(smol, lead=False, seed=n), ONE) for n in (1, 1, 2))
    assert first == again != second


@pytest.mark.slow
def test_guidance_brings_in_the_names_of_those_shown(qwen):
    untold = storyteller(qwen, with_cast=False, lead=False)
    plain, guided = (write(untold, THREE, cast_bias=bias) for bias in (0, 50))
    assert "Alex" not in plain[0]
    assert ("Alex" in guided[0], "Sam" in guided[0], "Alex" in guided[1]) == (True, True, False)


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
