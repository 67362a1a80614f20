"""The two ways to tell a sequence's story: a trained bundle, or a vision-language model."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub

from vstory.core import hub, paths
from vstory.core.errors import InputError, SettingError, listed
from vstory.core.files import cache_folder, hash_text
from vstory.core.params import Params, validated
from vstory.data.appearances import Cast
from vstory.features.cache import ScratchFeatures
from vstory.features.table import LABEL_STORES, TEXT_STORES
from vstory.models.batches import Pictures
from vstory.models.bundle import ASSETS, MANIFEST, Bundle, load_bundle, require_features
from vstory.models.data import Features, Keys
from vstory.models.generation import features_for_writing, finish, write_stories
from vstory.models.settings import DecodeSettings
from vstory.models.vlm.model import VlmStoryteller, pixel_seed
from vstory.models.vlm.served import Server
from vstory.models.vlm.settings import SMALL_MODEL, VlmSettings
from vstory.models.vlm.weights import ADAPTER_CONFIG, default_model
from vstory.telling.image_sequence import ROOT, ImageSequence
from vstory.telling.preprocessing import (
    File,
    faces_by_default,
    preprocessing,
    warn_of_unmatched_portraits,
)
from vstory.text.style import for_a_reader, with_names, without_placeholders
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

_MOST_TOKENS = 200  # of a passage, which ends far sooner by its sentences or words


class Told(NamedTuple):
    passages: list[str]
    paragraphs: list[str]  # the same, for a reader
    model: str


@dataclass(frozen=True)
class Job:
    given: ImageSequence
    scratch: Path
    device: str
    faces: bool | None  # None leaves these two to the model
    cast_bias: float | None
    steering: dict[str, Any]  # keys of the `vlm` settings

    @property
    def keys(self) -> Keys:
        return tuple(image.hash for image in self.given.images)

    def decode(self, settings: DecodeSettings) -> DecodeSettings:
        changes = {} if self.cast_bias is None else {"cast_bias": float(self.cast_bias)}
        return settings.model_copy(update=changes)


class _SeededByPixels(Features):
    def pictures(self, sequences: list[Keys], length: int | None = None) -> Pictures:
        pictures = super().pictures(sequences, length)
        return replace(pictures, seeds=(pixel_seed(image() for image in pictures.images),))


def tell_with(model: File | Bundle | None, job: Job) -> Told:
    """Tell the story with a bundle, or else with the vision-language model of that name."""
    if isinstance(model, Bundle):
        return _by_bundle(model, job)
    if not model:
        return _by_vlm(None, job)
    is_served = "endpoint" in job.steering
    folder = Path(model) if is_served else local_folder(str(model))
    if folder and ((folder / MANIFEST).exists() or (folder / ASSETS).exists()):
        return _by_bundle(load_bundle(folder), job)
    if is_served or folder is None:
        return _by_vlm(str(model), job)
    if not (folder / "config.json").is_file() and not (folder / ADAPTER_CONFIG).is_file():
        raise InputError(
            f"--model: {model} is no folder with a {MANIFEST} or a config.json.",
            f"Give a bundle such as data/models/vcl-0, or a name such as {SMALL_MODEL}.",
        )
    return _by_vlm(str(folder), job)


def local_folder(name: str) -> Path | None:
    """The folder that a name means. A bundle or an adapter on the hub is downloaded.

    None is for a whole model on the hub, which transformers fetches itself.
    """
    if Path(name).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+(@\S+)?", name):
        return Path(name).expanduser()
    with suppress(SettingError):
        hub.fetch_config("--model", name)
        return None
    repository, revision = hub.split_revision(name)
    files = ["*.json", "*.safetensors"]  # no code, and no pickle
    try:
        with hub.loading("--model", name):
            folder = huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=files
            )
    except SettingError as error:
        cure = "Name a folder, or check the name and your connection to huggingface.co."
        raise InputError(f"{name} is no folder here, and vstory {error.fault}", cure) from None
    log.info("Using %s@%s.", repository, Path(folder).name)
    return Path(folder)


def _by_vlm(name: str | None, job: Job) -> Told:
    """Without a name, the model is the server's only one, or this machine's default."""
    given, faces, settings = job.given, job.faces, VlmSettings(**job.steering)
    if faces is None and given.sequence.appearances is None:
        faces = faces_by_default(bool(given.sequence.characters))
    params = preprocessing(job.device, faces)
    cache = ScratchFeatures(params, given.images, given.sequence, job.scratch)
    if settings.endpoint:
        name = name or Server(settings).only_model()
        log.info("Sending the pictures to %s at %s.", name, settings.endpoint)
    name = name or default_model(cache.hardware.device)
    model = VlmStoryteller.for_readers(settings.model_copy(update={"model": name}))
    decode = job.decode(DecodeSettings(max_tokens=_MOST_TOKENS))
    model.to(cache.hardware.device).start(decode)
    warn_of_unmatched_portraits(*cache.tracked)
    features = features_for_writing({}, ROOT, given.images, cache.tracked)
    passages = _compose(model, features, decode, job)
    return Told(passages, passages, name)


def _compose(
    model: VlmStoryteller, features: Features, decode: DecodeSettings, job: Job
) -> list[str]:
    """Write the passages. A server's answers are kept until all are there, for a second try."""
    with model.keeping_answers(cache_folder() / "answers" / hash_text(" ".join(job.keys))):
        (passages,) = model.compose(features.pictures([job.keys]), decode)
    if refused := [i.id for i, text in zip(job.given.images, passages, strict=True) if not text]:
        log.warning("warning: the story has no passage for %s.", listed(refused))
    return passages


def _by_bundle(bundle: Bundle, job: Job) -> Told:
    folder, given, manifest = bundle.folder, job.given, bundle.manifest
    model, run, style = bundle.model, manifest.recipe.run, manifest.style
    decode = job.decode(_decoding(folder, manifest.noted))
    if isinstance(model, VlmStoryteller):
        model = _steered(bundle, job.steering)
    elif refused := sorted(job.steering.keys() - {"seed"}):
        option = refused[0].replace("_", "-")
        raise InputError(
            f"--{option}: {folder} is a trained model, which writes as it learnt to.",
            f"Leave out --{option}, or leave out --model.",
        )
    elif job.steering:
        decode = decode.model_copy(update={"sample": True, "beam": 1, **job.steering})
    params = preprocessing(job.device, job.faces, manifest.features.values(), manifest.noted)
    # Portraits mean what they meant in training: in VWP, that everyone else is a bystander.
    lists_all = manifest.noted.get("corpus", {}).get("format") == "vwp"
    sequence = given.sequence.model_copy(update={"open_cast": not lists_all})
    needs_tracks = bool(run.slots or decode.cast_bias or sequence.characters)
    is_given = params.read("detect", DetectSettings).backend == "given"
    needs_boxes = is_given and (needs_tracks or "obj" in run.stores)
    if sequence.appearances is None and (run.slots in LABEL_STORES or needs_boxes):
        raise InputError(
            f"{folder}: was trained on labels, which new pictures don't have.",
            "Make them with `vstory cast --output FILE`, and pass --appearances FILE.",
        )
    cache = ScratchFeatures(params, given.images, sequence, job.scratch)
    tracked = cache.tracked if needs_tracks else None
    if tracked:
        warn_of_unmatched_portraits(*tracked)
    stores = {name: cache.store(name) for name in run.stores if name not in TEXT_STORES}
    features = features_for_writing(stores, ROOT, given.images, tracked)
    require_features(folder, manifest, features)
    if isinstance(model, VlmStoryteller):
        paragraphs = _compose(model.to(cache.hardware.device), features, decode, job)
        cast = Cast.of(tracked[0] if tracked else sequence)
        story = finish(model.as_scored(paragraphs, cast), cast, run, style)
    else:
        if decode.sample:
            features = _SeededByPixels(**vars(features))
        story = write_stories(
            model, features, {"": job.keys}, decode, cache.hardware.device, style
        )[""]
        named = without_placeholders(story.passages, story.names)
        paragraphs = list(map(for_a_reader, named)) if style.normalised else named
    return Told([with_names(text, story.names) for text in story.passages], paragraphs, str(folder))


def _steered(bundle: Bundle, steering: dict[str, Any]) -> VlmStoryteller:
    """The untrained storyteller of a bundle, with its settings as the options change them."""
    stored = bundle.model.settings
    if stored.endpoint and "endpoint" not in steering:
        raise InputError(
            f"{bundle.folder}: its model is on a server, which would get your pictures.",
            f"To allow that, pass --endpoint {stored.endpoint}",
        )
    if steering.keys() & {"language", "endpoint"}:
        steering = steering | {"lead": None}
    model: Any = type(bundle.model)(bundle.model.recipe, bundle.model.assets)
    model.settings = validated(stored.model_dump() | steering, type(stored), "vlm")
    return model


def _decoding(folder: Path, noted: dict[str, Any]) -> DecodeSettings:
    """Decoding retrains nothing, so the bundle's own project may know better than the bundle."""
    home = folder.resolve().parent
    params = home.parent.parent / paths.PARAMS
    if home != params.parent / paths.MODELS or not params.is_file():
        return Params({"decode": {}} | noted).read("decode", DecodeSettings)
    log.info("Decoding as %s says.", params)
    return Params.load(params).read("decode", DecodeSettings)
