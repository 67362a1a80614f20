import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import PIL.Image
import pytest
import timm
import torch
from timm.models.swin_transformer import checkpoint_filter_fn

from tests.vision import tiny_cascade as tiny
from vstory.core.devices import Hardware
from vstory.core.errors import InputError
from vstory.vision import mmdet_model
from vstory.vision.detector import MmdetDetector
from vstory.vision.mmdet_files import shipped_configs
from vstory.vision.mmdet_model import (
    Checkpoint,
    build_model,
    in_mmdet_layout,
    load_weights,
    read_config,
)
from vstory.vision.settings import DetectSettings

pytestmark = pytest.mark.slow

# mmdet's ConvNeXt config has the same neck and heads as the published Swin models.
SAME_HEADS = "convnext/cascade-mask-rcnn_convnext-t-p4-w7_fpn_4conv1fc-giou_amp-ms-crop-3x_coco.py"
RETINANET = "retinanet/retinanet_r18_fpn_1x_coco.py"
META = {"CLASSES": tiny.CLASSES}


@pytest.fixture(scope="module", autouse=True)
def mmdet():
    mmdet_model.import_mmdet()


@pytest.fixture(scope="module")
def frame(real_data):
    return real_data / "vwp" / "images" / "10408_img0.jpg"


@pytest.fixture(scope="module")
def noise():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 60, 90, 3), np.uint8)
    return [PIL.Image.fromarray(picture) for picture in pixels]


@pytest.fixture
def save(tmp_path):
    def write(weights, meta=META, **rest):
        torch.save({"meta": meta, "state_dict": weights, **rest}, tmp_path / "model.pth")
        return tmp_path / "model.pth"

    return write


def settings(checkpoint, config=None, **changes):
    sizes = {"shortest_edge": 96, "longest_edge": 160, "min_score": 0.0} | changes
    return DetectSettings(
        backend="mmdet", model=str(checkpoint), config=config and str(config), **sizes
    )


def rows(detections):
    return np.array([[*found.box, found.label, found.score] for found in detections])


def mmdets_rows(model, frame):
    from mmdet.apis import inference_detector

    found = inference_detector(model, str(frame)).pred_instances
    return np.column_stack([found.bboxes, found.labels, found.scores])


def swin_config(checkpoint):
    """The tiny model, from mmdet's own files, and with mmdet's own conversion of the backbone."""
    from mmengine import Config

    config = Config.fromfile(shipped_configs() / SAME_HEADS, import_custom_modules=False)
    config.custom_imports = {"imports": []}
    model, channels = config.model, tiny.CHANNELS
    model.backbone = {
        "type": "SwinTransformer",
        "embed_dims": tiny.WIDTH,
        "depths": tiny.DEPTHS,
        "num_heads": tiny.HEADS,
        "convert_weights": True,
        "init_cfg": {"type": "Pretrained", "checkpoint": str(checkpoint)},
    }
    model.neck.update(in_channels=[tiny.WIDTH * 2**n for n in range(4)], out_channels=channels)
    model.rpn_head.update(in_channels=channels, feat_channels=channels)
    heads = model.roi_head
    heads.bbox_roi_extractor.out_channels = heads.mask_roi_extractor.out_channels = channels
    for head in [*heads.bbox_head, heads.mask_head]:
        head.update(in_channels=channels, conv_out_channels=channels, num_classes=3)
    for head in heads.bbox_head:
        head.fc_out_channels = tiny.HIDDEN
    config.test_dataloader.dataset.pipeline[1].scale = (400, 256)
    return config


def backbone_of(weights):
    prefix = "backbone."
    return {key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)}


def test_a_published_checkpoint_gives_the_boxes_of_mmdets_own_inference(save, frame, tmp_path, cpu):
    from mmdet.apis import init_detector

    weights = tiny.published_weights()
    checkpoint = save(weights)
    torch.save(backbone_of(weights), tmp_path / "swin.pth")
    config = swin_config(tmp_path / "swin.pth")
    reference = init_detector(config, str(checkpoint), "coco", "cpu", cfg_options={})
    reference.backbone.init_weights()
    assert reference.roi_head.with_mask
    expected = mmdets_rows(reference, frame)
    assert len(expected) == 100
    assert len(set(expected[:, 4])) > 1

    config.dump(tmp_path / "config.py")
    picture = PIL.Image.open(frame).convert("RGB")
    for path in (None, tmp_path / "config.py"):
        chosen = settings(checkpoint, path, shortest_edge=256, longest_edge=400, min_score=0.05)
        [found] = MmdetDetector(chosen, cpu).detect([picture])
        np.testing.assert_allclose(rows(found), expected, atol=1e-3)


@pytest.mark.parametrize("reordered", [True, False])
def test_the_converted_backbone_equals_timms_only_with_its_patches_reordered(tmp_path, reordered):
    weights = tiny.published_weights()
    checkpoint = Checkpoint(tmp_path, weights, None)
    model = build_model(read_config(settings(tmp_path), checkpoint))
    load_weights(model, checkpoint)
    if not reordered:
        merging = {k.replace("layers", "stages"): v for k, v in weights.items() if "downsa" in k}
        assert not model.load_state_dict(merging, strict=False).unexpected_keys
    model.eval()

    # At 448 pixels every stage is a whole number of windows, and more than one.
    independent = timm.models.SwinTransformer(
        448, embed_dim=tiny.WIDTH, depths=tiny.DEPTHS, num_heads=tiny.HEADS, num_classes=0
    ).eval()
    original = backbone_of(weights)
    report = independent.load_state_dict(checkpoint_filter_fn(original, independent), strict=False)
    assert report.missing_keys == ["norm.weight", "norm.bias"]  # the classifier's

    pixels = torch.randn(1, 3, 448, 448, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        ours, theirs, same = model.backbone(pixels), independent.patch_embed(pixels), []
        for stage, layer in enumerate(independent.layers):
            theirs = layer(theirs)
            norm = original[f"norm{stage}.weight"], original[f"norm{stage}.bias"]
            expected = torch.layer_norm(theirs, theirs.shape[-1:], *norm).permute(0, 3, 1, 2)
            same.append(torch.allclose(ours[stage], expected, atol=1e-4))
    assert same == [True, reordered, reordered, reordered]


def test_sizes_are_read_from_the_checkpoint(save, cpu, noise):
    weights = tiny.published_weights(12, (2, 2, 6, 2), (3, 3, 6, 12), 4, 8, classes=80)
    detector = MmdetDetector(settings(save(weights, meta={}), min_score=0.01), cpu)
    assert (len(detector.labels), detector.labels[0], detector.labels[16]) == (80, "person", "dog")
    assert detector.detect(noise[:1])[0]


def test_the_tiny_cascade_finds_persons_in_any_picture(tmp_path, cpu, noise):
    detector = MmdetDetector(settings(tiny.write_tiny_cascade(tmp_path / "tiny.pth")), cpu)
    for picture in (noise[0], PIL.Image.new("RGB", (40, 300), "white")):
        best = detector.detect([picture])[0][:5]
        assert [detector.labels[found.label] for found in best] == ["person"] * 5
        assert all(found.box.clip(*picture.size).nonempty for found in best)
    assert detector.detect([PIL.Image.new("RGB", (900, 1))]) == [[]]


def test_a_picture_has_the_same_boxes_alone_and_in_a_batch(save, cpu, noise):
    detector = MmdetDetector(settings(save(tiny.published_weights())), cpu)
    for picture, together in zip(noise, detector.detect(noise), strict=True):
        alone = detector.detect([picture])[0]
        np.testing.assert_allclose(rows(together[:20]), rows(alone[:20]), atol=1e-2)


def test_min_score_and_top_k_reach_past_the_configs_limits(save, cpu, noise):
    weights = tiny.published_weights()
    for stage in range(3):
        weights[f"roi_head.bbox_head.{stage}.fc_cls.bias"][-1] += 8  # the background
    checkpoint = save(weights)
    [found] = MmdetDetector(settings(checkpoint, top_k=120), cpu).detect(noise[:1])
    assert len(found) == 120
    assert found[0].score < 0.05
    floor = (found[9].score + found[10].score) / 2
    [best] = MmdetDetector(settings(checkpoint, min_score=floor), cpu).detect(noise[:1])
    assert best == found[:10]


def test_mixed_precision_leaves_the_boxes_in_full_precision(save, cpu, noise):
    chosen = settings(save(tiny.published_weights()))
    picture = noise[0].resize((1500, 1000))
    [exact] = MmdetDetector(chosen, cpu).detect([picture])
    [mixed] = MmdetDetector(chosen, Hardware(cpu.device, "bf16")).detect([picture])
    assert mixed != exact
    overlaps = [max(found.box.iou(other.box) for other in mixed) for found in exact[:20]]
    assert np.median(overlaps) > 0.98
    corners = torch.tensor([found.box for found in mixed])
    assert (corners != corners.bfloat16()).float().mean() > 0.5


def test_an_overflow_is_an_error_and_not_an_empty_picture(save, cpu, noise):
    weights = tiny.published_weights()
    weights["neck.fpn_convs.3.conv.weight"] *= 1e5
    chosen = settings(save(weights), shortest_edge=32, longest_edge=32)
    with pytest.raises(InputError, match="overflows in fp16"):
        MmdetDetector(chosen, Hardware(cpu.device, "fp16")).detect(noise[:1])


def test_pixels_and_weights_go_to_the_same_device(save, noise):
    """NMS needs values, which the meta device lacks, so this stops at the heads' outputs."""
    meta = Hardware(torch.device("meta"), "fp32")
    model = MmdetDetector(settings(save(tiny.published_weights())), meta)._model
    pixels = model.data_preprocessor({"inputs": [torch.zeros(3, 64, 64)]})["inputs"]
    scores, _ = model.rpn_head(model.extract_feat(pixels))
    assert {tensor.device for tensor in [pixels, *scores, *model.buffers()]} == {meta.device}


def test_the_fingerprint_follows_the_values_and_not_the_layout(save, tmp_path, cpu):
    weights = tiny.published_weights()
    published = MmdetDetector(settings(save(weights)), cpu).weights
    converted = in_mmdet_layout(Checkpoint(tmp_path, weights, None))
    wrapped = {f"module.{key}": value for key, value in converted.items()}
    assert MmdetDetector(settings(save(wrapped)), cpu).weights == published
    weights["rpn_head.rpn_cls.bias"] += 1
    assert MmdetDetector(settings(save(weights)), cpu).weights != published


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("backbone.layers.2.blocks.1.mlp.fc2.bias", None, r"no weights for backbone\.stages\.2"),
        ("roi_head.bbox_head.1.shared_convs.0.bn.running_var", None, "no weights for roi_head"),
        ("backbone.patch_embed.proj.weight", None, "not a Cascade Mask R-CNN on Swin"),
        ("rpn_head.rpn_cls.bias", torch.zeros(5), r"rpn_cls\.bias is \(5,\), not \(3,\)"),
        ("backbone.layers.0.downsample.norm.bias", torch.zeros(5), "patch-merging weights"),
        ("roi_head.semantic_head.weight", torch.zeros(5), "the model lacks: roi_head.semantic"),
        ("rpn_head.rpn_cls.bias", torch.full((3,), torch.nan), "NaN or infinity in rpn_head"),
    ],
)
def test_a_weight_that_does_not_load_is_an_error(save, cpu, key, value, message):
    weights = {k: v for k, v in (tiny.published_weights() | {key: value}).items() if v is not None}
    with pytest.raises(InputError, match=rf"detect\.model: .*model\.pth .*{message}"):
        MmdetDetector(settings(save(weights)), cpu)


def test_derived_buffers_may_be_there_or_not(save, cpu, noise):
    weights = tiny.published_weights()
    expected = MmdetDetector(settings(save(weights)), cpu).detect(noise[:1])
    weights = {k: v for k, v in weights.items() if not k.endswith(("_index", "_tracked"))}
    weights["backbone.layers.0.blocks.1.attn_mask"] = torch.zeros(64, 49, 49)
    weights["data_preprocessor.mean"] = torch.zeros(3, 1, 1)
    assert MmdetDetector(settings(save(weights)), cpu).detect(noise[:1]) == expected


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ({}, "names 0 of its 3 classes"),
        ({"CLASSES": "person"}, "names 1 of its 3 classes"),
    ],
)
def test_classes_must_be_named_and_include_person(save, cpu, meta, message):
    with pytest.raises(InputError, match=message):
        MmdetDetector(settings(save(tiny.published_weights(), meta)), cpu)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_with_mmengines_training_log_loads(tmp_path, cpu, zipped):
    from mmengine import ConfigDict, MessageHub

    log = MessageHub("training")
    log.update_scalar("loss", 0.5)
    meta = {"dataset_meta": ConfigDict(classes=("Cat", "Person", "Dog")), "seed": np.int64(1)}
    content = {"meta": meta, "state_dict": tiny.published_weights(), "log": log.state_dict()}
    torch.save(content, tmp_path / "epoch.pth", _use_new_zipfile_serialization=zipped)
    assert MmdetDetector(settings(tmp_path / "epoch.pth"), cpu).labels == ["cat", "person", "dog"]


class Touch:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_code_in_a_checkpoint_is_refused_and_not_run(save, tmp_path, cpu):
    checkpoint = save(tiny.published_weights(), extra=Touch(tmp_path / "touched"))
    with pytest.raises(InputError, match=r"holds the object \S*open, and reading it could run"):
        MmdetDetector(settings(checkpoint), cpu)
    assert not (tmp_path / "touched").exists()


def test_a_file_without_a_detector_is_refused(tmp_path, cpu):
    path = tmp_path / "swin.pth"
    torch.save(
        {"model": {"head.bias": torch.zeros(99)}}, path, _use_new_zipfile_serialization=False
    )
    with pytest.raises(InputError, match="not that of its backbone"):
        MmdetDetector(settings(path), cpu)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="is damaged"):
        MmdetDetector(settings(path), cpu)


@pytest.fixture
def retinanet(tmp_path, save, seeded):
    """A narrow RetinaNet: its config, with more lines if given, and its checkpoint."""
    from mmengine import Config

    def write(more=""):
        config = tmp_path / "retinanet.py"
        config.write_text(
            f"_base_ = {str(shipped_configs() / RETINANET)!r}\n"
            "model = dict(backbone=dict(base_channels=4, stem_channels=4),\n"
            "    neck=dict(in_channels=[4, 8, 16, 32], out_channels=8),\n"
            "    bbox_head=dict(in_channels=8, feat_channels=8, num_classes=2))\n"
            "test_dataloader = dict(dataset=dict(metainfo=dict(classes=('dog', 'person'))))\n"
            + more
        )
        return save(build_model(Config.fromfile(config)).state_dict(), meta={}), config

    return write


def test_any_config_gives_mmdets_own_boxes(retinanet, frame, cpu):
    from mmdet.apis import init_detector

    checkpoint, config = retinanet()
    chosen = settings(checkpoint, config, shortest_edge=800, longest_edge=1333, min_score=0.05)
    detector = MmdetDetector(chosen, cpu)
    assert detector.labels == ["dog", "person"]
    with pytest.warns(UserWarning, match="class names are not saved"):
        expected = mmdets_rows(init_detector(config, str(checkpoint), "coco", "cpu"), frame)
    [found] = detector.detect([PIL.Image.open(frame).convert("RGB")])
    assert found
    np.testing.assert_allclose(rows(found), expected, atol=1e-3)


@pytest.mark.parametrize(("keep_ratio", "shape"), [(True, (3, 96, 160)), (False, (3, 320, 320))])
def test_the_edges_replace_a_configs_size_unless_it_is_fixed(
    retinanet, cpu, noise, caplog, keep_ratio, shape
):
    steps = [
        {"type": "LoadImageFromFile"},
        {"type": "Resize", "scale": (320, 320), "keep_ratio": keep_ratio},
        {"type": "Pad", "size": (320, 320)},
        {"type": "PackDetInputs"},
    ]
    files = retinanet(f"test_dataloader['dataset']['pipeline'] = {steps}")
    detector = MmdetDetector(settings(*files), cpu)
    assert detector._preprocess({"img": np.array(noise[0])})["inputs"].shape == shape
    assert ("sets its own input size" in caplog.text) != keep_ratio


def test_a_model_that_needs_another_operator_is_refused_at_once(retinanet, cpu):
    if not isinstance(sys.modules["mmcv._ext"], mmdet_model.TorchvisionOperators):
        pytest.skip("this mmcv has all its operators")
    files = retinanet("model['test_cfg'] = dict(nms=dict(type='soft_nms'))")
    with pytest.raises(InputError, match="compiled operator softnms"):
        MmdetDetector(settings(*files), cpu)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("model = dict(", "SyntaxError"),
        ("_base_ = 'absent.py'", "absent.py"),
        ("model = dict(type='RetinaNet')\ndata = dict()", "needs both 'model' and"),
        ("model = dict(type='Nonesuch')\ntest_dataloader = dict(a=1)", "Nonesuch is not in"),
    ],
)
def test_a_bad_config_gets_one_message(save, tmp_path, cpu, text, reason):
    (tmp_path / "bad.py").write_text(text)
    with pytest.raises(InputError, match=rf"detect\.config: can't run .*bad\.py\. .*{reason}"):
        MmdetDetector(settings(save(tiny.published_weights()), tmp_path / "bad.py"), cpu)


def test_a_compiled_mmcv_is_left_alone(monkeypatch):
    compiled = ModuleType("mmcv._ext")
    compiled.__spec__ = ModuleSpec("mmcv._ext", loader=None)
    monkeypatch.setitem(sys.modules, "mmcv._ext", compiled)
    mmdet_model.import_mmdet()
    assert sys.modules["mmcv._ext"] is compiled


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0]), (1, [1])])
def test_nms_counts_the_last_pixel_when_asked(offset, kept):
    from mmcv.ops import nms

    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]])  # they overlap by 1/3, or by 1/2
    assert nms(boxes, torch.tensor([0.5, 0.9]), 0.4, offset)[1].tolist() == kept


@pytest.mark.parametrize(("aligned", "first"), [(True, 2.5), (False, 3.0)])
def test_roi_align_averages_each_cell(aligned, first):
    from mmcv.ops import RoIAlign

    ramp = torch.arange(16.0).expand(1, 1, 16, 16)  # a pixel's value is its column
    pool = RoIAlign((1, 3), spatial_scale=0.5, aligned=aligned)
    pooled = pool(ramp, torch.tensor([[0.0, 4, 4, 16, 12]]))
    assert pooled.flatten().tolist() == pytest.approx([first, first + 2, first + 4])
