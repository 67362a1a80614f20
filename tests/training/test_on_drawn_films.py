"""The experiment benchmarks/sample-vcl.yaml, with fewer films and a smaller model."""

import shutil
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest
from accelerate.utils import set_seed
from ruamel.yaml import YAML
from scipy.stats import ttest_1samp

from tests.conftest import ROOT
from vstory.core import paths
from vstory.core.params import Params, merged
from vstory.data.appearances import write_appearances
from vstory.data.prepare import prepare_corpus
from vstory.data.records import SPLITS
from vstory.data.sample import write_sample
from vstory.data.settings import SAMPLE_DIR, CorpusSettings, SampleSettings
from vstory.features.cache import FeatureCache
from vstory.models.data import Features, examples, image_keys
from vstory.models.generation import similarities
from vstory.models.gpt.coherence import ranking_accuracy
from vstory.models.gpt.model import GptStoryteller
from vstory.pipeline.training import validation_measures
from vstory.pipeline.validation import read_recipe
from vstory.text.style import TextStyle
from vstory.training.loop import Trainer

pytestmark = pytest.mark.slow

SMALLER = {
    "runtime": {"device": "cpu", "precision": "fp32"},
    "sample": {"train_films": 32, "val_films": 24, "test_films": 1, "sequences_per_film": 4}
    | {"stories_per_sequence": 1},
    "encoder": {"model": "vstory.vision.thumbnail:Thumbnail", "size": None},  # of whole images
    "gpt": {"layers": 1, "train": {"epochs": 5, "validate_every": 5, "warmup_steps": 0.2}},
    "vcl": {"pretrain_share": 0.95, "pretrain_extra": False},
}


def project(folder, monkeypatch, changes):
    monkeypatch.chdir(folder)
    shutil.copy(ROOT / "benchmarks/sample-vcl.yaml", paths.PARAMS)
    params = Params(merged(merged(YAML(typ="safe").load(paths.PARAMS), SMALLER), changes))
    write_sample(Path(SAMPLE_DIR), params.read("sample", SampleSettings))
    (corpus := prepare_corpus(CorpusSettings(dir=SAMPLE_DIR))).write(paths.CORPUS)
    cache = FeatureCache(params)
    for store in ("given", "detect"):
        cache.fill(store)
    return corpus, cache


def test_the_coherence_loss_learns_to_rank_the_shuffles_of_unseen_films(tmp_path, monkeypatch, cpu):
    corpus, cache = project(tmp_path, monkeypatch, {})
    recipe = read_recipe(cache.params, "vcl")
    for store in recipe.run.stores:
        cache.fill(store)
    features = Features({store: cache.store(store) for store in recipe.run.stores})
    training, keys = examples(corpus, "train"), image_keys(corpus, "val")
    gains = []
    for seed in range(3):  # one seed's gain is too noisy
        set_seed(seed)
        model = GptStoryteller.create(recipe, features, training)
        measure = validation_measures(model, features, corpus, TextStyle(), cpu.device)
        untrained = measure(model.phases()[0])["ranking"]
        trainer = Trainer(model, features, recipe.schedule(), cpu, seed, measure=measure)
        logged = trainer.fit(training, examples(corpus, "val")[:4]).points[-1].val
        gains.append(logged["ranking"] - untrained)
    assert fmean(gains) > 0.05

    by_film = defaultdict(list)
    for sequence in corpus.sequences_in("val"):
        shown = similarities(model, features.pictures([keys[sequence.id]]))
        by_film[sequence.source].append(ranking_accuracy(shown))
    films = list(map(fmean, by_film.values()))
    assert ttest_1samp(films, 0.5, alternative="greater").pvalue < 0.01
    assert logged["ranking"] == pytest.approx(fmean(films))
    assert logged["ranking_perfect"] > 0.7


def test_cast_oracle_is_cast_with_labels_for_tracks_where_there_are_any(tmp_path, monkeypatch):
    sizes = {"train_films": 1, "val_films": 1, "sequences_per_film": 2}
    corpus, cache = project(tmp_path, monkeypatch, {"sample": sizes})
    unlabelled, *labelled = corpus.sequences
    cache.sequences = [unlabelled.model_copy(update={"appearances": None}), *labelled]

    def slots(store, tracks):
        write_appearances(paths.TRACKS, "tracker", tracks)
        vars(cache).pop("tracked", None)
        cache.fill(store)
        keys = [keys for split in SPLITS for keys in image_keys(corpus, split).values()]
        rows = Features({store: cache.store(store)}).pictures(keys).features[store]
        return rows.counts, rows.detections, rows.values.tolist()

    right = {sequence.id: sequence.appearances.people for sequence in corpus.sequences}
    poor = right | {sequence.id: ((),) * 5 for sequence in labelled}
    assert slots("cast_oracle", poor) == slots("cast", right) != slots("cast", poor)
