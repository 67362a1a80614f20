"""The Swin and VGG16 stages, from JPEG to HDF5, beside a bare forward pass and a per-crop loop."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import h5py
import numpy as np
import PIL.Image
import torch

from benchmarks import baselines
from benchmarks.timing import race
from benchmarks.workload import Workload
from vstory.core.files import hash_file
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Image
from vstory.features.encoding import store_crops, store_images
from vstory.features.extraction import Extractor
from vstory.features.store import Store
from vstory.vision.encoders import Encoder, GridEncoder, PooledEncoder
from vstory.vision.settings import CnnSettings, EncoderSettings

ROUNDS, FRAMES_CROPPED, LARGE_PHOTOS = 3, 16, 32


def measure(work: Workload) -> dict[str, Any]:
    device, frames = work.hardware.device, work.vwp.images
    swin = (
        PooledEncoder(work.swin, work.hardware),
        work.swin,
        baselines.Swin(work.swin.model, device),
    )
    vgg = GridEncoder(work.cnn, work.hardware), work.cnn, baselines.Vgg(work.cnn.model, device)
    spaced = frames[:: len(frames) // FRAMES_CROPPED][:FRAMES_CROPPED]
    return {
        "swin_frames": _case(work, *swin, work.frames, frames, None),
        "swin_crops": _case(work, *swin, work.frames, spaced, work.boxes),
        "vgg16_photos": _case(work, *vgg, work.photos, work.vist.images, None),
        "swin_12_megapixels": _large_photos(work, swin[0]),
    }


def _large_photos(work: Workload, encoder: Encoder) -> dict[str, Any]:
    """Photos are enlarged and given a sensor's noise, so that their files are a phone's size."""
    noise = np.random.default_rng(0).normal(0, 5, (3000, 4000, 3)).astype(np.int16)
    with TemporaryDirectory(dir=work.folder) as folder:
        root, images = Path(folder), []
        for n, small in enumerate(distinct(work.vist.images)[:LARGE_PHOTOS]):
            pixels = np.asarray(load_image(work.photos, small).resize((4000, 3000))) + noise
            file = root / f"{n}.jpg"
            PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, quality=90)
            images += [
                Image(id=str(n), path=file.name, hash=hash_file(file), width=4000, height=3000)
            ]

        def stage() -> torch.Tensor:
            store_images(root / "store.h5", root, images, encoder, work.swin)
            with h5py.File(root / "store.h5") as file:
                return torch.tensor(file["values"][:]).float()

        whole = patch("vstory.core.images._DRAFT_FROM", np.inf)(stage)
        seconds, found = race({"stage": stage, "full_decode": whole}, ROUNDS)
        return {
            "megabytes_each": np.mean([(root / i.path).stat().st_size for i in images]) / 1e6,
            "seconds": seconds,
            "times_the_full_decode": seconds["full_decode"] / seconds["stage"],
            "least_cosine": torch.cosine_similarity(*found.values()).min().item(),
        }


def _case(
    work: Workload,
    encoder: Encoder,
    settings: EncoderSettings | CnnSettings,
    plain: baselines.Swin | baselines.Vgg,
    root: Path,
    images: list[Image],
    boxes: Store | None,
) -> dict[str, Any]:
    """All three have their model loaded and warm."""
    device, images = work.hardware.device, distinct(images)

    def crops(image: Image) -> list[Any]:
        own = boxes.read(image.hash, "box") if boxes else None
        return baselines.crops_of(root / image.path, own)

    pixels = torch.cat([plain.pixels(crop) for image in images for crop in crops(image)])
    ready = pixels.to(device, memory_format=torch.channels_last).split(settings.batch_size)

    def stage(chosen: list[Image] = images) -> np.ndarray:
        with TemporaryDirectory(dir=work.folder) as folder:
            target, extractor = Path(folder, "store.h5"), Extractor(Path(folder, "scratch"))
            if boxes:
                store_crops(target, root, chosen, boxes, encoder, settings, extractor)
            else:
                store_images(target, root, chosen, encoder, settings, extractor)
            with h5py.File(target) as file:
                return file["values"][:]

    @torch.inference_mode()
    def forward(batches: Any = ready) -> None:
        with work.hardware.autocast():
            for batch in batches:
                plain.forward(batch)

    def loop(chosen: list[Image] = images) -> np.ndarray:
        values = np.concatenate([baselines.per_crop(plain, crops(i), device) for i in chosen])
        with (
            TemporaryDirectory(dir=work.folder) as folder,
            h5py.File(f"{folder}/f.h5", "w") as file,
        ):
            file["values"] = values.astype(np.float16)
        return values

    stage(images[: settings.batch_size]), forward(ready[:1]), loop(images[:1])
    seconds, found = race({"stage": stage, "forward": forward, "loop": loop}, ROUNDS)
    ours, theirs = (torch.tensor(found[n]).float().view(len(pixels), -1) for n in ("stage", "loop"))
    return {
        "model": settings.model,
        "crops": len(pixels),
        "seconds": seconds,
        "share_of_forward": seconds["forward"] / seconds["stage"],
        "times_the_loop": seconds["loop"] / seconds["stage"],
        "least_cosine_to_the_loop": torch.cosine_similarity(ours, theirs).min().item(),
    }
