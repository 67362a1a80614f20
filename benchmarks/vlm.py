"""Does the tracker's cast help a vision-language model? python -m benchmarks.vlm

It reads the held-out tracks that `python -m benchmarks.tracker` leaves.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.tracker import TRACKS, VWP
from vstory.core.errors import command_line
from vstory.core.files import write_json_lines
from vstory.core.settings import RuntimeSettings
from vstory.corpus.formats import read_listing
from vstory.corpus.inspection import inspect
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.tracks import read_tracks
from vstory.metrics import score
from vstory.models.generation import features_for_writing
from vstory.models.settings import DecodeSettings
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.settings import VlmSettings
from vstory.runtime.hardware import choose_hardware
from vstory.text.reading_form import anonymise

MODEL = VlmSettings(model="HuggingFaceTB/SmolVLM-256M-Instruct")
DECODE = DecodeSettings(max_tokens=40)


def write(name: str, told: bool) -> dict[str, list[str]]:
    """For every whole sequence that has portraits, with names turned into placeholders."""
    corpus = inspect(VWP, read_listing(VWP)[1], CorpusSettings()).usable
    chosen = [s for s in corpus.sequences if any(c.portrait for c in s.characters)]
    tracked = list(read_tracks(TRACKS, chosen).values())
    hashes = {image.id: image.hash for image in corpus.images}
    features = features_for_writing({}, VWP, corpus.images, tracked)
    pictures = features.pictures([tuple(hashes[image] for image in s.images) for s in tracked])
    device = choose_hardware(RuntimeSettings(precision="fp32")).device
    passages = iter(VlmStoryteller.for_readers(MODEL, told).to(device).write(pictures, DECODE))
    stories = {s.id: [next(passages) for _ in s.images] for s in tracked}
    write_json_lines(
        TRACKS.with_name(f"{name}.jsonl"), ({"id": k, "passages": v} for k, v in stories.items())
    )
    return {
        s.id: anonymise(stories[s.id], [c.name for c in s.characters], numbered=True)[0]
        for s in tracked
    }


def measure(vwp: Path) -> dict[str, Any]:
    systems = {"vlm": write("vlm", told=True), "vlm_untold": write("vlm_untold", told=False)}
    metrics = "cm,meteor,cider,non_redundancy,length"
    scores = score(systems, vwp, metrics=metrics, normalise=True, subset=True)
    tests = scores.summary().compare("vlm", "vlm_untold")
    return {
        "signature": scores.signature,
        "systems": scores.systems,
        "differences": {metric: asdict(difference) for metric, difference in tests.items()},
    }


if __name__ == "__main__":
    with command_line():
        print(json.dumps(measure(VWP), indent=2))
