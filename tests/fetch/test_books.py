import io
import tarfile

import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.builders import smooth_picture
from tests.fetch.host import reply
from vstory.cli.data import fetch
from vstory.data.fetch import books
from vstory.data.formats import read_listing

BOOK = (
    "# A fox\n\n##\nA fox\nwoke up.\n\n##\n\n##\nShe ran.\n\n"
    "##\n* License: [CC-BY]\n* Text: Ann, Zoë\n* Illustration: Bo\n* Language: en\n"
)


def serve_texts(host, texts):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, text in texts.items():
            member = tarfile.TarInfo(f"source/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    host.scripts["/texts"] = [reply(body=file.getvalue())]


def run(folder, host):
    urls = ["--texts-url", f"{host.url}/texts", "--pictures-url", host.url]
    return CliRunner().invoke(fetch, ["books", str(folder), *urls, "--rate", "1000"])


@pytest.fixture
def one_book(host, monkeypatch):
    monkeypatch.setattr(books, "_BOOKS", {"val": "7"})
    serve_texts(host, {"en/0007_fox.md": BOOK.encode(), "fr/0007_x.md": b"", "en/0008_y.md": b""})


def test_a_book_arrives_in_the_folder_layout_with_its_credits(tmp_path, host, one_book):
    smooth_picture(size=(512, 384)).save(file := io.BytesIO(), "JPEG")
    host.scripts["/medium/0007/04.jpg"] = [reply(404), reply(body=file.getvalue())]
    assert "1 image could not be fetched" in str(run(tmp_path, host).exception)
    assert run(tmp_path, host).exit_code == 0
    assert host.paths.count("/medium/0007/02.jpg") == 1
    listing = read_listing(tmp_path)[1]
    assert (listing.stories[0].passages, listing.problems) == (("A fox woke up.", "She ran."), [])
    assert listing.sequences[0].images == ("val/0007/01.jpg", "val/0007/02.jpg")
    with Image.open(tmp_path / "val/0007/02.jpg") as picture:
        assert picture.size == (256, 192)
    assert '0007,A fox,CC-BY,"Ann, Zoë",Bo' in (tmp_path / "credits.csv").read_text("utf-8")


def test_a_wrong_archive_is_named(tmp_path, host, one_book):
    serve_texts(host, {})
    assert "lacks the books 0007" in str(run(tmp_path, host).exception)
    host.scripts["/texts"] = [reply(body=b"<html>")]
    assert "no whole tar archive" in str(run(tmp_path, host).exception)


def test_the_real_sources_give_the_real_books(tmp_path, host, real_data, monkeypatch):
    source, made = real_data / "books-source", real_data / "books"
    listed = {f"{s}/{int(n):04}" for s, numbers in books._BOOKS.items() for n in numbers.split()}
    assert listed == {folder.relative_to(made).as_posix() for folder in made.glob("*/*")}
    texts = {f"en/{file.name}": file.read_bytes() for file in source.glob("asp-source/en/*.md")}
    serve_texts(host, texts)
    for file in source.glob("asp-imagebank/medium/*/*.jpg"):
        host.scripts[f"/medium/{file.parent.name}/{file.name}"] = [reply(body=file.read_bytes())]
    folders = [folder for name in texts for folder in made.glob(f"*/{name[3:7]}")]
    subset = {s.name: " ".join(f.name for f in folders if f.parent == s) for s in made.iterdir()}
    monkeypatch.setattr(books, "_BOOKS", subset)
    assert (run(tmp_path, host).exit_code, len(folders)) == (0, 3)
    for file in (file for folder in folders for file in folder.iterdir()):
        assert (tmp_path / file.relative_to(made)).read_bytes() == file.read_bytes(), file
