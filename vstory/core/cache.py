"""The user's cache folder, for what can always be worked out again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("VSTORY_CACHE") or user_cache_path("vstory"))
