"""The Swin and VGG16 stages, from JPEG to HDF5, beside a bare forward pass and a per-crop loop."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import torch

from benchmarks import baselines
from benchmarks.timing import race
from benchmarks.workload import Workload
from vstory.corpus.image_files import distinct
from vstory.corpus.records import Image
from vstory.features.encoding import store_crops, store_images
from vstory.runtime.extraction import Extractor
from vstory.store.reader import Store
from vstory.vision.encoders import Encoder, GridEncoder, PooledEncoder
from vstory.vision.settings import CnnSettings, EncoderSettings

ROUNDS, FRAMES_CROPPED = 3, 16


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
