"""Leading a small model through a passage, a sentence at a time.

Asked for a story, such a model writes captions. Asked to go on from one, it forgets the picture.
So sentences take turns: one is tied to the picture, and the next carries the story on.
"""

from collections.abc import Iterable
from dataclasses import replace

import regex
import torch
from torch import Tensor

from vstory.models.decoding import END
from vstory.models.vlm.local import LocalModel, Rule, Vocabulary
from vstory.models.vlm.prompts import Question, joined
from vstory.models.vlm.settings import VlmSettings
from vstory.text.words import sentence_texts

# The model reads this as its answer's start, which sets the tense and the tone. No reader sees it.
_PRELUDE = (
    "It was a day we would never forget. "
    "We had been looking forward to it for weeks, and we were all so excited."
)
_STYLED_PRELUDE = "Here is the story, told in this style: {}. It was a day we would never forget."
_MOST_LEADING = 3  # names
_CONTEXT = 8  # sentences that a following one goes on from
_ENDED = regex.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)[.!?]\W*$")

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


class Leader:
    def __init__(self, model: LocalModel, settings: VlmSettings) -> None:
        self._model, self._settings = model, settings
        self._grammar = Grammar(model.vocabulary, model.model.device)

    def passage(self, question: Question, shown: list[str], allowed: list[str]) -> str:
        """Write a passage that starts with the names of those `shown`, and has only `allowed`."""
        settings, decode, sentences = self._settings, question.decode, list[str]()
        prelude = _STYLED_PRELUDE.format(settings.style) if settings.style else _PRELUDE
        told = [sentence for passage in question.earlier for sentence in sentence_texts(passage)]
        budget = decode.max_tokens
        while budget > 0 and not question.is_long_enough(sentences):
            is_pictured, before = len(sentences) % 2 == 0, [*told, *sentences]
            lead = joined(shown) if not sentences and len(shown) <= _MOST_LEADING else ""
            context = before[-1:] if is_pictured else before[-_CONTEXT:]
            used_openings = [sentence.partition(" ")[0] for sentence in before[-2:]]
            changes = {"max_tokens": budget, "seed": decode.seed + len(sentences)}
            text = self._model.write(
                replace(
                    question,
                    decode=decode.model_copy(update=changes),
                    earlier=(prelude, *question.earlier, *sentences),
                    guide=None if lead or sentences else question.guide,
                ),
                self._grammar.rule(lead, is_pictured, allowed, used_openings),
                is_finished=_ENDED.search,
                start=" ".join(filter(None, [prelude, *context, lead])),
                tries=settings.samples if is_pictured and decode.sample else 1,
                contrast=settings.contrast if is_pictured else 0,
            )
            if sentences and not _ENDED.search(text):
                break  # the tokens ran out
            sentences.append(f"{lead} {text.strip()}".strip())
            budget -= max(1, len(self._model.vocabulary.encode(text)))
        return " ".join(sentences)


class Grammar:
    """Rules on the next token that keep a model telling a story in English, not a caption.

    Each kind of token is a boolean mask [vocabulary].
    """

    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self._vocabulary, self._device = vocabulary, device
        self._stops, self._capitals = self._matching(r"[.!?]"), self._matching(r"^ \p{Lu}")
        self._past = self._matching(r"^ [a-z]{2,}[a-df-z]ed$") | self._words(_IRREGULAR_PAST)
        self._verbs = self._past | self._words(_AUXILIARIES)
        self._banned = self._matching(_ODD) | self._words(_CAPTION_WORDS) | self._mask([END])

    def rule(self, lead: str, is_pictured: bool, names: list[str], used: list[str]) -> Rule:
        """The rule for one sentence in the past tense, which names nobody but `names`.

        After a `lead` comes a verb. Without one, it starts with none of the words in `used`.
        """
        openings = (_ABOUT_THE_PICTURE if is_pictured else _FOLLOWING_ON).split()
        first = self._past if lead else self._words(" ".join(set(openings) - set(used)))
        known = self._mask(token for name in names for token in self._vocabulary.encode(f" {name}"))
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
        search, pieces = regex.compile(pattern).search, self._vocabulary.pieces
        return self._mask(token for token, piece in enumerate(pieces) if search(piece))

    def _words(self, words: str) -> Tensor:
        """The mask of those words that are one token."""
        wanted, pieces = {f" {word}" for word in words.split()}, self._vocabulary.pieces
        return self._mask(token for token, piece in enumerate(pieces) if piece in wanted)

    def _mask(self, tokens: Iterable[int]) -> Tensor:
        mask = torch.zeros(self._vocabulary.size, dtype=torch.bool)
        mask[list(tokens)] = True
        return mask.to(self._device)
