"""`vstory rehearse`, with tiny models in the place of the real sizes."""

import pytest

from tests.builders import vstory
from vstory.core.params import Params
from vstory.core.reading import read_json
from vstory.pipeline import rehearsal, stand_ins
from vstory.pipeline.rehearsal import PAPERS, Usage, describe, estimate, rehearse
from vstory.pipeline.validation import built_in_runs

RUNTIME = {"runtime": {"device": "cpu", "precision": "fp32"}}


@pytest.fixture
def only_runs(monkeypatch):
    def keep(*names):
        shorten = rehearsal._shorten

        def shorten_some(full, *arguments):
            runs = {name: full.document["runs"][name] for name in names}
            shorten(Params(full.document | {"runs": runs}), *arguments)

        monkeypatch.setattr(rehearsal, "_shorten", shorten_some)

    return keep


def rates(rows):
    return {row.stage: row.speed.split()[1] for row in rows if row.speed.endswith("/s")}


@pytest.mark.slow
def test_vwp_paper_runs_to_its_tables(tmp_path, only_runs):
    only_runs("vcl_body", "vcl_insightface")
    sizes = {"depths": [2, 2, 2, 2], "num_heads": [1, 1, 1, 1]}
    cascade = stand_ins.write_cascade(tmp_path / "a.pth", sizes | {"embed_dims": 8}, 8, 16)
    settings = RUNTIME | {
        "detect": {"model": cascade, "shortest_edge": 128},
        "encoder": {"model": stand_ins.write_swin(tmp_path / "swin", embed_dim=8, **sizes)},
        "gpt": {"model": stand_ins.write_gpt2(tmp_path / "gpt", n_embd=8, n_head=1, n_layer=1)},
    }
    rows = rehearse("vwp-paper", tmp_path, settings, on_gpu=False)
    assert rates(rows) == {
        **dict.fromkeys(["detect@objects", "encode@global"], "images/s"),
        **dict.fromkeys(["encode@obj", "encode@body", "encode@regions"], "crops/s"),
        "train@vcl_body": "steps/s",
        "generate@vcl_body": "passages/s",
    }
    assert "| vcl_body |" in (tmp_path / "project/results/papers.md").read_text()
    assert "val_meteor" in (tmp_path / "project/results/curves/vcl_body-0.csv").read_text()
    assert "Faces are left out" in " ".join(describe("vwp-paper", rows).split())


@pytest.mark.slow
def test_vist_paper_has_its_whole_vocabulary(tmp_path, only_runs):
    only_runs("bert_hlstm")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    settings = RUNTIME | {
        "cnn": {"model": stand_ins.write_cnn(tmp_path / "cnn", "test_resnet")},
        "bert": {"model": stand_ins.write_bert(tmp_path / "bert", num_hidden_layers=1, **sizes)},
        "lstm": {"hidden": 8, "attention": 8, "vocabulary_size": 1000},
    }
    rows = rehearse("vist-paper", tmp_path, settings, on_gpu=False)
    timed = {"encode@grid", "embed_text@bert", "train@bert_hlstm", "generate@bert_hlstm"}
    assert set(rates(rows)) == timed
    assert {"analyse@bert_hlstm", "report"} < {row.stage for row in rows}
    assets = read_json(tmp_path / "project/data/models/bert_hlstm-0/assets.json")
    assert len(assets["words"]) == 1000


def test_hours_follow_from_the_rates_and_the_full_runs_settings():
    full = Params(
        {
            "seeds": [0, 1, 2],
            "runs": {"vcl": built_in_runs()["vcl"]},
            "gpt": {"train": {"epochs": 10, "keep_best": "meteor"}},
        }
    )
    usages = {
        "encode@obj": Usage(0, 0, 0, {"extract": 0.9}),
        "train@vcl-0": Usage(0, 0, 0, {"first": 0.1, "second": 0.4}),
        "generate@vcl-0": Usage(0, 0, 0, {"write": 0.2, "read": 0.1}),
        "score@vcl-0": Usage(1200, 0, 0, {}),
    }
    hours = [row.hours for row in estimate(PAPERS["vwp-paper"], full, usages)]
    training = 3 * 10 * 5.7 * (11_200 * 0.5 + 590 * 0.3) / 3600
    assert hours == pytest.approx([100, training, 3 * 850 * 5.7 * 0.4 / 3600, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["vwp"], "no paper preset 'vwp'"), (["--device", "gpu"], '--device: is "gpu"')],
)
def test_a_bad_request_gets_one_message(arguments, message):
    done = vstory("rehearse", *arguments)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
