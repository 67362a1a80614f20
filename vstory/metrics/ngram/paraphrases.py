"""The part of METEOR's paraphrase table that some texts can match.

The jar takes ten seconds to load the whole table. An entry matches only where a hypothesis has one
of its phrases and a reference the other, so leaving out the rest changes no score.

A phrase is known by a hash of its letters and digits alone. The jar's normaliser moves spaces and
punctuation, but keeps those. Two phrases with one hash only keep an entry too many.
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

from vstory.core.batching import batched
from vstory.core.cache import cache_folder
from vstory.core.files import atomic, locked
from vstory.text.jars import jar

log = logging.getLogger(__name__)

TABLE = "meteor/data/paraphrase-en.gz"  # three lines per entry: a probability and two phrases
_MARKUP = re.compile(rb"&(?:quot|amp|lt|gt|apos);|<skipped>")  # which the normaliser does remove
_IS_LETTER = np.isin(np.arange(256), list(b"abcdefghijklmnopqrstuvwxyz0123456789"))
_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64
_TEXTS_AT_ONCE, _PHRASES_AT_ONCE = 1000, 100_000

Index = dict[str, np.ndarray]


def write_usable_table(target: Path, hypotheses: Iterable[str], references: Iterable[str]) -> None:
    index = _index()
    sides = _occurring(index, hypotheses) + 2 * _occurring(index, references).view(np.uint8)
    first, second = index["pairs"]
    kept = np.flatnonzero((sides > 0)[first])
    ours, theirs = sides[first[kept]], sides[second[kept]]
    kept = kept[(theirs > 0) & (ours | theirs == 3)]
    phrases, spans = index["phrases"].tobytes(), index["spans"][index["pairs"][:, kept].T]
    lines = (b"1\n" + phrases[a:b] + phrases[c:d] for a, b, c, d in spans.reshape(-1, 4).tolist())
    target.write_bytes(gzip.compress(b"".join(lines), compresslevel=0))


class _Letters:
    """A text's letters and digits, of which any stretch can be hashed at once."""

    def __init__(self, text: bytes) -> None:
        self.raw = np.frombuffer(_MARKUP.sub(b" ", text), np.uint8)
        self.places = np.flatnonzero(_IS_LETTER[self.raw])
        powers, self._inverses = (
            np.full(len(self.places) + 1, base, np.uint64).cumprod()
            for base in (_BASE, pow(_BASE, -1, 2**64))
        )
        self._sums = np.append(np.uint64(0), (powers[:-1] * self.raw[self.places]).cumsum())

    def hashes(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (self._sums[ends] - self._sums[starts]) * self._inverses[starts]


def _occurring(index: Index, texts: Iterable[str]) -> np.ndarray:
    """For each phrase, whether it is some words in a row of any of the texts."""
    hashes, found = index["hashes"], [np.zeros(1, np.uint64)]  # that of a phrase with no letter
    for some in batched(dict.fromkeys(texts), _TEXTS_AT_ONCE):
        letters = _Letters(" ".join(some).lower().encode("utf-8", "replace"))
        edges = np.flatnonzero(np.diff(letters.places, prepend=-2, append=-2) != 1)
        starts, spans = np.arange(len(edges) - 1), [found[0]]
        for words in range(1, len(edges)):
            starts = starts[starts + words < len(edges)]
            starts = starts[edges[starts + words] - edges[starts] <= index["longest"]]
            if not len(starts):
                break
            spans.append(letters.hashes(edges[starts], edges[starts + words]))
        seen = np.sort(np.concatenate(spans))
        places = hashes.searchsorted(seen).clip(max=len(hashes) - 1)
        found.append(seen[hashes[places] == seen])
    occurs = np.zeros(len(hashes), bool)
    occurs[hashes.searchsorted(np.sort(np.concatenate(found)))] = True
    return occurs[index["hash_of"]]


def _index() -> Index:
    path = cache_folder() / f"paraphrases-v2-{jar(TABLE).stat().st_size}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as arrays:
        return dict(arrays)
    log.info("Indexing METEOR's paraphrases, which is done once.")
    index = _build_index()
    # A read-only home costs only time.
    with suppress(OSError), locked(path), atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **index)
    return index


def _build_index() -> Index:
    """Each entry's two phrases, in the table's order, and each phrase's text and hash."""
    lines = gzip.decompress(jar(TABLE).read_bytes()).splitlines(keepends=True)
    del lines[::3]
    phrases: dict[bytes, int] = {}
    pairs = array("i", (phrases.setdefault(line, len(phrases)) for line in lines))
    found, longest = [], 0
    for some in batched(phrases, _PHRASES_AT_ONCE):
        letters = _Letters(b"".join(some))
        edges = np.append(0, letters.places.searchsorted(np.flatnonzero(letters.raw == ord("\n"))))
        found.append(letters.hashes(edges[:-1], edges[1:]))
        longest = max(longest, np.diff(edges).max())
    hashes, hash_of = np.unique(np.concatenate(found), return_inverse=True)
    starts = np.cumsum([0, *map(len, phrases)], dtype=np.int32)
    return {
        "pairs": np.array(pairs).reshape(-1, 2).T.copy(),
        "phrases": np.frombuffer(b"".join(phrases), np.uint8),
        "spans": np.column_stack([starts[:-1], starts[1:]]),
        "hashes": hashes,
        "hash_of": hash_of.astype(np.int32),
        "longest": np.array(longest),
    }
