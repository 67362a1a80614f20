"""Real pretrained models over a few drawn frames."""

import shutil

import numpy as np
import PIL.Image
import pytest
import timm
import torch
import torchvision
from transformers import GPT2Model

from benchmarks import baselines
from tests.builders import ENCODER, picture, write_tiny_swin
from vstory.core.boxes import Box
from vstory.core.devices import Hardware
from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.core.hub import fetch_config, loading
from vstory.core.pretrained import load_transformer
from vstory.data.image_files import load_image
from vstory.data.records import Image
from vstory.data.sample import Shot, draw_cast, paint_shot
from vstory.features.detection import store_detections, store_given_persons
from vstory.features.encoding import body_crops, store_crops, store_images
from vstory.features.store import Store
from vstory.vision.detector import Detection, TransformersDetector, keep_best
from vstory.vision.encoders import GridEncoder, PooledEncoder
from vstory.vision.settings import CnnSettings, DetectSettings, EncoderSettings

pytestmark = pytest.mark.slow

DETECT = DetectSettings(shortest_edge=240, longest_edge=640, min_score=0.9)
POOLED = EncoderSettings(model=ENCODER, batch_size=2)


@pytest.fixture(scope="module")
def encoder(cpu):
    return PooledEncoder(POOLED, cpu)


@pytest.fixture(scope="module")
def frames(tmp_path_factory, cpu):
    """Two people; the same file again; the same frame twice as large; and a blank strip."""
    root, rng = tmp_path_factory.mktemp("frames"), np.random.default_rng(0)
    frame, people = paint_shot(Shot("on the beach", "ball", (0, 1)), draw_cast(2, rng), rng)
    pictures = {
        "a": frame,
        "copy": frame,
        "large": frame.resize((640, 480)),
        "blank": picture(size=(300, 3)).point(lambda _: 128),
    }
    images = []
    for name, each in pictures.items():
        each.save(path := root / f"{name}.png")
        images.append(
            Image(
                id=name, path=path.name, hash=hash_file(path), width=each.width, height=each.height
            )
        )
    store_detections(root / "boxes.h5", root, images, TransformersDetector(DETECT, cpu), DETECT)
    return root, images, Store(root / "boxes.h5"), [person.body for person in people.values()]


@pytest.mark.parametrize(("image", "scale"), [(0, 1), (2, 2)])
def test_people_are_found_in_the_images_own_pixels(frames, image, scale):
    _, images, boxes, truth = frames
    labels, found = (boxes.read(images[image].hash, column) for column in ("label", "box"))
    persons = [Box(*box / scale) for box in found[labels == boxes.labels.index("person")]]
    assert len(persons) == 2
    assert all(max(body.iou(box) for box in persons) > 0.8 for body in truth)


def test_a_large_jpeg_gives_the_features_of_its_full_decode(frames, encoder, tmp_path):
    root, images, _, bodies = frames
    load_image(root, images[0]).resize((3200, 2400)).save(tmp_path / "a.jpg", quality=95)
    PIL.Image.open(tmp_path / "a.jpg").save(tmp_path / "a.png", compress_level=0)
    large = [
        Image(id=name, path=name, hash=hash_file(tmp_path / name), width=3200, height=2400)
        for name in ("a.jpg", "a.png")
    ]
    given = {image.hash: [Box(*np.multiply(body, 10)) for body in bodies] for image in large}
    store_given_persons(tmp_path / "boxes.h5", large, given, top_k=2)
    store_crops(tmp_path / "obj.h5", tmp_path, large, Store(tmp_path / "boxes.h5"), encoder, POOLED)
    store_images(tmp_path / "global.h5", tmp_path, large, encoder, POOLED)
    for name in ("obj.h5", "global.h5"):
        drafted, whole = (torch.tensor(Store(tmp_path / name).read(i.hash)).float() for i in large)
        assert torch.cosine_similarity(drafted, whole).min() > 0.99


def test_a_missing_package_is_named():
    message = r"not installed\. No module named 'nothing_such'"
    with pytest.raises(InputError, match=message), loading("encoder.model", "some/model"):
        import nothing_such  # noqa: F401


def test_each_crop_keeps_its_image_and_each_image_is_encoded_once(frames, encoder):
    root, images, boxes, _ = frames
    store_crops(root / "obj.h5", root, images, boxes, encoder, POOLED)
    store = Store(root / "obj.h5")
    assert len(store) == 3
    assert store.read(images[3].hash).shape == (0, 384)
    left, top, right, bottom = store.read(images[2].hash, "box")[1]
    crop = load_image(root, images[2]).crop((int(left), int(top), np.ceil(right), np.ceil(bottom)))
    assert store.read(images[2].hash)[1] == pytest.approx(
        encoder.encode([encoder.resize(crop)])[0], abs=0.01
    )


@pytest.fixture(scope="module")
def tiny_swin(tmp_path_factory):
    return write_tiny_swin(tmp_path_factory.mktemp("swin"))


@pytest.fixture(params=["random", "microsoft/swin-tiny-patch4-window7-224"])
def swin(request, tiny_swin):
    if request.param == "random":
        return EncoderSettings(model=tiny_swin)
    try:
        fetch_config("encoder.model", request.param)
    except InputError:
        pytest.skip(f"{request.param} can't be fetched here")
    return EncoderSettings(model=request.param)


def test_global_features_are_swins_own(frames, swin, cpu, tmp_path):
    root, images, _, _ = frames
    store_images(tmp_path / "global.h5", root, images, PooledEncoder(swin, cpu), swin)
    plain = baselines.Swin(swin.model, cpu.device)
    expected = baselines.per_crop(plain, [load_image(root, images[0])], cpu.device)
    assert Store(tmp_path / "global.h5").read(images[0].hash) == pytest.approx(expected, abs=0.03)


def test_crops_are_those_of_a_plain_loop(frames, swin, cpu, tmp_path):
    root, (image, *_), boxes, _ = frames
    store_crops(tmp_path / "obj.h5", root, [image], boxes, PooledEncoder(swin, cpu), swin)
    crops = baselines.crops_of(root / image.path, boxes.read(image.hash, "box"))
    expected = baselines.per_crop(baselines.Swin(swin.model, cpu.device), crops, cpu.device)
    assert Store(tmp_path / "obj.h5").read(image.hash) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("size", [32, 112])  # the first leaves a last map smaller than a window
def test_swin_reads_other_sizes_than_its_own(tiny_swin, cpu, size):
    own, resized = (
        PooledEncoder(EncoderSettings(model=tiny_swin, size=edge), cpu) for edge in (None, size)
    )
    assert resized.resize(picture()).shape == (size, size, 3)
    assert resized.preprocessing != own.preprocessing
    features = resized.encode([resized.resize(picture(seed)) for seed in (0, 1)])
    assert features.shape == (2, 16)
    assert np.abs(features[0] - features[1]).max() > 0.01


def test_a_size_that_would_lose_the_images_edge_is_refused(cpu):
    with pytest.raises(InputError, match=r"encoder\.size: 100 is no multiple .* of 14\.\nUse 112"):
        PooledEncoder(EncoderSettings(model=ENCODER, size=100), cpu)


def test_a_body_is_the_crop_of_a_person_box_and_of_no_other(frames, encoder):
    root, images, boxes, _ = frames
    store_crops(root / "all.h5", root, images, boxes, encoder, POOLED)
    store_crops(root / "body.h5", root, images, boxes, encoder, POOLED, choose=body_crops)
    every, bodies, key = Store(root / "all.h5"), Store(root / "body.h5"), images[0].hash
    rows = bodies.read(key, "detection")
    assert [boxes.labels[label] for label in boxes.read(key, "label")[rows]] == ["person"] * 2
    assert bodies.read(key) == pytest.approx(every.read(key)[rows], abs=0.01)
    assert "label" not in bodies.columns


def test_a_file_that_changed_after_prepare_is_refused(frames, tmp_path):
    root, images, _, _ = frames
    shutil.copy(root / "large.png", tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png: has changed"):
        load_image(tmp_path, images[0])


def test_boxes_are_clipped_or_dropped_and_counted():
    boxes = [
        Box(-5, 2, 20, 99),
        Box(60, 0, 70, 9),
        Box(3, 3, 3, 9),
        Box(1, 1, 5, 5),
        Box(2, 2, 6, 6),
    ]
    found = [
        Detection(box, 1, score) for box, score in zip(boxes, (0.7, 1, 1, 0.8, 0.6), strict=True)
    ]
    kept, dropped = keep_best(found, 50, 40, top_k=2)
    assert ([detection.box for detection in kept], dropped) == (
        [Box(1, 1, 5, 5), Box(0, 2, 20, 40)],
        2,
    )


def test_vgg16s_grid_is_conv5_3_after_its_relu(tmp_path, cpu):
    """Against torchvision's VGG16 with the same, random, weights."""
    model = timm.create_model("vgg16.tv_in1k", num_classes=0)
    timm.models._hub.save_for_hf(
        model, tmp_path, model_args={"num_classes": 0}, safe_serialization=True
    )
    encoder = GridEncoder(CnnSettings(model=str(tmp_path)), cpu)
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    reference.load_state_dict(model.features.state_dict())
    resized = encoder.resize(picture())
    pixels = torchvision.transforms.functional.to_tensor(resized.copy())
    pixels = torchvision.transforms.functional.normalize(
        pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    with torch.no_grad():
        expected = reference[:-1](pixels).flatten(1).T.numpy()
    assert expected.shape == (196, 512)
    assert np.allclose(encoder.encode([resized]), expected, atol=1e-4 * expected.max())
    plain = baselines.per_crop(baselines.Vgg(str(tmp_path), cpu.device), [picture()], cpu.device)
    assert np.allclose(plain, expected, atol=1e-4 * expected.max())


def test_a_weight_that_is_missing_is_an_error():
    with pytest.raises(InputError, match=r"gpt\.model: .* has no weights for h\.6"):
        load_transformer(GPT2Model, "gpt.model", "distilbert/distilgpt2", n_layer=7)


def test_mixed_precision_keeps_the_boxes_and_features(frames, encoder):
    root, images, _, truth = frames
    image, bf16 = load_image(root, images[0]), Hardware(torch.device("cpu"), "bf16")
    (found,) = TransformersDetector(DETECT, bf16).detect([image])
    assert all(max(body.iou(each.box) for each in found) > 0.8 for body in truth)
    shares = torch.tensor([each.box.width / image.width for each in found])
    assert (shares - shares.bfloat16()).abs().max() > 1e-5  # so they were never rounded to bf16
    exact, mixed = (
        each.encode([each.resize(image)])[0] for each in (encoder, PooledEncoder(POOLED, bf16))
    )
    assert exact @ mixed / np.linalg.norm(exact) / np.linalg.norm(mixed) > 0.98


def test_the_detector_gets_rgb(cpu):
    detector, seen = TransformersDetector(DETECT, cpu), {}
    detector._model.register_forward_pre_hook(lambda _, __, k: seen.update(k), with_kwargs=True)
    detector.detect([PIL.Image.new("RGB", (64, 48), "red")])
    assert seen["pixel_values"][0].mean((1, 2)).argmax() == 0


def test_a_web_page_as_pretrained_weights_is_named(tmp_path):
    GPT2Model.config_class(n_layer=1).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"gpt\.model: can't load"):
        load_transformer(GPT2Model, "gpt.model", str(tmp_path))
