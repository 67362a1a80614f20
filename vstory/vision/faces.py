"""Finding faces, each with a vector that says whose it is."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import PIL.Image

from vstory.core.boxes import Box
from vstory.core.files import hash_file, hash_text
from vstory.runtime.reloading import Reloaded
from vstory.vision.face_pack import start_pack
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

_MOST_OBLONG = 16  # insightface would scale a thinner strip down to no pixels


@dataclass(frozen=True)
class Face:
    box: Box
    embedding: np.ndarray | None = None  # of length 1; a data set's own faces have none
    score: float = 1


class FaceModel(Protocol):
    settings: FaceSettings
    name: str
    weights: str
    preprocessing: str
    width: int  # of an embedding

    def find(self, image: PIL.Image.Image) -> list[Face]:
        """The faces in an RGB image. A box may reach over the image's edge."""


class InsightFaceModel(Reloaded):
    def __init__(self, settings: FaceSettings, device: str) -> None:
        self.settings = settings
        self._pack, on_gpu = start_pack(settings, device)
        self.device = "cuda" if on_gpu else "cpu"
        reason = " (onnxruntime found no GPU)" if device == "auto" and not on_gpu else ""
        log.info("Finding faces on %s%s.", self.device, reason)
        self.name = Path(self._pack.model_dir).name
        files = sorted(hash_file(Path(model.model_file)) for model in self._pack.models.values())
        self.weights = hash_text("".join(files))[:16]
        self.preprocessing = f"faces at {settings.size} from score {settings.min_score:g}"
        self.width: int = self._pack.models["recognition"].output_shape[1]

    def find(self, image: PIL.Image.Image) -> list[Face]:
        # The detector misses a face that fills the image, until there is room around it.
        return self._find(image, margin=0) or self._find(image, margin=min(image.size) // 2)

    def _find(self, image: PIL.Image.Image, margin: int) -> list[Face]:
        width, height = (max(edge, max(image.size) // _MOST_OBLONG) for edge in image.size)
        padded = image.crop((-margin, -margin, width + margin, height + margin))
        bgr = np.ascontiguousarray(np.asarray(padded)[:, :, ::-1])
        return [
            Face(Box(*(face.bbox - margin).tolist()), face.normed_embedding, float(face.det_score))
            for face in self._pack.get(bgr)
        ]
