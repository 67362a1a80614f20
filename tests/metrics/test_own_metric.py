"""A user's own metric, from the docs' example to every table."""

import json
import re
import sys
from typing import ClassVar

import pytest
from PIL import Image

from tests.builders import vstory, vwp_row, write_labels, write_lines, write_vwp
from tests.conftest import ROOT
from vstory.core.settings import ScoreSettings
from vstory.data.prepare import prepare_corpus
from vstory.data.settings import CorpusSettings
from vstory.metrics import InputError, StoryMetric, score
from vstory.scoring import runs as scoring
from vstory.scoring.results import write_results
from vstory.scoring.scores import read_scores, write_scores

DARK = {f"test/{n}": [bool(n >> bit & 1) for bit in range(3)] for n in range(8)}
DARKNESS = "darkness:Darkness"


def passages(dark):
    return ["Night fell." if each else "The sun shone." for each in dark]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/scoring.md").read_text(), re.DOTALL)
    (tmp_path / "darkness.py").write_text(example[1])
    for n, (book, dark) in enumerate((DARK | {"train/0": [False] * 3, "val/0": [True]}).items()):
        (folder := tmp_path / "books" / book).mkdir(parents=True)
        for page, each in enumerate(dark):
            Image.new("L", (8 + n, 8 + page), 20 if each else 200).save(folder / f"{page}.png")
        (folder / "story.txt").write_text("\n".join(passages(dark)))
    for name, seeing in (("seeing", True), ("blind", False)):
        lines = ({"id": k, "passages": passages(v if seeing else [0] * 3)} for k, v in DARK.items())
        write_lines(tmp_path / f"{name}.jsonl", lines)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("darkness", "mine"):
        sys.modules.pop(module, None)


def test_the_command_finds_it_in_the_current_folder():
    options = ["--references", "books", "--metrics", DARKNESS, "--baseline", "blind", "--json"]
    result = json.loads(vstory("score", "seeing.jsonl", "blind.jsonl", *options).stdout)
    assert result["systems"] == {"seeing": {"darkness": 100}, "blind": {"darkness": 50}}
    assert result["tests"]["seeing"]["blind"]["darkness"]["p"] < 0.05
    assert "|darkness:threshold=60|" in result["signature"]


def test_it_reads_its_settings():
    found = score("blind.jsonl", "books", metrics=DARKNESS, settings={"darkness": {"threshold": 5}})
    assert found.systems["blind"] == {"darkness": 100}
    with pytest.raises(InputError, match=r"(?s)darkness\.limit: .*settings are: threshold"):
        score("blind.jsonl", "books", metrics=DARKNESS, settings={"darkness": {"limit": 5}})
    with pytest.raises(InputError, match="Did you mean 'darkness'"):
        score("blind.jsonl", "books", metrics=DARKNESS, settings={"darknes": {}})


def test_the_pipeline_gives_it_controls_and_a_column_in_every_table(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "ALL", ("bleu",))
    corpus = prepare_corpus(CorpusSettings(dir="books", format="folder", on_leak="keep"))
    settings, root, runs = ScoreSettings(metrics=[DARKNESS]), tmp_path / "books", {}
    for run in ("seeing", "blind"):
        scores = scoring.score_run(run, tmp_path / f"{run}.jsonl", corpus, settings, root=root)
        write_scores(tmp_path / "stored.json", scores)
        runs[run] = [read_scores(tmp_path / "stored.json")]
    results = write_results(
        tmp_path, runs, scoring.score_controls(corpus, settings, root=root), 500
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["seeing"]["darkness"] == 100
    found = {row: estimates["darkness"].value for row, estimates in results.table.rows.items()}
    assert found["seeing"] == found["control_human"] == 100
    assert found["blind"] == found["control_constant"] == 50
    assert found["control_wrong_images_seeing"] < 70
    assert ("blind", "darkness") in results.table.marked
    for suffix in ("txt", "md", "csv", "tex"):
        assert "darkness" in (tmp_path / f"table.{suffix}").read_text().split("seeing")[0]


def test_without_pictures_it_is_refused():
    with pytest.raises(InputError, match="darkness: needs the pictures"):
        score("blind.jsonl", "seeing.jsonl", metrics=DARKNESS)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("name = 'mine'", "lacks `score"),
        ("name = 'bleu'; score = lambda self, story: 1", "a `name` of its own"),
        ("name = 'mine'; score = lambda self, story: 'good'", "gave 'good' for story test/0"),
        ("name = 'mine'; score = lambda self, story: 1e999", "gave inf"),
    ],
)
def test_a_faulty_metric_gets_a_message(tmp_path, body, message):
    source = f"from vstory.metrics import StoryMetric\nclass Mine(StoryMetric):\n    {body}\n"
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        score("blind.jsonl", "books", metrics="mine:Mine")


def test_scores_of_version_1_open(tmp_path):
    stored = {"version": 1, "signature": "s", "protocol": "vist", "ids": ["a"], "clusters": ["a"]}
    stored |= {"statistics": {"run": {"rouge_l": [[0.25, 1]]}}, "notes": []}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert read_scores(tmp_path / "old.json").systems == {"run": {"rouge_l": 25}}


def test_stored_scores_of_the_removed_metric_coherence_open():
    scores = read_scores(ROOT / "tests/metrics/scores_v2.json")
    assert scores.systems == {"run": {"rouge_l": 50, "coherence": 75}}
    assert scores.summary().estimates["run"]["coherence"].value == 75


class Spy(StoryMetric):
    name = "spy"
    seen: ClassVar[list] = []

    def score(self, story):
        self.seen.append((story.shown, story.mentioned))
        return 0


def test_a_metric_sees_who_is_shown_and_who_is_mentioned(tmp_path):
    write_vwp(tmp_path / "vwp", [vwp_row(n, n, "test") for n in (1, 2)])
    write_labels(tmp_path / "vwp", {1: ["0", "01", ""]})
    lines = [
        {
            "id": 1,
            "passages": ["[male0] sat.", "He met Zoë.", "Rain."],
            "names": {"[male0]": "Tom"},
        },
        {"id": 2, "text": "Tom sat. He left."},
    ]
    score(write_lines(tmp_path / "s.jsonl", lines), tmp_path / "vwp", metrics=f"{__name__}:Spy")
    people = [{"Tom"}, {"Tom", "Zoë"}, set()]
    assert Spy.seen == [(people, people), (None, None)]
