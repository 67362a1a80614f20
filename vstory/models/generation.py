"""A storyteller over many sequences."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from vstory.core.batching import batched, cut
from vstory.core.errors import SettingError
from vstory.corpus.cast import Cast, casts_by_images
from vstory.corpus.image_files import load_image
from vstory.corpus.records import Image, Sequence
from vstory.models.data import Features, Keys
from vstory.models.settings import DecodeSettings, Run
from vstory.models.storyteller import Storyteller
from vstory.runtime.hardware import without_tf32
from vstory.store.reader import Store
from vstory.text.normalise import normalise
from vstory.text.placeholders import PERSON, renumber
from vstory.text.reading_form import with_names
from vstory.text.slots import align_to_slots
from vstory.text.style import TextStyle


@dataclass(frozen=True)
class Written:
    passages: list[str]  # in the corpus's style; placeholders are numbered by first mention
    names: dict[str, str]  # by placeholder, where the cast has one


def features_for_writing(
    stores: Mapping[str, Store], root: Path, images: list[Image], tracked: list[Sequence] | None
) -> Features:
    """`tracked` are the sequences with their tracks or labels, if the run is to know them."""
    by_hash = {image.hash: image for image in images}
    casts = None if tracked is None else casts_by_images(images, tracked)
    return Features(stores, casts, lambda key: load_image(root, by_hash[key]))


@without_tf32()
def write_stories(
    model: Storyteller,
    features: Features,
    sequences: dict[str, Keys],
    settings: DecodeSettings,
    device: torch.device,
    style: TextStyle | None = None,
) -> dict[str, Written]:
    """Always in fp32: in lower precision a story would depend on the others in its batch."""
    if settings.cast_bias and not model.follows_guidance:
        raise SettingError(
            "decode.cast_bias",
            f"{type(model).__name__} does its own decoding, and can't be guided.",
            "Set it to 0, or heed `pictures.casts` in `write` and set `follows_guidance = True`.",
        )
    model = model.to(device).eval()
    stories: dict[str, Written] = {}
    by_length = sorted(sequences, key=lambda sequence: len(sequences[sequence]))
    for chosen in batched(tqdm(by_length, "write stories"), settings.batch_size):
        pictures = features.pictures([sequences[sequence] for sequence in chosen])
        texts = model.write(pictures.to(device), settings)
        for place, passages in enumerate(cut(texts, pictures.lengths)):
            cast = pictures.casts[place] if pictures.casts else None
            seed = pictures.seeds[place]
            stories[chosen[place]] = finish(passages, cast, model.recipe.run, style, seed)
    return {sequence: stories[sequence] for sequence in sequences}


def finish(
    texts: list[str], cast: Cast | None, run: Run, style: TextStyle | None = None, seed: int = 0
) -> Written:
    """Put a model's passages in the style of its training stories."""
    style = style or TextStyle()
    passages = [normalise(text) if style.normalised else " ".join(text.split()) for text in texts]
    names = _names(passages, cast, run.slots is not None) if cast else {}
    passages = renumber(passages)
    if style.names:
        names = style.names_for(passages, names, seed)
        return Written([with_names(passage, names) for passage in passages], {})
    return Written(passages, names)


def _names(passages: list[str], cast: Cast, by_slot: bool) -> dict[str, str]:
    """A model without character ids gets those that CM would match its placeholders with."""
    if not any(cast.names):
        return {}
    slotted = passages if by_slot else align_to_slots(passages, cast.presence())
    known = {str(slot): name for slot, name in enumerate(cast.names) if name}
    pairs = zip(*(PERSON.finditer(" ".join(s)) for s in (renumber(passages), slotted)), strict=True)
    return {final[0]: known[slot[2]] for final, slot in pairs if slot[2] in known}
