"""Leading a small model through a passage, a sentence at a time.

Asked for a story, such a model writes captions. Asked to go on from one, it forgets the picture.
So sentences take turns: one is tied to the picture, and the next carries the story on.
"""

import re
from dataclasses import replace

from vstory.models.vlm import prompts
from vstory.models.vlm.grammar import Grammar
from vstory.models.vlm.local import LocalModel
from vstory.models.vlm.questions import Question
from vstory.models.vlm.settings import VlmSettings
from vstory.text.normalise import sentence_texts

# The model reads this as its answer's start, which sets the tense and the tone. No reader sees it.
_PRELUDE = (
    "It was a day we would never forget. "
    "We had been looking forward to it for weeks, and we were all so excited."
)
_STYLED_PRELUDE = "Here is the story, told in this style: {}. It was a day we would never forget."
_MOST_LEADING = 3  # names
_CONTEXT = 8  # sentences that a following one goes on from
_ENDED = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)[.!?]\W*$")


class Leader:
    def __init__(self, model: LocalModel, settings: VlmSettings) -> None:
        self._model, self._settings, self._grammar = model, settings, Grammar(model)

    def passage(self, question: Question, shown: list[str], allowed: list[str]) -> str:
        """It starts with the names of those `shown`, and names only those `allowed`."""
        settings, parts = self._settings, list[str]()
        prelude = _STYLED_PRELUDE.format(settings.style) if settings.style else _PRELUDE
        told = [part for passage in question.earlier for part in sentence_texts(passage)]
        budget = question.decode.max_tokens
        while budget > 0 and not prompts.is_long_enough(parts, settings.sentences, settings.words):
            is_pictured, before = len(parts) % 2 == 0, [*told, *parts]
            lead = prompts.joined(shown) if not parts and len(shown) <= _MOST_LEADING else ""
            context = before[-1:] if is_pictured else before[-_CONTEXT:]
            taken = [part.partition(" ")[0] for part in before[-2:]]
            changes = {"max_tokens": budget, "seed": question.decode.seed + len(parts)}
            asked = replace(
                question,
                decode=question.decode.model_copy(update=changes),
                is_finished=lambda text: bool(_ENDED.search(text)),
                earlier=(prelude, *question.earlier, *parts),
                guide=None if lead or parts else question.guide,
            )
            text = self._model.write(
                asked,
                self._grammar.rule(lead, is_pictured, allowed, taken),
                " ".join(filter(None, [prelude, *context, lead])),
                settings.samples if is_pictured and question.decode.sample else 1,
                settings.contrast * is_pictured,
            )
            if parts and not _ENDED.search(text):
                break  # the tokens ran out
            parts.append(f"{lead} {text.strip()}".strip())
            budget -= max(1, len(self._model.tokens(text)))
        return " ".join(parts)
