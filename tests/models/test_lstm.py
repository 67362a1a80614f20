from dataclasses import replace

import pytest
import torch

from tests.models.toy import STORIES, build
from vstory.models.lstm.model import LstmWriter
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import DecodeSettings

pytestmark = pytest.mark.usefixtures("seeded")

FROM_SCRATCH = ("hlstm", "enc_dec", "enc_attn_dec")
ALL = ("bert_hlstm", *FROM_SCRATCH)


def pictures_of(features, stories):
    return features.pictures([story.images for story in stories])


def tokens_in(story):
    return sum(len(passage.split()) + 1 for passage in story.passages)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("run", ALL)
def test_writing_gives_each_word_the_probability_that_training_does(stores, run, beam, monkeypatch):
    monkeypatch.setattr(LstmWriter, "room", lambda _, turn: [2, 6, 3, 5, 1, 4, 2][turn : turn + 4])
    model, features = build(run, stores)
    model.eval().requires_grad_(False)
    model.output.weight *= 20  # so that a wrong state shows
    model.output.bias[model.vocabulary.END] = 1
    model.output.bias[model.vocabulary.UNKNOWN] = -1e4  # which is never written
    pictures = pictures_of(features, STORIES)
    written = model.passages(pictures, DecodeSettings(max_tokens=6, beam=beam))
    assert len({len(passage.tokens) for passage in written}) > 1

    texts = tuple(model.text(passage.tokens) for passage in written)
    batch = replace(features.batch(STORIES), passages=texts)
    if run == "bert_hlstm":
        batch = replace(batch, sentences=model.sentence_vectors(texts))
    states = model.states(batch)
    is_word = states.targets != model.vocabulary.END
    trained = states.logits.softmax(1).gather(1, states.targets[:, None])[is_word, 0]
    assert states.targets[is_word].tolist() == [token for p in written for token in p.tokens]
    told = [probability for passage in written for probability in passage.probabilities]
    torch.testing.assert_close(torch.tensor(told), trained)


@pytest.mark.parametrize("run", FROM_SCRATCH)
def test_a_batch_has_the_loss_of_its_stories_alone(stores, run):
    model, features = build(run, stores)
    long = replace(STORIES[0], images=("a", "d"), passages=("he met a yak . " * 30, ""))
    stories = [*STORIES, long, replace(long, images=("b",), passages=("",))]
    alone = sum(model(features.batch([story]))["loss"] * tokens_in(story) for story in stories)
    together = model(features.batch(stories))["loss"]
    torch.testing.assert_close(together, alone / sum(map(tokens_in, stories)))


@pytest.mark.parametrize("run", ALL)
@pytest.mark.parametrize("in_bf16", [False, True])
def test_every_weight_learns(stores, run, in_bf16):
    model, features = build(run, stores)
    with torch.autocast("cpu", enabled=in_bf16):
        loss = model(features.batch(STORIES))["loss"]
    loss.backward()
    assert [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("run", ALL)
def test_a_passage_follows_the_one_before_and_the_order_of_the_images(stores, run):
    model, features = build(run, stores)

    def second_opening(images, before):
        writer = model.writer(features.pictures([images]))
        writer.open(0, [[]])
        for token in (tokens := model.vocabulary.encode(before)):
            writer.step(torch.tensor([token]), torch.tensor([True]))
        return writer.open(1, [tokens])

    usual = second_opening(("a", "b", "c"), "we sang")
    assert not torch.allclose(usual, second_opening(("a", "b", "c"), "it rained"), atol=1e-4)
    assert not torch.allclose(usual, second_opening(("a", "c", "b"), "we sang"), atol=1e-4)


@pytest.mark.parametrize(("run", "attends"), [("enc_dec", False), ("enc_attn_dec", True)])
def test_only_attention_sees_more_of_an_image_than_its_mean(stores, run, attends):
    model, features = build(run, stores)
    pictures = pictures_of(features, STORIES[:1])
    grid = pictures.features["grid"]
    cells = grid.values.float().unflatten(0, (3, -1))
    blurred = cells.mean(1, keepdim=True).expand_as(cells).flatten(0, 1)
    sharp, flat = (
        model.writer(shown).open(0, [[]])
        for shown in (pictures, replace(pictures, features={"grid": replace(grid, values=blurred)}))
    )
    assert torch.allclose(sharp, flat, atol=1e-5) != attends


def test_a_learnt_sentence_vector_is_the_same_alone_and_beside_a_longer_one(stores):
    model, _ = build("hlstm", stores)
    beside = model.sentence_vectors(["we sang", "a dog barked all night long", ""])
    torch.testing.assert_close(beside[:1], model.sentence_vectors(["we sang"]))
    assert beside.isfinite().all()


@pytest.mark.parametrize("beam", [1, 3])
def test_the_reports_attention_is_that_of_each_written_word(stores, beam):
    model, features = build("enc_attn_dec", stores)
    pictures, settings = pictures_of(features, STORIES[:1]), DecodeSettings(max_tokens=3, beam=beam)
    with torch.no_grad():
        story = model.attention(pictures, settings)
    told = model.write(pictures, settings)
    assert [" ".join(word for word, _ in passage) for passage in story] == told
    energies = []
    model.word_lstm.energy.register_forward_hook(lambda *call: energies.append(call[2]))
    model(features.batch([replace(STORIES[0], passages=tuple(told))]))
    for (_, weights), energy in zip(story[0], energies, strict=False):
        torch.testing.assert_close(weights, energy.flatten().softmax(0))
    assert build("enc_dec", stores)[0].attention(pictures, settings) is None


def test_a_partial_train_block_keeps_the_papers_other_settings():
    train = LstmSettings.model_validate({"train": {"epochs": 5}}).train
    assert (train.epochs, train.learning_rate, train.warmup_steps) == (5, 1e-3, 0)
    assert (train.batch_size, train.weight_decay, train.decay) == (16, 0, "none")
