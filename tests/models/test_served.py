"""`--endpoint`: a mock server for faults, and a real one."""

import base64
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx2
import PIL.Image
import pytest
from typer.testing import CliRunner

import vstory as library
from tests.builders import smooth_picture
from tests.models.chat_server import chat, chat_server, text_of
from tests.models.test_vlm import ONE, THREE, storyteller, write
from vstory.cli.main import app
from vstory.data.appearances import write_appearances
from vstory.data.records import Person
from vstory.models.bundle import save_bundle
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.models.vlm import served
from vstory.models.vlm.settings import VlmSettings

KEY = "sk-not-to-be-kept"
STORY = "The boat left. We waved."
THOUGHT = "Hmm, a harbour. Two people. That suggests a parting. Maybe a"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    seconds = []
    monkeypatch.setattr(served, "sleep", seconds.append)
    return seconds


@pytest.fixture
def no_name_server(monkeypatch):
    """Only numbers and two names of this machine resolve, so that no look-up leaves it."""
    resolve = socket.getaddrinfo

    def look_up(host, port, family=0, type=0, *_):
        host = "127.0.0.1" if host in ("localhost", "my-laptop") else host
        return resolve(host, port, family, type, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.fixture
def server(monkeypatch, tmp_path, no_name_server):
    monkeypatch.setenv("VSTORY_API_KEY", KEY)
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


def test_the_server_gets_the_options_the_key_and_bare_pixels(server, tell):
    options = {"style": "noir", "words": 30, "language": "French", "seed": 3}
    story = tell(endpoint=server.url, request_fields={"min_p": 0.1, "top_p": None}, **options)
    last, (picture, _) = server.requests[-1], server.requests[-1]["messages"][0]["content"]
    assert (last["model"], server.headers["Authorization"]) == ("big:7b", f"Bearer {KEY}")
    assert (last["min_p"], "seed" in last, "top_p" in last) == (0.1, True, False)
    for wanted in ("noir", "30 words", "French", "Ann", story.passages[0]):
        assert wanted in text_of(last)
    sent = base64.b64decode(picture["image_url"]["url"].partition(",")[2])
    assert (sent[:2], b"my home" in sent) == (b"\xff\xd8", False)


@pytest.mark.parametrize(
    ("url", "gets_key"),
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.invalid/v1", False),
        ("http://localhost:8000/v1", False),
    ],
)
def test_openais_key_goes_only_to_openai(monkeypatch, no_name_server, url, gets_key):
    """The client's `send` is a mock, so nothing leaves the process."""
    sent = []

    def send(self, request, **_):
        sent.append(request.headers)
        return httpx2.Response(200, json={"data": [{"id": "only"}]})

    monkeypatch.setattr(httpx2.Client, "send", send)
    monkeypatch.delenv("VSTORY_API_KEY", raising=False)
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, KEY)
    served.Server(VlmSettings(endpoint=url)).only_model()
    assert [value for value in sent[0].values() if KEY in value] == [f"Bearer {KEY}"] * gets_key


@pytest.mark.parametrize("host", ["localhost", "127.1", "my-laptop"])
@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_gets_no_picture_for_this_machine(server, tell, monkeypatch, variable, host):
    with chat_server() as proxy:
        monkeypatch.setenv("no_proxy", "")
        scheme = "socks5" if variable == "ALL_PROXY" else "http"
        monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{proxy.server_port}")
        assert all(tell(endpoint=server.url.replace("127.0.0.1", host)).passages)
        assert proxy.requests == []


def test_a_proxy_that_cannot_be_used_is_named(server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"gopher://127.0.0.1:{server.server_port}")
    with pytest.raises(library.InputError, match="ALL_PROXY"):
        served.Server(VlmSettings(endpoint="http://server.invalid/v1"))  # which sends nothing


def test_photos_are_told_in_the_order_of_their_times_if_asked(server, tmp_path):
    for seed, taken in enumerate(["2020:01:02 10:00:00", "2020:01:01 10:00:00"]):
        tags = PIL.Image.Exif()
        tags.get_ifd(PIL.ExifTags.IFD.Exif)[PIL.ExifTags.Base.DateTimeOriginal] = taken
        smooth_picture(seed).save(tmp_path / f"{seed}.jpg", exif=tags)
    write_appearances(tmp_path / "who.json", "mine", {"x": ((), ())})
    options = {"appearances": tmp_path / "who.json", "endpoint": server.url}
    story = library.tell(tmp_path, order="time", **options)
    assert [Path(image).name for image in story.images] == ["1.jpg", "0.jpg"]


def test_the_command_passes_its_options_on(server, tell, tmp_path):
    (tmp_path / "ask.txt").write_text("{characters}, {style}")
    options = ["--endpoint", server.url, "--style", "noir", "--request-fields", '{"min_p": 1}']
    files = {"template": "ask.txt", "appearances": "who.json", "page": "a.html"}
    for option, file in files.items():
        options += [f"--{option}", str(tmp_path / file)]
    done = CliRunner().invoke(app, ["tell", str(tmp_path), "--json", *options])
    assert len(json.loads(done.stdout)["passages"]) == 2
    assert (text_of(server.requests[0]), server.requests[0]["min_p"]) == ("Ann, noir", 1)
    assert "So it went." in (tmp_path / "a.html").read_text()
    refused = CliRunner().invoke(app, ["cast", str(tmp_path), "--portrait", "person1=a.png"])
    assert "'person1' can't be a name" in str(refused.exception)


def test_a_template_is_the_whole_request(server, tell, tmp_path):
    (tmp_path / "ask.txt").write_bytes("After: {story}\r\n{characters} à {number}".encode("utf-16"))
    story = tell(endpoint=server.url, template=tmp_path / "ask.txt")
    assert list(map(text_of, server.requests)) == [
        "Ann à 1",
        f"After: {story.passages[0]}\nAnn à 2",
    ]


def test_requests_run_side_by_side(server):
    together = threading.Barrier(2, timeout=60)

    def wait_for_the_other(request):
        together.wait()

    server.habit = wait_for_the_other
    model = storyteller("big:7b", endpoint=server.url, template="{characters}")
    assert len(write(model, ONE, ONE)) == len(server.requests) == 2


def needs(tokens, short, whole):
    return lambda request: short if request["max_tokens"] < tokens else whole


def refuses(field, error):
    return lambda request: (400, error) if field in request else chat(STORY)


def has_a_short_context(request):
    if request.get("max_tokens", request.get("max_completion_tokens", 0)) > 1000:
        return 400, {"message": "The maximum context length is 1024 tokens."}
    return chat(None, "length") if "max_tokens" in request else chat(STORY)


MUSING = "A harbour. Two people. That suggests a parting. Maybe a"
PARTS = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": STORY}]
HABITS = {
    "cut thought": needs(900, chat(THOUGHT, "length"), chat(f"{THOUGHT}</think>{STORY}")),
    "long thought": needs(5000, chat("", "length", reasoning=THOUGHT), chat(STORY, reasoning="Hm")),
    "long musing": needs(5000, chat(MUSING, "length"), chat(f"{MUSING}</think>{STORY}")),
    "thought, then speech": lambda _: chat(f"Hm</think>{STORY} Let me go. And", "length"),
    "marked parts": lambda _: chat([{"type": "text", "text": MUSING, "thought": True}, STORY]),
    "loop": lambda _: chat(f"{STORY} " * 50, "length"),
    "hidden thought": needs(900, chat(None, "length"), chat(STORY)),
    "cut story": needs(900, chat("The boat", "length", reasoning=THOUGHT), chat(STORY)),
    "tag": lambda _: chat(f"<thought>{THOUGHT}</thought>{STORY}"),
    "brackets": lambda _: chat(f"[THINK]{THOUGHT}[/THINK]{STORY}"),
    "parts": lambda _: chat(PARTS),
    "wordy": lambda _: chat(f"{STORY} It rained. And", "length"),
    "new limit": refuses("max_tokens", {"error": "Use max_completion_tokens, not max_tokens."}),
    "no temperature": refuses("temperature", {"detail": [{"loc": ["body", "temperature"]}]}),
}


@pytest.mark.parametrize("habit", HABITS)
def test_only_the_story_is_taken_and_a_habit_is_learnt_once(server, tell, habit):
    server.habit = HABITS[habit]
    assert tell(endpoint=server.url).passages == [STORY, STORY]
    assert len(server.requests) <= 4 + 2  # two descriptions, two passages, and the lesson


def test_a_limit_beyond_the_models_context_is_left_out(server, tell):
    server.habit = has_a_short_context
    assert tell(endpoint=server.url).passages == [STORY, STORY]


def test_a_thought_that_never_ends_names_the_limit_and_a_cure_that_works(server, tell):
    plan = "The user wants a story. Let me look. First the boat. Then"
    server.habit = lambda request: (
        chat(STORY) if "reasoning_effort" in request else chat(plan, "length")
    )
    with pytest.raises(library.InputError, match=r"token limit.*reasoning_effort"):
        tell(endpoint=server.url)
    assert (
        tell(endpoint=server.url, request_fields={"reasoning_effort": "none"}).passages[0] == STORY
    )


@pytest.mark.parametrize(
    ("reply", "quoted"),
    [
        (chat("I can't help with photos of people."), "photos of people"),
        (chat(None, refusal="Not this one."), "Not this one."),
        (chat("The boat left.", "content_filter"), "filter"),
        ((400, {"error": {"code": "content_policy_violation"}}), "content_policy_violation"),
        (chat("The boat left.", "RECITATION"), "recitation"),
        ((403, {"error": "Your input was flagged by moderation."}), "flagged"),
        (chat("<think>Hm"), "no story"),
    ],
)
def test_a_refusal_is_named_and_stops_nothing_else(server, tell, caplog, reply, quoted):
    server.habit = lambda request: reply if "picture 1 of" in text_of(request) else chat(STORY)
    assert tell(endpoint=server.url).passages == ["", STORY]
    assert (quoted in caplog.text, "0.jpg" in caplog.text) == (True, True)
    stories = write(storyteller("big:7b", endpoint=server.url), ONE, THREE)
    assert (stories, "2 so far" in caplog.text) == (["", "", STORY, STORY], True)


def test_a_model_that_refuses_all_is_stopped(server, tell):
    server.habit = lambda request: chat("I don't see an image.")
    with pytest.raises(library.InputError, match=r"--model: .*I don't see an image"):
        tell(endpoint=server.url)
    with pytest.raises(library.InputError, match="no passage for any picture"):
        write(storyteller("big:7b", endpoint=server.url), *[THREE] * 7)


def test_a_short_test_set_that_is_all_refused_is_not_scored(server, tmp_path):
    server.habit = lambda request: chat("I don't see an image.")
    model = storyteller("big:7b", endpoint=server.url)
    refused = pytest.raises(library.InputError, match="no passage for any picture")
    with refused, model.keeping_answers(tmp_path / "answers"):  # as the pipeline does
        write(model, THREE)


def test_a_busy_server_is_asked_again(server, waits):
    model = storyteller("big:7b", endpoint=server.url)
    expected = write(model, THREE)
    faults = [(503, {}), (200, {"error": {"code": 429}}), (429, {}, [("Retry-After", "40")])]
    server.habit = lambda request: faults.pop() if faults else None
    assert (write(model, THREE), faults, waits[0]) == (expected, [], 40)


@pytest.mark.parametrize(
    "fault",
    [
        (200, {"object": "error", "message": "Overloaded."}),
        (200, [{"error": {"code": 503}}]),
        (200, {"choices": []}),
        chat("It broke off. Just so.", "error"),
    ],
)
def test_an_error_with_the_status_200_is_asked_again(server, tell, fault):
    server.habit = lambda request: fault if len(server.requests) % 2 else chat(STORY)
    assert tell(endpoint=server.url).passages == [STORY, STORY]


@pytest.mark.parametrize("quota", [(429, {}), (200, {"error": {"code": "rate_limit_exceeded"}})])
def test_a_quota_per_minute_is_waited_out(server, tell, waits, quota):
    server.habit = lambda request: quota if sum(waits) < 61 else chat(STORY)
    assert tell(endpoint=server.url).passages == [STORY, STORY]


def test_a_second_try_asks_only_for_what_gave_no_passage(server, tell, tmp_path):
    def habit(request):
        if "picture 2 of" in text_of(request):
            return 500, {}
        return chat("I'm sorry, I can't.") if "picture 1 of" in text_of(request) else None

    server.habit = habit
    with pytest.raises(library.InputError, match=r"--endpoint: .* status 500"):
        tell(endpoint=server.url)
    kept = [file.read_text() for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert (len(kept), KEY in "".join(kept)) == (2, False)
    server.habit, server.requests = lambda request: None, []
    resumed = tell(endpoint=server.url)
    assert (len(server.requests), list((tmp_path / "cache/answers").iterdir())) == (2, [])
    assert resumed == tell(endpoint=server.url)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": f"{KEY} is wrong"}), r"(?s)status 401.*\*\*\* is wrong.*VSTORY_API_KEY"),
        ((404, {"error": "no such model"}), "no such model"),
        ((200, "<html>"), "does not answer as an OpenAI-compatible server"),
        ((200, {"error": {"message": "out of credit", "code": 402}}), "status 402.*out of credit"),
    ],
)
def test_a_bad_answer_gets_one_message_and_shows_before_any_long_work(server, tell, reply, message):
    server.habit = lambda request: reply
    with pytest.raises(library.InputError, match=message):
        tell(endpoint=server.url)
    model = storyteller("big:7b", endpoint=server.url)
    with pytest.raises(library.InputError, match=message):
        model.check_recipe(model.recipe, "vlm", DecodeSettings())


def test_the_settings_that_a_server_ignores_are_named_once(server, caplog):
    caplog.set_level("INFO", "vstory")
    model = storyteller("big:7b", endpoint=server.url)
    for _ in range(2):
        write(model, ONE, repetition_penalty=1.2)
    assert caplog.text.count("without no_repeat_ngram, repetition_penalty") == 1


def test_a_server_that_is_gone_is_named(tell):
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


def test_a_bundle_alone_never_sends_the_pictures(server, tell, tmp_path):
    model = storyteller("big:7b", endpoint=server.url)
    save_bundle(tmp_path / "bundle", model, Features({}), 0, 0)
    with pytest.raises(library.InputError, match="would get your pictures"):
        tell(model=tmp_path / "bundle")
    assert server.requests == []
    assert len(tell(model=tmp_path / "bundle", endpoint=server.url).passages) == 2


@pytest.mark.slow
def test_transformers_serve_tells_a_story(tell, tmp_path):
    from vstory.models.vlm.settings import SMALL_MODEL
    from vstory.models.vlm.weights import load_model, load_processor

    folder = tmp_path / "model"  # whose processor reads a picture as one tile, not as 17
    load_processor(SMALL_MODEL).save_pretrained(folder)
    load_model(SMALL_MODEL).save_pretrained(folder)
    (tmp_path / "ask.txt").write_text("Describe the colours in one short sentence.")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as process:
        try:
            while process.poll() is None and not _listens(port):
                time.sleep(0.2)
            url = f"http://127.0.0.1:{port}/v1"
            story = tell(model=folder, endpoint=url, template=tmp_path / "ask.txt")
        finally:
            process.terminate()
    assert [len(passage.split()) > 1 for passage in story.passages] == [True, True]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
