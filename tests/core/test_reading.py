import codecs
import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vstory.core.errors import InputError
from vstory.core.reading import is_binary_table, read_table, read_text

SHORT = ["é", "Zoë", "“Hi”", "€5 ½ ©®™", "Straße Größe ÄÖÜ", "7\tZoë said “café…”\n"]


def reread(folder, raw):
    (folder / "text").write_bytes(raw)
    return read_text(folder / "text")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", *SHORT])
def test_short_files_keep_their_text(tmp_path, text, encoding):
    assert reread(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-be"])
def test_either_byte_order_is_read(tmp_path, encoding):
    text = "1\t你好, Zoë"
    assert reread(tmp_path, f"\ufeff{text}".encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf8_is_never_taken_for_anything_else(tmp_path_factory, text):
    assert reread(tmp_path_factory.getbasetemp(), text.encode()) == text


def test_windows_1252_is_named(tmp_path, caplog):
    assert reread(tmp_path, "„Spaß“, « été… »".encode("cp1252")) == "„Spaß“, « été… »"
    assert "text: is not valid UTF-8, and is read as Windows-1252" in caplog.text


ENGLISH = b"The fox was hungry, and walked far from home.\n" * 200
NEITHER = {
    "cp1251": "Лиса хотела есть.".encode("cp1251"),
    "one word of cp1251": ENGLISH + "Маша".encode("cp1251") + ENGLISH,
    "short words of cp1251": "Кот ест сыр.".encode("cp1251"),
    "cp1250": "Lis był głodny.".encode("cp1250"),
    "Mac Roman": "It\u2019s a fox.".encode("mac_roman"),
    "a bad byte after a Greek letter": "2π ".encode() + b"caf\xe9",
    "GBK": "狐狸饿了。".encode("gbk"),
    "Shift JIS": "きつねはおなかがすいた".encode("shift_jis"),
    "a bad byte after an accent": ENGLISH + "Zoë, ".encode() + b"caf\xe9",
    "a bad byte after a quote": "It\u2019s a ".encode() + b"caf\xe9",
    "a bad byte after a BOM": codecs.BOM_UTF8 + b"caf\xe9",
    "a bad byte in Russian": "Лиса".encode()[:-1],
    "UTF-16 without a BOM": "a fox".encode("utf-16-le"),
}


@pytest.mark.parametrize("case", NEITHER)
def test_other_encodings_are_refused_and_never_garbled(tmp_path, case):
    with pytest.raises(InputError, match=r"(?s)text: is not text in.*Save it.*UTF-8"):
        reread(tmp_path, NEITHER[case])


def test_gzip_is_unpacked_up_to_the_limit(tmp_path):
    assert reread(tmp_path, gzip.compress("Zoë".encode())) == "Zoë"
    with pytest.raises(InputError, match="cut off"):
        reread(tmp_path, gzip.compress(ENGLISH)[:-9])
    (tmp_path / "big").write_bytes(gzip.compress(b" " * 1_000_001))
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        read_text(tmp_path / "big", max_mb=1)


def cells(path):
    return [row.cells for row in read_table(path, lambda columns: "story_id" in columns)]


TABLE = pd.DataFrame({"Story ID": [7, 8], "story": ["NA", 'Zoë said "hi",\nand left']})
SAVERS = {
    "t.csv.gz": lambda path: TABLE.to_csv(path, sep=";", index=False),
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2),
    "t.parquet": lambda path: TABLE.to_parquet(path),
    "indexed.parquet": lambda path: TABLE.set_index("Story ID").to_parquet(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_table_gives_the_same_cells(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert is_binary_table(tmp_path / name) == ("csv" not in name)
    assert cells(tmp_path / name) == [
        {"story_id": "7", "story": "NA"},
        {"story_id": "8", "story": 'Zoë said "hi",\nand left'},
    ]


def test_parquet_keeps_long_ids_lists_and_gaps(tmp_path):
    ids = pd.array([72157600000000001, None], "Int64")
    pd.DataFrame({"story_id": ids, "parts": [["a", "é"], ["b"]]}).to_parquet(tmp_path / "t")
    first, second = cells(tmp_path / "t")
    assert (first["story_id"], second["story_id"]) == ("72157600000000001", "")
    assert json.loads(first["parts"]) == ["a", "é"]


def test_a_workbook_may_have_one_sheet_with_the_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="first", index=False)
    assert len(cells(tmp_path / "t.xlsx")) == 2
    with pd.ExcelWriter(tmp_path / "t.xlsx", mode="a") as book:
        TABLE.to_excel(book, sheet_name="second", index=False)
    with pytest.raises(InputError, match="several sheets"):
        cells(tmp_path / "t.xlsx")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_table_is_named(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
    with pytest.raises(InputError, match=f"{name}: is no xlsx or parquet file, or is damaged"):
        cells(tmp_path / name)
