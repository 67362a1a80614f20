"""Protocols: what happens to text before it is scored, and which METEOR scores it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from vstory.metrics.ngram.meteor import HTER, RANK, MeteorTask
from vstory.text.jars import CORENLP, jar, run_java

_LINE_BREAKS = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
# COCO's list also names -LRB- and its kin, but in upper case, so that they never match.
_COCO_PUNCTUATION = {"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"}


@dataclass(frozen=True)
class Protocol:
    prepare: Callable[[list[str]], list[str]]
    meteor: MeteorTask


def _as_given(texts: list[str]) -> list[str]:
    return [_LINE_BREAKS.sub(" ", text) for text in texts]


def _ptb(texts: list[str]) -> list[str]:
    tokenizer = ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    # No token may span two stories, as the tokenizer's markup tags can.
    lines = [line for text in _as_given(texts) for line in (text, ">")]
    tokenised = run_java("the PTB tokenizer", ["-cp", str(jar(CORENLP)), *tokenizer], lines)
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in _COCO_PUNCTUATION)
        for line in tokenised[::2]
    ]


PROTOCOLS = {"vist": Protocol(_as_given, HTER), "coco": Protocol(_ptb, RANK)}
