"""Traces the stages that DVC runs. Python loads this from PYTHONPATH."""

import atexit
import os
import sys

if "DVC_STAGE" in os.environ and any(word.startswith("stages.") for word in sys.orig_argv):
    sys.path.insert(0, "")
    from stage_tracer import start_tracing

    atexit.register(start_tracing())
