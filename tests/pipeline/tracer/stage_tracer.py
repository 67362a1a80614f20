"""Records which files and params a stage reads."""

import json
import os
import sys
from pathlib import Path


def start_tracing():
    """Gives the function that writes the trace."""
    from vstory.core.params import Params
    from vstory.features.store import Store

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
        trace = {"files": sorted(files), "params": sorted(keys), "torch": "torch" in sys.modules}
        Path(os.environ["STAGE_TRACES"], os.environ["DVC_STAGE"]).write_text(json.dumps(trace))

    sys.addaudithook(note_file)
    Params.read, Store.__init__ = note_key, note_store
    return report
