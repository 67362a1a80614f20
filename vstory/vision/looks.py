"""How people look to the tracker, and the cues that two boxes show the same person.

A look is DINOv2's patches of a person box, and their colours. A cue is a matrix [boxes, boxes].
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from scipy.special import softmax
from transformers import AutoModel

from vstory.core.batching import batched, cut
from vstory.core.boxes import Box
from vstory.core.devices import Hardware
from vstory.core.hub import Reloaded
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.vision.faces import Face

PARTS = ("background", "face", "hair", "clothes")
Cues = dict[str, np.ndarray]

_LIGHTNESS, _CHROMA = (3, 10, 20, 32, 46, 62, 80), (-24, -10, -3, 3, 10, 20, 36)  # histogram bins
_STRANGERS = 0.15  # the cosine at which two faces say nothing either way
_CLEAR_FACE = 100  # pixels
_PATCHES, _FEWEST_ROWS, _MOST_ROWS = 196, 8, 24
_SCENE = (6, 12)  # rows and columns of patches
_TEXTURE_LAYER = 3
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TO_XYZ = np.array([[0.4340, 0.3762, 0.1898], [0.2127, 0.7152, 0.0721], [0.0178, 0.1095, 0.8727]])


@dataclass(frozen=True)
class Look:
    box: Box
    face: Face | None
    size: tuple[int, int]  # of the image
    scene: np.ndarray  # the whole image's unit vector
    centres: np.ndarray  # [patches, 2]: their centres, in the image
    meaning: np.ndarray  # [patches, width]: the last layer, as unit vectors
    texture: np.ndarray  # [patches, width]: an early layer
    colours: np.ndarray  # [patches, 4, 3]: CIELAB of each quarter

    @property
    def face_vector(self) -> np.ndarray | None:
        return self.face.embedding if self.face else None


_Grid = tuple[int, int]  # rows and columns of patches


class _Layers(NamedTuple):
    last: np.ndarray  # [1 + patches, width], with the class token first
    early: np.ndarray


@dataclass(frozen=True)
class PersonCrops:
    """All that the encoder needs of one image. Unlike the image, it is small."""

    size: tuple[int, int]
    people: list[tuple[Box, Face | None]]
    pixels: list[np.ndarray]  # each person's, then the whole image's, unless nobody is in it
    colours: list[np.ndarray]


class LookEncoder(Reloaded):
    def __init__(self, name: str, hardware: Hardware) -> None:
        model = load_transformer(AutoModel, "track.model", name)
        self.weights, self._patch = fingerprint(model), model.config.patch_size
        # Mixed precision only on a GPU, so that every CPU gives the same tracks.
        on_gpu = hardware.device.type == "cuda"
        self.hardware = hardware if on_gpu else replace(hardware, precision="fp32")
        self._model, self._batch_size = model.to(hardware.device), 64 if on_gpu else 4
        self._mean, self._std = (torch.tensor(x, device=hardware.device) for x in (_MEAN, _STD))

    def crop(self, image: PIL.Image.Image, people: list[tuple[Box, Face | None]]) -> PersonCrops:
        pixels, colours = [], []
        for box, _ in people:
            rows, columns = grid = _grid(box)
            crop = image.crop(Box(*np.floor(box[:2]).tolist(), *np.ceil(box[2:]).tolist()))
            quarters = _lab(crop.resize((2 * columns, 2 * rows), PIL.Image.Resampling.BOX))
            by_patch = quarters.reshape(rows, 2, columns, 2, 3).swapaxes(1, 2)
            colours.append(by_patch.reshape(-1, 4, 3))
            pixels.append(self._resize(crop, grid))
        if people:
            pixels.append(self._resize(image, _SCENE))
        return PersonCrops(image.size, people, pixels, colours)

    def look(self, images: list[PersonCrops]) -> list[list[Look]]:
        """The looks of each image's people."""
        layers = self._layers([pixels for image in images for pixels in image.pixels])
        by_image = cut(layers, (len(image.pixels) for image in images))
        looks: list[list[Look]] = []
        for image, crops in zip(images, by_image, strict=True):
            looks.append([])
            for (box, face), crop, colours in zip(image.people, crops, image.colours, strict=False):
                scene = unit(crops[-1].last[0])
                patches = _centres(box), unit(crop.last[1:]), crop.early[1:], colours
                looks[-1].append(Look(box, face, image.size, scene, *patches))
        return looks

    def _resize(self, image: PIL.Image.Image, grid: _Grid) -> np.ndarray:
        size = (grid[1] * self._patch, grid[0] * self._patch)
        return np.asarray(image.resize(size, PIL.Image.Resampling.BICUBIC))

    @torch.inference_mode()
    def _layers(self, crops: list[np.ndarray]) -> list[_Layers]:
        """Encode the crops. Those of one shape share a batch, so none is padded."""
        by_shape = defaultdict(list)
        for index, crop in enumerate(crops):
            by_shape[crop.shape].append(index)
        layers: dict[int, torch.Tensor] = {}
        for indices in by_shape.values():
            for batch in batched(indices, self._batch_size):
                pixels = self.hardware.send(np.stack([crops[index] for index in batch]))
                inputs = ((pixels / 255 - self._mean) / self._std).permute(0, 3, 1, 2)
                with self.hardware.autocast():
                    output = self._model(inputs, output_hidden_states=True)
                both = [output.last_hidden_state, output.hidden_states[_TEXTURE_LAYER]]
                layers.update(zip(batch, torch.stack(both, 1).float(), strict=True))
        return [_Layers(*layers[index].cpu().numpy()) for index in range(len(crops))]


def _grid(box: Box) -> _Grid:
    """The same number of patches for everyone, in about the box's own shape."""
    rows = min(max(round((_PATCHES * box.height / box.width) ** 0.5), _FEWEST_ROWS), _MOST_ROWS)
    return rows, round(_PATCHES / rows)


def _centres(box: Box) -> np.ndarray:
    rows, columns = _grid(box)
    down, across = (np.indices((rows, columns)).reshape(2, -1) + 0.5) / [[rows], [columns]]
    return np.column_stack([box.left + across * box.width, box.top + down * box.height])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _lab(image: PIL.Image.Image) -> np.ndarray:
    """Convert to CIELAB. Pillow's own conversion rounds to bytes, and loses dark colours."""
    rgb = np.asarray(image) / 255
    xyz = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92) @ _TO_XYZ.T
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1).astype(np.float32)


@dataclass(frozen=True)
class Figure:
    """A look, with how far each patch belongs to this person."""

    look: Look
    weights: np.ndarray
    summaries: dict[str, np.ndarray]  # unit vectors


def figures_of(looks: list[Look], parts: np.ndarray) -> list[Figure]:
    """Weigh the patches of one image's people. `parts` [width + 1, 4] classifies a patch."""
    figures = []
    for look in looks:
        x, y = look.centres.T
        off_centre = (x - (look.box.left + look.box.right) / 2) / look.box.width
        ownership = np.exp(-((off_centre / 0.4) ** 2))  # [patches]
        for box in (other.box for other in looks if other is not look):
            inside = (x > box.left) & (x < box.right) & (y > box.top) & (y < box.bottom)
            ownership *= np.where(inside, 0.15 if box.area < look.box.area else 0.6, 1)
        shares = softmax(look.meaning @ parts[:-1] + parts[-1], axis=1) * ownership[:, None] + 1e-7
        weights = shares[:, 1:].sum(1) / shares[:, 1:].sum()
        summaries = {
            "texture": weights @ look.texture,
            **{p: _histogram(look.colours, shares[:, PARTS.index(p)] ** 2) for p in PARTS[2:]},
        }
        figures.append(Figure(look, weights, {k: unit(v) for k, v in summaries.items()}))
    return figures


def likeness(figures: list[Figure]) -> Cues:
    """The cues that depend on the pair alone."""
    cues = {name: _cosines([f.summaries[name] for f in figures]) for name in figures[0].summaries}
    matched = np.zeros((3, len(figures), len(figures)))
    for first, second in combinations(range(len(figures)), 2):
        a, b = figures[first], figures[second]
        similar = a.look.meaning @ b.look.meaning.T
        both = (_match(a, b, similar) + _match(b, a, similar.T)) / 2
        matched[:, first, second] = matched[:, second, first] = both
    return cues | dict(zip(("patches", "patch_lightness", "patch_colour"), matched, strict=True))


def all_cues(alike: Cues, looks: list[Look], images: np.ndarray, faces: bool) -> Cues:
    """Add to `alike` the cues that depend on the whole sequence. `images` is per look."""
    apart = images[:, None] != images
    cues = dict(alike)
    for name, values in alike.items():  # in a dark room everyone is alike
        usual = (values * apart).sum(1) / apart.sum(1)
        cues[f"{name}_above_usual"] = values - (usual[:, None] + usual) / 2
    boxes = [Box(*np.divide(look.box, look.size * 2).tolist()) for look in looks]
    overlap = np.array([[a.iou(b) for b in boxes] for a in boxes])
    cues["same_place"] = _cosines([look.scene for look in looks]) ** 2 * (overlap - 0.3)
    company = np.log(np.bincount(images)[images])
    cues["most_company"] = np.maximum.outer(company, company)
    cues["least_company"] = np.minimum.outer(company, company)
    cues["boxes"] = np.full(apart.shape, np.log(len(looks)))
    return cues | _face_cues(looks) if faces else cues


class FaceEvidence(NamedTuple):
    evidence: np.ndarray  # [boxes, boxes]: above zero for the same face, and below for another
    both: np.ndarray  # [boxes, boxes]: whether both have a face


def face_evidence(looks: list[Look]) -> FaceEvidence:
    vectors = [look.face_vector for look in looks]
    has = np.array([vector is not None for vector in vectors])
    both, evidence = np.outer(has, has), np.zeros((len(looks), len(looks)))
    if has.any():
        evidence[np.ix_(has, has)] = _cosines([v for v in vectors if v is not None]) - _STRANGERS
    return FaceEvidence(evidence, both)


def _face_cues(looks: list[Look]) -> Cues:
    evidence, both = face_evidence(looks)
    heights = np.array([look.face.box.height if look.face else 0 for look in looks])
    sizes = np.log(heights.clip(_CLEAR_FACE / 10, _CLEAR_FACE) / _CLEAR_FACE)
    scores = np.array([look.face.score if look.face else 0 for look in looks]) - 0.75
    smaller = both * np.minimum.outer(sizes, sizes)
    return {
        "two_faces": both.astype(float),
        "one_face": np.not_equal.outer(both.diagonal(), both.diagonal()).astype(float),
        "face": evidence,
        "strong_face": (evidence - 0.05).clip(0),
        "face_size": smaller,
        "face_by_size": smaller * evidence,
        "face_score": both * np.minimum.outer(scores, scores),
    }


def _match(a: Figure, b: Figure, similar: np.ndarray) -> np.ndarray:
    """Compare each patch with the one that means the same: hair with hair, whatever the pose."""
    partners = (similar + 0.15 * b.weights / b.weights.max()).argmax(1)
    fit = similar[np.arange(len(partners)), partners]
    trust = a.weights * fit.clip(0.01) ** 2
    ours, theirs = a.look.colours.mean(1), b.look.colours.mean(1)[partners]
    lightness = np.abs(np.log((ours[:, 0] + 8) / (theirs[:, 0] + 8)))
    colour = np.log1p(np.linalg.norm(ours[:, 1:] - theirs[:, 1:], axis=1) / 3)
    return np.array([a.weights @ fit, *(-trust @ gap / trust.sum() for gap in (lightness, colour))])


def _histogram(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A colour histogram, as square roots, so that a cosine is Bhattacharyya's coefficient."""
    light, a, b = (
        np.column_stack([np.interp(values, bins, peak) for peak in np.eye(len(bins))])
        for values, bins in zip(
            colours.reshape(-1, 3).T, (_LIGHTNESS, _CHROMA, _CHROMA), strict=True
        )
    )
    chroma = (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
    return np.sqrt((light.T * weights.repeat(colours.shape[1])) @ chroma).ravel()


def _cosines(units: list[np.ndarray]) -> np.ndarray:
    return np.stack(units) @ np.stack(units).T
