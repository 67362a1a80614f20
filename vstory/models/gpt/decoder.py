"""Any causal language model of transformers, as a decoder and a head over our own vocabulary."""

import math
from inspect import signature
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import embedding, linear
from torch.nn.utils.rnn import pad_sequence

from vstory.core import hub
from vstory.core.errors import SettingError
from vstory.core.pretrained import load_transformer
from vstory.models.batches import indices
from vstory.models.gpt.settings import GptSettings

_SETTING = "gpt.model"
_ANOTHER_FAMILY = "Name a model of another family, such as Llama, Qwen or GPT-2."
_ATTENTION = {"full_attention", "sliding_attention"}  # kinds of layer
_PASS_COST = 64  # what a further pass of the decoder costs a CPU, in padded positions
_COMMONEST_TOKENS = 1000  # a tokenizer numbers its bytes and then its most frequent merges


class LanguageHead(nn.Module):
    """The language model's output layer, with the scale and the cap that some families add."""

    def __init__(self, layer: nn.Linear, config: Any) -> None:
        super().__init__()
        self.layer = layer
        self._scale = getattr(config, "logit_scale", None) or 1
        self._scale /= getattr(config, "logits_scaling", 1)
        self._cap = getattr(config, "final_logit_softcapping", None)
        self._samples = 0

    def forward(self, hidden: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Give the logits [positions, vocabulary] of `hidden`, or only those of some `tokens`."""
        if tokens is None:
            logits = self.layer(hidden).float()
        else:
            bias = None if self.layer.bias is None else self.layer.bias[tokens]
            logits = linear(hidden, embedding(tokens, self.layer.weight), bias).float()
        if self._scale != 1:
            logits = logits * self._scale
        return (logits / self._cap).tanh() * self._cap if self._cap else logits

    def train_on_samples(self, passages: list[list[int]], samples: int) -> None:
        """Train on these passages' tokens, and on a random draw that stands for all the others."""
        vocabulary = range(self.layer.out_features)
        exact = {token for passage in passages for token in passage}
        exact |= set(vocabulary[:_COMMONEST_TOKENS])
        self._known, self._exact = exact, indices(sorted(exact))
        self._others = indices(sorted(set(vocabulary) - exact))
        self._samples = min(samples, len(self._others))

    def predict(self, hidden: Tensor, labels: list[int]) -> tuple[Tensor, Tensor]:
        """Give the logits [positions, classes] for a loss, and the class of each true token."""
        targets = indices(labels, hidden.device)
        # A subclass may train on text with a token that no training story has.
        if not (self.training and self._samples and self._known.issuperset(labels)):
            return self(hidden), targets
        drawn = self._others[torch.randperm(len(self._others))[: self._samples]]
        tokens = torch.cat([self._exact, drawn]).to(hidden.device, non_blocking=True)
        # Each drawn token counts for as many others as it stands for.
        log_counts = torch.zeros(len(tokens), device=hidden.device)
        log_counts[len(self._exact) :] = math.log(len(self._others) / len(drawn))
        classes = torch.searchsorted(tokens[: len(self._exact)], targets)
        return self(hidden, tokens) + log_counts, classes


def build(saved: dict[str, Any], vocabulary_size: int, dropout: float) -> tuple[Any, LanguageHead]:
    """Make a decoder and its head from a saved config, with random weights."""
    no_special_tokens = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    # The vocabulary numbers the tokens anew.
    changes: dict[str, Any] = {"vocab_size": vocabulary_size, **no_special_tokens}
    config = transformers.AutoConfig.for_model(**saved | changes)
    for key, value in config.to_dict().items():
        if ("dropout" in key or "pdrop" in key) and type(value) in (int, float):
            setattr(config, key, dropout)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    return model.get_decoder(), LanguageHead(model.get_output_embeddings(), config)


def read_rows(decoder: Any, rows: list[Tensor]) -> list[Tensor]:
    """Run the decoder over each of `rows` [positions, hidden], and give its last hidden states."""
    outputs = list(rows)  # an empty row stays as it is
    lengths = [len(row) for row in rows]
    for group in _like_lengths(lengths, math.inf if rows[0].is_cuda else _PASS_COST):
        # Padded on the right, where causal attention never looks, so no mask is needed.
        embeds = pad_sequence([rows[index] for index in group], batch_first=True)
        hidden = decoder(inputs_embeds=embeds, use_cache=False).last_hidden_state
        for index, padded in zip(group, hidden, strict=True):
            outputs[index] = padded[: lengths[index]]
    return outputs


def _like_lengths(lengths: list[int], pass_cost: float) -> list[list[int]]:
    """Group the rows' indices. A new group starts where that saves more padding than it costs."""
    filled = [index for index, length in enumerate(lengths) if length]
    longest_first = sorted(filled, key=lambda index: -lengths[index])
    groups: list[list[int]] = []
    for rank, index in enumerate(longest_first):
        rows_left = len(longest_first) - rank
        if not groups or (lengths[groups[-1][0]] - lengths[index]) * rows_left > pass_cost:
            groups.append([])
        groups[-1].append(index)
    return groups


def load_config(settings: GptSettings) -> Any:
    """Load `gpt.model`'s config, cut to `gpt.layers`. Refuse one that is no causal model's."""
    config = hub.load_pretrained(transformers.AutoConfig.from_pretrained, _SETTING, settings.model)
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    # BERT and its like have a causal class too, but were trained to see both ways.
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if not is_causal or is_masked or config.is_encoder_decoder:
        cure = "Name one that is, such as openai-community/gpt2."
        raise SettingError(_SETTING, f"'{settings.model}' is no causal language model.", cure)
    if settings.layers:
        _keep_first_layers(config.get_text_config(), settings.layers, settings.model)
    return config


def _keep_first_layers(config: Any, count: int, name: str) -> None:
    cure = "Change it, or set it to null to keep them all."
    if count > config.num_hidden_layers:
        raise SettingError("gpt.layers", f"'{name}' has only {config.num_hidden_layers}.", cure)
    if kinds := vars(config).get("layer_types"):
        if _ATTENTION & set(kinds) and not _ATTENTION & set(kinds[:count]):
            raise SettingError("gpt.layers", f"'{name}' has no attention in these layers.", cure)
        config.layer_types = kinds[:count]
    if kinds := vars(config).get("attention_layers"):  # GPT-Neo's name for them
        config.attention_layers, config.attention_types = kinds[:count], [[kinds[:count], 1]]
    config.num_hidden_layers = count


class Pretrained:
    """The pretrained language model that a storyteller starts from."""

    def __init__(self, settings: GptSettings) -> None:
        name, whole_config = settings.model, load_config(settings)
        config = whole_config.get_text_config()  # a vision-language model has more
        self.name = hub.pinned(_SETTING, name)
        self._model = load_transformer(
            transformers.AutoModelForCausalLM, _SETTING, name, config=whole_config
        )
        if "cache" not in signature(self._model.get_decoder().forward).parameters:
            fault = f"'{name}' keeps no cache, with which stories are written."
            raise SettingError(_SETTING, fault, _ANOTHER_FAMILY)
        self.tokenizer = hub.load_pretrained(
            transformers.AutoTokenizer.from_pretrained, _SETTING, name
        )
        self.config = config.to_dict()
        if self.config.get("activation_function") == "gelu_new":  # the same, in one kernel
            self.config["activation_function"] = "gelu_pytorch_tanh"
        self.hidden = self._model.get_input_embeddings().embedding_dim
        self.window = min(settings.window, getattr(config, "max_position_embeddings", math.inf))

    @torch.no_grad()
    def copy_to(self, decoder: Any, head: LanguageHead, sources: list[list[int]]) -> None:
        """Fill in the weights. Token n starts as the mean of the pretrained tokens `sources[n]`."""
        model = self._model
        table, output = model.get_input_embeddings(), model.get_output_embeddings()
        weights = model.get_decoder().state_dict(keep_vars=True)
        for key in [key for key, value in weights.items() if value is table.weight]:
            weights[key] = _mean_rows(table.weight, sources)
        decoder.load_state_dict(weights)
        head.layer.load_state_dict(
            {key: _mean_rows(value, sources) for key, value in output.state_dict().items()}
        )
        self._require_same_logits(decoder, head, sources)

    def _require_same_logits(
        self, decoder: Any, head: LanguageHead, sources: list[list[int]]
    ) -> None:
        """Refuse a family whose own forward pass does more than embed, decode and project."""
        tokens = indices([token for token, source in enumerate(sources) if len(source) == 1][:16])
        pretrained_ids = indices([sources[token][0] for token in tokens])
        expected = self._model(pretrained_ids[None]).logits[0, :, pretrained_ids]
        (hidden,) = read_rows(decoder.eval(), [decoder.get_input_embeddings()(tokens)])
        decoder.train()
        if not torch.allclose(head(hidden, tokens), expected, rtol=1e-2, atol=1e-3):
            raise SettingError(
                _SETTING,
                f"'{self.name}' gives other logits when it reads vectors in the place of tokens.",
                _ANOTHER_FAMILY,
            )


def _mean_rows(table: Tensor, sources: list[list[int]]) -> Tensor:
    """Make a table [len(sources), ...] whose rows are means of the rows of `table`."""
    rows = table[[source[0] for source in sources]]
    for row, source in enumerate(sources):
        if len(source) > 1:
            rows[row] = table[source].mean(0)
    return rows
