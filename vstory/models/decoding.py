"""Writing stories token by token, for a whole batch at once: by beam search or by sampling."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.functional import pad

from vstory.models.batches import Pictures, indices
from vstory.models.guidance import Guide, guided
from vstory.models.settings import DecodeSettings
from vstory.text.names import is_list_open, lists_twice

END = 0  # of a passage, in every vocabulary
_LIST_END = 4  # tokens that show whether a list of names goes on

Decode = Callable[[list[int]], str]  # from a passage's tokens to its text


class Writer(Protocol):
    """A model's state while it writes. It starts with a row per sequence."""

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        """Start passage `turn`, and give the logits [rows, vocabulary] of its first token.

        `before` is each row's last passage. Rows whose sequence has ended are still there, and
        what they give is ignored.
        """

    def room(self, turn: int) -> list[int] | None:
        """Give the most tokens that each row's passage may have, if the model has a limit."""

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        """Read `tokens` [rows] where `writing` [rows] is true. Give those rows' logits, or all."""

    def select(self, rows: Tensor) -> None:
        """Keep these rows, in this order. A row may be named several times."""


@dataclass(frozen=True)
class Passage:
    tokens: list[int]
    probabilities: list[float]  # the model's own, of each token


class Candidate(NamedTuple):
    """A token that a passage could go on with."""

    token: int
    score: float  # its log-probability, after penalties and guidance
    probability: float  # the model's own


@dataclass(frozen=True)
class Hypothesis:
    """A passage that is being written. Each has one row of the writer."""

    sequence: int
    limit: int  # the most tokens that it may have
    tokens: tuple[int, ...] = ()
    probabilities: tuple[float, ...] = ()
    score: float = 0
    has_ended: bool = False

    @property
    def is_open(self) -> bool:
        return not self.has_ended and len(self.tokens) < self.limit

    def extend(self, candidate: Candidate) -> "Hypothesis":
        score = self.score + candidate.score
        if candidate.token == END:
            return replace(self, score=score, has_ended=True)
        tokens = (*self.tokens, candidate.token)
        probabilities = (*self.probabilities, candidate.probability)
        return replace(self, score=score, tokens=tokens, probabilities=probabilities)

    def rank(self, length_penalty: float) -> float:
        length = len(self.tokens) + 1 if self.has_ended else max(1, len(self.tokens))
        return self.score / length**length_penalty


def write_passages(
    writer: Writer,
    pictures: Pictures,
    settings: DecodeSettings,
    guides: Sequence[Guide] = (),
    decode: Decode | None = None,
) -> list[Passage]:
    """Write one passage per image, and give them sequence after sequence.

    With `decode`, no passage lists one person twice.
    """
    stories: list[list[Passage]] = [[] for _ in pictures.lengths]
    for turn in range(max(pictures.lengths)):
        logits = writer.open(turn, [story[-1].tokens if story else [] for story in stories])
        room = writer.room(turn) or [settings.max_tokens] * len(stories)
        empty = [
            Hypothesis(sequence, min(room[sequence], settings.max_tokens) if turn < length else 0)
            for sequence, length in enumerate(pictures.lengths)
        ]
        chooser = TokenChooser(settings, stories, pictures.seeds, guides, decode)
        for story, best in zip(stories, _search(writer, logits, empty, chooser), strict=True):
            story.append(Passage(list(best.tokens), list(best.probabilities)))
    told = zip(stories, pictures.lengths, strict=True)
    return [passage for story, length in told for passage in story[:length]]


def _search(
    writer: Writer, logits: Tensor, beams: list[Hypothesis], chooser: "TokenChooser"
) -> list[Hypothesis]:
    """Find each sequence's best passage by beam search. Greedy and sampled text have a beam of one.

    A finished passage keeps its row, so that the writer's state stays with it.
    """
    settings, device = chooser.settings, logits.device
    logit_rows = list(range(len(beams)))  # the writer's rows that `logits` are of
    leaders = list(range(len(beams)))  # the row of each sequence's best hypothesis
    while not _is_decided(beams, leaders, settings):
        open_rows = [row for row, beam in enumerate(beams) if beam.is_open]
        if open_rows != logit_rows:
            logits = logits[indices([logit_rows.index(row) for row in open_rows], device)]
        chosen = chooser.choose(logits, [beams[row] for row in open_rows])
        parents, extended = _keep_best(beams, dict(zip(open_rows, chosen, strict=True)), settings)
        has_grown = [
            len(beam.tokens) > len(beams[parent].tokens)
            for parent, beam in zip(parents, extended, strict=True)
        ]
        if parents != list(range(len(beams))):
            writer.select(indices(parents, device))
        beams = extended
        sequences = [beam.sequence for beam in beams]
        leaders = [sequences.index(sequence) for sequence in range(len(leaders))]
        if any(has_grown):
            tokens = indices([beam.tokens[-1] if beam.tokens else END for beam in beams], device)
            logits = writer.step(tokens, indices(has_grown, device).bool())
            gives_all = len(logits) == len(beams)
            logit_rows = [row for row in range(len(beams)) if gives_all or has_grown[row]]
    if len(beams) > len(leaders):
        writer.select(indices(leaders, device))
    return [beams[row] for row in leaders]


def _is_decided(beams: list[Hypothesis], leaders: list[int], settings: DecodeSettings) -> bool:
    """Without a length penalty, nothing overtakes a finished passage that is in the lead."""
    contenders = beams if settings.length_penalty else [beams[row] for row in leaders]
    return not any(beam.is_open for beam in contenders)


def _keep_best(
    beams: list[Hypothesis], candidates: dict[int, list[Candidate]], settings: DecodeSettings
) -> tuple[list[int], list[Hypothesis]]:
    """Extend the open rows. Give the rows that the best hypotheses are from, and those."""
    options = []
    for row, beam in enumerate(beams):
        extended = map(beam.extend, candidates[row]) if row in candidates else [beam]
        options += [(row, hypothesis) for hypothesis in extended]
    kept = []
    for _, rivals in groupby(options, key=lambda option: option[1].sequence):
        ranked = sorted(rivals, key=lambda option: -option[1].rank(settings.length_penalty))
        kept += ranked[: settings.beam]
    return [row for row, _ in kept], [hypothesis for _, hypothesis in kept]


class TokenChooser:
    """Turns logits into candidates by the decoding settings, for each story's next passage."""

    def __init__(
        self,
        settings: DecodeSettings,
        stories: list[list[Passage]],
        seeds: Sequence[int],
        guides: Sequence[Guide],
        decode: Decode | None,
    ) -> None:
        self.settings, self.guides, self.decode = settings, guides, decode
        self.earlier = [[passage.tokens for passage in story] for story in stories]
        # Each sequence has its own random numbers, so that its batch doesn't change its story.
        generators = [np.random.default_rng([settings.seed, n, len(stories[0])]) for n in seeds]
        self.uniform = [rng.random(settings.max_tokens, np.float32) for rng in generators]

    def choose(self, logits: Tensor, beams: list[Hypothesis]) -> list[list[Candidate]]:
        """List the candidates of each hypothesis, from `logits` [hypotheses, vocabulary]."""
        log_probs = logits.float().log_softmax(-1)
        scores = self._process(logits.float(), log_probs, beams)
        if self.settings.sample:
            tokens = self._sample(scores, beams)  # [hypotheses, 1]
        else:
            tokens = scores.topk(min(self.settings.beam, scores.shape[1])).indices
        columns = [tokens.double(), scores.gather(1, tokens), log_probs.gather(1, tokens).exp()]
        candidates = []
        for row in torch.stack(columns, dim=-1).tolist():  # the one copy from the device
            allowed = [Candidate(int(n), score, p) for n, score, p in row if math.isfinite(score)]
            candidates.append(allowed or [Candidate(END, 0, 0)])  # nothing is left to say
        return candidates

    def _process(self, logits: Tensor, log_probs: Tensor, beams: list[Hypothesis]) -> Tensor:
        """Give the scores [hypotheses, vocabulary] after the penalty, guidance and bans."""
        settings, scores = self.settings, log_probs
        stories = [[*self.earlier[beam.sequence], list(beam.tokens)] for beam in beams]
        if settings.repetition_penalty > 1:
            penalise = transformers.RepetitionPenaltyLogitsProcessor(settings.repetition_penalty)
            written = indices([beam.tokens for beam in beams], logits.device)
            scores = penalise(written, logits).log_softmax(-1)
        if self.guides:
            pairs = zip(beams, stories, strict=True)
            signs = [self.guides[beam.sequence].signs(story) for beam, story in pairs]
            scores = guided(scores, signs, settings.cast_bias)
        if settings.no_repeat_ngram:
            scores = ban_repeats(scores, stories, settings.no_repeat_ngram)
        if self.decode:
            scores = ban_listing_twice(scores, [list(beam.tokens) for beam in beams], self.decode)
        if not beams[0].tokens:  # no passage is empty
            scores = scores.index_fill(1, indices([END], scores.device), -torch.inf)
        return scores

    def _sample(self, scores: Tensor, beams: list[Hypothesis]) -> Tensor:
        """Draw a token for each hypothesis: [hypotheses, 1]."""
        settings = self.settings
        warpers = transformers.LogitsProcessorList()
        warpers.append(transformers.TemperatureLogitsWarper(float(settings.temperature)))
        if settings.top_k:
            warpers.append(transformers.TopKLogitsWarper(settings.top_k))
        if settings.top_p < 1:
            warpers.append(transformers.TopPLogitsWarper(settings.top_p))
        probs = warpers(None, scores).softmax(-1)  # type: ignore[arg-type]
        probs, tokens = probs.topk(min(settings.top_k or probs.shape[1], probs.shape[1]))
        cumulative = probs.cumsum(1)
        uniform = torch.tensor([self.uniform[beam.sequence][len(beam.tokens)] for beam in beams])
        drawn = uniform.to(scores.device, non_blocking=True)[:, None] * cumulative[:, -1:]
        return tokens.gather(1, (cumulative < drawn).sum(1, keepdim=True))


def ban_repeats(scores: Tensor, stories: list[list[list[int]]], size: int) -> Tensor:
    """Forbid each token that would complete an n-gram which a passage of its story already has.

    `scores` is [stories, vocabulary], and a story's last passage is the one being written.
    """
    # Two spare ids keep an n-gram from spanning passages: one follows each earlier passage and
    # pads the rows, and the other opens the last passage.
    vocabulary = scores.shape[1]
    gap, opening = vocabulary, vocabulary + 1
    rows = [
        [*(token for passage in earlier for token in (*passage, gap)), opening, *current]
        for *earlier, current in stories
    ]
    longest = max(map(len, rows))
    history = indices([[gap] * (longest - len(row)) + row for row in rows], scores.device)
    ban = transformers.NoRepeatNGramLogitsProcessor(size)
    return ban(history, pad(scores, (0, 2)))[:, :vocabulary]


def ban_listing_twice(scores: Tensor, passages: list[list[int]], decode: Decode) -> Tensor:
    """Forbid each token that would name someone again in one list, as in "Tom and Tom"."""
    banned = [
        (row, token)
        for row, tokens in enumerate(passages)
        if is_list_open(decode(tokens[-_LIST_END:]))
        for token in set(tokens)
        if lists_twice(decode([*tokens, token]))
    ]
    if not banned:
        return scores
    rows, tokens = indices(banned, scores.device).T
    return scores.index_put((rows, tokens), scores.new_full((), -torch.inf))
