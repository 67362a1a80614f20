"""The part of METEOR's paraphrase table that some texts can match.

The jar takes most of its time to load the whole table. An entry with a word that no text has can't
match, so leaving it out changes no score.
"""

import gzip
import logging
import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from vstory.core.cache import cache_folder
from vstory.core.files import atomic, locked
from vstory.text.jars import jar

log = logging.getLogger(__name__)

TABLE = "meteor/data/paraphrase-en.gz"  # three lines per entry: a probability and two phrases
_WORD = re.compile(rb"[a-z0-9]+")  # no tokenizer of the jar's splits such a run

Index = dict[str, np.ndarray]


def write_usable_table(target: Path, texts: Iterable[str]) -> None:
    text = re.sub(r"\.\.+", " ", " ".join(texts).lower()).encode("utf-8", "replace")
    # The jar's normaliser reads "u.s." as "us".
    present = {*_WORD.findall(text), *_WORD.findall(text.replace(b".", b""))}
    index = _index()
    is_absent = np.array([word not in present for word in index["words"].tobytes().split()])
    fits = np.ones(len(index["starts"]) - 1, bool)
    fits[index["owners"][is_absent[index["word_ids"]]]] = False
    phrases, starts = index["phrases"].tobytes(), index["starts"].tolist()
    pairs = index["pairs"][fits[index["pairs"]].all(1)].tolist()
    lines = (b"1\n" + b"".join(phrases[starts[n] : starts[n + 1]] for n in pair) for pair in pairs)
    target.write_bytes(gzip.compress(b"".join(lines), compresslevel=1))


def _index() -> Index:
    path = cache_folder() / f"paraphrases-v1-{jar(TABLE).stat().st_size}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as arrays:
        return dict(arrays)
    log.info("Indexing METEOR's paraphrases, which is done once.")
    index = _build_index()
    # A read-only home costs only time.
    with suppress(OSError), locked(path), atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **index)
    return index


def _build_index() -> Index:
    """Each entry's two phrases, in the table's order, and each phrase's words."""
    lines = gzip.decompress(jar(TABLE).read_bytes()).splitlines(keepends=True)
    del lines[::3]
    phrases: dict[bytes, int] = {}
    pairs = array("i", (phrases.setdefault(line, len(phrases)) for line in lines))
    words: dict[bytes, int] = {}
    word_ids, counts = array("i"), array("i")
    for found in map(_WORD.findall, phrases):
        word_ids.extend([words.setdefault(word, len(words)) for word in found])
        counts.append(len(found))
    return {
        "pairs": np.array(pairs).reshape(-1, 2),
        "phrases": np.frombuffer(b"".join(phrases), np.uint8),
        "starts": np.cumsum([0, *map(len, phrases)]),
        "words": np.frombuffer(b" ".join(words), np.uint8),
        "word_ids": np.array(word_ids),
        "owners": np.repeat(np.arange(len(phrases), dtype=np.int32), counts),
    }
