"""The papers' presets through DVC, with only their weights and sizes swapped for tiny ones."""

import re

import pytest

from benchmarks.movienet import relabel
from tests.builders import write_tiny_swin
from tests.face_pack import face_pack
from tests.pipeline.cuts import cut_vist, cut_vwp
from tests.pipeline.project import Project
from tests.vision.tiny_cascade import write_tiny_cascade
from vstory.pipeline.validation import built_in_runs

pytestmark = pytest.mark.pipeline

TEXT = {"bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"}
VCL_RUNS = "seq2seq seq2seq_obj tapm tapm_obj vcl vcl_body vcl_insightface oracle".split()
LSTM_RUNS = "enc_dec enc_attn_dec hlstm bert_hlstm".split()
TINY_GPT = {"gpt.model": "distilbert/distilgpt2", "gpt.layers": 1, "gpt.vocabulary": "corpus"}
TINY_GPT |= {"gpt.train.epochs": 3, "gpt.train.validate_every": 3, "decode.max_tokens": 6}
TINY_GPT |= {"gpt.train.warmup_steps": 0}


def runs_of(metrics):
    return [row for row in metrics if not row.startswith("control_")]


def test_vwp_paper_on_movienets_labels(real_data, tmp_path):
    relabel(real_data, tmp_path / "vwp")
    data = cut_vwp(tmp_path, tmp_path / "cut", splits=["train"] * 4 + ["val"] * 2 + ["test"])
    project = Project.create(tmp_path / "project")
    project.environment["VSTORY_FACE_PACK"] = str(face_pack())
    project.run("vstory", "use", "vwp-paper", "--data", data)
    planned = set(project.declared())
    assert {f"score@{run}-{seed}" for run in VCL_RUNS for seed in range(3)} < planned

    project.set(
        {
            "seeds": [0],
            "detect.model": str(write_tiny_cascade(tmp_path / "cascade.pth")),
            **{"detect.shortest_edge": 128, "detect.longest_edge": 256},
            "encoder.model": write_tiny_swin(tmp_path / "swin"),
            **TINY_GPT,
        }
    )
    project.run_stages()
    metrics = project.scores()
    assert runs_of(metrics) == VCL_RUNS
    assert all(set(metrics[run]) >= TEXT | {"cm", "cm_strict"} for run in VCL_RUNS)
    splits = sorted(sequence["split"] for sequence in project.lines("data/corpus/sequences.jsonl"))
    assert splits == ["test", "test", "train", "train", "train", "val"]
    tables = (project.root / "results/papers.md").read_text()
    assert re.findall(r"## .*(Table \d)", tables) == ["Table 1", "Table 2", "Table 5"]
    measured = re.findall(r"(?m)^\| (\w+) \|(.*)\|$", tables)
    cells = [cell for row, own in measured if row in VCL_RUNS for cell in own.split("|")]
    assert len(cells) >= 4 * 1 + 6 * 8 + 3 * 5
    assert all(re.search(r"\d", cell) for cell in cells)
    assert "labels:MovieNet" in tables
    assert "val_meteor" in (project.root / "results/curves/vcl-0.csv").read_text()
    assert "insightface" in (project.root / "results/probe.md").read_text()
    project.assert_stages_declare_what_they_read()


def test_vist_paper(real_data, tmp_path):
    data = cut_vist(real_data, tmp_path / "cut")
    project = Project.create(tmp_path / "project")
    project.run("vstory", "use", "vist-paper", "--data", data)
    planned = set(project.declared())
    assert {f"analyse@{run}" for run in LSTM_RUNS} < planned
    assert not planned & {"detect@objects", "encode@global"}

    project.set(
        {
            "cnn.model": "timm/resnet18.a1_in1k",
            "bert.model": "distilbert/distilbert-base-uncased",
            **{"lstm.hidden": 32, "lstm.attention": 8, "lstm.train.epochs": 3},
            "decode.max_tokens": 6,
        }
    )
    project.run_stages()
    metrics = project.scores()
    assert runs_of(metrics) == LSTM_RUNS
    assert all(set(metrics[row]) > TEXT for row in (*LSTM_RUNS, "control_human"))
    assert "CM is left out" in (project.root / "results/table.txt").read_text()
    passages = [
        p for story in project.lines("data/corpus/stories.jsonl") for p in story["passages"]
    ]
    assert not any({".", ",", "!"} & set(passage.split()) for passage in passages)
    assert "| bert_hlstm, as published |" in (project.root / "results/papers.md").read_text()
    project.assert_stages_declare_what_they_read()

    # The other paper's family trains on this data set too.
    project.set(TINY_GPT | {"runs.seq2seq": built_in_runs()["seq2seq"]})
    project.set({"encoder.model": write_tiny_swin(tmp_path / "swin")})
    project.run("vstory", "use")
    project.run_stages("generate@seq2seq-0")
    assert {len(s["passages"]) for s in project.lines("results/stories/seq2seq-0.jsonl")} == {5}
