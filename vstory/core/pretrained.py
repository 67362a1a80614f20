"""Loading pretrained weights so that a missing one is an error, never a random layer."""

import hashlib
from typing import Any

import torch

from vstory.core.errors import SettingError, listed
from vstory.core.hub import load_pretrained


def load_transformer(
    model_class: Any, setting: str, name: str, may_lack_pooler: bool = False, **options: Any
) -> Any:
    """Load a transformers model from a folder or from `NAME@REVISION`, in evaluation mode."""
    import transformers
    from huggingface_hub.utils import are_progress_bars_disabled, enable_progress_bars

    # Its report lists unused heads, which is no news. Missing weights are checked below.
    transformers.logging.set_verbosity_error()
    shows_downloads = not are_progress_bars_disabled()
    transformers.logging.disable_progress_bar()
    if shows_downloads:  # which transformers turns off with its own bars
        enable_progress_bars()
    options = {"dtype": torch.float32, "output_loading_info": True, **options}
    model, report = load_pretrained(model_class.from_pretrained, setting, name, **options)
    missing = sorted(report["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing) and may_lack_pooler:
        model.pooler, missing = None, []
    if missing:
        raise SettingError(
            setting,
            f"'{name}' has no weights for {listed(missing, 3)}.",
            f"Name a complete {type(model).__name__} checkpoint.",
        )
    return model.eval()


def fingerprint(model: torch.nn.Module) -> str:
    """Identify weights by their values: a name can point at other weights tomorrow."""
    digests = []
    for parameter in model.parameters():
        if not torch.nn.parameter.is_lazy(parameter):
            as_bytes = parameter.detach().cpu().contiguous().view(-1).view(torch.uint8)
            digests.append(hashlib.sha256(as_bytes.numpy().data).digest())
    # Sorted and without names, so that a library may rename or reorder its layers.
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
