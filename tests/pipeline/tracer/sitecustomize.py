"""Records which files and params each stage reads. Python loads it from PYTHONPATH."""

import atexit
import json
import os
import sys
from pathlib import Path

if "DVC_STAGE" in os.environ and any(word.startswith("stages.") for word in sys.orig_argv):
    sys.path.insert(0, "")
    from vstory.core.params import Params
    from vstory.store.reader import Store

    files, keys = set(), set()
    read_key, open_store = Params.read, Store.__init__

    def note_file(event, arguments):
        if event == "open" and isinstance(arguments[0], str | Path) and not arguments[2] & 3:
            files.add(str(arguments[0]))

    def note_key(self, key, kind):
        if not sys._getframe(1).f_globals["__name__"].endswith(".table"):  # it picks no value
            keys.add(key)
        return read_key(self, key, kind)

    def note_store(self, path):  # HDF5 opens its files where Python's hook can't see
        files.add(str(path))
        open_store(self, path)

    def report():
        trace = {"files": sorted(files), "params": sorted(keys)}
        Path(os.environ["STAGE_TRACES"], os.environ["DVC_STAGE"]).write_text(json.dumps(trace))

    sys.addaudithook(note_file)
    Params.read, Store.__init__ = note_key, note_store
    atexit.register(report)
