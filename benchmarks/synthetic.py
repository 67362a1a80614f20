"""The synthetic sample and the papers' models with random weights: nothing is downloaded."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from benchmarks.workload import FOLDER, Workload, random_vgg16, stories_of
from vstory.core.files import write_json
from vstory.core.reading import read_json
from vstory.data.records import Corpus
from vstory.data.sample import write_sample
from vstory.data.settings import SampleSettings
from vstory.features.detection import gather_boxes, store_given_persons
from vstory.features.store import Store
from vstory.vision.settings import CnnSettings, EncoderSettings


class SyntheticWorkload(Workload):
    """Random weights take the same time as trained ones."""

    folder = FOLDER / "synthetic"
    frames = photos = folder / "sample"
    swin = EncoderSettings(model=str(folder / "swin"))
    gpt2, bert, dinov2 = str(folder / "gpt2"), str(folder / "bert"), str(folder / "dinov2")

    def __init__(self) -> None:
        write_sample(self.frames, SampleSettings(train_films=30, sequences_per_film=2))
        super().__init__()
        torch.manual_seed(0)
        hf.SwinModel(hf.SwinConfig()).save_pretrained(self.swin.model)
        hf.ViTImageProcessor(resample=3).save_pretrained(self.swin.model)
        small = hf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        hf.Dinov2Model(small).save_pretrained(self.dinov2)
        hf.BertModel(hf.BertConfig()).save_pretrained(self.bert)
        self._tokenizer(hf.BertTokenizer()).save_pretrained(self.bert)
        hf.GPT2Model(config := hf.GPT2Config()).save_pretrained(self.gpt2)
        tokenizer = self._tokenizer(hf.GPT2Tokenizer())
        # The output layer's time depends on the vocabulary's size.
        fillers = [f"Ġword{n}" for n in range(config.vocab_size - len(tokenizer))]
        tokens = [*sorted(tokenizer.vocab, key=tokenizer.vocab.get), *fillers]
        tokenizer.save_pretrained(self.gpt2)
        stored = read_json(file := Path(self.gpt2, "tokenizer.json"))
        stored["model"]["vocab"] = {token: n for n, token in enumerate(tokens)}
        write_json(file, stored)

    @cached_property
    def vist(self) -> Corpus:
        return self.vwp

    @cached_property
    def cnn(self) -> CnnSettings:
        return random_vgg16(self.folder / "vgg16")

    @cached_property
    def boxes(self) -> Store:
        given = {b.hash: b.persons for b in gather_boxes(self.vwp.images, self.vwp.sequences)}
        store_given_persons(self.folder / "boxes.h5", self.vwp.images, given, top_k=20)
        return Store(self.folder / "boxes.h5")

    def words(self) -> list[str]:
        return sorted({w for s in stories_of(self.vwp) for p in s.passages for w in p.split()})

    def _tokenizer(self, empty: Any) -> Any:
        texts = [f" {passage}" for story in stories_of(self.vwp) for passage in story.passages]
        return empty.train_new_from_iterator(texts, 1000, show_progress=False)
