import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vstory.core.errors import InputError
from vstory.core.reading import read_text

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
    if "16" in encoding:
        assert reread(tmp_path, text.encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf8_is_never_taken_for_anything_else(tmp_path_factory, text):
    assert reread(tmp_path_factory.getbasetemp(), text.encode()) == text


def test_a_file_that_is_not_utf8_is_named(tmp_path, caplog):
    reread(tmp_path, "Zoë, ".encode() + b"caf\xe9")
    assert "text: is not valid UTF-8, and is read as Windows-1252" in caplog.text
    with pytest.raises(InputError, match="not text in UTF-8"):
        reread(tmp_path, codecs.BOM_UTF8 + b"\x81")
