"""The two ways to tell a sequence's story: a trained bundle, or a vision-language model."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.errors import InputError
from vstory.core.params import Params
from vstory.corpus.cast import Cast
from vstory.features.cache import ScratchFeatures
from vstory.inference.casting import warn_of_unmatched_portraits
from vstory.inference.image_sequence import ROOT, ImageSequence
from vstory.inference.preprocessing import preprocessing
from vstory.models.bundle import ASSETS, MANIFEST, Bundle, require_features
from vstory.models.generation import features_for_writing, finish, write_stories
from vstory.models.settings import LABEL_STORES, TEXT_STORES, DecodeSettings
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.settings import VlmSettings, check_vlm
from vstory.text.reading_form import for_a_reader, with_names
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

Texts = tuple[list[str], list[str]]  # the passages, and the same for a reader


@dataclass(frozen=True)
class Request:
    given: ImageSequence
    scratch: Path
    device: str
    faces: bool | None  # None leaves these two to the model
    cast_bias: float | None

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(image.hash for image in self.given.images)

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


def by_vlm(name: str, request: Request) -> Texts:
    settings = VlmSettings(model=name)
    check_vlm(settings)
    params = preprocessing(request.device, request.faces)
    cache = ScratchFeatures(params, request.given.images, request.given.sequence, request.scratch)
    warn_of_unmatched_portraits(*cache.tracked)
    features = features_for_writing({}, ROOT, request.given.images, cache.tracked)
    model = VlmStoryteller.for_readers(settings).to(cache.hardware.device)
    (passages,) = model.compose(features.pictures([request.keys]), request.decode(DecodeSettings()))
    return passages, passages


def by_bundle(bundle: Bundle, request: Request) -> Texts:
    folder, given = bundle.folder, request.given
    model, manifest, run = bundle.model, bundle.manifest, bundle.manifest.recipe.run
    decode = request.decode(_decoding(folder, manifest.noted))
    params = preprocessing(
        request.device, request.faces, manifest.features.values(), manifest.noted
    )
    # Portraits mean what they meant in training: in VWP, that everyone else is a bystander.
    lists_all = manifest.noted.get("corpus", {}).get("format") == "vwp"
    sequence = request.given.sequence.model_copy(update={"open_cast": not lists_all})
    needs_tracks = bool(run.slots or decode.cast_bias or sequence.characters)
    is_given = params.read("detect", DetectSettings).backend == "given"
    needs_boxes = is_given and (needs_tracks or "obj" in run.stores)
    if sequence.appearances is None and (run.slots in LABEL_STORES or needs_boxes):
        raise InputError(
            f"{folder}: was trained on labels, which new pictures don't have.",
            "Make them with `vstory cast --output FILE`, and pass --appearances FILE.",
        )
    cache = ScratchFeatures(params, given.images, sequence, request.scratch)
    tracked = cache.tracked if needs_tracks else None
    if tracked:
        warn_of_unmatched_portraits(*tracked)
    read: list[str] = [store for store in run.stores if store not in TEXT_STORES]
    features = features_for_writing({s: cache.store(s) for s in read}, ROOT, given.images, tracked)
    require_features(folder, manifest, features)
    if isinstance(model, VlmStoryteller):
        (own,) = model.to(cache.hardware.device).compose(features.pictures([request.keys]), decode)
        cast = Cast.of(tracked[0] if tracked else sequence)
        story, paragraphs = finish(model.as_scored(own, cast), cast, run, manifest.style), own
    else:
        device, style = cache.hardware.device, manifest.style
        story = write_stories(model, features, {"": request.keys}, decode, device, style)[""]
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
