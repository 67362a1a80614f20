"""The image-text model of the neural metrics. Its vectors are cached on disk."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from vstory.core.batching import batched
from vstory.core.devices import choose_hardware
from vstory.core.errors import InputError
from vstory.core.files import cache_folder, hash_file, hash_text
from vstory.core.hub import load_pretrained
from vstory.core.images import BadImageError, decode, measure
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.core.settings import RuntimeSettings
from vstory.text.words import sentence_texts

T = TypeVar("T")

_BATCH = 16


class ImageTextModel:
    """Unit vectors of pictures and passages, from a model such as SigLIP or CLIP."""

    def __init__(self, setting: str, name: str, runtime: RuntimeSettings) -> None:
        self.hardware = choose_hardware(runtime)
        self.model = load_transformer(AutoModel, setting, name)
        if not all(hasattr(self.model, f"get_{side}_features") for side in ("image", "text")):
            fault = f"{setting}: '{name}' is no image-text model."
            raise InputError(fault, "Name a SigLIP or CLIP model.")
        self._tokenizer: Any = load_pretrained(AutoTokenizer.from_pretrained, setting, name)
        self._processor: Any = load_pretrained(AutoImageProcessor.from_pretrained, setting, name)
        self._window = self.model.config.text_config.max_position_embeddings
        self._identity = f"{fingerprint(self.model)} {self.hardware.precision}"
        self.model.to(self.hardware.device)

    def images(
        self, paths: Iterable[Path], max_megapixels: float, limit_setting: str
    ) -> dict[Path, np.ndarray]:
        def open_image(path: Path) -> Image.Image:
            raw = path.read_bytes()
            try:
                measure(raw, max_megapixels, limit_setting)
                return decode(raw, max_megapixels=max_megapixels)
            except BadImageError as error:
                raise InputError(f"{path}: {error}.", "Replace it, or remove it.") from None

        hashes = {path: hash_file(path) for path in dict.fromkeys(paths)}
        files = {digest: path for path, digest in hashes.items()}
        vectors = self._cached("pictures", files, lambda some: self._images(map(open_image, some)))
        return {path: vectors[digest] for path, digest in hashes.items()}

    def texts(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """A text too long for the model is the mean of its sentences."""
        pieces = {text: self._pieces(text.lower()) for text in dict.fromkeys(texts)}
        distinct = {piece: piece for of_text in pieces.values() for piece in of_text}
        vectors = self._cached("passages", distinct, self._texts)
        sums = {text: np.sum([vectors[piece] for piece in pieces[text]], 0) for text in pieces}
        return {text: vector / np.linalg.norm(vector) for text, vector in sums.items()}

    def _pieces(self, text: str) -> list[str]:
        if len(self._tokenizer(text).input_ids) <= self._window or len(text) < 2:
            return [text]
        parts = sentence_texts(text)
        if len(parts) < 2:  # one long sentence is halved, between words if it has several
            middle = max(text.rfind(" ", 0, len(text) // 2), 0) or len(text) // 2
            parts = [text[:middle], text[middle:]]
        return [piece for part in parts for piece in self._pieces(part.strip())]

    def _images(self, images: Iterable[Image.Image]) -> np.ndarray:
        inputs = self._processor(list(images), return_tensors="pt")
        return self._unit_vectors(self.model.get_image_features, inputs)

    def _texts(self, texts: list[str]) -> np.ndarray:
        # SigLIP was trained on text padded to the full window, and fails without the padding.
        padded = {"padding": "max_length", "max_length": self._window, "return_tensors": "pt"}
        return self._unit_vectors(self.model.get_text_features, self._tokenizer(texts, **padded))

    def _unit_vectors(self, encode: Callable[..., Any], inputs: Any) -> np.ndarray:
        vectors = encode(**inputs.to(self.hardware.device)).pooler_output  # [batch, width]
        return torch.nn.functional.normalize(vectors.float()).cpu().numpy()

    def _cached(
        self, task: str, inputs: Mapping[str, T], embed: Callable[[list[T]], np.ndarray]
    ) -> dict[str, np.ndarray]:
        """A vector for each input, from the cache or from `embed`. A key identifies its content."""
        path = cache_folder() / "scoring-v1.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        keys = {name: hash_text(f"{task} {self._identity} {name}") for name in inputs}
        vectors = {}
        try:
            # One autocast around all batches, so that the weights are cast once.
            with (
                closing(sqlite3.connect(path, timeout=60)) as db,
                torch.no_grad(),
                self.hardware.autocast(),
            ):
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
                for name, key in keys.items():
                    for (blob,) in db.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                        vectors[name] = np.frombuffer(blob, np.float32)
                batches = list(batched([name for name in inputs if name not in vectors], _BATCH))
                for names in tqdm(batches, task, unit="batch", disable=None if batches else True):
                    new = embed([inputs[name] for name in names]).astype(np.float32)
                    vectors.update(zip(names, new, strict=True))
                    with db:
                        rows = [(keys[name], vectors[name].tobytes()) for name in names]
                        db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            cure = "It is only a cache: delete it, or set VSTORY_CACHE to another folder."
            raise InputError(f"{path}: {error}.", cure) from None
        return vectors
