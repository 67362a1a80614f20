"""The search, on toy models whose every sequence can be scored."""

import math
from collections import Counter
from itertools import product

import pytest
import torch
from pydantic import ValidationError

from vstory.models.batches import Pictures
from vstory.models.decoding import END, write_passages
from vstory.models.settings import DecodeSettings


class Toy:
    """Gives `chances(sequence, story so far)`, where a story is its tokens with END between."""

    def __init__(self, chances, rows):
        self.chances, self.rows = chances, [(row, ()) for row in range(rows)]

    def open(self, turn, before):
        self.rows = [(row, (*story, END) if turn else story) for row, story in self.rows]
        return self.logits()

    def room(self, turn):
        return None

    def step(self, tokens, writing):
        moves = zip(self.rows, tokens.tolist(), writing.tolist(), strict=True)
        self.rows = [(row, (*story, t) if on else story) for (row, story), t, on in moves]
        return self.logits()

    def select(self, rows):
        self.rows = [self.rows[row] for row in rows.tolist()]

    def logits(self):
        return torch.tensor([self.chances(*row) for row in self.rows]).log()


def write(chances, lengths=(1,), seeds=None, **settings):
    pictures = Pictures(lengths, {}, seeds or tuple(range(len(lengths))))
    return write_passages(Toy(chances, len(lengths)), pictures, DecodeSettings(**settings))


def tokens(*arguments, **settings):
    return [passage.tokens for passage in write(*arguments, **settings)]


def random_model(row, story):
    generator = torch.Generator().manual_seed(hash((row, story)) % 2**32)
    return (torch.randn(4, generator=generator) * 1.5).softmax(0).tolist()


def garden_path(row, story):
    table = {(): [0, 0.6, 0.4], (1,): [0.3, 0.36, 0.34], (2,): [0.05, 0.05, 0.9]}
    return table.get(story, [1.0, 0, 0])


def test_a_repetition_penalty_breaks_a_loop_within_a_passage_only():
    def loop(row, story):
        return [0.1, 0.6, 0.3]

    assert tokens(loop, max_tokens=3) == [[1, 1, 1]]
    assert tokens(loop, (2,), max_tokens=3, repetition_penalty=5.0) == [[1, 2], [1, 2]]


def test_the_repetition_penalty_is_transformers_own_and_breaks_a_confident_loop(monkeypatch):
    monkeypatch.setattr(Toy, "logits", lambda toy: torch.tensor([[5.0, 20.0, 17.0]]))
    assert tokens(None, max_tokens=2) == [[1, 1]]  # at a probability of 0.95
    assert tokens(None, max_tokens=2, repetition_penalty=1.2) == [[1, 2]]


def test_passages_may_start_and_end_alike_under_an_ngram_ban():
    def chances(row, story):
        said = story[len(story) - story[::-1].index(END) :] if END in story else story
        return [[0, 0.9, 0.1], [0, 0.1, 0.9], [1.0, 0, 0]][len(said)]

    assert tokens(chances, (3,), no_repeat_ngram=3) == [[1, 2]] * 3


def test_beam_search_finds_the_best_sequence_where_greedy_does_not():
    assert tokens(garden_path) == [[1, 1]]
    (best,) = write(garden_path, beam=2)
    assert (best.tokens, best.probabilities) == ([2, 2], pytest.approx([0.4, 0.9]))


def test_beam_one_is_greedy():
    expected = []
    for row, length in enumerate((3, 1, 2)):
        story = ()
        for _ in range(length):
            passage = []
            while len(passage) < 5:
                chances = random_model(row, (*story, *passage))
                best = max(range(0 if passage else 1, 4), key=chances.__getitem__)
                if best == END:
                    break
                passage.append(best)
            story = (*story, *passage, END)
            expected.append(passage)
    assert tokens(random_model, (3, 1, 2), beam=1, max_tokens=5) == expected


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_each_passage_that_brute_force_does(penalty):
    def score(row, story, passage):
        steps = [*passage, END][:3]  # a passage at the limit ends for free
        total = sum(
            math.log(random_model(row, (*story, *steps[:n]))[t]) for n, t in enumerate(steps)
        )
        return total / len(steps) ** penalty

    passages = [list(p) for size in (1, 2, 3) for p in product((1, 2, 3), repeat=size)]
    lengths, expected = (2, 1, 2, 2, 2, 2), []
    for row, length in enumerate(lengths):
        story = ()
        for _ in range(length):
            expected.append(max(passages, key=lambda p, r=row, s=story: score(r, s, p)))
            story = (*story, *expected[-1], END)
    assert tokens(random_model, lengths, beam=40, max_tokens=3, length_penalty=penalty) == expected


def test_a_beam_cut_short_by_its_room_does_not_depend_on_the_others(monkeypatch):
    def first(*rooms):
        monkeypatch.setattr(Toy, "room", lambda *_: list(rooms))
        return tokens(ends_or_not, (1,) * len(rooms), beam=3, length_penalty=1.0)[0]

    def ends_or_not(row, story):
        return [0.5, 0.4, 0.1] if story and not row else [0.0, 0.9, 0.1]

    assert first(2) == first(2, 5) == [1]


@pytest.mark.parametrize("method", [{}, {"beam": 3}, {"sample": True}])
def test_no_ngram_comes_twice_in_a_story(method):
    def pairs(size):
        story = tokens(lambda *_: [0.001, 0.8, 0.15, 0.04, 0.009], (3,), max_tokens=4, **size)
        return Counter(tuple(p[n : n + 2]) for p in story for n in range(len(p) - 1))

    assert max(pairs(method).values()) > 1
    assert max(pairs(method | {"no_repeat_ngram": 2}).values()) == 1


def test_a_story_with_nothing_left_to_say_ends():
    assert tokens(lambda *_: [0.1, 0.6, 0.3], (2,), no_repeat_ngram=1) == [[1, 2], []]


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.5, 0.3, 0.2]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38]),
        ({"top_k": 2}, [0.625, 0.375, 0]),
        ({"top_p": 0.7}, [0.625, 0.375, 0]),
        ({"top_p": 0.1}, [1, 0, 0]),
    ],
)
def test_sampling_follows_the_model(settings, shares):
    drawn = tokens(
        lambda *_: [0, 0.5, 0.3, 0.2], (1,) * 3000, sample=True, max_tokens=1, **settings
    )
    assert [drawn.count([token]) / 3000 for token in (1, 2, 3)] == pytest.approx(shares, abs=0.03)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    def sampled(lengths, seeds, seed=0):
        return tokens(lambda *_: [0.1, 0.3, 0.3, 0.3], lengths, seeds, sample=True, seed=seed)

    assert sampled((3, 2), (7, 8))[3:] == sampled((2,), (8,)) != sampled((2,), (8,), seed=1)


@pytest.mark.parametrize("settings", [{"sample": True, "beam": 2}, {"top_k": 5}])
def test_settings_that_would_be_ignored_are_refused(settings):
    with pytest.raises(ValidationError, match="need"):
        DecodeSettings(**settings)


@pytest.mark.parametrize(
    ("wanted", "written"),
    [
        ("Tom and Tom ran", "Tom and Ann ran"),
        ("[male0] , [male1] and [male0] ran", "[male0] , [male1] and Ann ran"),
        ("Tom , Bob , and Bob ran", "Tom , Bob , and Ann ran"),
        ("Tom ran and Tom fell", "Tom ran and Tom fell"),
        ("hug Tom , and Tom ran", "hug Tom , and Tom ran"),
        ("ran and ran", "ran and ran"),
        ("[male] and [male] ran", "[male] and [male] ran"),  # in VIST, these may be two people
    ],
)
def test_no_passage_lists_one_person_twice(wanted, written):
    words = ["", "Ann", *dict.fromkeys(wanted.split())]
    path = [*map(words.index, wanted.split()), END]

    def chances(row, story):
        best = path[min(len(story), len(path) - 1)]
        return [0.9 * (token == best) + 0.1 * (token == 1) for token in range(len(words))]

    def decode(tokens):
        return " ".join(words[token] for token in tokens)

    pictures = Pictures((1,), {}, (0,))
    (passage,) = write_passages(Toy(chances, 1), pictures, DecodeSettings(), decode=decode)
    assert decode(passage.tokens) == written
