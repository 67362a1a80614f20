"""The stages' paths give what the benchmark's plain baselines do."""

import pytest
import torch

from benchmarks.baselines import PaddedGpt, PlainLstm
from benchmarks.decoding import write_to_length
from tests.models.toy import STORIES, build
from vstory.models.gpt import reading
from vstory.models.gpt.reading import read_rows

pytestmark = pytest.mark.usefixtures("seeded")

LENGTHS = [[3, 70, 1], [6, 2, 70, 70], [1, 5], [2, 2, 9]]  # the second outgrows GPT-2's first cache


@pytest.mark.parametrize("context", ["story", "image"])
def test_the_packed_step_has_the_padded_ones_loss_and_gradients(stores, context):
    model, features = build("seq2seq_obj", stores, layers=2, context=context)
    padded, batch = PaddedGpt(model), features.batch(STORIES)
    ours, theirs = model(batch)["loss"], padded(batch)
    (ours + theirs).backward()
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    for own, plain in zip(model.parameters(), padded.inputs.parameters(), strict=True):
        assert (own.grad - plain.grad).norm() <= 1e-3 * plain.grad.norm()


def test_rows_of_very_different_lengths_are_each_read_alone(stores):
    decoder, lengths = build("seq2seq", stores)[0].decoder, [3, 90, 0, 40, 1, 85]
    inputs = torch.randn(sum(lengths), 768) / 10
    alone = [decoder(inputs_embeds=row[None])[0][0] for row in inputs.split(lengths) if len(row)]
    expected = torch.cat(alone)
    torch.testing.assert_close(read_rows(decoder, inputs, lengths), expected, rtol=1e-4, atol=1e-3)
    chosen = read_rows(decoder, inputs, lengths, [200, 2])
    torch.testing.assert_close(chosen, expected[[200, 2]], rtol=1e-4, atol=1e-3)


def test_dropout_keeps_its_rate_and_its_mean():
    dropped = reading._drop(torch.ones(999, 401), 0.1)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.002)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)


def test_attention_with_dropout_is_on_average_that_without():
    by_head = torch.randn(3, 1, 2, 6, 8)
    many = reading._attention(by_head.expand(-1, 4000, -1, -1, -1), 0.1)
    assert many.std(0).min() > 0
    torch.testing.assert_close(many.mean(0), reading._attention(by_head, 0)[0], rtol=0, atol=0.05)


@pytest.mark.parametrize("by_row", [True, False])  # as on a CPU, and as on a GPU
@pytest.mark.parametrize(
    ("run", "family"),
    [
        ("seq2seq_obj", {"layers": 2}),
        ("seq2seq_obj", {"context": "image"}),
        ("hlstm", {}),
        ("bert_hlstm", {}),
    ],
)
def test_a_batch_writes_what_one_sequence_at_a_time_does(stores, run, family, by_row):
    model, features = build(run, stores, **family)
    if "lstm" in run:  # a new LSTM's attention is too even to matter
        for weight in model.word_lstm.parameters():
            weight.data *= 4
    plain = PlainLstm(model.eval()) if "lstm" in run else PaddedGpt(model.eval()).eval()
    pictures = features.pictures([story.images for story in STORIES])
    with torch.no_grad():
        writer = model.writer(pictures)
    writer.attends_by_row = by_row
    pairs = zip(STORIES, LENGTHS, strict=True)
    expected = [plain.write(features.pictures([story.images]), own) for story, own in pairs]
    assert write_to_length(writer, pictures, LENGTHS) == expected
    assert len({token for story in expected for passage in story for token in passage}) > 1
