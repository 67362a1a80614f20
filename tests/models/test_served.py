"""`--endpoint`: a mock server for faults, and a real one."""

import base64
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import PIL.Image
import pytest

import vstory as library
from tests.builders import VLM, smooth_picture
from tests.models.chat_server import chat_server
from tests.models.test_vlm import ONE, THREE, storyteller, write
from vstory.corpus.appearances import write_appearances
from vstory.corpus.records import Person
from vstory.models.bundle import save_bundle
from vstory.models.data import Features
from vstory.models.vlm import served

KEY = "sk-not-to-be-kept"


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("VSTORY_CACHE", str(tmp_path / "cache"))
    with chat_server() as running:
        yield running


@pytest.fixture
def tell(tmp_path):
    """Two photos of Ann, with labels, so that nothing is tracked."""
    tags = PIL.Image.Exif()
    tags[0x010E] = "at my home"
    files = [tmp_path / f"{n}.jpg" for n in range(2)]
    for seed, file in enumerate(files):
        smooth_picture(seed).save(file, exif=tags, comment="at my home")
    write_appearances(tmp_path / "who.json", "mine", {"x": ((Person(character="Ann"),),) * 2})
    return lambda **options: library.tell(files, appearances=tmp_path / "who.json", **options)


def texts(server):
    return [request["messages"][0]["content"][1]["text"] for request in server.requests]


def test_the_server_gets_the_options_the_key_and_bare_pixels(server, tell):
    story = tell(endpoint=server.url, style="noir", words=30, language="French", seed=3)
    last, (picture, _) = server.requests[-1], server.requests[-1]["messages"][0]["content"]
    assert (last["model"], last["key"], "seed" in last) == ("big:7b", f"Bearer {KEY}", True)
    for wanted in ("noir", "30 words", "French", "Ann", story.passages[0]):
        assert wanted in texts(server)[-1]
    sent = base64.b64decode(picture["image_url"]["url"].partition(",")[2])
    assert (sent[:2], b"my home" in sent) == (b"\xff\xd8", False)


def test_a_template_is_the_whole_request(server, tell, tmp_path):
    (tmp_path / "ask.txt").write_bytes("After: {story}\r\n{characters} à {number}".encode("utf-16"))
    story = tell(endpoint=server.url, template=tmp_path / "ask.txt")
    assert texts(server) == ["Ann à 1", f"After: {story.passages[0]}\nAnn à 2"]


def test_requests_run_side_by_side(server):
    together = threading.Barrier(2, timeout=60)

    def wait_for_the_other(text):
        together.wait()

    server.fault = wait_for_the_other
    model = storyteller("big:7b", endpoint=server.url, template="{characters}")
    assert len(write(model, ONE, ONE)) == len(server.requests) == 2


def test_a_busy_server_is_asked_again(server):
    model = storyteller("big:7b", endpoint=server.url)
    expected, faults = write(model, THREE), [(429, {}), (503, {}), (500, {})]
    server.fault = lambda text: faults.pop() if faults else None
    assert (write(model, THREE), faults) == (expected, [])


def test_a_second_try_asks_only_for_what_is_missing(server, tell, tmp_path):
    server.fault = lambda text: (500, {}) if "picture 2 of" in text else None
    with pytest.raises(library.InputError, match=r"--endpoint: .* status 500"):
        tell(endpoint=server.url)
    kept = [file.read_text() for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert kept
    assert KEY not in "".join(kept)
    server.fault, server.requests = lambda text: None, []
    resumed = tell(endpoint=server.url)
    assert (len(server.requests), list((tmp_path / "cache/answers").iterdir())) == (1, [])
    assert resumed == tell(endpoint=server.url)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": f"{KEY} is wrong"}), r"(?s)status 401.*\*\*\* is wrong.*OPENAI_API_KEY"),
        ((404, {"error": "no such model"}), "no such model"),
        ((200, "<html>"), "does not answer as an OpenAI-compatible server"),
        ((200, {"choices": [{"message": {"content": "<think>Hm"}}]}), "wrote no passage"),
    ],
)
def test_a_bad_answer_gets_one_message(server, tell, reply, message):
    server.fault = lambda text: reply
    with pytest.raises(library.InputError, match=message):
        tell(endpoint=server.url)


def test_a_server_that_is_gone_is_named(tell, monkeypatch):
    monkeypatch.setattr(served, "RETRIES", 0)
    with socket.socket() as held:  # bound, so that nobody else has the port, but not listening
        held.bind(("127.0.0.1", 0))
        with pytest.raises(library.InputError, match=r"127\.0\.0\.1.* gave no answer"):
            tell(endpoint=f"http://127.0.0.1:{held.getsockname()[1]}/v1")


def test_what_a_server_leaves_open_is_refused_before_a_picture_is_sent(server, tell):
    with pytest.raises(library.InputError, match="--cast-bias: needs a local model"):
        tell(endpoint=server.url, cast_bias=2)
    server.models.append("other")
    with pytest.raises(library.InputError, match=r"--model: is needed.* big:7b, other"):
        tell(endpoint=server.url)
    assert server.requests == []


@pytest.mark.slow
def test_a_bundle_alone_never_sends_the_pictures(server, tell, tmp_path):
    model = storyteller("big:7b", endpoint=server.url)
    save_bundle(tmp_path / "bundle", model, Features({}), 0, 0)
    with pytest.raises(library.InputError, match="would get your pictures"):
        tell(model=tmp_path / "bundle")
    assert server.requests == []
    assert len(tell(model=tmp_path / "bundle", endpoint=server.url).passages) == 2


@pytest.mark.slow
def test_transformers_serve_tells_a_story(tell, tmp_path):
    from vstory.models.vlm.weights import load_model, load_processor

    folder = tmp_path / "model"  # whose processor reads a picture as one tile, not as 17
    load_processor(VLM).save_pretrained(folder)
    load_model(VLM).save_pretrained(folder)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as process:
        try:
            while process.poll() is None and not _listens(port):
                time.sleep(0.2)
            story = tell(model=folder, endpoint=f"http://127.0.0.1:{port}/v1", words=10)
        finally:
            process.terminate()
    assert [len(passage.split()) > 3 for passage in story.passages] == [True, True]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
