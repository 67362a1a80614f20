"""Grounding and alignment, on tiny models."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.builders import write_lines
from vstory.core.settings import RuntimeSettings, ScoreSettings
from vstory.data.prepare import prepare_corpus
from vstory.data.settings import CorpusSettings
from vstory.metrics import InputError, neural, registry, score
from vstory.metrics.neural.models import ImageTextModel
from vstory.scoring import runs as scoring
from vstory.scoring.results import write_results

WORDS = [f"w{n}" for n in range(24)]
# Each picture's grey level is the number of the word that describes it.
BOOKS = {f"test/{n}": [3 * n, 3 * n + 1, 3 * n + 2] for n in range(7)}
TOLD = {book: [f"w{n} ." for n in pages] for book, pages in BOOKS.items()}
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VSTORY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def books(tmp_path):
    for book, pages in (BOOKS | {"train/0": [21, 22], "val/0": [23]}).items():
        (folder := tmp_path / "books" / book).mkdir(parents=True)
        for page, level in enumerate(pages):
            Image.new("L", (8, 8), level).save(folder / f"{page}.png")
        (folder / "story.txt").write_text("\n".join(f"w{n} ." for n in pages))
    return tmp_path / "books"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with a SigLIP and a GPT-2 of random weights. Both have a window of 8 tokens."""
    folder = tmp_path_factory.mktemp("tiny")
    vocabulary = {w: n for n, w in enumerate(["<e>", ".", *WORDS, *map(str.upper, WORDS)])}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="<e>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<e>", pad_token="<e>"
    )
    torch.manual_seed(0)
    layers = TINY | {"num_attention_heads": 2}
    text = layers | {"vocab_size": 50, "max_position_embeddings": 8}
    vision = layers | {"image_size": 8, "patch_size": 4}
    siglip = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=vision)
    )
    processor = transformers.SiglipImageProcessor(size={"height": 8, "width": 8})
    config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    for part in (siglip, processor, tokenizer):
        part.save_pretrained(folder / "siglip")
    for part in (transformers.GPT2LMHeadModel(config), tokenizer):
        part.save_pretrained(folder / "gpt2")
    return folder


@pytest.fixture
def perfect(tiny, monkeypatch):
    """Settings for an image-text model that knows which word goes with which grey."""

    def images(self, images):
        return np.eye(24)[[image.getpixel((0, 0))[0] for image in images]]

    def texts(self, texts):
        return np.array([[word in text.split() for word in WORDS] for text in texts], float)

    monkeypatch.setattr(ImageTextModel, "_images", images)
    monkeypatch.setattr(ImageTextModel, "_texts", texts)
    return {name: {"model": str(tiny / "siglip")} for name in ("grounding", "alignment")}


def test_right_passages_win_every_contest_and_blind_ones_half(books, perfect):
    stories = list(TOLD.values())
    systems = {
        "right": TOLD,
        "whole": {book: " ".join(passages) for book, passages in TOLD.items()},
        "blind": dict.fromkeys(TOLD, stories[0]),
        "rotated": {book: passages[1:] + passages[:1] for book, passages in TOLD.items()},
        "short": {book: passages[:2] for book, passages in TOLD.items()},
    }
    scores = score(systems, books, metrics="grounding,alignment", settings=perfect)
    found = scores.systems
    assert found["right"] == found["whole"] == {"grounding": 100, "alignment": 100}
    assert found["blind"]["grounding"] == pytest.approx(50)
    assert found["rotated"] == {"grounding": 50, "alignment": 25}
    assert found["short"] == {"grounding": 100}
    assert "alignment is undefined for some stories, and leaves out 7 of short." in scores.notes
    assert f"|grounding:precision=fp32,model={perfect['grounding']['model']}|" in scores.signature


def test_the_pipeline_gives_them_columns_and_controls(tmp_path, books, perfect, monkeypatch):
    monkeypatch.setattr(scoring, "ALL", ("bleu",))
    corpus = prepare_corpus(CorpusSettings(dir=str(books), format="folder"))
    settings = ScoreSettings(metrics=list(perfect), settings=perfect)
    file = write_lines(tmp_path / "run.jsonl", ({"id": k, "passages": v} for k, v in TOLD.items()))
    run = scoring.score_run("run", file, corpus, settings, root=books)
    write_results(
        tmp_path, {"run": [run]}, scoring.score_controls(corpus, settings, root=books), 500
    )
    rows = json.loads((tmp_path / "scores.json").read_text())["systems"]
    assert [rows[row]["grounding"]["value"] for row in ("run", "control_constant")] == [100, 50]
    assert rows["control_wrong_images_run"]["alignment"]["value"] == 50


def test_one_table_never_holds_two_commits_of_the_model(tmp_path, books, perfect, monkeypatch):
    monkeypatch.setattr(scoring, "ALL", ())
    corpus = prepare_corpus(CorpusSettings(dir=str(books), format="folder"))
    settings = ScoreSettings(metrics=list(perfect), settings=perfect)
    file = write_lines(tmp_path / "run.jsonl", ({"id": k, "passages": v} for k, v in TOLD.items()))
    monkeypatch.setattr(neural, "pinned", lambda setting, name: "siglip@aaa")
    run = scoring.score_run("run", file, corpus, settings, root=books)
    monkeypatch.setattr(neural, "pinned", lambda setting, name: "siglip@bbb")
    controls = scoring.score_controls(corpus, settings, root=books)
    with pytest.raises(InputError, match=r"model=siglip@aaa against grounding.*siglip@bbb"):
        write_results(tmp_path, {"run": [run]}, controls, 100)


def test_a_huge_picture_is_refused_before_it_is_decoded(books, perfect):
    Image.new("1", (15_000, 15_000)).save(books / "test/0/0.png")
    with pytest.raises(InputError, match=r"0\.png: has 225 megapixels.*grounding.max_megapixels"):
        score({"s": TOLD}, books, metrics="grounding", settings={"grounding": perfect["grounding"]})


def test_vectors_are_cached_and_a_long_passage_is_not_cut_short(books, tiny, monkeypatch):
    settings = {"grounding": {"model": str(tiny / "siglip")}}
    first = score({"s": TOLD}, books, metrics="grounding", settings=settings)
    model, long = ImageTextModel("model", str(tiny / "siglip"), RuntimeSettings()), "w1 " * 20
    ends = model.texts([long + "w2", long + "w3"]).values()
    assert not np.allclose(*ends)
    monkeypatch.setattr(ImageTextModel, "_unit_vectors", lambda *_: pytest.fail("embedded twice"))
    assert (
        score({"s": TOLD}, books, metrics="grounding", settings=settings).systems == first.systems
    )


def test_what_is_missing_is_named(books, tiny, monkeypatch):
    with pytest.raises(InputError, match="grounding: needs the pictures"):
        score({"s": TOLD}, TOLD, metrics="grounding")
    settings = {"grounding": {"model": str(tiny / "gpt2")}}
    with pytest.raises(InputError, match="is no image-text model"):
        score({"s": TOLD}, books, metrics="grounding", settings=settings)
    monkeypatch.setattr(registry, "find_spec", lambda name: None if name == "torch" else name)
    with pytest.raises(InputError, match=r"(?s)alignment needs torch.*\[neural\]"):
        score({"s": TOLD}, TOLD, metrics="alignment")
    with pytest.raises(InputError, match="the metric coherence was removed"):
        score({"s": TOLD}, TOLD, metrics="coherence", settings={"coherence": {"sample": 9}})
