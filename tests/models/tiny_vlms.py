"""Each family's real classes, with tiny random weights, and a tokenizer whose tokens are bytes."""

import torch
import transformers as hf
from tokenizers.pre_tokenizers import ByteLevel

SMALL = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.2}
VISION = SMALL | {"num_hidden_layers": 2, "num_attention_heads": 2}
VISION |= {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}
EOS, BOS, END = 256, 257, 258  # END closes a turn, and only the generation config knows that


def _tokenizer(*marks, add_bos=False, **named):
    tokens = [*sorted(ByteLevel.alphabet()), "</s>", "<s>", "<end>"]
    tokenizer = hf.GPT2Tokenizer(
        {token: n for n, token in enumerate(tokens)},
        [],
        **{"unk_token": "</s>", "eos_token": "</s>", "pad_token": "</s>", "bos_token": "<s>"},
        add_bos_token=add_bos,
        extra_special_tokens=named,
    )
    tokenizer.add_tokens(["<end>", *marks], special_tokens=True)
    return tokenizer


def _template(image, start="", end="<end>"):
    return (
        start + "{% for turn in messages %}{{ turn.role }}: {% for part in turn.content %}"
        "{{ part.text if part.type == 'text' else '" + image + "' }}{% endfor %}" + end
        + "{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
    )  # fmt: skip


def _text(processor, **more):
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    tokens = {"bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": EOS}
    return SMALL | sizes | tokens | {"vocab_size": len(processor.tokenizer), "head_dim": 16} | more


def _qwen(processor_class, video_class, config_class, patch, vision):
    marks = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    tokenizer = _tokenizer(*marks)
    template = _template("<|vision_start|><|image_pad|><|vision_end|>")
    images = hf.Qwen2VLImageProcessor(patch_size=patch)
    processor = processor_class(images, tokenizer, video_class(), chat_template=template)
    names = ["image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id"]
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    return processor, config_class(
        text_config=_text(processor, rope_parameters=rope),
        vision_config=SMALL | {"depth": 1, "num_heads": 2, "out_hidden_size": 32} | vision,
        **dict(zip(names, tokenizer.convert_tokens_to_ids(marks), strict=True)),
    )


def qwen2_5_vl():
    classes = hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor, hf.Qwen2_5_VLConfig
    return _qwen(*classes, 14, {"fullatt_block_indexes": [0]})


def qwen3_vl():
    classes = hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, hf.Qwen3VLConfig
    return _qwen(*classes, 16, {"deepstack_visual_indexes": [0]})


def gemma3():
    marks = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<soft>"}
    tokenizer, template = _tokenizer(add_bos=True, **marks), _template("<boi>", "<s>")
    processor = hf.Gemma3Processor(hf.Gemma3ImageProcessor(size=SQUARE), tokenizer, template, 4)
    layers = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"]}
    return processor, hf.Gemma3Config(
        text_config=_text(processor, sliding_window=16, **layers),
        vision_config=VISION,
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )


def llava():
    """As in LLaVA-1.5, the template has no end token, and the tokenizer adds the first one."""
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    tokenizer, template = _tokenizer("<image>", add_bos=True), _template("<image>", end=" ")
    processor = hf.LlavaProcessor(images, tokenizer, 8, "default", template, "<image>", 1)
    return processor, hf.LlavaConfig(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=_text(processor, model_type="llama"),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )


def llava_onevision():
    grids, tokenizer = [[32, 32], [32, 64], [64, 32]], _tokenizer("<image>", "<video>")
    images = hf.LlavaOnevisionImageProcessor(size=SQUARE, image_grid_pinpoints=grids)
    videos, template = hf.LlavaOnevisionVideoProcessor(), _template("<image>")
    processor = hf.LlavaOnevisionProcessor(images, tokenizer, videos, 16, "full", template)
    return processor, hf.LlavaOnevisionConfig(
        vision_config=VISION | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=_text(processor, model_type="qwen2"),
        image_token_index=processor.image_token_id,
        video_token_index=processor.video_token_id,
        image_grid_pinpoints=grids,
    )


def internvl():
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "video_token": "<video>"}
    tokenizer = _tokenizer(context_image_token="<context>", **marks)
    images, videos = hf.GotOcr2ImageProcessor(size=SQUARE), hf.InternVLVideoProcessor()
    processor = hf.InternVLProcessor(images, tokenizer, videos, 4, _template("<context>"))
    return processor, hf.InternVLConfig(
        vision_config=VISION,
        text_config=_text(processor, model_type="qwen2"),
        image_token_id=processor.image_token_id,
    )


def smolvlm():
    edge = {"longest_edge": 32}
    images = hf.Idefics3ImageProcessor(size=edge, max_image_size=edge, do_image_splitting=False)
    processor = hf.Idefics3Processor(images, _tokenizer("<global-img>"), 4, _template("<image>"))
    return processor, hf.Idefics3Config(
        text_config=_text(processor),
        vision_config=VISION,
        image_token_id=processor.image_token_id,
        pad_token_id=EOS,
    )


FAMILIES = (qwen2_5_vl, qwen3_vl, gemma3, llava, llava_onevision, internvl, smolvlm)


def write_vlm(family, folder):
    processor, config = family()
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("mm_input_projection_weight"):  # Gemma's starts at 0, and shows nothing
            weight.data.normal_()
    model.generation_config.eos_token_id = [EOS, END]
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
