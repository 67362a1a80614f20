"""Do `tell`'s stories follow their pictures? python -m benchmarks.vlm PART [SYSTEM...]

PART is `dev`, on which the way to ask was chosen, or `test`. It reads the tracks that
`python -m benchmarks.tracker` leaves. Stories are kept in data/benchmarks/vlm, and a file that
lies there already, such as another release's, is scored like the rest.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

import vstory
from benchmarks.tracker import TRACKS
from benchmarks.workload import DATA
from vstory.core.errors import command_line
from vstory.core.files import hash_file, hash_text, write_json
from vstory.core.images import decode
from vstory.core.reading import read_json
from vstory.data.appearances import SOURCE, Cast, read_appearances, with_tracks, write_appearances
from vstory.data.formats import read_listing
from vstory.data.records import Sequence
from vstory.metrics import score
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import prompts
from vstory.models.vlm.model import VlmStoryteller
from vstory.models.vlm.prompts import scaled
from vstory.models.vlm.settings import SMALL_MODEL, VlmSettings
from vstory.models.vlm.weights import load_onto, load_processor
from vstory.text.style import anonymise
from vstory.text.words import sentence_texts

FOLDER = Path("data/benchmarks/vlm")
SIZES = {"dev": {"vist": 4, "vwp": 2}, "test": {"vist": 13, "vwp": 10}}
_DEV_SOURCES = 4  # albums or films
_UNDESCRIBED = prompts.TEMPLATE.replace("It shows: {description}\n", "")
VARIANTS: dict[str, dict[str, Any]] = {
    "tell": {},
    "one_sample": {"samples": 1},
    "no_contrast": {"samples": 1, "contrast": 0.0},
    "described": {"lead": False},
    "undescribed": {"lead": False, "template": _UNDESCRIBED},
}
_ONE_PROMPT = "Write a short story about these {} pictures, in order, with a sentence for each."


@dataclass(frozen=True)
class Item:
    sequence: Sequence
    files: list[Path]
    human: tuple[str, ...]
    cast: Cast


def items(name: str, part: str) -> list[Item]:
    """Whole sequences, in the order of their ids' hashes. VWP's are those with portraits."""
    _, listing = read_listing(DATA / name)
    whole = [s for s in listing.sequences if all(listing.files[i].found for i in s.images)]
    dev = sorted({s.source for s in whole}, key=hash_text)[:_DEV_SOURCES]
    sequences = [s for s in whole if (s.source in dev) == (part == "dev")]
    sequences = [s for s in sequences if name != "vwp" or any(c.portrait for c in s.characters)]
    firsts = {s.sequence: listing.named.get(s.id, s.passages) for s in listing.stories[::-1]}
    tracks = TRACKS if name == "vwp" else FOLDER / f"tracks-{name}.json"
    people, chosen = dict(read_appearances(tracks).sequences) if tracks.exists() else {}, []
    for sequence in sorted(sequences, key=lambda s: hash_text(s.id))[: SIZES[part][name]]:
        files = [DATA / name / listing.files[image].path for image in sequence.images]
        if name != "vwp" and sequence.id not in people:
            people[sequence.id] = vstory.cast(files, faces=False).people
            write_appearances(tracks, SOURCE, people)
        cast = Cast.of(with_tracks(sequence, people[sequence.id]))
        chosen.append(Item(sequence, files, firsts[sequence.id], cast))
    return chosen


def by_vlm(**settings: Any) -> Callable[[Item], list[str]]:
    model = VlmStoryteller.for_readers(VlmSettings(**settings))

    def write(item: Item) -> list[str]:
        files = {hash_file(file): file for file in item.files}
        keys = tuple(map(hash_file, item.files))
        features = Features({}, {keys: item.cast}, lambda key: decode(files[key].read_bytes()))
        return model.compose(features.pictures([keys]), DecodeSettings(max_tokens=200))[0]

    return write


def by_one_prompt() -> Callable[[Item], list[str]]:
    """The baseline: all pictures at once. Its sentences are spread over them, in order."""
    processor = load_processor(SMALL_MODEL)
    model = load_onto(torch.device("cpu"), SMALL_MODEL)

    def write(item: Item) -> list[str]:
        images = [scaled(decode(file.read_bytes()), 512) for file in item.files]
        request = {"type": "text", "text": _ONE_PROMPT.format(len(images))}
        chat = [{"role": "user", "content": [*[{"type": "image"}] * len(images), request]}]
        text = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        inputs = processor(text=[text], images=[images], return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=25 * len(images), no_repeat_ngram_size=4)
        answer = processor.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        parts = sentence_texts(" ".join(answer.split())) or [""]
        starts = np.arange(len(images) + 1) * len(parts) // len(images)
        return [" ".join(parts[a : max(b, a + 1)]) for a, b in pairwise(starts)]

    return write


def stories(system: str, part: str, chosen: list[Item]) -> dict[str, list[str]]:
    file = FOLDER / part / f"{system}.json"
    written = read_json(file) if file.exists() else {}
    if missing := [item for item in chosen if item.sequence.id not in written]:
        write = (by_one_prompt if system == "one_prompt" else partial(by_vlm, **VARIANTS[system]))()
        for item in missing:
            written[item.sequence.id] = write(item)
            write_json(file, written)
    return {item.sequence.id: written[item.sequence.id] for item in chosen}


def measure(name: str, part: str, systems: list[str]) -> dict[str, Any]:
    chosen = items(name, part)
    written = {system: stories(system, part, chosen) for system in systems}
    written["human"] = {item.sequence.id: list(item.human) for item in chosen}
    settings = {metric: {"precision": "bf16"} for metric in ("alignment", "grounding")}
    metrics = "alignment,grounding,length"
    results = [score(written, DATA / name, metrics=metrics, subset=True, settings=settings)]
    if name == "vwp":
        names = {item.sequence.id: [c.name for c in item.sequence.characters] for item in chosen}
        numbered = {
            system: {key: anonymise(story, names[key])[0] for key, story in told.items()}
            for system, told in written.items()
        }
        results.append(score(numbered, DATA / name, metrics="cm", subset=True, normalise=True))
    figures: dict[str, Any] = {system: {} for system in written}
    for summary in (scores.summary() for scores in results):
        for system, row in figures.items():
            tests = summary.compare(systems[0], system) if system != systems[0] else {}
            for metric, estimate in summary.estimates[system].items():
                row[metric] = asdict(estimate) | {"p": metric in tests and tests[metric].p}
    return {"sequences": len(chosen), "systems": figures}


if __name__ == "__main__":
    with command_line():
        part, *systems = sys.argv[1:] or ["test"]
        systems = systems or (
            ["tell", "described", "one_prompt"] if part == "test" else [*VARIANTS, "one_prompt"]
        )
        print(json.dumps({name: measure(name, part, systems) for name in SIZES[part]}, indent=2))
