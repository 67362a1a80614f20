"""The image-text model and the language model that the neural metrics run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from vstory.core.batching import batched
from vstory.core.errors import InputError
from vstory.core.files import hash_file
from vstory.core.images import BadImageError, decode
from vstory.core.settings import RuntimeSettings
from vstory.metrics.neural.cache import cached
from vstory.runtime.hardware import choose_hardware
from vstory.runtime.hub import loading
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.text.normalise import sentence_texts

Tokens = tuple[int, ...]

_BATCH = 16
_TOKENS_AT_ONCE = 512  # the logits take 200 kB for each


class _Model:
    def __init__(self, kind: Any, setting: str, name: str, runtime: RuntimeSettings) -> None:
        self.hardware = choose_hardware(runtime)
        self.model = load_transformer(kind, setting, name)
        with loading(setting, name):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.identity = f"{fingerprint(self.model)} {self.hardware.precision}"
        self.model.to(self.hardware.device)

    def cached(self, task: str, inputs: dict[str, Any], run: Any) -> dict[str, np.ndarray]:
        # One context around all batches, so that the weights are cast once.
        with torch.no_grad(), self.hardware.autocast():
            return cached(task, self.identity, inputs, run, _BATCH)


class ImageTextModel(_Model):
    """Unit vectors of pictures and passages, from a model such as SigLIP or CLIP."""

    def __init__(self, setting: str, name: str, runtime: RuntimeSettings) -> None:
        super().__init__(transformers.AutoModel, setting, name, runtime)
        if not all(hasattr(self.model, f"get_{side}_features") for side in ("image", "text")):
            raise InputError(
                f"{setting}: '{name}' is no image-text model.", "Name a SigLIP or CLIP model."
            )
        with loading(setting, name):
            self._processor = transformers.AutoImageProcessor.from_pretrained(name)
        self._window = self.model.config.text_config.max_position_embeddings

    def images(self, paths: Iterable[Path]) -> dict[Path, np.ndarray]:
        hashes = {path: hash_file(path) for path in dict.fromkeys(paths)}
        found = self.cached("pictures", {key: path for path, key in hashes.items()}, self._images)
        return {path: found[key] for path, key in hashes.items()}

    def texts(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """A text too long for the model is the mean of its sentences."""
        pieces = {text: self._pieces(text.lower()) for text in dict.fromkeys(texts)}
        found = self.cached("passages", {p: p for ps in pieces.values() for p in ps}, self._texts)
        sums = {text: np.sum([found[piece] for piece in each], 0) for text, each in pieces.items()}
        return {text: vector / np.linalg.norm(vector) for text, vector in sums.items()}

    def _pieces(self, text: str) -> list[str]:
        if len(self.tokenizer(text).input_ids) <= self._window or len(text) < 2:
            return [text]
        parts = sentence_texts(text)
        if len(parts) < 2:  # one long sentence is halved, between words if it has several
            middle = max(text.rfind(" ", 0, len(text) // 2), 0) or len(text) // 2
            parts = [text[:middle], text[middle:]]
        return [piece for part in parts for piece in self._pieces(part.strip())]

    def _images(self, paths: list[Path]) -> np.ndarray:
        images = []
        for path in paths:
            try:
                images.append(decode(path.read_bytes()))
            except BadImageError as error:
                raise InputError(f"{path}: {error}.", "Replace it, or remove it.") from None
        return self._unit(
            self.model.get_image_features, self._processor(images, return_tensors="pt")
        )

    def _texts(self, texts: list[str]) -> np.ndarray:
        # SigLIP was trained on text padded to the full window, and fails without the padding.
        padded = {"padding": "max_length", "max_length": self._window, "return_tensors": "pt"}
        return self._unit(self.model.get_text_features, self.tokenizer(texts, **padded))

    def _unit(self, features: Any, inputs: Any) -> np.ndarray:
        vectors = features(**inputs.to(self.hardware.device)).pooler_output
        return torch.nn.functional.normalize(vectors.float()).cpu().numpy()


class LanguageModel(_Model):
    """Log-likelihoods from a causal language model."""

    def __init__(self, setting: str, name: str, runtime: RuntimeSettings) -> None:
        super().__init__(transformers.AutoModelForCausalLM, setting, name, runtime)
        start, self._end = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        self._start = self._end if start is None else start
        if self._end is None:
            raise InputError(
                f"{setting}: '{name}' is no causal language model.", "Name one such as GPT-2."
            )
        self.window: int = (
            min(getattr(self.model.config, "max_position_embeddings", 2048), 2048) - 1
        )
        if self.model.config.model_type == "gpt2" and runtime.precision != "fp32":
            # Its logits lie near -100, where bf16 steps by 0.5. Centring changes no probability.
            head = self.model.lm_head
            head.weight = torch.nn.Parameter(head.weight - head.weight.mean(0))

    def tokens(self, sentence: str) -> Tokens:
        """With a space before it, so that a sentence has the same tokens wherever it stands."""
        return tuple(self.tokenizer(f" {sentence}", add_special_tokens=False).input_ids)

    def log_likelihoods(self, texts: Iterable[Tokens]) -> dict[Tokens, float]:
        """Of each text as a whole document: that it ends where it does counts too."""
        by_length = {str(text): text for text in sorted(set(texts), key=lambda t: (len(t), t))}
        found = self.cached("likelihoods", by_length, self._batch)
        return {text: float(found[key][0]) for key, text in by_length.items()}

    def _batch(self, texts: list[Tokens]) -> np.ndarray:
        sums = []
        for part in batched(texts, max(1, _TOKENS_AT_ONCE // (len(texts[-1]) + 1))):
            rows = [torch.tensor([self._start, *text, self._end]) for text in part]
            ids = torch.nn.utils.rnn.pad_sequence(rows, True, -100).to(self.hardware.device)
            logits = self.model(ids[:, :-1].clamp(min=0), use_cache=False).logits.float()
            nats = torch.nn.functional.cross_entropy(
                logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none"
            )
            sums += nats.view(len(rows), -1).sum(1).tolist()
        return -np.array(sums)[:, None]
