import json
import os
import subprocess
import sys

import pytest
import torch

from tests.models.toy import STORIES
from tests.released import unpack_release
from vstory.models.bundle import load_bundle
from vstory.models.data import Features
from vstory.models.generation import write_stories
from vstory.models.settings import DecodeSettings
from vstory.store.reader import Store

pytestmark = pytest.mark.slow

METHODS = [{}, {"beam": 2, "no_repeat_ngram": 2}, {"sample": True, "temperature": 1.5}]
IN_THE_RELEASE = """
import json, sys, torch
from pathlib import Path
from tests.models.toy import *
from vstory.core.hardware import Hardware
from vstory.models.bundle import save_bundle
from vstory.models.settings import DecodeSettings
from vstory.pipeline.generation import write_stories

Path("made").mkdir()
cpu, told = torch.device("cpu"), {}
stores = make_stores(Path("made"), Hardware(cpu, "fp32"))
sequences = {str(n): story.images for n, story in enumerate(STORIES)}
changes = {"seq2seq": {"vocabulary": "full"}, "tapm_obj": {"context": "image"}}
for run in ("seq2seq", "tapm_obj", "vcl_body", "cast", "enc_attn_dec", "hlstm", "bert_hlstm"):
    torch.manual_seed(0)
    model, features = build(run, stores, **changes.get(run, {}))
    save_bundle(Path("made", run), model, features, 0, 1)
    ways = [DecodeSettings(max_tokens=6, **way) for way in json.loads(sys.argv[1])]
    stories = [write_stories(model, features, sequences, way, cpu) for way in ways]
    told[run] = [[story.passages for story in each.values()] for each in stories]
print(json.dumps(told))
"""


def test_released_bundles_tell_the_same_stories(tmp_path):
    """Untrained, so that no choice is safely ahead, and the full vocabulary gives capitals."""
    release = unpack_release(tmp_path / "release")
    command = [sys.executable, "-c", IN_THE_RELEASE, json.dumps(METHODS)]
    environment = os.environ | {"PYTHONPATH": str(release)}
    before = json.loads(subprocess.check_output(command, cwd=release, env=environment))
    sequences = {str(n): story.images for n, story in enumerate(STORIES)}
    for run, expected in before.items():
        names = load_bundle(release / "made" / run).manifest.features
        features = Features({name: Store(release / f"made/{name}.h5") for name in names})
        bundle = load_bundle(release / "made" / run, features)
        for method, passages in zip(METHODS, expected, strict=True):
            decode, cpu = DecodeSettings(max_tokens=6, **method), torch.device("cpu")
            style = bundle.manifest.style
            stories = write_stories(bundle.model, features, sequences, decode, cpu, style)
            assert [story.passages for story in stories.values()] == passages, (run, method)
