"""Loading pretrained weights so that a missing one is an error, never a random layer."""

import hashlib
from typing import Any

import torch

from vstory.core.errors import SettingError, listed
from vstory.runtime.hub import loading


def load_transformer(
    model_class: Any, setting: str, name: str, may_lack_pooler: bool = False, **options: Any
) -> Any:
    import transformers
    from huggingface_hub.utils import are_progress_bars_disabled, enable_progress_bars

    # Its report lists unused heads, which is no news. Missing weights are checked below.
    transformers.logging.set_verbosity_error()
    shows_downloads = not are_progress_bars_disabled()
    transformers.logging.disable_progress_bar()
    if shows_downloads:  # which transformers turns off with its own bars
        enable_progress_bars()
    with loading(setting, name):
        model, report = model_class.from_pretrained(
            name, output_loading_info=True, **{"dtype": torch.float32, **options}
        )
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
    sized = (each for each in model.parameters() if not torch.nn.parameter.is_lazy(each))
    as_bytes = (each.detach().cpu().contiguous().view(-1).view(torch.uint8) for each in sized)
    digests = [hashlib.sha256(each.numpy().data).digest() for each in as_bytes]
    # Sorted and without names, so that a library may rename or reorder its layers.
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
