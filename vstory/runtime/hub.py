"""Finding pretrained models, on huggingface.co or in a folder."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError, SettingError


@contextmanager
def loading(setting: str, name: str) -> Iterator[None]:
    """Turn whatever a hub client or a weights reader raises into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        reason = re.split(r"(?<=\.)\s", " ".join(str(error).split()))[0]
        raise SettingError(
            setting,
            f"'{name}' needs a package that is not installed. {reason}",
            "Install that package with pip, or choose another model.",
        ) from error
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise SettingError(
            setting,
            f"can't load '{name}'. {reason}",
            "Check the name and your connection to huggingface.co, or give a folder that "
            "holds the model's config.json and model.safetensors.",
        ) from error


def fetch_config(setting: str, name: str, file: str = "config.json") -> dict[str, Any]:
    """A model's configuration: a way to find out, without torch, whether it can be had."""
    with loading(setting, name):
        if Path(name).is_dir() or Path(name).is_absolute():
            return json.loads((Path(name) / file).read_bytes())
        if name.startswith("timm/"):  # timm knows its own models, and fetches only their weights
            _fetch(name, "model.safetensors")
            return {}
        return json.loads(_fetch(name, file).read_bytes())


def _fetch(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))
