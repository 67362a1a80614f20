"""METEOR 1.5. The authors' jar aligns the words; the score is computed here from its counts."""

import gzip
import logging
import os
import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np

from vstory.core.batching import batched
from vstory.core.files import atomic, cache_folder, locked
from vstory.text.jars import METEOR, jar, run_java

log = logging.getLogger(__name__)

_MOST_COPIES, _LINES_PER_COPY = 8, 100
# The jar's counts: two lengths, two counts of function words, four per matcher, and three more.
_MATCHES, _CHUNKS, _MATCHED = slice(4, 20), 20, slice(21, 23)

TABLE = "meteor/data/paraphrase-en.gz"  # three lines per entry: a probability and two phrases
_MARKUP = re.compile(rb"&(?:quot|amp|lt|gt|apos);|<skipped>")  # which the normaliser does remove
_IS_LETTER = np.isin(np.arange(256), list(b"abcdefghijklmnopqrstuvwxyz0123456789"))
_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64
_TEXTS_AT_ONCE, _PHRASES_AT_ONCE = 1000, 100_000

Index = dict[str, np.ndarray]


@dataclass(frozen=True)
class MeteorTask:
    """The jar's flags, and the parameters that they select in it."""

    flags: tuple[str, ...]
    alpha: float
    beta: float
    gamma: float
    delta: float
    weights: tuple[float, ...]  # exact, stem, synonym, paraphrase

    @property
    def variant(self) -> str:
        flags = " ".join(self.flags)
        return flags if "-norm" in self.flags else f"{flags} and without -norm"


HTER = MeteorTask(("-t", "hter"), 0.4, 1.5, 0.35, 0.55, (1.0, 0.2, 0.6, 0.8))
RANK = MeteorTask(("-norm",), 0.85, 0.2, 0.6, 0.75, (1.0, 0.6, 0.8, 0.6))


def statistics(
    task: MeteorTask, pairs: list[tuple[str, list[str]]], small: bool = False
) -> np.ndarray:
    """[pairs, 23] for each hypothesis and its references.

    The jar runs once per core or, with `small`, once in little memory.
    """
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", " ") for text in (*references, hypothesis))])
        for hypothesis, references in pairs
    ]
    distinct = list(dict.fromkeys(lines))
    arguments = ["-jar", str(jar(METEOR)), "-", "-", "-stdio", "-l", "en", *task.flags]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    copies = 1 if small else min(cores or 1, _MOST_COPIES, 1 + len(distinct) // _LINES_PER_COPY)
    with TemporaryDirectory() as folder:
        table = Path(folder, "paraphrases.gz")
        all_references = (text for _, references in pairs for text in references)
        write_usable_table(table, (hypothesis for hypothesis, _ in pairs), all_references)
        arguments += ["-a", str(table)]
        output = run_java("METEOR", arguments, distinct, copies, heap_mb=768 if small else 2048)
    answers = dict(zip(distinct, output, strict=True))
    counts = np.array([answers[line].split() for line in lines], dtype=float)
    # A story that matches whole and in order is not fragmented at all.
    counts[(counts[:, _MATCHED] == counts[:, :2]).all(1) & (counts[:, _CHUNKS] == 1), _CHUNKS] = 0
    return counts


def value(task: MeteorTask, sums: np.ndarray) -> np.ndarray:
    """METEOR from summed statistics [..., 23]."""
    # [..., matcher, content or function word, hypothesis or reference]
    matches = sums[..., _MATCHES].reshape(*sums.shape[:-1], 4, 2, 2)
    matched = np.einsum("...mws,m,w->...s", matches, task.weights, [task.delta, 1 - task.delta])
    function_words = sums[..., 2:4]
    lengths = task.delta * (sums[..., :2] - function_words) + (1 - task.delta) * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean = 1 / ((1 - task.alpha) / precision + task.alpha / recall)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(-1)
        return np.nan_to_num(mean * (1 - task.gamma * fragmentation**task.beta))


def write_usable_table(target: Path, hypotheses: Iterable[str], references: Iterable[str]) -> None:
    """Write the part of the paraphrase table that these texts can match.

    The jar takes ten seconds to load the whole table. An entry matches only where a hypothesis has
    one of its phrases and a reference the other, so leaving out the rest changes no score.
    """
    index = _index()
    ours, theirs = _occurring(index, hypotheses), _occurring(index, references)  # [phrases]
    kept = np.flatnonzero((ours | theirs)[index["pairs"][0]])
    first, second = index["pairs"][:, kept]
    kept = kept[(ours[first] & theirs[second]) | (theirs[first] & ours[second])]
    phrases, spans = index["phrases"].tobytes(), index["spans"][index["pairs"][:, kept].T]
    lines = (b"1\n" + phrases[a:b] + phrases[c:d] for a, b, c, d in spans.reshape(-1, 4).tolist())
    target.write_bytes(gzip.compress(b"".join(lines), compresslevel=0))


class _Letters:
    """A text's letters and digits, of which any stretch can be hashed at once.

    The jar's normaliser moves spaces and punctuation, but keeps these. Two phrases with one hash
    only keep an entry too many.
    """

    def __init__(self, text: bytes) -> None:
        self.raw = np.frombuffer(_MARKUP.sub(b" ", text), np.uint8)
        self.positions = np.flatnonzero(_IS_LETTER[self.raw])
        powers, self._inverses = (
            np.full(len(self.positions) + 1, base, np.uint64).cumprod()
            for base in (_BASE, pow(_BASE, -1, 2**64))
        )
        self._sums = np.append(np.uint64(0), (powers[:-1] * self.raw[self.positions]).cumsum())

    def hashes(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (self._sums[ends] - self._sums[starts]) * self._inverses[starts]


def _occurring(index: Index, texts: Iterable[str]) -> np.ndarray:
    """For each phrase, whether it is some words in a row of any of the texts."""
    hashes, no_letters = index["hashes"], np.zeros(1, np.uint64)
    present = [no_letters]
    for some in batched(dict.fromkeys(texts), _TEXTS_AT_ONCE):
        letters = _Letters(" ".join(some).lower().encode("utf-8", "replace"))
        edges = np.flatnonzero(np.diff(letters.positions, prepend=-2, append=-2) != 1)
        starts, spans = np.arange(len(edges) - 1), [no_letters]
        for words in range(1, len(edges)):
            starts = starts[starts + words < len(edges)]
            starts = starts[edges[starts + words] - edges[starts] <= index["longest"]]
            if not len(starts):
                break
            spans.append(letters.hashes(edges[starts], edges[starts + words]))
        seen = np.sort(np.concatenate(spans))
        nearest = hashes.searchsorted(seen).clip(max=len(hashes) - 1)
        present.append(seen[hashes[nearest] == seen])
    occurs = np.zeros(len(hashes), bool)
    occurs[hashes.searchsorted(np.sort(np.concatenate(present)))] = True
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
    hashed, longest = [], 0
    for some in batched(phrases, _PHRASES_AT_ONCE):
        letters = _Letters(b"".join(some))
        edges = np.append(
            0, letters.positions.searchsorted(np.flatnonzero(letters.raw == ord("\n")))
        )
        hashed.append(letters.hashes(edges[:-1], edges[1:]))
        longest = max(longest, np.diff(edges).max())
    hashes, hash_of = np.unique(np.concatenate(hashed), return_inverse=True)
    starts = np.cumsum([0, *map(len, phrases)], dtype=np.int32)
    return {
        "pairs": np.array(pairs).reshape(-1, 2).T.copy(),
        "phrases": np.frombuffer(b"".join(phrases), np.uint8),
        "spans": np.column_stack([starts[:-1], starts[1:]]),
        "hashes": hashes,
        "hash_of": hash_of.astype(np.int32),
        "longest": np.array(longest),
    }
