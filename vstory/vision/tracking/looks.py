"""What the tracker keeps of each person box: DINOv2's patches, and their colours."""

from dataclasses import dataclass

import numpy as np
import PIL.Image
import torch
from transformers import AutoModel

from vstory.core.boxes import Box
from vstory.runtime.hardware import Hardware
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


class LookEncoder(Reloaded):
    def __init__(self, name: str, hardware: Hardware) -> None:
        model = load_transformer(AutoModel, "track.model", name)
        self.weights, self._patch = fingerprint(model), model.config.patch_size
        self._model, self._device = model.to(hardware.device), hardware.device

    def look(self, image: PIL.Image.Image, people: list[tuple[Box, Face | None]]) -> list[Look]:
        if not people:
            return []
        scene = unit(self._layers(image, *_SCENE)[0][0])
        looks = []
        for box, face in people:
            # The same number of patches for everyone, in about the box's own shape.
            rows = round((_PATCHES * box.height / box.width) ** 0.5)
            rows = min(max(rows, _FEWEST_ROWS), _MOST_ROWS)
            columns = round(_PATCHES / rows)
            edges = [*np.floor(box[:2]).tolist(), *np.ceil(box[2:]).tolist()]
            crop = image.crop((edges[0], edges[1], edges[2], edges[3]))
            last, early = self._layers(crop, rows, columns)
            down, across = (np.indices((rows, columns)).reshape(2, -1) + 0.5) / [[rows], [columns]]
            places = np.column_stack([box.left + across * box.width, box.top + down * box.height])
            quarters = _lab(crop.resize((2 * columns, 2 * rows), PIL.Image.Resampling.BOX))
            colours = quarters.reshape(rows, 2, columns, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)
            looks.append(
                Look(box, face, image.size, scene, places, unit(last[1:]), early[1:], colours)
            )
        return looks

    @torch.inference_mode()
    def _layers(
        self, image: PIL.Image.Image, rows: int, columns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """In fp32 and one crop at a time, so that tracks depend on no batch."""
        size = (columns * self._patch, rows * self._patch)
        pixels = (np.asarray(image.resize(size, PIL.Image.Resampling.BICUBIC)) / 255 - _MEAN) / _STD
        inputs = torch.from_numpy(pixels).float().permute(2, 0, 1)[None].to(self._device)
        output = self._model(inputs, output_hidden_states=True)
        early = output.hidden_states[_TEXTURE_LAYER]
        return output.last_hidden_state[0].cpu().numpy(), early[0].cpu().numpy()


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _lab(image: PIL.Image.Image) -> np.ndarray:
    """Pillow's own conversion rounds to bytes, which loses the colour of dark frames."""
    rgb = np.asarray(image) / 255
    xyz = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92) @ _TO_XYZ.T
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1).astype(np.float32)
