"""Writing stories token by token, for a whole batch at once: by beam search or by sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vstory.models.batches import Pictures
from vstory.models.guidance import Guide, guided
from vstory.models.padding import indices
from vstory.models.settings import DecodeSettings

END = 0  # of a passage, in every vocabulary


class Writer(Protocol):
    """A model's state while it writes. It starts with a row per sequence."""

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        """Logits [rows, vocabulary] of passage `turn`'s first token; `before` is the last passage.

        Rows whose sequence has ended are still there, and what they give is ignored.
        """

    def room(self, turn: int) -> list[int] | None:
        """The most tokens that each row's passage may have, if the model has a limit."""

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        """Read a token in each row that still writes, and give those rows' logits, or all."""

    def select(self, rows: Tensor) -> None:
        """Keep these rows, in this order. A row may be named several times."""


@dataclass(frozen=True)
class Passage:
    tokens: list[int]
    probabilities: list[float]  # the model's, of each token


def chosen_rows(mask: Tensor) -> list[int]:
    return [row for row, is_chosen in enumerate(mask.tolist()) if is_chosen]


def write_passages(
    writer: Writer, pictures: Pictures, settings: DecodeSettings, guides: Sequence[Guide] = ()
) -> list[Passage]:
    """One passage per image, sequence after sequence."""
    stories: list[list[Passage]] = [[] for _ in pictures.lengths]
    for turn in range(max(pictures.lengths)):
        logits = writer.open(turn, [story[-1].tokens if story else [] for story in stories])
        room = writer.room(turn) or [settings.max_tokens] * len(stories)
        limits = [
            min(most, settings.max_tokens) if turn < length else 0
            for most, length in zip(room, pictures.lengths, strict=True)
        ]
        draws = _draws(pictures, turn, settings, logits.device) if settings.sample else None
        earlier = [[passage.tokens for passage in story] for story in stories]
        written = _search(writer, logits, limits, earlier, draws, guides, settings)
        for story, passage in zip(stories, written, strict=True):
            story.append(passage)
    return [p for story, n in zip(stories, pictures.lengths, strict=True) for p in story[:n]]


def _search(
    writer: Writer,
    logits: Tensor,
    limits: list[int],
    earlier: list[list[list[int]]],
    draws: Tensor | None,
    guides: Sequence[Guide],
    settings: DecodeSettings,
) -> list[Passage]:
    """Beam search. A finished passage keeps its place in the beam, so its state stays with it."""
    beam, device = settings.beam, logits.device
    owners = torch.arange(len(limits), device=device).repeat_interleave(beam)
    if beam > 1:
        writer.select(owners)
    most = indices(limits, device)[owners]
    firsts = torch.arange(0, len(owners), beam, device=device)
    totals = torch.full((len(owners),), -torch.inf, device=device).index_fill(0, firsts, 0)
    writing = most > 0
    logits, known = logits[owners], list(range(len(owners)))  # the rows that the logits are of
    tokens = torch.zeros(len(owners), 0, dtype=torch.long, device=device)
    chances = torch.zeros(len(owners), 0, device=device)
    # The host keeps its own copy of the tokens, and so asks the device only once for each.
    written: list[list[int]] = [[] for _ in known]
    rows = [row for row in known if limits[row // beam]]
    for position in range(max(limits)):
        if rows != known:
            logits = logits[indices([known.index(row) for row in rows], device)]
        draw = None if draws is None else draws[:, position]
        stories = [[*earlier[row // beam], written[row]] for row in rows]
        offers = _offers(logits, rows, tokens, stories, draw, guides, settings)
        lengths = torch.minimum((tokens != END).sum(1) + 1, most.clamp(min=1))
        parents, picks = _best(totals[:, None] + offers.scores, lengths, firsts, settings)
        chosen = offers.tokens[parents, picks]
        totals = totals[parents] + offers.scores[parents, picks]
        tokens = torch.cat([tokens[parents], chosen[:, None]], dim=1)
        chances = torch.cat([chances[parents], offers.chances[parents, picks, None]], dim=1)
        if beam > 1:
            writer.select(parents)
        has_token = writing[parents] & (chosen != END) & totals.isfinite()
        writing = has_token & (position + 1 < most)
        moves = torch.stack([parents, chosen, has_token], dim=1).tolist()
        written = [[*written[parent], token] for parent, token, _ in moves]
        if stepping := [row for row, (*_, goes_on) in enumerate(moves) if goes_on]:
            logits = writer.step(chosen, has_token)
            known = stepping if len(logits) < len(owners) else [*range(len(owners))]
        rows = [row for row in stepping if position + 1 < limits[row // beam]]
        if not any(settings.length_penalty or row % beam == 0 for row in rows):
            break  # without a length penalty, nothing overtakes a finished passage in the lead
    if beam > 1:
        writer.select(firsts)
    return [
        Passage(kept := [token for token in row if token != END], probabilities[: len(kept)])
        for row, probabilities in zip(written[::beam], chances[firsts].tolist(), strict=True)
    ]


class _Offers(NamedTuple):
    """Each row's best next tokens: all are [rows, offers]."""

    tokens: Tensor
    scores: Tensor
    chances: Tensor  # the model's own, without guidance


def _offers(
    logits: Tensor,
    rows: list[int],
    tokens: Tensor,
    stories: list[list[list[int]]],
    draws: Tensor | None,
    guides: Sequence[Guide],
    settings: DecodeSettings,
) -> _Offers:
    """`logits` and `stories` are those of `rows`. Any other row ends for free."""
    index = indices(rows, logits.device)
    scores = model_scores = logits.float().log_softmax(-1)
    if guides:
        pairs = zip(rows, stories, strict=True)
        signs = (guides[row // settings.beam].signs(story) for row, story in pairs)
        scores = guided(scores, signs, settings.cast_bias)
    if settings.no_repeat_ngram:
        banned = [
            row * scores.shape[1] + token
            for row, (*before, passage) in enumerate(stories)
            for token in repeats(before, passage, settings.no_repeat_ngram)
        ]
        scores.view(-1).index_fill_(0, indices(banned, scores.device), -torch.inf)
    if settings.repetition_penalty > 1:
        used = tokens[index]
        scores = scores.scatter(1, used, scores.gather(1, used) * settings.repetition_penalty)
    if not tokens.shape[1]:
        scores[:, END] = -torch.inf  # no passage is empty
    if draws is not None:
        picks = _sample(scores, draws[index], settings)[:, None]
    elif settings.beam == 1:
        picks = scores.max(1, keepdim=True).indices
    else:
        picks = scores.topk(min(settings.beam, scores.shape[1])).indices
    found = _Offers(picks, scores.gather(1, picks), model_scores.gather(1, picks).exp())
    offers = _Offers(
        *(
            part.new_full((len(tokens), picks.shape[1]), filler).index_copy(0, index, part)
            for part, filler in zip(found, (END, -torch.inf, 0), strict=True)
        )
    )
    ended = offers.scores[:, 0].isneginf()
    offers.tokens[:, 0].masked_fill_(ended, END)
    offers.scores[:, 0].masked_fill_(ended, 0)
    return offers


def repeats(earlier: list[list[int]], written: list[int], size: int) -> list[int]:
    """The tokens that would complete an n-gram which some passage of the story already has."""
    if len(written) < size - 1:
        return []
    start = written[len(written) - size + 1 :]
    return [
        passage[place + size - 1]
        for passage in (*earlier, written)
        for place in range(len(passage) - size + 1)
        if passage[place : place + size - 1] == start
    ]


def _best(
    totals: Tensor, lengths: Tensor, firsts: Tensor, settings: DecodeSettings
) -> tuple[Tensor, Tensor]:
    """The rows and offers of each beam's best continuations in `totals` [rows, offers]."""
    ranked = totals / lengths[:, None] ** settings.length_penalty
    best = ranked.reshape(len(firsts), -1).topk(settings.beam).indices
    return (firsts[:, None] + best // totals.shape[1]).flatten(), (best % totals.shape[1]).flatten()


def _draws(pictures: Pictures, turn: int, settings: DecodeSettings, device: torch.device) -> Tensor:
    """[sequences, tokens] of uniform numbers. Each sequence has its own, whatever its batch."""
    generators = (np.random.default_rng([settings.seed, seed, turn]) for seed in pictures.seeds)
    numbers = np.stack([g.random(settings.max_tokens, np.float32) for g in generators])
    return torch.from_numpy(numbers).to(device, non_blocking=True)


def _sample(scores: Tensor, draws: Tensor, settings: DecodeSettings) -> Tensor:
    chances = (scores / settings.temperature).softmax(-1)
    if settings.top_k:  # far quicker than sorting the vocabulary
        chances, order = chances.topk(min(settings.top_k, chances.shape[1]))
    else:
        chances, order = chances.sort(descending=True, stable=True)
    before = chances.cumsum(1) - chances
    chances = chances.masked_fill(before >= settings.top_p * chances.sum(1, keepdim=True), 0)
    bounds = chances.cumsum(1)
    picks = (bounds < draws[:, None] * bounds[:, -1:]).sum(1, keepdim=True)
    return order.gather(1, picks)[:, 0]
