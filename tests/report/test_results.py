"""From stories to results/, controls and all."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.builders import save_picture, vwp_row, write_labels, write_lines, write_vist, write_vwp
from vstory.core.settings import ScoreSettings
from vstory.data.formats import read_listing
from vstory.data.prepare import prepare_corpus
from vstory.data.records import Corpus
from vstory.data.settings import CorpusSettings
from vstory.data.splits import wrong_partners
from vstory.metrics import score as score_files
from vstory.scoring import runs as scoring
from vstory.scoring.results import write_results
from vstory.scoring.scores import read_scores, write_scores
from vstory.text.words import normalise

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
        prepare_corpus(CorpusSettings(dir=str(folder / "raw"), on_leak="keep")),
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
                run,
                write_lines(folder / "s.jsonl", lines),
                corpus,
                score,
                xent=(xent or {}).get(run),
            ),
        )
        runs[run].append(read_scores(folder / "s.json"))
    brief = write_results(folder, runs, scoring.score_controls(corpus, score), 500).brief
    (folder / "brief.txt").write_text(brief)
    details = json.loads((folder / "scores.json").read_text())
    metrics = {
        row: {m: e["value"] for m, e in es.items()} for row, es in details["systems"].items()
    }
    return (folder / "table.txt").read_text(), metrics, details


@pytest.mark.parametrize("group", ["sequence", "source"])
def test_a_run_that_ignores_its_images_is_marked(tmp_path, group):
    table, metrics, details = results(tmp_path, group=group)
    rows = {line.split()[0]: line for line in table.splitlines() if line}
    assert "†" not in rows["seeing"]
    assert rows["blind"].count("†w") == 8
    assert "† Does not beat a control at p < 0.05: w, its own stories for the wrong" in table
    assert "| seeing | **100.00** [" in (tmp_path / "table.md").read_text()
    assert metrics["control_wrong_images_blind"] == pytest.approx(metrics["blind"])
    assert metrics["control_wrong_images_seeing"]["cider"] < 200 < metrics["seeing"]["cider"]
    assert details["tests"]["seeing"]["control_wrong_images_seeing"]["cider"]["p"] < 0.05
    assert details["tests"]["blind"]["seeing"]["cm"]["value"] < 0
    assert details["systems"]["blind"]["cm"]["spread"] is not None


def test_the_controls(tmp_path):
    _, metrics, details = results(tmp_path)
    absent = np.mean([0.5] * 7 + [0])  # two people take turns, or one is always there
    assert list(metrics["control_cm_empty"].values()) == pytest.approx([100 * absent] * 3)
    assert metrics["control_cm_strangers"]["cm_strict"] < 40 < metrics["control_cm_strangers"]["cm"]
    assert 50 < metrics["control_cm_shuffled"]["cm"] < 90
    assert metrics["control_human"]["bleu_4"] == pytest.approx(100)
    assert details["systems"]["control_constant"]["copied"]["value"] == 100


def test_a_story_is_held_out_only_where_there_are_several(tmp_path):
    table, metrics, _ = results(tmp_path, references=1)
    assert "bleu_4" not in metrics["control_human"]
    assert metrics["control_human"]["cm"] == 100
    assert "‡" not in table


def test_a_test_split_without_stories_still_has_cm(tmp_path):
    table, metrics, _ = results(tmp_path, references=0)
    assert "bleu_4" not in metrics["seeing"]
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
    table, metrics, details = results(
        tmp_path, xent={"seeing": {"right": right, "wrong": wrong}}, group=group
    )
    assert metrics["seeing"]["xent_gap"] == pytest.approx(1)
    assert metrics["seeing"]["xent"] == pytest.approx(2 + 8 / 36, abs=1e-4)
    assert metrics["control_wrong_images_seeing"]["xent"] == pytest.approx(3 + 8 / 36, abs=1e-4)
    test = details["tests"]["seeing"]["control_wrong_images_seeing"]["xent"]
    assert test["value"] == pytest.approx(-1)
    assert test["p"] < 0.05
    assert "2.222 " in table
    assert "same vocabulary" in " ".join(table.split())
    assert (
        "3.222†w"
        in results(tmp_path, xent={"seeing": {"right": wrong, "wrong": right}}, group=group)[0]
    )


def test_a_metric_that_fails_its_own_controls_is_flagged_in_every_table(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "story", lambda n: [f"the {THINGS[n]} fell ."] * 4)
    table, _, details = results(tmp_path, references=1, names=("vcl", "blind"))
    assert details["flagged"] == ["cm", "cm_strict", "cm_named"]
    assert "‡ CM fails its own controls" in table
    for name in ("table.txt", "table.md", "papers.md"):
        assert "CM‡" in (tmp_path / name).read_text()
    assert r"CM$\ddagger$" in (tmp_path / "table.tex").read_text()
    assert ",cm cm_strict cm_named," in (tmp_path / "table.csv").read_text()


def xent_of(nats, tokens=10, **more):
    right = {str(10 * n): (nats + n, tokens) for n in range(8)}
    wrong = {key: (sum_ + 1, tokens) for key, (sum_, _) in right.items()}
    return {"right": right, "wrong": wrong, "vocabulary": "50", **more}


@pytest.mark.parametrize(
    ("other", "compares"),
    [(xent_of(30), True), (xent_of(30, tokens=12), False), (xent_of(30, vocabulary="9"), False)],
)
def test_xent_compares_only_between_models_with_the_same_tokens(tmp_path, other, compares):
    words = {"words": {str(10 * n): 5 for n in range(8)}}
    *_, details = results(tmp_path, xent={"seeing": xent_of(20) | words, "blind": other | words})
    tests, table = details["tests"]["blind"]["seeing"], (tmp_path / "table.md").read_text()
    assert ("xent" in tests, "xent_gap" in tests, "**2.350**" in table) == (compares,) * 3
    assert (tests["xent_word"]["value"], "**4.700**" in table) == (pytest.approx(2), True)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics) == ["seeing", "blind"]
    assert [metrics["seeing"][m] for m in ("xent", "xent_word", "xent_gap")] == [2.35, 4.7, 0.1]


def test_the_terminal_gets_a_narrow_table_and_a_verdict_in_words(tmp_path):
    blind = "a_run_with_a_long_name_that_ignores_its_pictures"
    results(tmp_path, names=("seeing", blind), xent={blind: xent_of(20)})
    brief = (tmp_path / "brief.txt").read_text()
    assert max(map(len, brief.splitlines()[:-2])) <= 110
    words = " ".join(brief.split())
    assert "seeing beats every control" in words
    assert f"{blind} does not beat its own stories for the wrong images (B-4, CIDEr, CM" in words
    assert "xent gap" in words


def test_five_films_get_no_marks_but_a_note(tmp_path):
    table, _, details = results(tmp_path, sequences=5)
    assert ("†" in table, "too little to test" in table) == (False, True)
    assert details["systems"]["seeing"]["cm"]["low"] is None


def test_a_leak_is_in_every_table_and_no_note_advises_an_option(tmp_path, monkeypatch):
    monkeypatch.setattr("vstory.scoring.matching.leak_note", lambda corpus: "All is shared.")
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/mine.png").write_text("mine")
    *_, details = results(tmp_path, names=("vcl", "blind"))
    assert details["notes"][0] == "All is shared."
    assert (tmp_path / "plots/mine.png").exists()
    for name in "table.txt table.md table.tex table.csv papers.md papers.tex brief.txt".split():
        lines = (tmp_path / name).read_text().splitlines()
        assert any("All is shared." in line for line in lines if not line.startswith("%"))
    corpus = prepare_corpus(CorpusSettings(dir=str(tmp_path / "raw"), on_leak="keep"))
    file = write_lines(tmp_path / "s", ({"id": 10 * n, "text": "Tom ran."} for n in range(8)))
    scores = scoring.score_run("theirs", file, corpus, ScoreSettings())
    assert "has no placeholders" in " ".join(scores.notes)
    assert "--" not in " ".join(scores.notes)
    assert scores.signature == details["signature"]  # though uncut stories have no CM


def test_albums_get_the_wrong_images_that_xent_gets(tmp_path):
    albums = {n: (90 + n % 3, [2 * n, 2 * n + 1]) for n in range(1, 10)}
    write_vist(tmp_path, albums)
    _, listing = read_listing(tmp_path)
    corpus, sequences = Corpus([], listing.sequences, listing.stories), listing.sequences
    lines = ({"id": s.id, "passages": ["a " * (n + 1), "."]} for n, s in enumerate(sequences))
    file = write_lines(tmp_path / "s.jsonl", lines)
    scores = scoring.score_run("run", file, corpus, ScoreSettings(group="source"))
    partners = wrong_partners([2] * 9, [s.source for s in sequences])
    firsts = [[s.scene for s in sequences].index(album) for album in scores.ids]
    lengths = [story["length"] for story in scores.per_story("control_wrong_images").values()]
    assert lengths == [partners[first] + 1 for first in firsts]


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
        return prepare_corpus(
            CorpusSettings(dir=str(tmp_path / "raw"), format="folder", on_leak="keep")
        )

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
