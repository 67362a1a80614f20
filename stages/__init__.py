"""One short script per DVC stage. Run them from the project's root: python -m stages.NAME."""

import atexit
import gc
import os
import signal
import sys
from importlib.util import find_spec

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Ctrl-C during a stage's slow imports has nothing to clean up, and needs no traceback.
if sys.argv[0] == "-m" and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

if sys.argv[0] == "-m":
    # torch and transformers make a million objects, which each full collection would visit.
    gc.set_threshold(10_000, 10, 100)
    atexit.register(gc.freeze)

if lacking := [n for n in ("vstory", "pydantic", "h5py", "transformers") if not find_spec(n)]:
    sys.exit(
        f"error: {sys.executable} has no {lacking[0]}.\n"
        "Activate the environment that has vstory (such as `source .venv/bin/activate`), or "
        "install vstory with its extra `pipeline`."
    )
