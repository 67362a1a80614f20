"""LoRA on tiny models of each family: from the store, through the loop, to `tell`."""

from typing import NamedTuple

import huggingface_hub
import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

import vstory as library
from tests.builders import smooth_picture
from tests.models import tiny_vlms
from tests.models.test_vlm import RELEASED, tell_unlabelled
from tests.models.tiny_vlms import END, EOS, FAMILIES, write_vlm
from vstory.data.appearances import write_appearances
from vstory.data.records import Person
from vstory.features.cache import ScratchFeatures
from vstory.models.bundle import WEIGHTS, load_bundle, save_bundle
from vstory.models.data import Example, Features
from vstory.models.settings import DecodeSettings, Recipe, Run, Schedule
from vstory.models.vlm.lora import VlmLora
from vstory.models.vlm.settings import LoraSettings
from vstory.telling.image_sequence import Limits, gather, with_corrections
from vstory.telling.preprocessing import preprocessing
from vstory.training.history import Checkpoints
from vstory.training.loop import Trainer

STORY = ("[female0] ran.", "It fell.", "They hid.")
SCHEDULE = Schedule(epochs=80, learning_rate=0.02, warmup_steps=0, validate_every=80)
FP32 = {"runtime": {"precision": "fp32"}}


class Album(NamedTuple):
    root: object
    features: Features
    example: Example


def make_album(root, model, sizes=((96, 64),) * 3):
    """Three photos and their stores. Someone is in the first."""
    for n, size in enumerate(sizes):
        smooth_picture(n, size).save(root / f"{n}.png")
    write_appearances(root / "who.json", "mine", {"x": ((Person(character="person1"),), (), ())})
    given = with_corrections(gather([root], {}, Limits(), root), root / "who.json")
    params = preprocessing("cpu", noted={"vlm": {"model": model}, **FP32})
    cache = ScratchFeatures(params, given.images, given.sequence, root / "stores")
    stores = {store: cache.store(store) for store in ("vlm_tokens", "oracle")}
    return Album(root, Features(stores), Example(tuple(i.hash for i in given.images), STORY))


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    root = tmp_path_factory.mktemp("album")
    return make_album(root, write_vlm(tiny_vlms.smolvlm, root / "model"))


def create(album, objective="xent", **settings):
    name, stores = "vstory.models.vlm.lora:VlmLora", ["vlm_tokens", "oracle"]
    run = Run(storyteller=name, family="lora", objective=objective, stores=stores)
    torch.manual_seed(0)
    recipe = Recipe(run=run, family=settings, objective={})
    return VlmLora.create(recipe, album.features, [album.example])


def plain_loss(model, processor, images):
    """The passages' loss, by transformers alone."""
    lacks_end = "<end>" not in processor.chat_template
    chat, asked = [], ("Tell a story, with a passage for each picture. Characters: 0.", "", "")
    for image, request, passage in zip(images, asked, STORY, strict=True):
        question = [{"type": "image", "image": image}, {"type": "text", "text": request}]
        answer = [{"type": "text", "text": passage + "</s>" * lacks_end}]
        chat += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    inputs = processor.apply_chat_template(
        chat, tokenize=True, return_dict=True, return_tensors="pt"
    )
    ids, labels = inputs.input_ids[0].tolist(), torch.full_like(inputs.input_ids, -100)
    for passage in STORY:
        answer = processor.tokenizer.encode(f" {passage}", add_special_tokens=False)
        answer.append(EOS if lacks_end else END)
        start = next(n for n in range(len(ids)) if ids[n : n + len(answer)] == answer)
        labels[0, start : start + len(answer)] = torch.tensor(answer)
    return model(**inputs, labels=labels).loss


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_is_the_plain_models_a_step_lowers_it_and_peft_loads_that(family, tmp_path):
    # A store of tokens holds stretched pictures, and stretching these changes nothing.
    is_stretched = family in (tiny_vlms.smolvlm, tiny_vlms.gemma3)
    sizes = [(512, 512)] * 3 if is_stretched else [(96, 64), (64, 128), (64, 64)]
    name = write_vlm(family, tmp_path / "model")
    album = make_album(tmp_path, name, sizes)
    images = [smooth_picture(n, size) for n, size in enumerate(sizes)]
    plain = hf.AutoModelForImageTextToText.from_pretrained(name)
    processor = hf.AutoProcessor.from_pretrained(name)
    model, batch = create(album), album.features.batch([album.example])
    before = model(batch)["loss"]
    torch.testing.assert_close(before, plain_loss(plain, processor, images), atol=2e-4, rtol=0)
    assert model.count_tokens(batch) == sum(len(passage) + 2 for passage in STORY)

    before.backward()
    torch.optim.Adam(model.parameters(), 1e-3).step()
    after = model(batch)["loss"]
    assert after < before - 0.002

    save_bundle(tmp_path / "bundle", model, album.features, 0, 0, FP32)
    tuned = peft.PeftModel.from_pretrained(plain, tmp_path / "bundle")
    torch.testing.assert_close(after, plain_loss(tuned, processor, images), atol=2e-4, rtol=0)
    assert len(model.write(batch.pictures, DecodeSettings(max_tokens=2, beam=2))) == 3
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model(batch)["loss"], after, atol=0.1, rtol=0)


def test_a_control_token_in_a_passage_stays_text(album):
    passages = ("It <image> fell.", "<end>", "")
    states = create(album).states(album.features.batch([Example(album.example.images, passages)]))
    assert states.owners[states.targets >= EOS].tolist() == [0, 1, 2]  # only the three ends


class Closeness(library.Loss):
    name = "closeness"

    def __init__(self, settings, width):
        super().__init__(settings, width)
        self.project = torch.nn.Linear(width, width)

    def forward(self, batch, states):
        return (self.project(states.images) - states.passages).square().mean()


def test_a_users_loss_is_trained_and_saved(album, cpu, tmp_path):
    model = create(album, f"{__name__}:Closeness")
    batch = album.features.batch([album.example])
    before = model(batch)["closeness"]
    schedule = SCHEDULE.model_copy(update={"epochs": 4})
    Trainer(model, album.features, schedule, cpu, 0).fit([album.example], [album.example])
    save_bundle(tmp_path / "bundle", model, album.features, 0, 0)
    after = load_bundle(tmp_path / "bundle").model(batch)["closeness"]
    assert after == model(batch)["closeness"] < before


def test_gradient_checkpointing_recomputes_and_changes_no_gradient(album):
    gradients, calls = [], []
    for checkpointing in (False, True):
        model = create(album, gradient_checkpointing=checkpointing).train()
        layer = model.model.get_decoder().layers[0].self_attn
        layer.register_forward_pre_hook(lambda *_, flag=checkpointing: calls.append(flag))
        model(album.features.batch([album.example]))["loss"].backward()
        gradients.append([weight.grad for weight in model.parameters() if weight.requires_grad])
    torch.testing.assert_close(*gradients)
    assert calls == [False, True, True]


def test_a_partial_schedule_takes_loras_defaults():
    schedule = LoraSettings.model_validate({"train": {"epochs": 3}}).train
    assert (schedule.epochs, schedule.learning_rate, schedule.warmup_steps) == (3, 5e-4, 0.05)


@pytest.mark.slow
def test_it_learns_a_story_in_windows_and_its_bundle_of_adapters_tells_it(album, cpu, tmp_path):
    root, features, example = album
    model = create(album, window=2)
    Trainer(model, features, SCHEDULE, cpu, 0).fit([example], [example])
    assert model.write(features.pictures([example.images] * 2), DecodeSettings()) == [*STORY] * 2
    save_bundle(tmp_path / "bundle", model, features, 0, 0, FP32)
    assert all(".lora_" in key for key in load_file(tmp_path / "bundle" / WEIGHTS))
    story = library.tell(root, tmp_path / "bundle", appearances=root / "who.json")
    assert (story.passages[0], story.paragraphs[0]) == ("[female0] ran .", "Ann ran.")
    with pytest.raises(library.InputError, match=r"--style: .* is a trained model"):
        library.tell(root, tmp_path / "bundle", style="noir")


def test_a_stopped_training_ends_as_an_unbroken_one(album, cpu, tmp_path):
    _, features, example = album
    schedule, models = SCHEDULE.model_copy(update={"epochs": 6}), []

    def train(checkpoints, steps=None):
        def stop(*_):
            if steps is not None and not next(steps, None):
                raise KeyboardInterrupt

        models.append(create(album, dropout=0.1))
        models[-1].register_forward_pre_hook(stop)
        Trainer(models[-1], features, schedule, cpu, 0, None, checkpoints).fit([example], [example])

    train(None)
    with pytest.raises(KeyboardInterrupt):
        train(Checkpoints(tmp_path, "same", 0), iter([1] * 3))
    train(Checkpoints(tmp_path, "same", 0), iter([1] * 4))  # three steps, and a validation
    torch.testing.assert_close(models[2].state_dict(), models[0].state_dict(), atol=0, rtol=0)


def test_adapters_refuse_other_weights(album, tmp_path):
    model = create(album)
    model.assets["weights"] = "other"
    save_bundle(tmp_path / "bundle", model, album[1], 0, 0)
    with pytest.raises(library.InputError, match="has other weights than these adapters"):
        load_bundle(tmp_path / "bundle")


def test_a_released_bundle_gives_the_logits_that_it_gave(monkeypatch, tmp_path):
    monkeypatch.chdir(RELEASED)
    _, features, example = make_album(tmp_path, "base")
    model = load_bundle(RELEASED / "vlm_lora", features).model
    batch = features.batch([Example(example.images, ("Ann ran.", "It fell, 2 < 3.", "They hid."))])
    expected = load_file("logits.safetensors")["logits"]
    torch.testing.assert_close(model.states(batch).logits, expected, atol=1e-4, rtol=0)


def test_a_bundle_on_the_hub_samples_by_the_pixels(monkeypatch, tmp_path):
    """The hub is a mock that holds one bundle."""

    def no_file(*_, **__):
        raise FileNotFoundError

    def snapshot(repository, revision, **_):
        return {("ann/stories", "v1"): RELEASED / "vlm_lora"}[repository, revision]

    monkeypatch.chdir(RELEASED)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", no_file)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    for file in ("a.png", "a.bmp"):
        smooth_picture().save(tmp_path / file)
    loaded = library.load("ann/stories@v1").tell([tmp_path / "a.png"], seed=1)
    named = tell_unlabelled([tmp_path / "a.bmp"], tmp_path, model="ann/stories@v1", seed=1)
    assert loaded.passages == named.passages
    with pytest.raises(library.InputError, match="ann/other is no folder here"):
        library.load("ann/other")
