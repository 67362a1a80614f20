"""The two ways to tell a sequence's story: a trained bundle, or a vision-language model."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.cache import cache_folder
from vstory.core.errors import InputError
from vstory.core.files import hash_text
from vstory.core.params import Params, validated
from vstory.corpus.cast import Cast
from vstory.features.cache import ScratchFeatures
from vstory.inference.casting import warn_of_unmatched_portraits
from vstory.inference.image_sequence import ROOT, ImageSequence
from vstory.inference.preprocessing import faces_by_default, preprocessing
from vstory.inference.steering import Steering
from vstory.models.bundle import ASSETS, MANIFEST, Bundle, require_features
from vstory.models.data import Features
from vstory.models.generation import features_for_writing, finish, write_stories
from vstory.models.settings import LABEL_STORES, TEXT_STORES, DecodeSettings
from vstory.models.storyteller import Storyteller
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.settings import VlmSettings
from vstory.models.vlm.weights import default_model
from vstory.text.reading_form import for_a_reader, with_names, without_placeholders
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

_MOST_TOKENS = 200  # of a passage, which ends far sooner by its sentences or words

Texts = tuple[list[str], list[str]]  # the passages, and the same for a reader


@dataclass(frozen=True)
class Request:
    given: ImageSequence
    scratch: Path
    device: str
    faces: bool | None  # None leaves these two to the model
    cast_bias: float | None
    steering: Steering

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(image.hash for image in self.given.images)

    def decode(self, settings: DecodeSettings) -> DecodeSettings:
        changes = {} if self.cast_bias is None else {"cast_bias": float(self.cast_bias)}
        return settings.model_copy(update=changes)

    def compose(
        self, model: VlmStoryteller, features: Features, decode: DecodeSettings
    ) -> list[str]:
        """The passages. A server's answers are kept until all are there, for a second try."""
        with model.keeping_answers(cache_folder() / "answers" / hash_text(" ".join(self.keys))):
            return model.compose(features.pictures([self.keys]), decode)[0]


def is_bundle(name: str, is_served: bool) -> bool:
    """Any other name must be one that a server, the hub or a model's folder could have."""
    path = Path(name)
    if (path / MANIFEST).exists() or (path / ASSETS).exists():
        return True
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.exists()
    if not is_served and not is_hub_name and not (path / "config.json").is_file():
        raise InputError(
            f"--model: {name} is no folder with a {MANIFEST} or a config.json.",
            "Give a bundle such as data/models/vcl-0, or a name such as "
            "HuggingFaceTB/SmolVLM-256M-Instruct.",
        )
    return False


def by_vlm(name: str | None, request: Request) -> tuple[Texts, str]:
    """Also gives the model's name. Without one, it is the server's or this machine's default."""
    given, faces, endpoint = request.given, request.faces, request.steering.endpoint
    if faces is None and given.sequence.appearances is None:
        faces = faces_by_default(bool(given.sequence.characters))
    params = preprocessing(request.device, faces)
    cache = ScratchFeatures(params, given.images, given.sequence, request.scratch)
    if endpoint:
        from vstory.models.vlm.served import Server

        name = name or Server(endpoint).only_model()
        log.info("Sending the pictures to %s at %s.", name, endpoint)
    name = name or default_model(cache.hardware.device)
    settings = VlmSettings(model=name, **request.steering.changes())
    decode = request.decode(DecodeSettings(max_tokens=_MOST_TOKENS))
    model = VlmStoryteller.for_readers(settings).to(cache.hardware.device)
    model.start(decode)
    warn_of_unmatched_portraits(*cache.tracked)
    features = features_for_writing({}, ROOT, given.images, cache.tracked)
    passages = request.compose(model, features, decode)
    return (passages, passages), name


def by_bundle(bundle: Bundle, request: Request) -> Texts:
    folder, given = bundle.folder, request.given
    manifest, run = bundle.manifest, bundle.manifest.recipe.run
    decode = request.decode(_decoding(folder, manifest.noted))
    model, decode = _steered(bundle, decode, request.steering)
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
    if isinstance(model, VlmStoryteller):
        model.to(cache.hardware.device).start(decode)
    tracked = cache.tracked if needs_tracks else None
    if tracked:
        warn_of_unmatched_portraits(*tracked)
    read: list[str] = [store for store in run.stores if store not in TEXT_STORES]
    features = features_for_writing({s: cache.store(s) for s in read}, ROOT, given.images, tracked)
    require_features(folder, manifest, features)
    if isinstance(model, VlmStoryteller):
        own = request.compose(model, features, decode)
        cast = Cast.of(tracked[0] if tracked else sequence)
        story, paragraphs = finish(model.as_scored(own, cast), cast, run, manifest.style), own
    else:
        device, style = cache.hardware.device, manifest.style
        story = write_stories(model, features, {"": request.keys}, decode, device, style)[""]
        named = without_placeholders(story.passages, story.names)
        paragraphs = list(map(for_a_reader, named)) if style.normalised else named
    return [with_names(passage, story.names) for passage in story.passages], paragraphs


def _steered(
    bundle: Bundle, decode: DecodeSettings, steering: Steering
) -> tuple[Storyteller, DecodeSettings]:
    """A bundle's model and decoding, as the options change them."""
    model, changes = bundle.model, steering.changes()
    if isinstance(model, VlmStoryteller):
        if model.settings.endpoint and not steering.endpoint:
            raise InputError(
                f"{bundle.folder}: its model is on a server, which would get your pictures.",
                f"To allow that, pass --endpoint {model.settings.endpoint}",
            )
        settings = validated(model.settings.model_dump() | changes, type(model.settings), "vlm")
        if changes:
            model = type(model)(model.recipe, model.assets)
            model.settings = settings
        return model, decode
    for option in sorted(changes.keys() - {"seed", "lead"}):
        raise InputError(
            f"--{option}: {bundle.folder} is a trained model, which writes as it learnt to.",
            f"Leave out --{option}, or leave out --model.",
        )
    sampling = {"sample": True, "beam": 1, "seed": steering.seed}
    return model, decode if steering.seed is None else decode.model_copy(update=sampling)


def _decoding(folder: Path, noted: dict[str, Any]) -> DecodeSettings:
    """Decoding retrains nothing, so the bundle's own project may know better than the bundle."""
    home = folder.resolve().parent
    params = home.parent.parent / paths.PARAMS
    if home != params.parent / paths.MODELS or not params.is_file():
        return Params({"decode": {}} | noted).read("decode", DecodeSettings)
    log.info("Decoding as %s says.", params)
    return Params.load(params).read("decode", DecodeSettings)
