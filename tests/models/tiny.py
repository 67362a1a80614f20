"""Tiny language models of transformers' real classes, with random weights."""

import string
import tempfile
from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TEXT = """ he met they laughed it rained hid she slept well the end a dog barked all night long
nobody came we sang did left ran male female Then He said They It So We Only Was cat wait"""
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
}
_FOLDER = tempfile.TemporaryDirectory()


def write_language_model(folder, model_type="gpt2", starts_with_bos=False, **changes):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TEXT.replace("\n", " ")], trainer)
    tokenizer.add_special_tokens(["<s>", "<|endoftext|>"])
    bos, eos = tokenizer.get_vocab_size() - 2, tokenizer.get_vocab_size() - 1
    if starts_with_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", bos)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|endoftext|>"
    ).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=eos + 1,
        bos_token_id=bos,
        eos_token_id=eos,
        pad_token_id=eos,
        **SIZES | changes,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def write_bert(folder):
    letters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=128,
        initializer_range=0.5,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


@cache
def tiny_gpt2():
    return write_language_model(Path(_FOLDER.name, "gpt2"))


@cache
def tiny_bert():
    return write_bert(Path(_FOLDER.name, "bert"))
