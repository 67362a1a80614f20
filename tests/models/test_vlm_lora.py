"""LoRA on a tiny SmolVLM: from the vision tower's store, through the loop, to `tell`."""

import pytest
import torch
from safetensors.torch import load_file

import vstory as library
from tests.builders import smooth_picture, write_tiny_qwen, write_tiny_smolvlm
from vstory.corpus.appearances import write_appearances
from vstory.corpus.records import Person
from vstory.experiment.validation import built_in_runs
from vstory.features.cache import ScratchFeatures
from vstory.features.vision_tower import VisionTower
from vstory.inference.image_sequence import Limits, gather, with_corrections
from vstory.inference.preprocessing import preprocessing
from vstory.models.bundle import WEIGHTS, load_bundle, save_bundle
from vstory.models.data import Example, Features
from vstory.models.settings import DecodeSettings, Recipe, Run, Schedule
from vstory.models.vlm.lora import VlmLora
from vstory.models.vlm.weights import load_model, load_processor
from vstory.training.checkpoints import Checkpoints
from vstory.training.loop import Trainer

pytestmark = pytest.mark.slow

STORY = ("[female0] ran.", "It <image> fell.", "They hid.")
SCHEDULE = Schedule(epochs=120, learning_rate=0.02, warmup_steps=0, validate_every=60)


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """Three photos and their stores. Someone is in the first."""
    root = tmp_path_factory.mktemp("album")
    for n in range(3):
        smooth_picture(n, (32, 32)).save(root / f"{n}.png")
    write_appearances(root / "who.json", "mine", {"x": ((Person(character="person1"),), (), ())})
    given = with_corrections(gather([root], {}, Limits(), root), root / "who.json")
    name = write_tiny_smolvlm(root / "model")
    params = preprocessing("cpu", noted={"vlm": {"model": name}, "runtime": {"precision": "fp32"}})
    cache = ScratchFeatures(params, given.images, given.sequence, root / "stores")
    stores = {store: cache.store(store) for store in ("vlm_tokens", "oracle")}
    return root, Features(stores), Example(tuple(image.hash for image in given.images), STORY)


def create(album, **settings):
    run = Run(**built_in_runs()["vlm_lora"] | {"stores": ["vlm_tokens", "oracle"]})
    torch.manual_seed(0)
    return VlmLora.create(Recipe(run=run, family=settings, objective={}), album[1], [album[2]])


def test_untrained_it_is_the_model_itself_reading_the_pixels(album):
    root, features, example = album
    model, batch = create(album), features.batch([example])
    processor, plain = load_processor(str(root / "model")), load_model(str(root / "model"))
    asked = ("Tell a story, with a passage for each picture. Characters: 0.", "", "")
    chat = [
        turn
        for request, passage in zip(asked, ("A", "B", "C"), strict=True)
        for turn in (
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": request}]},
            {"role": "assistant", "content": [{"type": "text", "text": passage}]},
        )
    ]
    images = [[smooth_picture(n, (32, 32)) for n in range(3)]]
    text = processor.apply_chat_template(chat, tokenize=False)
    logits = plain(**processor(text=[text], images=images, return_tensors="pt")).logits
    states = model.states(features.batch([Example(example.images, ("A", "B", "C"))]))
    assert processor.decode(states.targets) == "".join(f" {p}<|endoftext|>" for p in "ABC")
    torch.testing.assert_close(states.logits[-3:], logits[0, -4:-1], atol=0.02, rtol=0)
    assert model.count_tokens(batch) == sum(len(passage) + 2 for passage in STORY)


@pytest.mark.parametrize("window", [2, 10])
def test_it_learns_a_story_and_its_bundle_of_adapters_tells_it(album, cpu, tmp_path, window):
    root, features, example = album
    model = create(album, window=window)
    Trainer(model, features, SCHEDULE, cpu, 0).fit([example], [example])
    assert model.write(features.pictures([example.images] * 2), DecodeSettings()) == [*STORY] * 2
    save_bundle(tmp_path / "bundle", model, features, 0, 0, {"runtime": {"precision": "fp32"}})
    assert {key.partition(".")[0] for key in load_file(tmp_path / "bundle" / WEIGHTS)} == {
        "adapters"
    }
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


def test_a_model_that_needs_more_than_its_image_tokens_is_refused(cpu, tmp_path):
    with pytest.raises(library.InputError, match="vlm_lora can't tune it"):
        VisionTower(write_tiny_qwen(tmp_path), 64, cpu)
