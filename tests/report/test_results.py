"""From stories to results/, controls and all."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.builders import save_picture, vwp_row, write_labels, write_lines, write_vwp
from vstory.corpus.prepare import prepare_corpus
from vstory.corpus.settings import CorpusSettings
from vstory.experiment import scoring
from vstory.metrics import score as score_files
from vstory.metrics.scores import read_scores, write_scores
from vstory.metrics.settings import ScoreSettings
from vstory.report.results import write_results
from vstory.text.normalise import normalise

THINGS = "apple boat cake drum egg fork goat hat".split()
SHOWN = ["0011", "0101", "0110", "0100", "0010", "0001", "0111", "0000"]


def story(number):
    return [f"[male{who}] saw the {THINGS[number]} ." for who in SHOWN[number]]


@pytest.fixture(autouse=True)
def without_meteor(monkeypatch):
    monkeypatch.setattr(scoring, "ALL", tuple(name for name in scoring.ALL if name != "meteor"))


def results(folder, references=2, sequences=8, names=("seeing", "blind"), xent=None, **settings):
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
            scoring.score_run(
                run, write_lines(folder / "s.jsonl", lines), corpus, score, xent=xent
            ),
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
    assert "†" not in rows["seeing"]
    assert rows["blind"].count("†w") == len(metrics["blind"].keys() - {"repetition"}) == 8
    assert "† Does not beat a control at p < 0.05: w, its own stories for the wrong" in table
    assert "| seeing | **100.00** [" in (tmp_path / "table.md").read_text()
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
    table, metrics, _ = results(tmp_path, references=1)
    assert metrics["control_human"].keys() == {"cm", "cm_strict", "repetition"}
    assert metrics["control_human"]["cm"] == 100
    assert "‡" not in table


def test_a_test_split_without_stories_still_has_cm(tmp_path):
    table, metrics, _ = results(tmp_path, references=0)
    assert metrics["seeing"].keys() == {"cm", "cm_strict", "repetition"}
    assert metrics["seeing"]["cm"] == 100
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
    assert re.search(r"\| vcl_body \|.*", fifth)[0].count("†") == 4  # METEOR is not scored here


@pytest.mark.parametrize("group", ["sequence", "source"])
def test_xent_is_pooled_over_tokens_and_lower_is_better(tmp_path, group):
    right = {str(10 * n): (2.0 * (n + 1) + 1, n + 1) for n in range(8)}
    wrong = {key: (nats + tokens, tokens) for key, (nats, tokens) in right.items()}
    table, metrics, details = results(tmp_path, xent={"right": right, "wrong": wrong}, group=group)
    assert metrics["seeing"]["xent"] == pytest.approx(2 + 8 / 36, abs=1e-4)
    assert metrics["control_wrong_images_seeing"]["xent"] == pytest.approx(3 + 8 / 36, abs=1e-4)
    test = details["tests"]["seeing"]["control_wrong_images_seeing"]["xent"]
    assert test["value"] == pytest.approx(-1)
    assert test["p"] < 0.05
    assert "2.222 " in table
    assert "same vocabulary" in " ".join(table.split())
    assert "3.222†w" in results(tmp_path, xent={"right": wrong, "wrong": right}, group=group)[0]


def test_a_metric_that_fails_its_own_controls_is_flagged_in_every_table(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "story", lambda n: [f"the {THINGS[n]} fell ."] * 4)
    table, _, details = results(tmp_path, references=1, names=("vcl", "blind"))
    assert details["flagged"] == ["cm", "cm_strict"]
    assert "‡ CM fails its own controls" in table
    for name in ("table.txt", "table.md", "papers.md"):
        assert "CM‡" in (tmp_path / name).read_text()
    assert r"CM$\ddagger$" in (tmp_path / "table.tex").read_text()
    assert ",cm cm_strict," in (tmp_path / "table.csv").read_text()


class TestTextAsWritten:
    STORY = ("Nyame had a pot.", "Anansi didn't.", "Nyame called Anansi!", "Anansi ran, and ran.")
    SHOWN = (["Nyame"], ["Anansi"], ["Nyame", "Anansi"], ["Anansi"])

    @pytest.fixture
    def corpus(self, tmp_path):
        books = ["train/1", "val/2", "test/3", "test/4"]
        for book in books:
            for page in range(4):
                save_picture(tmp_path / "raw" / book / f"{page}.jpg")
            (tmp_path / "raw" / book / "story.txt").write_text("\n".join(self.STORY))
        people = [[{"box": None, "character": name} for name in page] for page in self.SHOWN]
        labels = {"source": "test", "sequences": dict.fromkeys(books, people)}
        (tmp_path / "raw" / "appearances.json").write_text(json.dumps(labels))
        return prepare_corpus(CorpusSettings(dir=str(tmp_path / "raw"), format="folder"))

    def scores(self, folder, corpus, passages):
        lines = [{"id": book, "passages": passages} for book in ("test/3", "test/4")]
        file = write_lines(folder / "run.jsonl", lines)
        return scoring.score_run("run", file, corpus, ScoreSettings())

    def test_rare_names_count_for_cm(self, tmp_path, corpus):
        assert self.scores(tmp_path, corpus, self.STORY).systems["run"]["cm_strict"] == 100
        assert scoring.score_controls(corpus, ScoreSettings()).systems["control_human"]["cm"] == 100
        found = score_files(tmp_path / "run.jsonl", tmp_path / "raw", metrics="cm", normalise=True)
        assert found.systems["run"]["cm"] == 100

    def test_text_scores_equal_those_of_a_normalised_corpus(self, tmp_path, corpus):
        plain = tuple(map(normalise, self.STORY))
        stories = [story.model_copy(update={"passages": plain}) for story in corpus.stories]
        old = self.scores(tmp_path, replace(corpus, stories=stories), plain[::-1])
        new = self.scores(tmp_path, corpus, self.STORY[::-1])
        assert new.signature == old.signature
        for metric in ("bleu_4", "rouge_l", "non_redundancy", "repetition", "copied", "length"):
            assert new.systems["run"][metric] == old.systems["run"][metric]
