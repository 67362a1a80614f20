import json
import logging

import pytest

from tests.builders import vstory, vwp_row, write_labels, write_lines, write_vwp
from vstory.core.errors import InputError
from vstory.core.settings import ScoreSettings
from vstory.data.prepare import filter_stories, prepare_corpus, without_punctuation
from vstory.data.records import STORIES, Corpus
from vstory.data.settings import CorpusSettings
from vstory.metrics import score
from vstory.scoring import runs as scoring

SHORT = ["[male0] ran , at last !", "he met [female0] .", '" hello " , she said .']
OTHER = ["a dog barked .", "nobody came . it left .", "the end ..."]
LONG = [*SHORT[:2], "she said hello . he left ."]
ROWS = {
    11: (1, "train", SHORT),
    12: (2, "train", LONG),
    13: (3, "val", SHORT),
    14: (4, "test", LONG),
    15: (4, "test", SHORT),
    16: (5, "test", OTHER),
    17: (6, "test", LONG),
}
PAPER = {"max_words": 4, "punctuation": "remove"}


def prepare(folder, rows=ROWS, **settings):
    table = [vwp_row(story, film, split, passages=p) for story, (film, split, p) in rows.items()]
    write_labels(write_vwp(folder / "raw", table), {"14": ["0", "01", "1"]})
    chosen = CorpusSettings(dir=str(folder / "raw"), on_leak="keep", **settings)
    filter_stories(prepare_corpus(chosen), chosen).write(folder / "corpus")
    return Corpus.read(folder / "corpus")


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("[male0] 's dog -- did n't ... go !", "[male0] 's dog did n't go"),
        ("“Mr. Lee,” said [ female1 ].", "Mr. Lee said [female1]"),
        ("a well-known café ( 3.5 stars ) & more", "a well-known café 3.5 stars more"),
        ("?! _", ""),
    ],
)
def test_words_stay_whole_and_marks_go(text, left):
    assert without_punctuation(text) == without_punctuation(left) == left


def test_long_stories_go_with_the_sequences_and_images_that_only_they_use(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    corpus = prepare(tmp_path, max_words=4)
    assert [story.id for story in corpus.stories] == ["11", "13", "15", "16"]
    assert [sequence.id for sequence in corpus.sequences] == ["11", "13", "14", "16"]
    assert {image.id for image in corpus.images} == {i for s in corpus.sequences for i in s.images}
    assert corpus.stories[0].passages == tuple(SHORT)
    assert "test: corpus.max_words keeps 2 of 4 stories, and 2 of 3 sequences." in caplog.text
    assert "That leaves 12 of 18 images." in caplog.text


def test_a_test_split_without_stories_stays(tmp_path):
    rows = {story: ROWS[story] for story in (11, 13)} | {14: (4, "test", [])}
    assert len(prepare(tmp_path, rows, **PAPER).sequences_in("test")) == 1


def test_a_filter_that_empties_a_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="every story of the test split has a passage of over 4"):
        prepare(tmp_path, {story: ROWS[story] for story in (11, 13, 14)}, **PAPER)


def test_removal_is_counted_and_names_passages_that_it_empties(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rows = {11: ROWS[11], 13: ROWS[13], 14: (4, "test", ["go !", "?", "went"])}
    assert prepare(tmp_path, rows, **PAPER).stories[-1].passages == ("go", "", "went")
    assert "Removed 16 punctuation marks." in caplog.text
    assert "stays empty, in 1 story: 14." in caplog.text


def test_without_a_filter_neither_the_file_nor_the_signature_names_one(tmp_path):
    prepare(tmp_path)
    first = json.loads((tmp_path / "corpus" / STORIES).read_text().splitlines()[0])
    assert first == {"version": 1, "id": "11", "sequence": "11", "passages": SHORT}
    told = {"mine": {14: SHORT, 16: OTHER, 17: LONG}}
    signature = score(told, tmp_path / "corpus", metrics="bleu").signature
    assert "|items:3|data:" in signature


def test_the_command_strips_predictions_and_signs_so(tmp_path):
    prepare(tmp_path, **PAPER)
    told = [{"id": 14, "passages": SHORT}, {"id": 16, "passages": [f"{p} ;" for p in OTHER]}]
    done = vstory(
        "score",
        write_lines(tmp_path / "mine.jsonl", told),
        *("--references", tmp_path / "corpus", "--metrics", "bleu,rouge_l,cm", "--json"),
    )
    result = json.loads(done.stdout)
    assert "|max-words:4|punctuation:removed|" in result["signature"]
    assert result["systems"]["mine"] == pytest.approx(dict.fromkeys(result["systems"]["mine"], 100))
    assert "reads each passage as one sentence" in done.stderr
    assert "only one of it" not in done.stderr


def test_the_pipeline_strips_runs_and_controls_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "ALL", ("bleu",))  # METEOR takes long to start
    corpus = prepare(tmp_path, **PAPER)
    told = [{"id": "14", "passages": SHORT}, {"id": "16", "passages": OTHER}]
    run = scoring.score_run("a", write_lines(tmp_path / "a.jsonl", told), corpus, ScoreSettings())
    assert run.systems["a"]["bleu_4"] == pytest.approx(100)
    assert "|max-words:4|punctuation:removed|" in run.signature
    assert scoring.score_controls(corpus, ScoreSettings()).signature == run.signature


def test_passages_stand_for_sentences_where_the_stops_are_gone(tmp_path):
    repeating = ["we ran home .", "we ran off .", "[male0] ran home fast ."]
    told = {"cut": {14: repeating, 16: SHORT[1:]}, "whole": {14: "we ran . we ran .", 16: "a ."}}
    results = []
    for punctuation in ("keep", "remove"):
        prepare(tmp_path, max_words=4, punctuation=punctuation)
        results.append(score(told, tmp_path / "corpus", metrics="non_redundancy,copied"))
    kept, removed = (each.per_story("cut")["14"]["non_redundancy"] for each in results)
    assert kept == removed < 90
    assert [bool(each.systems["whole"]) for each in results] == [True, False]
    assert "whole: 2 stories are left out of non_redundancy and copied" in results[1].notes[-1]


def test_stories_that_were_filtered_differently_are_refused(tmp_path):
    prepare(tmp_path, **PAPER)
    file = tmp_path / "corpus" / STORIES
    file.write_text(file.read_text().replace('"max_words": 4', '"max_words": 9', 1))
    with pytest.raises(InputError, match=r"its stories differ in corpus\.max_words"):
        score({"mine": {14: SHORT}}, tmp_path / "corpus")
