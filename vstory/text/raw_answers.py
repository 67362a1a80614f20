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
# In the order of their removal.
_MARKS = {
    name: re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for name, pattern in {
        "the prompt": r"(?s)\A.*(?:\[/INST\]|(?-i:ASSISTANT:)|(?:^|\|>)assistant(?:<\|\w+\|>)?$)",
        "reasoning (</think>)": r"(?s)\A.*</(?:think|thinking|reasoning)>|<think(?:ing)?>.*",
        "special tokens": r"<\|[^|>\n]{1,40}\|>|</?(?!unk>)[a-z_]{1,20}>|\[(?:CLS|PAD|BOS|EOS)\]",
        "code fences (```)": r"^```\w*|```$",
        "a preface or an offer of help": (
            r"\A\s*(?:(?:sure|certainly|of course|okay)[!,.] *)?here(?:.s| is| are) [^\n:.]*"
            r"\b(?:story|narrative|tale)\b[^\n:]*(?::|\n)"
            r"|^(?:let me know|would you like|i hope (?:you|this))[^\n]*\s*\Z"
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
_DATA = re.compile(r"""\s*(?:array\()?[\[{][\s\[{]*['"]""")


def marks(text: str) -> list[str]:
    """The names of all that is no part of the story."""
    found = []
    for name, pattern in _MARKS.items():
        text, count = pattern.subn("", text)
        found += [name] * bool(count)
    return found + ["JSON or Python data"] * bool(_DATA.match(text))


def clean(text: str) -> list[str]:
    """The story alone. It has several passages if labels or a list cut it."""
    if not marks(text):
        return [text]
    for pattern in _MARKS.values():
        text = pattern.sub(_CUT if pattern.pattern == _LABEL else "", text)
    parts = text.split(_CUT)
    with suppress(ValueError, RecursionError):
        data = json.loads(text, strict=False)
        if isinstance(data, dict):
            data = data.get("story", data.get("passages"))
        if isinstance(data, str | list) and all(isinstance(part, str) for part in data):
            parts = [data] if isinstance(data, str) else data
    return [" ".join(part.split()) for part in parts if part.strip()] or [""]
