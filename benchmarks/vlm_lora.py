"""Does LoRA learn the books? python -m benchmarks.vlm_lora [XENT_FILE]

XENT_FILE is another run's on the books, such as data/xent/seq2seq-0.json of the preset `folder`.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.utils import set_seed
from scipy.stats import wilcoxon

from benchmarks.workload import DATA
from vstory.core.errors import command_line
from vstory.core.files import hash_text
from vstory.core.reading import read_json
from vstory.core.settings import RuntimeSettings
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.settings import CorpusSettings
from vstory.corpus.stored import Corpus
from vstory.experiment.validation import built_in_runs
from vstory.features.encoding import store_images
from vstory.features.vision_tower import VisionTower
from vstory.models.bundle import save_bundle
from vstory.models.data import Features, examples
from vstory.models.likelihood import measure_xent
from vstory.models.settings import VLM_STORE, Recipe, Run
from vstory.models.vlm.lora import VlmLora
from vstory.models.vlm.settings import LoraSettings, VlmSettings
from vstory.runtime.extraction import Extractor
from vstory.runtime.hardware import choose_hardware
from vstory.store.reader import Store
from vstory.training.loop import Trainer

FOLDER = Path("data/benchmarks/vlm_lora")
VLM = VlmSettings(batch_size=1)
BOOKS = {"train": 12, "val": 2, "test": 10}  # the vision tower takes two core-seconds a page
SCHEDULE = {"epochs": 2, "batch_size": 1, "learning_rate": 0.001, "warmup_steps": 3}  # for so few


def books() -> Corpus:
    """Each split's first books, in the order of their ids' hashes."""
    settings = CorpusSettings(format="folder", dir=str(DATA / "books"), split="official")
    corpus = prepare_corpus(settings)
    sequences = []
    for split, most in BOOKS.items():
        own = (sequence for sequence in corpus.sequences if sequence.split == split)
        sequences += sorted(own, key=lambda sequence: hash_text(sequence.id))[:most]
    ids, images = {s.id for s in sequences}, {image for s in sequences for image in s.images}
    return replace(
        corpus,
        images=[image for image in corpus.images if image.id in images],
        sequences=sequences,
        stories=[story for story in corpus.stories if story.sequence in ids],
    )


def measure(other: Path | None) -> dict[str, Any]:
    corpus, hardware = books(), choose_hardware(RuntimeSettings())
    tower, file = VisionTower(VLM.model, VLM.longest_edge, hardware), FOLDER / f"{VLM_STORE}.h5"
    store_images(file, DATA / "books", corpus.images, tower, VLM, Extractor(FOLDER / "scratch"))
    features = Features({VLM_STORE: Store(file)})
    # Without the cast, whose placeholders would change the text that is predicted.
    run = Run(**built_in_runs()["vlm_lora"] | {"stores": [VLM_STORE]})
    lora = LoraSettings(train=LoraSettings().train.model_copy(update=SCHEDULE))
    recipe = Recipe(run=run, family=lora.model_dump(), objective={})
    training, test = examples(corpus, "train"), examples(corpus, "test")
    set_seed(0)
    model = VlmLora.create(recipe, features, training)
    untuned = measure_xent(model, features, corpus, test, hardware.device)
    trainer = Trainer(model, features, recipe.schedule(), hardware, 0)
    history = trainer.fit(training, examples(corpus, "val"))
    save_bundle(FOLDER / "bundle", model, features, 0, history.best_step)
    tuned = measure_xent(model, features, corpus, test, hardware.device)
    rows = {"vlm_lora": tuned["right"], "wrong images": tuned["wrong"]}
    rows |= {"untuned": untuned["right"], "untuned, wrong images": untuned["wrong"]}
    rows |= {other.stem: read_json(other)["xent"]["right"]} if other else {}
    words = sum(len(passage.split()) for story in test for passage in story.passages)
    ids = list(tuned["right"])
    figures: dict[str, Any] = {
        "pages": sum(len(story.images) for story in training),
        "words": words,
    }
    for name, row in rows.items():
        nats, tokens = np.array([row[key] for key in ids]).T
        gaps = nats - [tuned["right"][key][0] for key in ids]
        figures[name] = {
            "per_token": nats.sum() / tokens.sum(),
            "per_word": nats.sum() / words,
            "books_where_vlm_lora_is_lower": int((gaps > 0).sum()),
            "p": float(wilcoxon(gaps).pvalue) if gaps.any() else None,
        }
    return figures


if __name__ == "__main__":
    with command_line():
        other = Path(sys.argv[1]) if len(sys.argv) > 1 else None
        print(json.dumps(measure(other), indent=2))
