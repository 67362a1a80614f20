"""DVC runs every training before any `generate`, so their checkpoints must not pile up."""

import os

from vstory.core import paths
from vstory.pipeline.training import clear_finished_checkpoints


def test_only_checkpoints_that_a_bundle_has_outdated_are_cleared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundles = {"finished": 20, "killed": None, "retraining": 5, "own": 20}
    for run, written in bundles.items():
        paths.checkpoints(run, 0).mkdir(parents=True)
        os.utime(paths.checkpoints(run, 0), (10, 10))
        if written:
            paths.bundle(run, 0).mkdir(parents=True)
            os.utime(paths.bundle(run, 0), (written, written))
    clear_finished_checkpoints(but=paths.checkpoints("own", 0))
    assert [run for run in bundles if not paths.checkpoints(run, 0).exists()] == ["finished"]
