"""From a run's storyteller to its test stories, the references' cross-entropy and insights."""

from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from vstory.core import paths
from vstory.core.devices import choose_hardware
from vstory.core.files import remove, write_json, write_json_lines
from vstory.core.params import Params
from vstory.core.settings import RuntimeSettings
from vstory.data.appearances import labels_first, read_tracks
from vstory.data.records import Corpus
from vstory.models.bundle import load_bundle
from vstory.models.data import Features, Keys, examples, image_keys
from vstory.models.generation import features_for_writing, similarities, write_stories
from vstory.models.likelihood import measure_xent
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import Storyteller, TokenStoryteller, storyteller_class
from vstory.pipeline.plans import Plan
from vstory.report.panels import Insight, write_insight
from vstory.text.names import renumber
from vstory.text.style import TextStyle

_SEQUENCES_TO_TRY = 50


def generate_run(run: str, seed: int, params: Params) -> None:
    """Write the stories of a trained run's bundle, or of an untrained storyteller."""
    remove(paths.checkpoints(run, seed))  # only now has DVC taken the bundle into its cache
    plan, corpus = Plan.read(paths.plan(run)), Corpus.read(paths.CORPUS)
    decode, features = params.read("decode", DecodeSettings), _features(plan, corpus, params)
    kind = storyteller_class(plan.recipe.run.storyteller)
    if kind.is_trained:
        bundle = load_bundle(paths.bundle(run, seed), features)
        model, style = bundle.model, bundle.manifest.style
    else:
        torch.manual_seed(0)
        style = TextStyle.of([story.passages for story in corpus.stories_in("train")], False)
        model = kind.create(plan.recipe, features, examples(corpus, "train", style))
    runtime = params.read("runtime", RuntimeSettings).model_copy(update={"precision": "fp32"})
    device, sequences = choose_hardware(runtime).device, image_keys(corpus, "test")
    # A storyteller that asks a server keeps its answers, so that a second try goes on from them.
    with getattr(model, "keeping_answers", nullcontext)(paths.SCRATCH / f"answers/{run}"):
        stories = write_stories(model, features, sequences, decode, device, style)
    xent = measure_xent(model, features, corpus, examples(corpus, "test", style), device)
    write_json(paths.xent(run, seed), {"version": 1, "xent": xent})
    write_insight(paths.insight(run, seed), look_inside(model, features, sequences, decode, device))
    lines = (
        {"id": key, "passages": story.passages} | ({"names": story.names} if story.names else {})
        for key, story in stories.items()
    )
    write_json_lines(paths.stories(run, seed), lines)


def _features(plan: Plan, corpus: Corpus, params: Params) -> Features:
    """The run's stores and, if the run is to know it, who is shown in each test image."""
    run, tested = plan.recipe.run, corpus.sequences_in("test")
    tracked = tested if run.slots == "oracle" else None
    if run.reads_tracks(params.read("decode", DecodeSettings)):
        tracked = list(read_tracks(paths.TRACKS, tested).values())
        if run.slots == "cast_oracle":
            tracked = labels_first(corpus.sequences, tracked)
    root = Path(params.read("corpus.dir", str))
    return features_for_writing(plan.open_stores(), root, corpus.images, tracked)


@torch.no_grad()
def look_inside(
    model: Storyteller,
    features: Features,
    sequences: dict[str, Keys],
    settings: DecodeSettings,
    device: torch.device,
) -> Insight | None:
    """Give the similarities of persons, or the attention, for the first sequence that has any."""
    if not isinstance(model, TokenStoryteller):
        return None
    model = model.to(device).eval()
    for name, images in islice(sequences.items(), _SEQUENCES_TO_TRY):
        pictures = features.pictures([images]).to(device)
        if (heatmap := similarities(model, pictures)) is not None:
            return Insight(name, list(map(_rounded, heatmap)), _persons(features, images))
        if story := model.attention(pictures, settings):
            texts = renumber([" ".join(word for word, _ in passage) for passage in story])
            attention = [
                list(zip(text.split(), (_rounded(cells) for _, cells in passage), strict=True))
                for text, passage in zip(texts, story, strict=True)
            ]
            return Insight(name, attention=attention)
    return None


def _persons(features: Features, images: Keys) -> list[tuple[int, list[float]]]:
    """Each person's image and box."""
    boxes = features.stores["obj"]
    return [
        (index, box.tolist())
        for index, key in enumerate(images)
        for box, label in zip(boxes.read(key, "box"), boxes.read(key, "label"), strict=True)
        if label in boxes.character_labels
    ]


def _rounded(values: Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]
