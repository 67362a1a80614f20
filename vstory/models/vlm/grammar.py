"""Rules on the next token that keep a small model telling a story in English, not a caption."""

from collections.abc import Iterable

import regex
import torch
from torch import Tensor

from vstory.models.decoding import END
from vstory.models.vlm.local import LocalModel, Rule

_CAPTION_WORDS = """
    is are has have can will looks seems appears appeared depicts depicted shows showing seen
    visible image images picture photo photograph scene story background foreground camera caption
    frame viewer illustration drawing cartoon suggesting indicating possibly likely there here
    this you left right side behind front center middle portion blurred wearing person object
    objects item items contained another also pictured
"""
_IRREGULAR_PAST = """
    ate became began bent bit blew bought broke brought built came caught chose crept dug drank
    drew drove fell felt fed flew forgot fought found gave got grew heard held hid hung kept knew
    laid lay led lit lost made met paid put ran rang rode rose said sang sank sat saw sent set
    shook shone shot slept slid sold spent spoke stood stole swam swung taught threw thought told
    took understood went woke won wore wrote
"""
_AUXILIARIES = "was were had could would"
# What a sentence may start with. The model chooses.
_ABOUT_THE_PICTURE = "We The Then After Our Next Later When As Soon They Everyone"
_FOLLOWING_ON = "He She They We It Everyone But Nobody Then"
# Markup, numbers, quotes, stray bytes and stray spaces.
_ODD = r"[#*:;()\[\]<>_$\d\"\u201c\u201d\u2018\ufffd]|^ '|--|[^\S ]| $"
_VERB_BONUS = 1.5  # on the logits of past tenses, until a sentence has one
_SHORTEST, _USUAL = 6, 12  # tokens; after the usual number, a stop gets ever likelier


class Grammar:
    def __init__(self, model: LocalModel) -> None:
        self._model, tokenizer = model, model.tokenizer
        # After another token, since some tokenizers drop a text's first space.
        comma = model.tokens(",")[-1] - 1
        texts = tokenizer.batch_decode([[comma, token] for token in range(len(tokenizer))])
        self._pieces = ["", *(text.partition(",")[2] for text in texts)]
        self._size = model.model.get_output_embeddings().weight.shape[0] + 1
        self._stops, self._capitals = self._matching(r"[.!?]"), self._matching(r"^ \p{Lu}")
        self._past = self._matching(r"^ [a-z]{2,}[a-df-z]ed$") | self._words(_IRREGULAR_PAST)
        self._verbs = self._past | self._words(_AUXILIARIES)
        self._banned = self._matching(_ODD) | self._words(_CAPTION_WORDS)
        self._banned[END] = True

    def rule(self, lead: str, is_pictured: bool, names: list[str], taken: list[str]) -> Rule:
        """For one sentence in the past tense, which names nobody but `names`.

        After a `lead` comes a verb. Without one, it starts with none of the words in `taken`.
        """
        openings = (_ABOUT_THE_PICTURE if is_pictured else _FOLLOWING_ON).split()
        first = self._past if lead else self._words(" ".join(set(openings) - set(taken)))
        known = self._mask(token for name in names for token in self._model.tokens(f" {name}"))
        banned = (self._banned | self._capitals) & ~known

        def apply(scores: Tensor, written: list[int]) -> None:
            scores.masked_fill_(banned if written else ~first | self._banned, -torch.inf)
            has_verb = bool(self._verbs[written].any())
            if not has_verb:
                scores += _VERB_BONUS * self._past
            if not has_verb or len(written) < _SHORTEST:
                scores.masked_fill_(self._stops, -torch.inf)
            scores += max(0, len(written) - _USUAL) / 2 * self._stops

        return apply

    def _matching(self, pattern: str) -> Tensor:
        search = regex.compile(pattern).search
        return self._mask(token for token, piece in enumerate(self._pieces) if search(piece))

    def _words(self, words: str) -> Tensor:
        """Those that are one token."""
        wanted = {f" {word}" for word in words.split()}
        return self._mask(token for token, piece in enumerate(self._pieces) if piece in wanted)

    def _mask(self, tokens: Iterable[int]) -> Tensor:
        mask = torch.zeros(self._size, dtype=torch.bool)
        mask[[token for token in tokens if token < self._size]] = True
        return mask.to(self._model.model.device)
