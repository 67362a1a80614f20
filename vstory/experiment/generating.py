"""From a run's bundle to its test stories, their references' cross-entropy and its insights."""

from contextlib import nullcontext
from pathlib import Path

from vstory.analysis.insights import look_inside
from vstory.core import paths
from vstory.core.files import remove, write_json, write_json_lines
from vstory.core.params import Params
from vstory.core.settings import RuntimeSettings
from vstory.corpus.stored import Corpus
from vstory.corpus.tracks import labels_first, read_tracks
from vstory.experiment.plans import Plan
from vstory.experiment.predictions import import_predictions
from vstory.experiment.untrained import Lines, written_once
from vstory.models.bundle import load_bundle
from vstory.models.data import examples, image_keys
from vstory.models.generation import features_for_writing, write_stories
from vstory.models.likelihood import measure_xent
from vstory.models.settings import DecodeSettings
from vstory.report.insights import write_insight
from vstory.runtime.hardware import choose_hardware


def generate_run(run: str, seed: int, params: Params) -> None:
    remove(paths.checkpoints(run, seed))  # only now has DVC taken the bundle into its cache
    runtime = params.read("runtime", RuntimeSettings).model_copy(update={"precision": "fp32"})
    plan, corpus = Plan.read(paths.plan(run)), Corpus.read(paths.CORPUS)
    if file := plan.recipe.run.predictions:
        import_predictions(Path(file).expanduser(), paths.stories(run, seed), corpus)
        write_json(paths.xent(run, seed), {"version": 1, "xent": {}})
        write_insight(paths.insight(run, seed), None)
        return
    decode = params.read("decode", DecodeSettings)
    tracked = corpus.sequences_in("test") if plan.recipe.run.slots == "oracle" else None
    if reads_tracks := plan.recipe.run.reads_tracks(decode):
        tracked = list(read_tracks(paths.TRACKS, corpus.sequences_in("test")).values())
        if plan.recipe.run.slots == "cast_oracle":
            tracked = labels_first(corpus.sequences, tracked)
    root = Path(params.read("corpus.dir", str))
    features = features_for_writing(plan.open_stores(), root, corpus.images, tracked)
    bundle, sequences = load_bundle(paths.bundle(run, seed), features), image_keys(corpus, "test")
    model, style, device = bundle.model, bundle.manifest.style, choose_hardware(runtime).device

    def write() -> Lines:
        answers = paths.SCRATCH / f"answers/{run}"
        with getattr(model, "keeping_answers", nullcontext)(answers):  # a server's, for `vlm`
            stories = write_stories(model, features, sequences, decode, device, style)
        return [
            {"id": key, "passages": story.passages}
            | ({"names": story.names} if story.names else {})
            for key, story in stories.items()
        ]

    lines = write() if model.phases() else written_once(run, seed, decode, reads_tracks, write)
    targets = model.targets(features, examples(corpus, "test", style))
    xent = measure_xent(model, features, corpus, targets, device)
    write_json(paths.xent(run, seed), {"version": 1, "xent": xent})
    write_insight(paths.insight(run, seed), look_inside(model, features, sequences, decode, device))
    write_json_lines(paths.stories(run, seed), lines)
