"""What the tracker keeps of each person box: DINOv2's patches, and their colours."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import PIL.Image
import torch
from transformers import AutoModel

from vstory.core.batching import batched, cut
from vstory.core.boxes import Box
from vstory.runtime.hardware import Hardware
from vstory.runtime.linear import freeze_linears
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.runtime.reloading import Reloaded
from vstory.vision.faces import Face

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
    places: np.ndarray  # [patches, 2]: their centres, in the image
    meaning: np.ndarray  # [patches, width]: the last layer, as unit vectors
    texture: np.ndarray  # [patches, width]: an early layer
    colours: np.ndarray  # [patches, 4, 3]: CIELAB of each quarter

    @property
    def face_vector(self) -> np.ndarray | None:
        return self.face.embedding if self.face else None


_Grid = tuple[int, int]  # rows and columns of patches
_Layers = tuple[np.ndarray, np.ndarray]  # the last and an early one, with the class token first


@dataclass(frozen=True)
class Crops:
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
        freeze_linears(self._model)
        self._mean, self._std = (torch.tensor(x, device=hardware.device) for x in (_MEAN, _STD))

    def crop(self, image: PIL.Image.Image, people: list[tuple[Box, Face | None]]) -> Crops:
        pixels, colours = [], []
        for box, _ in people:
            rows, columns = grid = _grid(box)
            edges = [*np.floor(box[:2]).tolist(), *np.ceil(box[2:]).tolist()]
            crop = image.crop((edges[0], edges[1], edges[2], edges[3]))
            quarters = _lab(crop.resize((2 * columns, 2 * rows), PIL.Image.Resampling.BOX))
            colours += [quarters.reshape(rows, 2, columns, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)]
            pixels += [self._resize(crop, grid)]
        pixels += [self._resize(image, _SCENE)] if people else []
        return Crops(image.size, people, pixels, colours)

    def look(self, images: list[Crops]) -> list[list[Look]]:
        """The looks of each image's people."""
        layers = self._layers([pixels for image in images for pixels in image.pixels])
        looks: list[list[Look]] = []
        for image, own in zip(images, cut(layers, (len(i.pixels) for i in images)), strict=True):
            looks.append([])
            for n, (box, face) in enumerate(image.people):
                (last, early), scene = own[n], unit(own[-1][0][0])
                patches = _centres(box), unit(last[1:]), early[1:], image.colours[n]
                looks[-1].append(Look(box, face, image.size, scene, *patches))
        return looks

    def _resize(self, image: PIL.Image.Image, grid: _Grid) -> np.ndarray:
        size = (grid[1] * self._patch, grid[0] * self._patch)
        return np.asarray(image.resize(size, PIL.Image.Resampling.BICUBIC))

    @torch.inference_mode()
    def _layers(self, crops: list[np.ndarray]) -> list[_Layers]:
        """Crops of one shape share a batch, so none is padded."""
        by_shape, found = defaultdict(list), dict[int, torch.Tensor]()
        for place, crop in enumerate(crops):
            by_shape[crop.shape].append(place)
        for places in (b for each in by_shape.values() for b in batched(each, self._batch_size)):
            pixels = self.hardware.send(np.stack([crops[place] for place in places]))
            inputs = ((pixels / 255 - self._mean) / self._std).permute(0, 3, 1, 2)
            with self.hardware.autocast():
                output = self._model(inputs, output_hidden_states=True)
            both = torch.stack([output.last_hidden_state, output.hidden_states[_TEXTURE_LAYER]], 1)
            found |= dict(zip(places, both.float(), strict=True))
        return [tuple(found[place].cpu().numpy()) for place in range(len(crops))]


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
    """Pillow's own conversion rounds to bytes, which loses the colour of dark frames."""
    rgb = np.asarray(image) / 255
    xyz = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92) @ _TO_XYZ.T
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1).astype(np.float32)
