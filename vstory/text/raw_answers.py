"""Finding and removing what a language model writes around its story."""

import json
import re
from contextlib import suppress

_LABEL = (
    r"^[ \t>#*_(\[-]*(?:image|picture|photo|frame|panel|scene|sentence|passage|paragraph|part)"
    r"[ \t]*#?\d+[*_]*[ \t]*(?:[:.)\]\u2013\u2014-]|$)[*_:]*"
    r"|(?<=[.!?\"] )[*_]*(?:image|picture|photo|frame) ?\d+[*_]* ?:[*_]*"
    r"|^[ \t]*(?:[*_]*\d{1,2}[.)][*_]*|[-*\u2022])[ \t]+(?=\S)"
)
_BREAK = r"(?-i:\\n)|<br ?/?>|(?<=[.!?] )\|+(?= )"
_THOUGHT = r"[a-z_:]{0,12}(?:think|thought|reason|reflect|scratchpad|analysis)[a-z_]{0,12}"
# In the order of their removal.
_MARKS = {
    name: re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for name, pattern in {
        "written-out breaks (\\n, <br>, |)": _BREAK,
        "the prompt": (
            r"(?s)\A.*(?:\[/INST\]|(?-i:ASSISTANT:)|(?:^|\|>)assistant(?:<\|\w+\|>)?$)"
            r"|\A\s*(?:<\w+>)*user$.*^(?:<start_of_turn>)?model$"
        ),
        "reasoning (</think>)": (
            rf"(?s)\A.*(?:[<\[\u25c1]/{_THOUGHT}[>\]\u25b7]|<\|end_of_{_THOUGHT}\|>"
            rf"|<\|channel\|>final|assistantfinal)"
            rf"|(?:[<\u25c1]{_THOUGHT}[>\u25b7]|\[think\]|<\|begin_of_{_THOUGHT}\|>).*"
        ),
        "special tokens": (
            r"<\|[^|>\n]{1,40}\|>|</?(?!unk>)[a-z_]{1,20}>|\[(?:CLS|PAD|BOS|EOS)\]"
            r"|\b(?:start|end)seq\b"
        ),
        "pieces of words (@@, ##)": r"(?<=\w)(?:@@ | ##)(?=\w)",
        "code fences (```)": r"^```\w*|```$",
        "a preface or an offer of help": (
            r"\A\s*(?:(?:sure|certainly|of course|okay)[!,.] *)?here(?:.s| is| are) [^\n:.]*"
            r"\b(?:story|narrative|tale)\b[^\n:]*(?::|\n)"
            r"|\n[ \r]*\n(?:let me know|would you like|i hope (?:you|this))[^\n]*\s*\Z"
            r"|^[*_]*story[*_]*:[*_]*"
        ),
        "labels (Image 1:)": _LABEL,
        "Markdown headings (#)": (
            r"^#{1,6} [^\n]*\n|^[*_]*title[*_]*:[^\n]*\n|\A\s*\*\*[^\n*]*[^\n*.!?]\*\*[ \t]*\r?\n"
            r"|^[-*_]{3,}[ \t]*$"
        ),
        "Markdown emphasis (**)": (
            r"\*{2,3}(?=\S)|(?<=\S)\*{2,3}|(?<!\S)\*(?=\w[^*\n]*\*)|(?<=\w)\*(?!\w)"
        ),
    }.items()
}
_CUT = "\0"
_INSTEAD = {_BREAK: "\n", _LABEL: _CUT}
_DATA = re.compile(r"""(?s)\s*(?:(?:array\()?[\[{][\s\[{]*['"]|[(b](['"]).*\1,?\)?\s*\Z)""")
_NUMBER = re.compile(r"(?<=[.!?\"]) +(?=\d{1,2}[.)] )")


def marks(text: str) -> list[str]:
    """The names of all that is no part of the story."""
    names = []
    for name, pattern in _MARKS.items():
        text, count = pattern.subn("\n" if pattern.pattern == _BREAK else "", text)
        if count:
            names.append(name)
    if _DATA.match(text):
        names.append("JSON or Python data")
    return names


def clean(text: str) -> list[str]:
    """The story alone. It has several passages if labels or a list cut it."""
    if not marks(text):
        return [text]
    for pattern in _MARKS.values():
        if pattern.pattern == _LABEL and text.lstrip().startswith(("1. ", "1) ")):
            text = _NUMBER.sub("\n", text)  # a numbered list on one line
        text = pattern.sub(_INSTEAD.get(pattern.pattern, ""), text)
    parts = text.split(_CUT)
    with suppress(ValueError, RecursionError):
        data = json.loads(text, strict=False)
        if isinstance(data, dict):
            data = data.get("story", data.get("passages"))
        if isinstance(data, str | list) and all(isinstance(part, str) for part in data):
            inner = (data if isinstance(data, str) else _CUT.join(data)).split(_CUT)
            parts = [part for piece in inner for part in clean(piece)]
    return [" ".join(part.split()) for part in parts if part.strip()] or [""]
