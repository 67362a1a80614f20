"""The real frames and stories, with the papers' models or their nearest kin."""

import json
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import timm
import torch

from vstory.core.devices import choose_hardware
from vstory.core.errors import InputError
from vstory.core.hub import fetch_config
from vstory.core.settings import RuntimeSettings
from vstory.data.prepare import prepare_corpus
from vstory.data.records import SPLITS, Corpus
from vstory.data.settings import CorpusSettings
from vstory.features.bert import Bert
from vstory.features.detection import load_detector, store_detections
from vstory.features.encoding import store_crops, store_images
from vstory.features.extraction import Extractor
from vstory.features.store import Store
from vstory.features.table import BertSettings
from vstory.models.data import Example, Features, examples
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.settings import GptSettings, VclSettings
from vstory.models.lstm.model import BertHlstm, Hlstm
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import Recipe, Run, XentSettings
from vstory.pipeline.presets import built_in_runs
from vstory.text.words import normalise
from vstory.vision.encoders import GridEncoder, PooledEncoder
from vstory.vision.settings import CnnSettings, DetectSettings, EncoderSettings, TrackSettings

DATA, FOLDER = Path("../shared/data"), Path("data/bench")
_DETECT = DetectSettings(shortest_edge=320, longest_edge=800, top_k=20, min_score=0.05)


class Workload:
    """Boxes and features are kept in data/bench for the next run."""

    folder, frames, photos = FOLDER, DATA / "vwp", DATA / "vist"
    swin = EncoderSettings(model="microsoft/swin-tiny-patch4-window7-224")
    gpt2, bert, dinov2 = GptSettings().model, BertSettings().model, TrackSettings().model

    def __init__(self) -> None:
        if not self.frames.is_dir():
            raise InputError(
                f"{DATA}: no such folder.",
                "docs/development.md says what it holds. With --synthetic, none is needed.",
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.hardware = choose_hardware(RuntimeSettings())
        self._extractor = Extractor(self.folder / "scratch", precision=self.hardware.precision)

    @cached_property
    def vwp(self) -> Corpus:
        return _corpus("vwp", self.frames)

    @cached_property
    def vist(self) -> Corpus:
        return _corpus("vist", self.photos)

    def words(self) -> list[str]:
        texts = json.loads((DATA / "scores/vist_test_references.json").read_text()).values()
        return list(Counter(word for own in texts for text in own for word in text.split()))

    @cached_property
    def cnn(self) -> CnnSettings:
        """VGG16, with random weights where its own can't be had: they take the same time."""
        try:
            fetch_config("cnn.model", CnnSettings().model)
            return CnnSettings()
        except InputError:
            return random_vgg16(self.folder / "random-vgg16")

    @cached_property
    def boxes(self) -> Store:
        target, detector = self.folder / "boxes.h5", load_detector(_DETECT, self.hardware)
        store_detections(target, self.frames, self.vwp.images, detector, _DETECT, self._extractor)
        return Store(target)

    @cached_property
    def pooled(self) -> Features:
        whole, crops = self.folder / "global.h5", self.folder / "obj.h5"
        encoder, source = PooledEncoder(self.swin, self.hardware), (self.frames, self.vwp.images)
        store_images(whole, *source, encoder, self.swin, self._extractor)
        store_crops(crops, *source, self.boxes, encoder, self.swin, self._extractor)
        return Features({"global": Store(whole), "obj": Store(crops)})

    @cached_property
    def grids(self) -> Features:
        target, encoder = self.folder / "grid.h5", GridEncoder(self.cnn, self.hardware)
        store_images(target, self.photos, self.vist.images, encoder, self.cnn, self._extractor)
        return Features({"grid": Store(target)})

    def gpt(self, run: str, context: str = "story") -> GptStoryteller:
        """GPT-2 small, with the paper's settings."""
        family = GptSettings.model_validate({"model": self.gpt2, "context": context}).model_dump()
        objective = (VclSettings if run == "vcl" else XentSettings)().model_dump()
        recipe = Recipe(run=Run(**built_in_runs()[run]), family=family, objective=objective)
        torch.manual_seed(0)
        return GptStoryteller.create(recipe, self.pooled, stories_of(self.vwp))

    def lstm(self, run: str) -> Hlstm | BertHlstm:
        """At the paper's sizes. Its vocabulary is VIST's test words, filled up to 18,000."""
        settings, words = LstmSettings(), self.words()
        fillers = [f"word{n}" for n in range(settings.vocabulary_size - len(words))]
        assets: dict[str, Any] = {"words": words + fillers, "grid_width": 512}
        if run == "bert_hlstm":
            bert = Bert(self.bert, torch.device("cpu"))
            assets["bert"] = {"model": self.bert, "weights": bert.weights, "width": bert.width}
        recipe = Recipe(
            run=Run(**built_in_runs()[run]),
            family=settings.model_dump(),
            objective=XentSettings().model_dump(),
        )
        torch.manual_seed(0)
        model = (BertHlstm if run == "bert_hlstm" else Hlstm)(recipe, assets)
        model.standardise.fit(self.grids, "grid", stories_of(self.vist))
        model.output.bias.data[-len(fillers) :] = -100  # they would be many word pieces to BERT
        return model


def stories_of(corpus: Corpus) -> list[Example]:
    found = [example for split in SPLITS for example in examples(corpus, split)]
    return [replace(each, passages=tuple(map(normalise, each.passages))) for each in found]


def random_vgg16(folder: Path) -> CnnSettings:
    torch.manual_seed(0)
    model: Any = timm.create_model("vgg16.tv_in1k", num_classes=0)
    timm.models.save_for_hf(
        model, str(folder), model_args={"num_classes": 0}, safe_serialization=True
    )
    return CnnSettings(model=str(folder))


def _corpus(name: str, folder: Path) -> Corpus:
    settings = CorpusSettings(
        format=name, dir=str(folder), split="source", on_bad_image="skip", on_bad_story="skip"
    )
    return prepare_corpus(settings)
