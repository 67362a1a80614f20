import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image as Picture

from tests.models import toy
from vstory.core.errors import InputError
from vstory.data.records import Corpus, Image, Sequence, Story, StoryFilter
from vstory.models.bundle import Bundle, Manifest
from vstory.models.settings import DecodeSettings
from vstory.pipeline.analyses import analyse
from vstory.report.analyses import (
    Analyses,
    Beam,
    Nearest,
    Neighbour,
    Word,
    draw_beams,
    write_analyses,
)

pytestmark = pytest.mark.usefixtures("seeded")

DECODE = DecodeSettings(max_tokens=3)


def corpus_of(stories, **applied):
    """The stories are the training set, and their sequences the test set too."""
    keys = {key for story in stories for key in story.images}
    return Corpus(
        [Image(id=key, path=key, hash=key, width=1, height=1) for key in keys],
        [
            Sequence(id=f"{split}{n}", images=story.images, split=split, source="", scene="")
            for split in ("train", "test")
            for n, story in enumerate(stories)
        ],
        [
            Story(
                id=str(n), sequence=f"train{n}", passages=s.passages, filter=StoryFilter(**applied)
            )
            for n, s in enumerate(stories)
        ],
    )


def analysed(model, features, corpus=None, settings=DECODE):
    manifest = Manifest(recipe=model.recipe, features={}, seed=7, step=1)
    bundle = Bundle(model, manifest, Path())
    corpus = corpus or corpus_of(toy.STORIES)
    return analyse("run", bundle, features, corpus, settings, torch.device("cpu"))


def queries(found):
    return [each.query for each in found]


def test_both_hierarchical_models_answer_the_same_queries_with_their_own_vectors(stores):
    models = [toy.build(run, stores) for run in ("hlstm", "bert_hlstm")]
    scratch, bert = (analysed(*each) for each in models)
    assert queries(scratch.sentences) == queries(bert.sentences) != []
    assert queries(scratch.words) == queries(bert.words) != []
    passages = [passage for story in toy.STORIES for passage in story.passages]
    for (model, _), analyses in zip(models, (scratch, bert), strict=True):
        first = analyses.sentences[0]
        others = [passage for passage in passages if passage != first.query]
        vectors = model.sentence_vectors([first.query, *others])
        cosines, places = torch.cosine_similarity(vectors[:1], vectors[1:]).topk(5)
        assert [each.text for each in first.neighbours] == [others[place] for place in places]
        assert [n.cosine for n in first.neighbours] == pytest.approx(cosines.tolist(), abs=1e-3)


@pytest.mark.parametrize(("punctuation", "stop"), [("keep", " ."), ("remove", "")])
def test_the_papers_queries_come_first_where_their_words_are_known(stores, punctuation, stop):
    told = ("the wedding was long", "the coffee was beautiful", "the tea was beautiful")
    stories = [replace(toy.STORIES[0], passages=tuple(passage + stop for passage in told))]
    model, features = toy.build("hlstm", stores, stories=stories)
    coffee, tea = model.vocabulary.encode("coffee tea")
    model.word_table.weight.data[tea] = 0.01 * model.word_table.weight[coffee]
    analyses = analysed(model, features, corpus_of(stories, punctuation=punctuation))
    assert queries(analyses.sentences)[:2] == [f"the wedding was beautiful{stop}", told[1] + stop]
    assert queries(analyses.words)[:2] == ["coffee", "beautiful"]
    assert analyses.words[0].neighbours[0] == Neighbour("tea", pytest.approx(1))


def test_each_beam_size_has_its_own_story_even_if_the_run_samples(stores):
    model, features = toy.build("enc_dec", stores)
    model.output.weight.data *= 20
    analyses = analysed(model, features, settings=DecodeSettings(max_tokens=3, sample=True))
    assert (analyses.sentences, analyses.words, analyses.seed) == ([], [], 7)
    pictures = features.pictures([toy.STORIES[0].images])
    for size, beam in zip((1, 2, 3), analyses.beams, strict=True):
        wanted = model.passages(pictures, DecodeSettings(max_tokens=3, beam=size))
        for words, passage in zip(beam.story, wanted, strict=True):
            assert " ".join(word.text for word in words) == model.text(passage.tokens)
            assert [w.probability for w in words] == pytest.approx(passage.probabilities, abs=1e-5)
    assert analyses.beams[0].mean_probability != analyses.beams[2].mean_probability


def test_a_storyteller_of_another_family_is_refused(stores):
    with pytest.raises(InputError, match="is not one of the LSTM storytellers"):
        analysed(*toy.build("seq2seq", stores))


def test_story_text_stays_text_in_the_page_and_the_figure(tmp_path):
    odd = [Word("<script>", 0.5), Word("a|b", 0.25), Word(r"$\x$", 1)]
    nearest = [Nearest("[male0]", [Neighbour("*ran*", 0.5)])]
    write_analyses(tmp_path / "run", Analyses("run", 0, nearest, [], ["s"], [Beam(1, 0.5, [odd])]))
    page = (tmp_path / "run/analyses.md").read_text()
    assert r"| \[male0\] | \*ran\* | 0.500 |" in page
    assert r"&lt;script&gt; a\|b" in page
    assert "Nearest words" not in page
    data = json.loads((tmp_path / "run/analyses.json").read_text())
    assert (data["version"], data["beams"][0]["story"][0][0]["text"]) == (1, "<script>")
    with Picture.open(tmp_path / "run/word_probabilities.png") as figure:
        assert figure.format == "PNG"


def test_the_figure_has_a_bar_per_word_and_says_when_it_cuts_a_story():
    beams = [Beam(1, 0, [[Word("a", 0.2)], [Word("b", 0.9)]]), Beam(2, 0, [[Word("c", 1)] * 130])]
    short, long = draw_beams(beams).axes
    assert [bar.get_height() for bar in short.patches] == [0.2, 0.9]
    assert (len(long.patches), long.get_title()) == (120, "beam 2: the first 120 of 130 words")
