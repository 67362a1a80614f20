"""Reading text, JSON and tables as people, Windows and spreadsheets save them."""

import csv
import gzip
import io
import json
import logging
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import charset_normalizer

from vstory.core.errors import InputError
from vstory.core.limits import MAX_FILE_MB, MAX_NESTING

log = logging.getLogger(__name__)

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"  # how such files start
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Nearly any bytes decode as Windows-1252, and no option of charset-normalizer refuses these.
_NOT_WESTERN = re.compile(
    rb"""[\xc2-\xc5\xce-\xd1][\x80-\xbf] | [\xe2\xef\xf0][\x80-\xbf]{2}  # UTF-8
    | [\xa1-\xff]{4} | [\x80-\xff]{6} | (?:[\xc0-\xff]{2,3}[ ,.]+){3}  # another script
    | [a-z][\x86-\x8f\x9f\xb3\xb9\xbe-\xd6][a-z]  # a symbol or a capital inside a word
    """,
    re.VERBOSE,
)
_ROWS_ABOVE_HEADER = 20
_SPLIT_IT = "Check that it is the right file, or split it."


def _read_bytes(path: Path, max_mb: int = MAX_FILE_MB) -> bytes:
    """A file's content, unpacked if it is gzip."""
    if path.is_dir() or not path.exists():
        fault = "is a folder, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {fault}.", "Check the path.")
    limit = f"over the limit of {max_mb:,} MB"
    if (size := path.stat().st_size) > max_mb * 10**6:
        raise InputError(f"{path}: has {size / 10**6:,.0f} MB, {limit}.", _SPLIT_IT)
    raw = path.read_bytes()
    if raw.startswith(_GZIP):
        try:
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(max_mb * 10**6 + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{path}: is cut off or damaged.", "Fetch it again.") from None
        if len(raw) > max_mb * 10**6:
            raise InputError(f"{path}: unpacked, it is {limit}.", _SPLIT_IT)
    return raw


def read_text(path: Path, max_mb: int = MAX_FILE_MB) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252. Any other is refused."""
    raw = _read_bytes(path, max_mb)
    # With no sample to judge by its looks, valid UTF-8 is never taken for anything else.
    match = charset_normalizer.from_bytes(
        raw, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    is_western = match is not None and match.encoding == "cp1252"
    if match is None or "\0" in str(match) or (is_western and _NOT_WESTERN.search(raw)):
        raise InputError(
            f"{path}: is not text in UTF-8, UTF-16 or Windows-1252.",
            "Save it as plain text or CSV, in UTF-8.",
        )
    if is_western:
        log.warning("%s: is not valid UTF-8, and is read as Windows-1252.", path)
    return str(match)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold anything. Unlike `splitlines`, this leaves U+2028 inside its story."""
    for number, line in enumerate(text.split("\n" if "\n" in text else "\r"), start=1):
        if line.strip():
            yield number, line.removesuffix("\r")


def parse_json(text: str, path: Path, first_line: int = 1, **options: Any) -> Any:
    """`json.loads`, with errors that name the place in `path`."""
    try:
        value = json.loads(text, strict=False, **options)
        if not _is_too_deep(value):
            return value
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: "
            f"not valid JSON ({error.msg}).",
            "Mend that place, or fetch the file again if it is cut off.",
        ) from None
    except ValueError:
        fault = f"has a number over the limit of {sys.get_int_max_str_digits():,} digits"
        raise InputError(f"{path}: {fault}.", "Shorten it.") from None
    except RecursionError:
        pass
    fault = f"its JSON is nested deeper than the limit of {MAX_NESTING} levels"
    raise InputError(f"{path}: {fault}.", "Check that it is the right file.")


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        contents = (node.values() if isinstance(node, dict) else node for node in level)
        level = [
            child for values in contents for child in values if isinstance(child, (dict, list))
        ]
    return bool(level)


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in numbered_lines(read_text(path)):
        yield number, parse_json(line, path, number)


def as_id(value: object) -> str:
    """One spelling for 7, "7" and a spreadsheet's "7.0"."""
    text = str(value).strip()
    return whole[1] if (whole := re.fullmatch(r"(\d+)[.,]0+", text)) else text


def as_name(text: str) -> str:
    """One spelling for a typed "Zoë" and macOS's file name, whose accent is a character apart."""
    return unicodedata.normalize("NFC", text).strip()


@dataclass(frozen=True)
class Row:
    """A table's row, numbered as a spreadsheet shows it. An absent cell reads as empty."""

    number: int
    cells: dict[str, str]
    overflows: bool  # it has more cells than the header

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "").strip()


def is_binary_table(path: Path) -> bool:
    """Whether this is an xlsx or a parquet file, which `read_table` reads and `read_text` can't."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (_ZIP, _PARQUET)


def read_table(path: Path, is_header: Callable[[Collection[str]], bool]) -> list[Row] | None:
    """The rows under the header that `is_header` accepts, or None if there is none.

    The file is CSV with any usual delimiter, xlsx or parquet. A list in a cell comes as JSON.
    """
    if is_binary_table(path):
        tables = []
        for sheet in map(iter, _sheets(path)):
            if header := _find_header(sheet, is_header):
                tables.append(_rows_below(header, sheet, path))
        if len(tables) > 1:
            raise InputError(f"{path}: several sheets hold such a table.", "Keep one of them.")
        return tables[0] if tables else None
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Not pandas' parser, which drops a stray quote in silence or can't say in which row it is.
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        if header := _find_header(csv.reader(lines, delimiter=delimiter), is_header):
            body = csv.reader(
                lines, delimiter=delimiter, skipinitialspace=header.spaced, strict=True
            )
            return _rows_below(header, body, path)
    return None


def _sheets(path: Path) -> list[list[list[str]]]:
    """The cells of each sheet of a workbook, or of a parquet file under its columns' names."""
    import pandas as pd

    file = io.BytesIO(_read_bytes(path))
    try:
        if file.getvalue().startswith(_ZIP):
            book = pd.read_excel(
                file, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
            return [sheet.to_numpy().tolist() for sheet in book.values()]
        frame = pd.read_parquet(file, dtype_backend="pyarrow")
    except (ValueError, KeyError, OSError, SyntaxError, BadZipFile):
        fault = "is no xlsx or parquet file, or is damaged"
        raise InputError(f"{path}: {fault}.", "Unpack it, or save the table as CSV.") from None
    frame = frame.reset_index(drop=frame.index.name in (None, *frame.columns))
    rows = [frame.columns, *(record.values() for record in frame.to_dict("records"))]
    return [[[_as_text(cell) for cell in row] for row in rows]]


def _as_text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


@dataclass(frozen=True)
class _Header:
    number: int
    columns: list[str]
    spaced: bool  # typed as "a, b", so that a cell's leading space is no part of it


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip(' \t"').lower()) for cell in cells]


def _find_header(
    rows: Iterator[list[str]], is_header: Callable[[Collection[str]], bool]
) -> _Header | None:
    """Consume the rows up to the header, which may stand below a title."""
    for number, cells in enumerate(islice(rows, _ROWS_ABOVE_HEADER), start=1):
        if is_header(columns := _column_names(cells)):
            return _Header(number, columns, any(cell.startswith(" ") for cell in cells[1:]))
    return None


def _rows_below(header: _Header, body: Iterator[list[str]], path: Path) -> list[Row]:
    """The table's rows, without blank ones and repeats of the header."""
    columns, number, rows = header.columns, header.number, []
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path}: the header names '{twice[0]}' twice.", "Rename one column.")
    try:
        for number, cells in enumerate(body, start=header.number + 1):
            if any(map(str.strip, cells)) and _column_names(cells) != columns:
                named = dict(zip_longest(columns, cells[: len(columns)], fillvalue=""))
                rows.append(Row(number, named, any(map(str.strip, cells[len(columns) :]))))
    except csv.Error:
        raise InputError(
            f"{path}, row {number + 1}: a quote is never closed, or text follows it.",
            'Put the whole cell in quotes, and write a quote inside it as "".',
        ) from None
    return rows
