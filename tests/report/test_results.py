"""From stories to results/, controls and all."""

import json
import re

import numpy as np
import pytest

from tests.builders import vwp_row, write_labels, write_lines, write_vwp
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.settings import CorpusSettings
from vstory.metrics.scores import read_scores, write_scores
from vstory.metrics.settings import ScoreSettings
from vstory.pipeline import scoring
from vstory.report.results import write_results

THINGS = "apple boat cake drum egg fork goat hat".split()
SHOWN = ["0011", "0101", "0110", "0100", "0010", "0001", "0111", "0000"]


def story(number):
    return [f"[male{who}] saw the {THINGS[number]} ." for who in SHOWN[number]]


@pytest.fixture(autouse=True)
def without_meteor(monkeypatch):
    monkeypatch.setattr(scoring, "ALL", tuple(name for name in scoring.ALL if name != "meteor"))


def results(folder, references=2, sequences=8, names=("seeing", "blind"), **settings):
    rows = [vwp_row(100 + n, 100 + n, split) for n, split in enumerate(("train", "val"))]
    for n in range(sequences):
        passages = story(n) if references else []
        rows += [vwp_row(10 * n + k, n, "test", range(4), passages) for k in range(references or 1)]
    write_labels(write_vwp(folder / "raw", rows), {10 * n: SHOWN[n] for n in range(sequences)})
    corpus, score = (
        prepare_corpus(CorpusSettings(dir=str(folder / "raw"))),
        ScoreSettings(**settings),
    )
    runs = {name: [] for name in names}
    for run, seed in ((names[0], 0), (names[1], 0), (names[1], 1)):
        lines = (
            {"id": 10 * n, "passages": story(n if run == names[0] else seed)}
            for n in range(sequences)
        )
        write_scores(
            folder / "s.json",
            scoring.score_run(run, write_lines(folder / "s.jsonl", lines), corpus, score),
        )
        runs[run].append(read_scores(folder / "s.json"))
    write_results(folder, runs, scoring.score_controls(corpus, score), 500)
    table = (folder / "table.txt").read_text()
    return table, *(
        json.loads((folder / f"{name}.json").read_text()) for name in ("metrics", "scores")
    )


@pytest.mark.parametrize("group", ["sequence", "source"])
def test_a_run_that_ignores_its_images_is_marked(tmp_path, group):
    table, metrics, details = results(tmp_path, group=group)
    rows = {line.split()[0]: line for line in table.splitlines() if line}
    assert "*" not in rows["seeing"]
    assert rows["blind"].count("*") == len(metrics["blind"]) == 8
    assert metrics["control_wrong_images_blind"] == metrics["blind"]
    assert metrics["control_wrong_images_seeing"]["cider"] < 200 < metrics["seeing"]["cider"]
    assert details["tests"]["seeing"]["control_wrong_images_seeing"]["cider"]["p"] < 0.05
    assert details["tests"]["blind"]["seeing"]["cm"]["value"] < 0
    assert details["systems"]["blind"]["cm"]["spread"] is not None


def test_the_controls(tmp_path):
    _, metrics, details = results(tmp_path)
    absent = np.mean([0.5] * 7 + [0])  # two people take turns, or one is always there
    assert metrics["control_cm_empty"] == {"cm": 100 * absent, "cm_strict": 100 * absent}
    assert metrics["control_cm_strangers"]["cm_strict"] < 40 < metrics["control_cm_strangers"]["cm"]
    assert 50 < metrics["control_cm_shuffled"]["cm"] < 90
    assert metrics["control_human"]["bleu_4"] == pytest.approx(100)
    assert details["systems"]["control_constant"]["copied"]["value"] == 100


def test_a_story_is_held_out_only_where_there_are_several(tmp_path):
    assert results(tmp_path, references=1)[1]["control_human"] == {"cm": 100, "cm_strict": 100}


def test_a_test_split_without_stories_still_has_cm(tmp_path):
    table, metrics, _ = results(tmp_path, references=0)
    assert metrics["seeing"] == {"cm": 100, "cm_strict": 100}
    assert "control_human" not in metrics
    assert "Text metrics are left out" in table


def test_one_test_sequence_has_no_cider_and_no_wrong_images(tmp_path):
    _, metrics, _ = results(tmp_path, sequences=1)
    assert "cider" not in metrics["seeing"]
    assert "control_wrong_images_seeing" not in metrics


def test_the_papers_tables_set_published_figures_beside_the_runs_that_are_there(tmp_path):
    _, metrics, _ = results(tmp_path, names=("vcl", "vcl_body"))
    text = (tmp_path / "papers.md").read_text()
    assert re.findall(r"## .*(Table \d)", text) == ["Table 2", "Table 5"]
    blind = metrics["vcl_body"]
    mean_bleu = np.mean([blind[f"bleu_{n}"] for n in (1, 2, 3, 4)])
    assert re.search(rf"\| vcl_body \| {blind['cm']:.2f} ± \S+ \| {mean_bleu:.2f} ± ", text)
    assert "| vcl_body, as published | 70.11 | 22.16 | 32.92 | 24.64 | 3.65 |" in text
    assert "| vcl_insightface | - | - | - | - | - |" in text
    assert (tmp_path / "papers.tex").read_text().count(r"\begin{tabular}") == 2
    fifth = text.partition("Table 5")[2]
    assert all(f"| control_{name} |" in fifth for name in ("constant", "cm_strangers", "cm_empty"))
    assert re.search(r"\| vcl_body \|.*", fifth)[0].count("*") == 4  # METEOR is not scored here
