"""The two ways to tell an album's story: a trained bundle, or a vision-language model."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.errors import InputError
from vstory.core.params import Params
from vstory.corpus.cast import Cast
from vstory.features.cache import FeatureCache, Preprocessing
from vstory.inference.casting import warn_of_unmatched_portraits
from vstory.inference.image_sequence import ROOT, ImageSequence
from vstory.models.bundle import ASSETS, MANIFEST, load_bundle, require_features
from vstory.models.generation import features_for_writing, finish, write_stories
from vstory.models.settings import TEXT_STORES, DecodeSettings
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.settings import VlmSettings, check_vlm
from vstory.text.reading_form import for_a_reader, with_names

log = logging.getLogger(__name__)

Told = tuple[list[str], list[str]]  # the passages, and the same for a reader


@dataclass(frozen=True)
class Job:
    album: ImageSequence
    scratch: Path
    device: str
    faces: bool | None  # None leaves these two to the model
    cast_bias: float | None

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(image.hash for image in self.album.images)

    def decode(self, settings: DecodeSettings) -> DecodeSettings:
        changes = {} if self.cast_bias is None else {"cast_bias": float(self.cast_bias)}
        return settings.model_copy(update=changes)


def is_bundle(name: str) -> bool:
    path = Path(name)
    if (path / MANIFEST).exists() or (path / ASSETS).exists():
        return True
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.exists()
    if not is_hub_name and not (path / "config.json").is_file():
        raise InputError(
            f"--model: {name} is no folder with a {MANIFEST} or a config.json.",
            "Give a bundle such as data/models/vcl-0, or a name such as "
            "HuggingFaceTB/SmolVLM-256M-Instruct.",
        )
    return False


def by_vlm(name: str, job: Job) -> Told:
    settings = VlmSettings(model=name)
    check_vlm(settings)
    workshop = FeatureCache(job.album, Preprocessing().here(job.device, job.faces), job.scratch)
    warn_of_unmatched_portraits(workshop.tracked)
    features = features_for_writing({}, ROOT, job.album.images, [workshop.tracked])
    model = VlmStoryteller.for_readers(settings).to(workshop.hardware.device)
    (passages,) = model.compose(features.pictures([job.keys]), job.decode(DecodeSettings()))
    return passages, passages


def by_bundle(name: str, job: Job) -> Told:
    folder = Path(name)
    bundle = load_bundle(folder)
    model, manifest, run = bundle.model, bundle.manifest, bundle.manifest.recipe.run
    decode = job.decode(_decoding(folder, manifest.noted))
    settings = Preprocessing.of(manifest.features.values(), manifest.noted)
    # Portraits mean what they meant in training: in VWP, that everyone else is a bystander.
    lists_all = manifest.noted.get("corpus", {}).get("format") == "vwp"
    sequence = job.album.sequence.model_copy(update={"open_cast": not lists_all})
    is_told = bool(run.slots or decode.cast_bias or sequence.characters)
    needs_boxes = settings.detect.backend == "given" and (is_told or "obj" in run.stores)
    if sequence.appearances is None and (run.slots == "oracle" or needs_boxes):
        raise InputError(
            f"{folder}: was trained on labels, which new pictures don't have.",
            "Make them with `vstory cast --output FILE`, and pass --appearances FILE.",
        )
    album = ImageSequence(job.album.images, sequence)
    workshop = FeatureCache(album, settings.here(job.device, job.faces), job.scratch)
    told = [workshop.tracked] if is_told else None
    if told:
        warn_of_unmatched_portraits(workshop.tracked)
    read: list[str] = [store for store in run.stores if store not in TEXT_STORES]
    features = features_for_writing({s: workshop.store(s) for s in read}, ROOT, album.images, told)
    require_features(folder, manifest, features)
    if isinstance(model, VlmStoryteller):
        (own,) = model.to(workshop.hardware.device).compose(features.pictures([job.keys]), decode)
        cast = Cast.of(told[0] if told else sequence)
        story, paragraphs = finish(model.as_scored(own, cast), cast, run, manifest.style), own
    else:
        device, style = workshop.hardware.device, manifest.style
        story = write_stories(model, features, {"": job.keys}, decode, device, style)[""]
        readable = map(for_a_reader, story.passages) if style.normalised else story.passages
        paragraphs = [with_names(passage, story.names) for passage in readable]
    return [with_names(passage, story.names) for passage in story.passages], paragraphs


def _decoding(folder: Path, noted: dict[str, Any]) -> DecodeSettings:
    """Decoding retrains nothing, so the bundle's own project may know better than the bundle."""
    home = folder.resolve().parent
    params = home.parent.parent / paths.PARAMS
    if home != params.parent / paths.MODELS or not params.is_file():
        return Params({"decode": {}} | noted).read("decode", DecodeSettings)
    log.info("Decoding as %s says.", params)
    return Params.load(params).read("decode", DecodeSettings)
