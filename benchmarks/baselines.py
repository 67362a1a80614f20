"""What the libraries' own docs lead to. Tests hold the stages' paths to these results."""

import copy
import math
from collections.abc import Callable
from itertools import groupby, zip_longest
from typing import Any

import numpy as np
import PIL.Image
import timm
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.transforms import v2
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer, GPT2LMHeadModel

from vstory.models.batches import Batch, Pictures
from vstory.models.decoding import END
from vstory.models.gpt.layout import NO_TARGET
from vstory.models.gpt.model import GptStoryteller
from vstory.models.lstm.hierarchy import Hierarchy
from vstory.models.lstm.model import BertHlstm
from vstory.vision.encoders import timm_name


class Swin:
    def __init__(self, name: str, device: torch.device) -> None:
        self._processor = AutoImageProcessor.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name).to(device).eval()

    def pixels(self, image: PIL.Image.Image) -> Tensor:
        return self._processor(image, return_tensors="pt").pixel_values

    def forward(self, pixels: Tensor) -> Tensor:
        return self._model(pixels).pooler_output


class Vgg:
    def __init__(self, name: str, device: torch.device) -> None:
        model: Any = timm.create_model(timm_name(name), pretrained=True)
        self._layers = model.features[:-1].to(device, memory_format=torch.channels_last).eval()
        self._transform = v2.Compose(
            [
                v2.Resize((224, 224), v2.InterpolationMode.BICUBIC),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
            ]
        )

    def pixels(self, image: PIL.Image.Image) -> Tensor:
        return self._transform(image)[None]

    def forward(self, pixels: Tensor) -> Tensor:
        return self._layers(pixels).permute(0, 2, 3, 1).flatten(0, 2)


def crops_of(path: Any, boxes: np.ndarray | None) -> list[PIL.Image.Image]:
    image = PIL.Image.open(path).convert("RGB")
    if boxes is None:
        return [image]
    outward = (math.floor, math.floor, math.ceil, math.ceil)
    edges: Any = ([to(edge) for to, edge in zip(outward, box, strict=True)] for box in boxes)
    return [image.crop(box) for box in edges]


@torch.no_grad()
def per_crop(model: Swin | Vgg, crops: list[PIL.Image.Image], device: torch.device) -> np.ndarray:
    return np.concatenate([model.forward(model.pixels(c).to(device)).cpu().numpy() for c in crops])


class PaddedGpt(torch.nn.Module):
    """A copy of a storyteller on transformers' own GPT-2: padded, with logits everywhere."""

    def __init__(self, model: GptStoryteller) -> None:
        super().__init__()
        self.inputs = copy.deepcopy(model)  # for its encoders and its layout
        self.gpt: Any = GPT2LMHeadModel(model.decoder.config)
        self.gpt.transformer = self.inputs.decoder
        self.gpt.lm_head.weight = self.inputs.decoder.wte.weight

    def forward(self, batch: Batch) -> Tensor:
        pool, rows, targets = self.inputs._story_rows(batch, self.inputs.encode(batch.pictures))
        labels = torch.tensor(targets, device=pool.device).split(list(map(len, rows)))
        mask = pad_sequence([torch.ones_like(row) for row in labels], batch_first=True)
        inputs = pad_sequence([pool[row] for row in rows], batch_first=True)
        logits = self.gpt(inputs_embeds=inputs, attention_mask=mask, use_cache=False).logits
        wanted = pad_sequence(list(labels), batch_first=True, padding_value=NO_TARGET)
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), wanted.flatten())

    @torch.no_grad()
    def write(self, pictures: Pictures, lengths: list[int]) -> list[list[int]]:
        """One sequence, greedily and with a cache, in passages of these lengths."""
        prefixes = self.inputs._prefixes(pictures)
        marks = self.inputs._marks(pictures, prefixes)
        pool = self.inputs._pool(self.inputs.encode(pictures), marks)
        story = []
        for prefix in prefixes:
            cache, unread = None, pool[prefix.positions]
            for image, mark in zip(prefix.images, self.inputs.image_marks.weight, strict=False):
                unread, passage = torch.cat([unread, pool[[image]]]), []
                for _ in range(lengths[image]):
                    output = self.gpt(inputs_embeds=unread[None], cache=cache, logits_to_keep=1)
                    cache, token = output.cache, _likeliest(output.logits[0, -1], END + 1)
                    passage.append(token)
                    unread = (self.gpt.transformer.wte.weight[token] + mark)[None]
                story.append(passage)
        return story

    @torch.no_grad()
    def generate(self, pictures: Pictures, lengths: list[list[int]]) -> None:
        """A batched call per prefix. It can't put images between passages, so it is only timed."""
        prefixes = self.inputs._prefixes(pictures)
        marks = self.inputs._marks(pictures, prefixes)
        pool = self.inputs._pool(self.inputs.encode(pictures), marks)
        by_image = [n for own in lengths for n in own]
        story_of = [story for story, own in enumerate(lengths) for _ in own]
        stories = groupby(prefixes, lambda prefix: story_of[prefix.images[0]])
        for turn in zip_longest(*[list(own) for _, own in stories]):
            here = [prefix for prefix in turn if prefix]
            rows = [pool[[*prefix.positions, prefix.images[0]]] for prefix in here]
            inputs, mask = (
                pad_sequence(each, batch_first=True, padding_side="left")
                for each in (rows, [row.new_ones(len(row), dtype=torch.long) for row in rows])
            )
            most = max(sum(by_image[image] for image in prefix.images) for prefix in here)
            options = {"min_new_tokens": most, "max_new_tokens": most, "pad_token_id": END}
            self.gpt.generate(inputs_embeds=inputs, attention_mask=mask, use_cache=True, **options)


class PlainLstm:
    """A hierarchical storyteller's own layers, as training uses them."""

    def __init__(self, model: Hierarchy) -> None:
        self._model = model
        self._sentence: Callable[[str], Tensor] = lambda text: model.sentence_vectors([text])
        if isinstance(model, BertHlstm):
            name = model.assets["bert"]["model"]
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
            self._bert = AutoModel.from_pretrained(name).to(model.no_sentence.device).eval()
            self._sentence = self._bert_vector

    def _bert_vector(self, text: str) -> Tensor:
        inputs = self._tokenizer(text, return_tensors="pt").to(self._bert.device)
        return self._bert(**inputs).last_hidden_state[:, 1:-1].mean(1)

    @torch.no_grad()
    def write(self, pictures: Pictures, lengths: list[int]) -> list[list[int]]:
        model, story = self._model, list[list[int]]()
        cells = model.cells(pictures)
        topics = model.start(cells.mean(1), pictures.lengths)
        for image, length in zip(cells[:, None], lengths, strict=True):
            sentence = self._sentence(model.text(story[-1])) if story else model.no_sentence[None]
            inputs, topics = model.next_topic(sentence, image.mean(1), topics)
            state, view = model.word_lstm.start(image.mean(1)), model.word_lstm.look(image)
            story.append([])
            for _ in range(length):
                state = model.word_lstm(inputs, state, view)
                story[-1].append(_likeliest(model.output(state[0])[0], model.vocabulary.RESERVED))
                inputs = model.word_table.weight[story[-1][-1]][None]
        return story


def _likeliest(logits: Tensor, first: int) -> int:
    return first + int(logits[first:].argmax())
