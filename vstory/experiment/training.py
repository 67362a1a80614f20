"""From a run's plan to its bundle and curves, going on from a checkpoint if there is one."""

import logging
from pathlib import Path
from typing import Any

from accelerate.utils import set_seed

from vstory.core import paths
from vstory.core.files import hash_text, locked, remove, write_text
from vstory.core.fingerprints import code_fingerprint
from vstory.core.settings import ComputeSettings
from vstory.corpus.stored import Corpus
from vstory.experiment.measures import validation_measures
from vstory.experiment.plans import Plan
from vstory.models.bundle import save_bundle
from vstory.models.data import Features, examples
from vstory.models.storyteller import storyteller_class
from vstory.runtime.hardware import Hardware
from vstory.runtime.pretrained import fingerprint
from vstory.text.placeholders import PERSON
from vstory.text.style import TextStyle
from vstory.training import loop
from vstory.training.checkpoints import Checkpoints, History
from vstory.training.curves import training_points, write_curves
from vstory.training.processes import as_one_of_many

log = logging.getLogger(__name__)


def train_run(
    run: str, seed: int, hardware: Hardware, compute: ComputeSettings, noted: dict[str, Any]
) -> None:
    plan, corpus = Plan.read(paths.plan(run)), Corpus.read(paths.CORPUS)
    if plan.recipe.run.predictions:  # DVC wants the outputs all the same
        write_text(paths.bundle(run, seed) / "README", "This run is a file of stories.\n")
        write_curves(paths.curves(run, seed), [])
        write_curves(paths.steps(run, seed), [])
        return
    features, kind = Features(plan.open_stores()), storyteller_class(plan.recipe.run.storyteller)
    style = _text_style(
        run, corpus, bool(plan.recipe.run.slots) and plan.recipe.run.family != "vlm"
    )
    training = kind.targets(features, examples(corpus, "train", style))
    set_seed(seed)
    model = kind.create(plan.recipe, features, training)
    scratch = paths.checkpoints(run, seed)
    code = code_fingerprint(loop.__name__)
    shaping = f"{plan.model_dump_json()} {fingerprint(model)} {hardware.precision} {code}"
    checkpoints = Checkpoints(scratch, hash_text(shaping)[:16], compute.checkpoint_seconds)
    with as_one_of_many() as is_main, locked(scratch if is_main else None):
        if is_main:
            clear_finished_checkpoints(but=scratch)
        history = History()
        if model.phases():
            schedule = plan.recipe.schedule(run)
            measure = validation_measures(model, features, corpus, style, hardware.device)
            trainer = loop.Trainer(
                model, features, schedule, hardware, seed, compute, checkpoints, measure
            )
            history = trainer.fit(training, kind.targets(features, examples(corpus, "val", style)))
        if is_main:
            write_curves(paths.curves(run, seed), history.points)
            write_curves(paths.steps(run, seed), training_points(history.steps, history.points))
            target = paths.bundle(run, seed)
            save_bundle(target, model, features, seed, history.best_step, noted, style)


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
    """A training keeps its own, since DVC may still fail to take its bundle into the cache."""
    for folder in but.parent.iterdir():
        bundle = paths.MODELS / folder.name
        if folder != but and bundle.is_dir() and bundle.stat().st_mtime >= folder.stat().st_mtime:
            remove(folder)
