"""Stand-ins that need no download: the papers' models with random weights, and drawn data sets.

Random weights take the same time and memory as trained ones.
"""

import csv
import random
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import transformers as hf
from PIL import ImageChops

from vstory.core.files import write_json
from vstory.core.reading import read_json
from vstory.data import appearances
from vstory.data.records import SYNTHETIC
from vstory.data.sample import PLACES, PROPS, Shot, draw_cast, paint_shot
from vstory.text.lexicon import FUNCTION_WORDS
from vstory.vision import mmdet_model

WORDS = sorted(FUNCTION_WORDS)  # of the drawn stories
SWIN_B: dict[str, Any] = {"depths": [2, 2, 18, 2], "num_heads": [4, 8, 16, 32]}
_LIKELY_CLASSES = 10


def write_swin(folder: Path, **sizes: Any) -> str:
    config = hf.SwinConfig(**sizes)
    hf.SwinModel(config).save_pretrained(folder)
    hf.ViTImageProcessorPil(size=config.image_size, resample=3).save_pretrained(folder)
    return str(folder)


def write_cascade(path: Path, backbone: dict[str, Any], channels: int, hidden: int) -> str:
    """Write a Cascade Mask R-CNN on Swin for COCO. A tenth of its best boxes are persons."""
    mmdet_model.import_mmdet()
    config = mmdet_model.sized_cascade_config(backbone, channels, hidden, classes=80)
    model = mmdet_model.build_model(config)
    for head in model.roi_head.bbox_head:  # the first classes tie, and outweigh the others
        head.fc_cls.weight.data[:_LIKELY_CLASSES] = head.fc_cls.weight.data[0].clone()
        head.fc_cls.bias.data[:_LIKELY_CLASSES] = 4
    torch.save({"state_dict": model.state_dict()}, path)
    return str(path)


def write_cnn(folder: Path, name: str = "vgg16.tv_in1k") -> str:
    model: Any = timm.create_model(name, num_classes=0)
    timm.models.save_for_hf(
        model, str(folder), model_args={"num_classes": 0}, safe_serialization=True
    )
    return str(folder)


def write_bert(folder: Path, texts: Sequence[str] = WORDS, **sizes: Any) -> str:
    hf.BertModel(hf.BertConfig(**sizes)).save_pretrained(folder)
    _write_tokenizer(folder, hf.BertTokenizer(), texts)
    return str(folder)


def write_gpt2(folder: Path, texts: Sequence[str] = WORDS, **sizes: Any) -> str:
    config = hf.GPT2Config(**sizes)
    hf.GPT2Model(config).save_pretrained(folder)
    _write_tokenizer(folder, hf.GPT2Tokenizer(), texts)
    # The output layer's time depends on the vocabulary's size, so that is filled up.
    tokenizer = read_json(folder / "tokenizer.json")
    tokens = tokenizer["model"]["vocab"]
    tokens |= {f"Ġword{n}": n for n in range(len(tokens), config.vocab_size)}
    write_json(folder / "tokenizer.json", tokenizer)
    return str(folder)


def _write_tokenizer(folder: Path, empty: Any, texts: Sequence[str]) -> None:
    spaced = [f" {text}" for text in texts]
    empty.train_new_from_iterator(spaced, 1000, show_progress=False).save_pretrained(folder)


class Story(NamedTuple):
    id: str
    split: str
    passages: list[str]  # one for each image


def random_stories(split: str, stories: int, images: int, words: int) -> Iterator[Story]:
    """Make up stories whose passages have that many words, the first of them a placeholder."""
    rng = random.Random(split)
    for number in range(stories):
        texts = [" ".join(rng.choices(WORDS, k=words - 1)) for _ in range(images)]
        yield Story(f"{split}{number}", split, [f"[male0] {text}" for text in texts])


def write_data_set(folder: Path, layout: str, stories: list[Story], pictures: int) -> None:
    """Write the stories in the layout `vwp` or `vist`. Their images repeat a few pictures."""
    (folder / "images").mkdir(parents=True)
    rng = np.random.default_rng(0)
    frame, people = paint_shot(Shot(min(PLACES), min(PROPS), (0, 1)), draw_cast(2, rng), rng)
    images = {s.id: [f"{s.id}_img{n}" for n in range(len(s.passages))] for s in stories}
    numbers = count()
    for story in stories:
        for image in images[story.id]:
            shift = divmod(next(numbers) % pictures, frame.height)
            ImageChops.offset(frame, *shift).save(folder / f"images/{image}.jpg")
    if layout == "vist":
        _write_vist(folder, stories, images)
        return
    with (folder / "vwp.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["story_id", "split", "imdb_id", "img_id_list", "anonymised_story"])
        for s in stories:
            table.writerow([s.id, s.split, s.id, images[s.id], "  ".join(s.passages)])
    shown = [{"box": p.body, "face": p.face, "character": f"char{n}"} for n, p in people.items()]
    labels = {story.id: [shown] * len(story.passages) for story in stories}
    write_json(folder / appearances.FILE, {"source": SYNTHETIC, "sequences": labels})


def _write_vist(folder: Path, stories: list[Story], images: dict[str, list[str]]) -> None:
    for split in {story.split for story in stories}:
        parts = [
            {"story_id": story.id, "album_id": story.id, "text": text}
            | {"photo_flickr_id": images[story.id][order], "worker_arranged_photo_order": order}
            for story in stories
            if story.split == split
            for order, text in enumerate(story.passages)
        ]
        write_json(folder / f"{split}.story-in-sequence.json", {"annotations": parts})
