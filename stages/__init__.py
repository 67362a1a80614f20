"""One short script per DVC stage. Run them from the project's root: python -m stages.NAME."""

import os
import sys
from importlib.util import find_spec

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if lacking := [n for n in ("vstory", "pydantic", "h5py", "transformers") if not find_spec(n)]:
    sys.exit(
        f"error: {sys.executable} has no {lacking[0]}.\n"
        "Activate the environment that has vstory (such as `source .venv/bin/activate`), or "
        "install vstory with its extra `pipeline`."
    )
