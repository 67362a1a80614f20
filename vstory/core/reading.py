"""Reading text, JSON and CSV as people, Windows and spreadsheets save them."""

import csv
import io
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import charset_normalizer

from vstory.core.errors import InputError
from vstory.core.limits import MAX_FILE_MB, MAX_NESTING

log = logging.getLogger(__name__)

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# By the place of the first zero byte. As candidates for every file, they turn short ones into CJK.
_WITHOUT_BOM = {0: ["utf_32", "utf_16_be"], 1: ["utf_16_le"]}
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # zip, old Office, gzip
_ROWS_ABOVE_HEADER = 20
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")


def read_text(path: Path, max_mb: int = MAX_FILE_MB) -> str:
    if path.is_dir() or not path.exists():
        fault = "is a folder, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {fault}.", "Check the path.")
    if (size := path.stat().st_size) > max_mb * 10**6:
        raise InputError(
            f"{path}: has {-(-size // 10**6):,} MB, over the limit of {max_mb:,} MB.",
            "Check that it is the right file, or split it.",
        )
    raw = path.read_bytes()
    if raw.startswith(_NOT_TEXT):
        raise InputError(
            f"{path}: is a workbook, a document or an archive, not text.",
            "Save it as CSV or plain text, or unpack it.",
        )
    candidates = _WITHOUT_BOM.get(raw.find(0, 0, 2), _ENCODINGS)
    # No sample is judged by its looks, so the first candidate that decodes the file wins.
    match = charset_normalizer.from_bytes(
        raw, steps=1, chunk_size=0, cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 or Windows-1252.", "Save the file as UTF-8."
        )
    if match.encoding == "cp1252":
        log.warning("%s: is not valid UTF-8, and is read as Windows-1252.", path)
    return str(match)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold anything. Unlike `splitlines`, this leaves U+2028 inside its story."""
    for number, line in enumerate(text.split("\n" if "\n" in text else "\r"), start=1):
        if line.strip():
            yield number, line.removesuffix("\r")


def parse_json(text: str, path: Path, first_line: int = 1, **options: Any) -> Any:
    too_deep = f"{path}: its JSON is nested deeper than the limit of {MAX_NESTING} levels."
    try:
        value = json.loads(text, strict=False, **options)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: "
            f"not valid JSON ({error.msg}).",
            "Mend that place, or fetch the file again if it is cut off.",
        ) from None
    except RecursionError:
        raise InputError(too_deep, "Check that it is the right file.") from None
    except ValueError:
        raise InputError(
            f"{path}: has a number over the limit of {sys.get_int_max_str_digits():,} digits.",
            "Shorten it.",
        ) from None
    if _is_too_deep(value):
        raise InputError(too_deep, "Check that it is the right file.")
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        if not level:
            break
        inner = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        unpaired = (v[1] if isinstance(v, tuple) else v for v in inner)  # an object_pairs_hook's
        level = [v for v in unpaired if isinstance(v, (dict, list))]
    return bool(level)


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in numbered_lines(read_text(path)):
        yield number, parse_json(line, path, number)


def as_id(value: object) -> str:
    """One spelling for 7, "7" and a spreadsheet's "7.0"."""
    text = str(value).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def as_name(text: str) -> str:
    """One spelling for a typed "Zoë" and macOS's file name, whose accent is a character apart."""
    return unicodedata.normalize("NFC", text).strip()


@dataclass(frozen=True)
class Row:
    """A table's row, numbered as a spreadsheet shows it. An absent cell reads as empty."""

    number: int
    cells: dict[str, str]
    overflows: bool

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "").strip()


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip(' \t"').lower())


def read_table(path: Path, is_header: Callable[[Collection[str]], bool]) -> list[Row] | None:
    """The rows under the first header that `is_header` accepts, or None if there is none."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in ",;\t|":
        top = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        for cells in islice(top, _ROWS_ABOVE_HEADER):
            header = [_column_name(cell) for cell in cells]
            if is_header(header):
                # A leading space is part of a cell, unless the header too is typed "a, b".
                spaced = any(cell.startswith(" ") for cell in cells[1:])
                return _body(path, header, _rows_below(path, text, top.line_num, delimiter, spaced))
    return None


def _rows_below(
    path: Path, text: str, number: int, delimiter: str, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, newline=""), number, None)
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True):
            number += 1
            yield number, cells
    except csv.Error:
        raise InputError(
            f"{path}, row {number + 1}: a quote is never closed, or text follows it.",
            'Put the whole cell in quotes, and write a quote inside it as "".',
        ) from None


def _body(path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: the header names '{twice[0]}' twice.", "Rename one column.")
    return [
        Row(
            number,
            dict(zip(header, chain(cells, repeat("")), strict=False)),
            overflows=any(cell.strip() for cell in cells[len(header) :]),
        )
        for number, cells in rows
        if any(cell.strip() for cell in cells) and [_column_name(c) for c in cells] != header
    ]
