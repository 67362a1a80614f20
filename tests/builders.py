"""Small data sets that the tests make, and the command as a user runs it."""

import csv
import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

ENCODER = "facebook/dinov2-small"
VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
VSTORY = str(Path(sys.executable).with_name("vstory"))


def vstory(*arguments, **options):
    command = [VSTORY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def picture(seed=0, size=(48, 32)):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def save_picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(zlib.crc32("/".join(path.parts[-2:]).encode())).save(path, "JPEG")


def write_tiny_swin(folder):
    from transformers import SwinConfig, SwinModel, ViTImageProcessor

    config = SwinConfig(
        image_size=56, embed_dim=8, depths=[2, 2], num_heads=[1, 2], initializer_range=0.3
    )
    SwinModel(config).save_pretrained(folder)
    ViTImageProcessor(size={"height": 56, "width": 56}, resample=3).save_pretrained(folder)
    return str(folder)


def vwp_row(story, film, split="train", shots=(1, 2, 3), passages=None, names=("Tom", "Zoë")):
    scene = f"tt{film:07}_0001_0"
    if passages is None:
        passages = [f"[male0] took step {n} , in story {story} ." for n in range(len(shots))]
    links = [f"https://example.org/VST/{scene}/shot_{shot:04}_img_0.jpg" for shot in shots]
    named = [p.replace("[male0]", "Tom").replace("[female0]", "Zoë") for p in passages]
    return {
        "story_id": story,
        "scene_full_id": scene,
        **{f"link{n}": links[n] if n < len(links) else "" for n in range(10)},
        **{f"char{n}": names[n] if n < len(names) else "{}" for n in range(5)},
        "img_id_list": str([f"tt{film:07}_{shot:04}_0" for shot in shots]),
        "sep_story": "".join(f"{passage} [SENT] " for passage in named),
        "anonymised_story": "  ".join(passages) + " ",
        "split": split,
        "imdb_id": f"tt{film:07}",
    }


def write_csv(path, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), **dialect)
        table.writeheader()
        table.writerows(rows)
    return path


def write_vwp(folder, rows, name="vwp.csv", flat=False):
    write_csv(folder / name, rows)
    for row in rows:
        for n in range(10):
            if link := row[f"link{n}"]:
                by_url = link.removeprefix("https://example.org/")
                save_picture(folder / (f"images/{row['story_id']}_img{n}.jpg" if flat else by_url))
    return folder


def three_splits():
    return [vwp_row(11, 1), vwp_row(12, 2), vwp_row(13, 3, "val"), vwp_row(14, 4, "test")]


def write_labels(folder, shown):
    """`shown` is {story: a string of character numbers per image}."""
    sequences = {
        story: [[{"box": [0, 0, 9, 9], "character": f"char{n}"} for n in image] for image in images]
        for story, images in shown.items()
    }
    (folder / "appearances.json").write_text(json.dumps({"source": "test", "sequences": sequences}))


def write_vist(folder, stories, split="test"):
    """`stories` is {story: (album, [photos])}."""
    annotations = [
        [
            {
                "story_id": story,
                "album_id": album,
                "photo_flickr_id": photo,
                "worker_arranged_photo_order": order,
                "text": f"part {order} of story {story} .",
            }
        ]
        for story, (album, photos) in stories.items()
        for order, photo in enumerate(photos)
    ]
    path = folder / "sis" / f"{split}.story-in-sequence.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"annotations": annotations[::-1]}))
    for _, photos in stories.values():
        for photo in photos:
            save_picture(folder / "images" / split / f"{photo}.jpg")
    return path


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_folders(root, names):
    for name in names:
        for number in range(3):
            save_picture(root / name / f"{number}.jpg")
        (root / name / "story.txt").write_text(f"{name} began.\nIt went on.\nIt ended.\n")
    return root


def smooth_picture(seed=0, size=(96, 64)):
    return picture(seed, (size[0] // 16, size[1] // 16)).resize(size, Image.Resampling.BICUBIC)


def write_video(path, frames, rate=20, rotation=0):
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate, bit_rate=10**6)
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_tiny_qwen(folder):
    """Qwen3-VL with random weights, and GPT-2's tokens."""
    import torch
    import transformers as hf

    marks = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    tokenizer = hf.AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    tokenizer.add_tokens(marks, special_tokens=True)
    image, video, start, end = tokenizer.convert_tokens_to_ids(marks)
    small = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.3}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    config = hf.Qwen3VLConfig(
        text_config=small
        | {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
        | {"head_dim": 16, "vocab_size": len(tokenizer), "rope_parameters": rope}
        | {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id},
        vision_config=small
        | {"depth": 1, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    torch.manual_seed(0)
    hf.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    template = (
        "{% for part in messages[0].content %}"
        "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}{{ '\n' }}"
    )
    images, videos = hf.Qwen2VLImageProcessor(patch_size=16), hf.Qwen3VLVideoProcessor()
    hf.Qwen3VLProcessor(images, tokenizer, videos, chat_template=template).save_pretrained(folder)
    return str(folder)


def write_tiny_smolvlm(folder):
    """SmolVLM's architecture and chat, with random weights. Its tokens are bytes."""
    import torch
    import transformers as hf
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    tokenizer = hf.GPT2Tokenizer({token: n for n, token in enumerate(tokens)}, [])
    tokenizer.add_tokens(["<global-img>"], special_tokens=True)
    template = (
        "{% for turn in messages %}{{ turn.role }}: {% for part in turn.content %}"
        "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<|endoftext|>{% endfor %}"
        "{{ 'assistant:' if add_generation_prompt }}"
    )
    images = hf.Idefics3ImageProcessor(max_image_size={"longest_edge": 32})
    processor = hf.Idefics3Processor(images, tokenizer, 4, template)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 4, "initializer_range": 0.2}
    ends = {"bos_token_id": 256, "eos_token_id": 256, "pad_token_id": 256}
    config = hf.Idefics3Config(
        text_config=small | ends | {"vocab_size": len(tokenizer), "num_key_value_heads": 2},
        vision_config=small | {"image_size": 32, "patch_size": 8},
        image_token_id=processor.image_token_id,
        pad_token_id=256,
    )
    torch.manual_seed(0)
    hf.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def write_tiny_gpt(folder):
    """GPT-2 with random weights, whose tokens are bytes."""
    import torch
    import transformers as hf
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    hf.GPT2Tokenizer({token: n for n, token in enumerate(tokens)}, []).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "bos_token_id": 256, "eos_token_id": 256}
    hf.GPT2Model(hf.GPT2Config(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return str(folder)


def write_tiny_vit(folder):
    """A classifier, as most published ViTs are: it has no pooler."""
    import transformers as hf

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = hf.ViTConfig(image_size=32, patch_size=8, num_hidden_layers=1, **sizes)
    hf.ViTForImageClassification(config).save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)
