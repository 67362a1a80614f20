"""Running a storyteller over many sequences: their stories, and what its loss tells of them."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from vstory.core.batching import batched, cut
from vstory.core.devices import without_tf32
from vstory.core.errors import SettingError, counted, listed
from vstory.data.appearances import Cast, casts_by_images
from vstory.data.image_files import load_image
from vstory.data.records import Corpus, Image, Sequence, Split
from vstory.features.store import Store
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Features, Keys, image_keys
from vstory.models.losses import Loss, States
from vstory.models.settings import DecodeSettings, Run
from vstory.models.storyteller import Storyteller
from vstory.text.names import PERSON, renumber
from vstory.text.slots import align_to_slots
from vstory.text.style import TextStyle, with_names
from vstory.text.words import normalise

log = logging.getLogger(__name__)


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
    """Write each sequence's story. In less than fp32, a story would depend on its batch."""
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
        for index, passages in enumerate(cut(texts, pictures.lengths)):
            cast = pictures.casts[index] if pictures.casts else None
            seed = pictures.seeds[index]
            stories[chosen[index]] = finish(passages, cast, model.recipe.run, style, seed)
    empty = [
        f"sequence {sequence}, picture {number}"
        for sequence in sequences
        for number, passage in enumerate(stories[sequence].passages, start=1)
        if not passage
    ]
    if empty:
        log.warning(
            "warning: no passage for %s: %s.", counted(len(empty), "picture"), listed(empty)
        )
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


@torch.no_grad()
def loss_measures(
    model: Storyteller, features: Features, corpus: Corpus, split: Split, device: torch.device
) -> dict[str, float]:
    """Give the means of the added loss's own figures over a split's sequences."""
    loss = _loss_that_has(model, "measure")
    if loss is None:
        return {}
    keys, figures = image_keys(corpus, split), defaultdict(list)
    for sequence in corpus.sequences_in(split):
        states = _states_without_text(model, features.pictures([keys[sequence.id]]).to(device))
        for name, value in loss.measure(states, sequence.shown()).items():
            figures[name].append(value)
    return {name: fmean(values) for name, values in figures.items()}


@torch.no_grad()
def similarities(model: Storyteller, pictures: Pictures) -> Tensor | None:
    """Give the added loss's heatmap [images, persons] of one sequence, if it draws one."""
    loss = _loss_that_has(model, "heatmap")
    return None if loss is None else loss.heatmap(_states_without_text(model, pictures))


def _loss_that_has(model: Storyteller, method: str) -> Loss | None:
    loss = getattr(model, "added_loss", None)
    is_overridden = loss is not None and getattr(type(loss), method) is not getattr(Loss, method)
    return loss if is_overridden else None


def _states_without_text(model: Storyteller, pictures: Pictures) -> States:
    batch = Batch(pictures, passages=("",) * sum(pictures.lengths))
    return model.eval().states(batch, with_text=False)  # type: ignore[operator]
