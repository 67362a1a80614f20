"""Any image model of transformers or timm, here with random weights."""

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

from tests.builders import smooth_picture, write_tiny_vit
from vstory.vision.encoders import GridEncoder, load_encoder
from vstory.vision.settings import CnnSettings, EncoderSettings

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
LAYERS |= {"num_attention_heads": 2}


def vit(folder):
    model = hf.ViTForImageClassification.from_pretrained(write_tiny_vit(folder))
    return lambda pixels: model.vit(pixels).last_hidden_state[:, 0]


def clip(folder):
    vision = LAYERS | {"image_size": 32, "patch_size": 8}
    model = hf.CLIPModel(hf.CLIPConfig(text_config=LAYERS, vision_config=vision))
    model.save_pretrained(folder)
    halves = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    hf.CLIPImageProcessor(crop_size=32, size=32, **halves).save_pretrained(folder)
    return lambda pixels: model.vision_model(pixels).pooler_output


def resnet(folder):
    model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])).eval()
    model.save_pretrained(folder)
    hf.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(folder)
    return lambda pixels: model(pixels).pooler_output.flatten(1)


def of_timm(folder):
    model = timm.create_model("test_resnet").eval()
    model.pretrained_cfg |= {"input_size": (3, 32, 32), "mean": [0.5] * 3, "std": [0.5] * 3}
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return lambda pixels: model.forward_head(model.forward_features(pixels), pre_logits=True)


@pytest.mark.parametrize("write", [vit, clip, resnet, of_timm])
def test_the_vector_is_the_librarys_own_and_any_size_is_read(write, tmp_path, cpu, seeded):
    plain, image = write(tmp_path), smooth_picture(size=(32, 32))
    first, again, larger = (
        load_encoder(EncoderSettings(model=str(tmp_path), size=size), cpu, "features.mine")
        for size in (None, None, 64)
    )
    pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    expected = plain(pixels).detach().numpy()
    assert first.encode([first.resize(image)]) == pytest.approx(expected, abs=1e-4)
    assert larger.encode([larger.resize(image)]).shape == expected.shape == (1, first.width)
    assert first.weights == again.weights


def published(name):
    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{name} does not download here: {error}")
    return name


def cosine(first, second):
    return torch.cosine_similarity(torch.as_tensor(first).flatten(), second.flatten(), 0).item()


@pytest.mark.slow
def test_swin_ts_vector_is_that_of_transformers(cpu):
    name, image = published("microsoft/swin-tiny-patch4-window7-224"), smooth_picture()
    encoder = load_encoder(EncoderSettings(model=name), cpu, "encoder")
    pixels = hf.AutoImageProcessor.from_pretrained(name)(image, return_tensors="pt")
    expected = hf.AutoModel.from_pretrained(name)(**pixels).pooler_output
    assert cosine(encoder.encode([encoder.resize(image)]), expected) > 0.999


@pytest.mark.slow
def test_vgg16s_grid_is_conv5_3_of_timm(cpu):
    name, image = published("timm/vgg16.tv_in1k"), smooth_picture(size=(224, 224))
    encoder = GridEncoder(CnnSettings(model=name), cpu)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model) | {"crop_pct": 1}
    expected = model.features[:30](timm.data.create_transform(**config)(image)[None])
    assert expected.shape == (1, 512, 14, 14)
    assert cosine(encoder.encode([encoder.resize(image)]), expected.permute(0, 2, 3, 1)) > 0.999
