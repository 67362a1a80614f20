"""From a run's plan to its bundle and curves, going on from a checkpoint if there is one."""

import logging
import os
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import set_seed

from vstory.core import paths
from vstory.core.devices import Hardware
from vstory.core.errors import InputError, SettingError, counted
from vstory.core.files import hash_text, locked, remove
from vstory.core.fingerprints import code_fingerprint
from vstory.core.pretrained import fingerprint
from vstory.core.settings import ComputeSettings
from vstory.data.records import Corpus
from vstory.features.store import Store
from vstory.metrics.ngram import meteor
from vstory.models.bundle import save_bundle
from vstory.models.data import Features, examples, image_keys
from vstory.models.generation import loss_measures, write_stories
from vstory.models.losses import Phase
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import Storyteller, storyteller_class
from vstory.pipeline.plans import Plan
from vstory.text.names import PERSON
from vstory.text.style import TextStyle
from vstory.text.words import normalise
from vstory.training import loop
from vstory.training.history import Checkpoints, Metrics, make_trackers, write_curves

log = logging.getLogger(__name__)


def train_run(
    run: str, seed: int, hardware: Hardware, compute: ComputeSettings, noted: dict[str, Any]
) -> None:
    """Train one run with one seed. Of several processes, only the first logs and writes files."""
    is_main = os.environ.get("RANK", "0") == "0"
    if not is_main:
        logging.getLogger("vstory").setLevel(logging.ERROR)
    plan, corpus = Plan.read(paths.plan(run)), Corpus.read(paths.CORPUS)
    recipe, schedule = plan.recipe, plan.recipe.schedule(run)
    tracks = Store(paths.store("cast")) if plan.tracks else None
    features = Features(plan.open_stores(), tracks=tracks)
    storyteller = storyteller_class(recipe.run.storyteller)
    style = _text_style(run, corpus, needs_placeholders=bool(recipe.run.slots))
    training = storyteller.targets(features, examples(corpus, "train", style))
    validation = storyteller.targets(features, examples(corpus, "val", style))
    set_seed(seed)
    model = storyteller.create(recipe, features, training)

    scratch, code = paths.checkpoints(run, seed), code_fingerprint(loop.__name__)
    inputs = hash_text(f"{plan.model_dump_json()} {fingerprint(model)} {hardware.precision} {code}")
    checkpoints = Checkpoints(scratch, inputs[:16], compute.checkpoint_seconds)
    measure = validation_measures(model, features, corpus, style, hardware.device)
    trackers = make_trackers(compute.trackers, f"{run}-{seed}-{inputs[:6]}", recipe)
    with locked(scratch if is_main else None):
        if is_main:
            clear_finished_checkpoints(but=scratch)
        trainer = loop.Trainer(
            model, features, schedule, hardware, seed, compute, checkpoints, measure, trackers
        )
        history = trainer.fit(training, validation)
        if is_main:
            write_curves(paths.curves(run, seed), history.points)
            write_curves(paths.steps(run, seed), history.training_points())
            target = paths.bundle(run, seed)
            save_bundle(target, model, features, seed, history.best_step, noted, style)
        trainer.accelerator.end_training()


def _text_style(run: str, corpus: Corpus, needs_placeholders: bool) -> TextStyle:
    stories = [story.passages for story in corpus.stories_in("train")]
    style = TextStyle.of(stories, needs_placeholders)
    if style.names:
        log.info("%s learns placeholders in the place of names, and gives names back.", run)
    elif needs_placeholders and not any(PERSON.search(" ".join(story)) for story in stories):
        log.warning(
            "warning: %s is given who is shown, but no training story names anyone. It can't "
            "learn to use that, so expect the scores of its baseline.",
            run,
        )
    return style


def clear_finished_checkpoints(but: Path) -> None:
    """Delete the checkpoints that are older than their training's bundle.

    A training keeps its own, since DVC may still fail to take its bundle into the cache.
    """
    for folder in but.parent.iterdir():
        bundle = paths.MODELS / folder.name
        if folder != but and bundle.is_dir() and bundle.stat().st_mtime >= folder.stat().st_mtime:
            remove(folder)


def validation_measures(
    model: Storyteller, features: Features, corpus: Corpus, style: TextStyle, device: torch.device
) -> loop.Measure:
    """Measure the added loss's own metrics, and METEOR where that picks the checkpoint."""

    def measure(phase: Phase) -> Metrics:
        metrics = loss_measures(model, features, corpus, "val", device)
        if model.recipe.schedule().keep_best == "meteor" and phase == model.phases()[-1]:
            # Always greedy, since a change to `decode` must not retrain.
            sequences = image_keys(corpus, "val")
            stories = write_stories(model, features, sequences, DecodeSettings(), device, style)
            metrics["meteor"] = _meteor({key: s.passages for key, s in stories.items()}, corpus)
        return metrics

    return measure


def _meteor(stories: dict[str, list[str]], corpus: Corpus) -> float:
    """Score validation stories under the protocol `vist`, with each sequence's references."""
    references = defaultdict(list)
    for story in corpus.stories_in("val"):
        references[story.sequence].append(normalise(" ".join(story.passages)))
    pairs = [(normalise(" ".join(stories[key])), texts) for key, texts in references.items()]
    try:
        statistics = meteor.statistics(meteor.HTER, pairs, small=True)
    except InputError as error:
        log.warning("warning: %s Trying once more.", error.problem)
        statistics = meteor.statistics(meteor.HTER, pairs, small=True)
    return 100 * float(meteor.value(meteor.HTER, statistics.sum(0)))


def relaunch(module: str, processes: int, hardware: Hardware) -> None:
    """Run this command again under torchrun, if it is to have several processes."""
    if "LOCAL_RANK" in os.environ:  # a launcher has started this process
        launcher = int(os.environ.get("VSTORY_LAUNCHER", os.getppid()))
        threading.Thread(target=_exit_with, args=[launcher], daemon=True).start()
    elif processes > 1:
        if hardware.device.type == "cuda" and processes > (gpus := torch.cuda.device_count()):
            fault = f"is {processes}, but torch finds {counted(gpus, 'GPU')}."
            cure = "Lower it, or check CUDA_VISIBLE_DEVICES."
            raise SettingError("compute.processes", fault, cure)
        os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // processes))
        os.environ["VSTORY_LAUNCHER"] = str(os.getpid())
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        options = ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
        os.execv(sys.executable, [*torchrun, *options, "-m", module, *sys.argv[1:]])


def _exit_with(launcher: int) -> None:
    """Exit when the launcher is gone. After its `kill -9`, workers would keep the GPUs."""
    while os.getppid() == launcher:
        time.sleep(0.2)
    os._exit(1)
