"""The preset `sample-vcl`, with fewer films and a smaller model."""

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
from vstory.corpus.appearances import write_appearances
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.records import SPLITS
from vstory.corpus.sample.writer import write_sample
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings, SampleSettings
from vstory.experiment.measures import validation_measures
from vstory.experiment.presets import use_preset
from vstory.experiment.validation import read_recipe
from vstory.features.cache import FeatureCache
from vstory.models.data import Features, examples, image_keys
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.ranking import ranking_accuracy
from vstory.text.style import TextStyle
from vstory.training.loop import Trainer

pytestmark = pytest.mark.slow

SMALLER = {
    "runtime": {"device": "cpu", "precision": "fp32"},
    "sample": {"train_films": 32, "val_films": 24, "test_films": 1, "sequences_per_film": 4}
    | {"stories_per_sequence": 1},
    "encoder": {"model": "vstory.vision.thumbnail:Thumbnail", "size": None},  # of whole images
    "gpt": {"layers": 1, "train": {"epochs": 3, "validate_every": 3}},
    "vcl": {"pretrain_share": 0.95, "pretrain_extra": False},
}


def project(folder, monkeypatch, changes):
    monkeypatch.chdir(folder)
    use_preset(Path(shutil.copy(ROOT / "params.yaml", folder)), "sample-vcl", None)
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
    set_seed(0)
    model = GptStoryteller.create(recipe, features, training)
    measure = validation_measures(model, features, corpus, TextStyle(), cpu.device)
    untrained = measure(model.phases()[0])["ranking"]
    trainer = Trainer(model, features, recipe.schedule(), cpu, 0, measure=measure)
    logged = trainer.fit(training, examples(corpus, "val")[:4]).points[-1].val

    by_film = defaultdict(list)
    for sequence in corpus.sequences_in("val"):
        shown = model.similarities(features.pictures([keys[sequence.id]])).detach()
        by_film[sequence.source].append(ranking_accuracy(shown))
    films = list(map(fmean, by_film.values()))
    assert ttest_1samp(films, 0.5, alternative="greater").pvalue < 0.01
    assert logged["ranking"] == pytest.approx(fmean(films))
    assert untrained + 0.05 < logged["ranking"]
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
