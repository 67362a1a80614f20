import errno
import shutil
import time
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.fetch.host import files_in, hang_up, jpeg, listed_links, quick_client, reply, stall
from vstory.core.errors import InputError, command_line
from vstory.data.fetch import Limits, downloads
from vstory.data.fetch.downloads import Wanted, download_images, locked_folder

PHOTO = jpeg("/0")
GOOD = reply(body=PHOTO)
BOOKS = [".fetched.jsonl", "dead-links.json"]


def fetch(folder, urls, retry_dead=False, **limits):
    images = [
        Wanted(str(n), f"{n}.jpg", tuple(url.split()), (folder / f"{n}.jpg").exists())
        for n, url in enumerate(urls)
    ]
    tally = download_images(folder, images, quick_client(**limits), retry_dead)
    return dict(+tally.statuses)


def links(base, count):
    return [f"{base}/{n}" for n in range(count)]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (reply(404), "HTTP 404"),
        (reply(410), "HTTP 410"),
        (reply(403), "HTTP 403"),
        (reply(body=b"<!DOCTYPE html>", Content_Type="image/jpeg"), "is a web page"),
        (reply(body=b"<html>", length=None), "is a web page"),
        (reply(body=PHOTO[:-200]), "is cut off or damaged"),
        (reply(), "is empty"),
        (reply(body=PHOTO, length=2**40), "is larger than"),
        (reply(302, Location="/pw/images/en-us/photo_unavailable_l.png"), "photo unavailable"),
        (reply(302, Location="/0"), "redirects in a loop"),
        (reply(302, Location="http://["), "no valid link"),
    ],
)
def test_a_dead_link_is_listed_and_leaves_no_file(tmp_path, host, answer, reason):
    host.scripts["/0"] = [answer]
    assert fetch(tmp_path, links(host.url, 2)) == {"dead": 1, "downloaded": 1}
    [link] = listed_links(tmp_path)
    assert (link["image"], link["url"], link["dead"]) == ("0", f"{host.url}/0", True)
    assert reason in link["reason"]
    assert files_in(tmp_path) == sorted([*BOOKS, "1.jpg"])


@pytest.mark.parametrize(
    "block",
    [reply(403), reply(401), reply(body=b"<html>Are you a robot?"), reply(body=b"Slow down")],
)
@pytest.mark.parametrize("served", [0, 10])
def test_a_host_that_begins_to_refuse_kills_no_link(tmp_path, host, block, served):
    def answer(handler):
        (GOOD if len(host.requests) <= served else block)(handler)

    host.scripts = {f"/{n}": [answer] for n in range(200)}
    for _ in range(2):
        assert "dead" not in fetch(tmp_path, links(host.url, 200), workers=1)
    assert len(host.requests) < 40
    host.scripts = {}
    assert fetch(tmp_path, links(host.url, 200))["downloaded"] == 200 - served


def test_a_private_album_is_dead_on_a_host_that_serves_the_rest(tmp_path, host):
    fetch(tmp_path, links(host.url, 1))
    host.scripts = {f"/{n}": [reply(403)] for n in range(1, 21)}
    assert fetch(tmp_path, links(host.url, 22)) == {"kept": 1, "dead": 20, "downloaded": 1}


def test_a_block_behind_a_cache_kills_no_link(tmp_path, host):
    host.scripts = {f"/{n}": [reply(403)] for n in range(10, 60)}
    assert fetch(tmp_path, links(host.url, 60), workers=1) == {"downloaded": 10, "failed": 50}
    host.scripts = {}
    assert fetch(tmp_path, links(host.url, 60)) == {"kept": 10, "downloaded": 50}


def test_a_later_run_judges_refusals_on_every_host(tmp_path, host):
    urls = links(host.url, 2) + links(host.url.replace("127.0.0.1", "localhost"), 2)
    host.scripts["/1"] = [reply(403)]
    assert fetch(tmp_path, urls) == {"downloaded": 2, "dead": 2}
    assert fetch(tmp_path, urls, retry_dead=True) == {"kept": 2, "dead": 2}


def test_only_http_is_spoken(tmp_path, host):
    local = tmp_path / "local.jpg"
    local.write_bytes(PHOTO)
    ftp = host.url.replace("http", "ftp") + "/a"
    host.scripts = {"/0": [reply(302, Location=local.as_uri())], "/1": [reply(302, Location=ftp)]}
    urls = [*links(host.url, 2), local.as_uri(), ftp, str(local), "http://", "http://127.0.0.1:x/"]
    assert fetch(tmp_path, urls) == {"dead": 7}
    assert all("no http or https link" in link["reason"] for link in listed_links(tmp_path))


@pytest.mark.parametrize("login", [None, "Basic bWU6YUBi"])
def test_a_proxy_is_used(tmp_path, host, closed_host, monkeypatch, login):
    def proxy(handler):
        (GOOD if handler.headers["Proxy-Authorization"] == login else reply(407))(handler)

    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", host.url.replace("//", "//me:a%40b@" if login else "//"))
    host.scripts[f"{closed_host}/0"] = [proxy]
    assert fetch(tmp_path, links(closed_host, 1)) == {"downloaded": 1}


def test_an_unusable_proxy_kills_no_link(tmp_path, host, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", host.url.replace("http", "socks5"))
    with pytest.raises(InputError, match="http_proxy"):
        fetch(tmp_path, links(host.url, 1))
    assert listed_links(tmp_path) == []


def test_redirects_and_accents_are_followed(tmp_path, host):
    host.scripts["/Zo%C3%AB%20a"] = [reply(301, Location="/0")]
    fetch(tmp_path, [f"{host.url}/Zoë%20a"])
    assert (tmp_path / "0.jpg").read_bytes() == PHOTO


@pytest.mark.parametrize(
    "fault",
    [
        reply(500),
        reply(503),
        reply(429),
        hang_up,
        stall,
        reply(body=PHOTO[:-1], length=len(PHOTO)),
        reply(body=PHOTO[:-200], length=None),
        reply(body=b"ffff\r\n" + PHOTO, length=None, Transfer_Encoding="chunked"),
    ],
)
def test_a_passing_fault_is_retried(tmp_path, host, fault):
    host.scripts["/0"] = [fault, GOOD]
    assert fetch(tmp_path, links(host.url, 1), timeout=0.5) == {"downloaded": 1}
    assert (tmp_path / "0.jpg").read_bytes() == PHOTO


def test_a_trickle_is_given_up(tmp_path, host, monkeypatch):
    def trickle(handler):
        reply(length=10**6)(handler)
        while not handler.server.closing.wait(0.01):
            handler.wfile.write(b"x")

    monkeypatch.setattr("vstory.data.fetch.client._MOST_TIMEOUTS", 0.02)
    host.scripts["/0"] = [trickle]
    assert fetch(tmp_path, links(host.url, 1), retries=0) == {"failed": 1}
    assert listed_links(tmp_path)[0]["reason"] == "arrives too slowly"


def test_retries_back_off_then_fail_and_the_next_run_tries_again(tmp_path, host):
    host.scripts["/0"] = [reply(500)] * 4 + [GOOD]
    urls = [f"{host.url}/0 {host.url}/smaller"]
    assert fetch(tmp_path, urls, retries=3, backoff=0.05) == {"failed": 1}
    gaps = [after - before for (_, before), (_, after) in pairwise(host.requests)]
    assert all(gap >= least for gap, least in zip(gaps, [0, 0.1, 0.2], strict=True))
    assert [link["dead"] for link in listed_links(tmp_path)] == [False]
    assert fetch(tmp_path, urls) == {"downloaded": 1}
    assert (listed_links(tmp_path), set(host.paths)) == ([], {"/0"})


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_back_every_link(tmp_path, host, status):
    wait = "1" if status == 429 else formatdate(time.time() + 2.5, usegmt=True)
    host.scripts["/0"] = [reply(status, Retry_After=wait)]
    assert fetch(tmp_path, links(host.url, 2), workers=1, retries=0)["downloaded"] == 1
    assert host.requests[1][1] - host.requests[0][1] >= 1


def test_a_pause_of_hours_stops_the_run(tmp_path, host):
    host.scripts["/0"] = [reply(429, Retry_After="86400")]
    with pytest.raises(InputError, match=r"no more requests for over an hour.*86400"):
        fetch(tmp_path, links(host.url, 1))


def test_the_rate_holds_over_all_workers(tmp_path, host):
    start = time.monotonic()
    assert fetch(tmp_path, links(host.url, 11), rate=20, workers=8) == {"downloaded": 11}
    assert host.requests[-1][1] - start >= 0.5


def test_a_second_run_asks_for_nothing_and_opens_nothing(tmp_path, host, monkeypatch):
    host.scripts["/0"] = [reply(404), GOOD]
    urls = links(host.url, 3)
    fetch(tmp_path, urls)
    written = [(tmp_path / name).stat().st_mtime_ns for name in files_in(tmp_path)]
    with monkeypatch.context() as patch:
        patch.delattr(downloads, "measure")
        assert (fetch(tmp_path, urls), len(host.requests)) == ({"dead": 1, "kept": 2}, 3)
    assert [(tmp_path / name).stat().st_mtime_ns for name in files_in(tmp_path)] == written
    assert fetch(tmp_path, urls, retry_dead=True) == {"downloaded": 1, "kept": 2}
    assert listed_links(tmp_path) == []


def test_damaged_files_are_replaced_and_whole_ones_kept(tmp_path, host):
    fetch(tmp_path, links(host.url, 1))
    with (tmp_path / ".fetched.jsonl").open("a") as ledger:
        ledger.write('{"version": 1, "pa')
    for n, content in enumerate([PHOTO[:-200], b"<html>", b"", jpeg("mine")]):
        (tmp_path / f"{n}.jpg").write_bytes(content)
    assert fetch(tmp_path, links(host.url, 4)) == {"downloaded": 3, "kept": 1}
    contents = [(tmp_path / f"{n}.jpg").read_bytes() for n in range(4)]
    assert contents == [jpeg("/0"), jpeg("/1"), jpeg("/2"), jpeg("mine")]


def test_an_unreachable_host_is_given_up_and_the_others_go_on(tmp_path, host, closed_host):
    done = fetch(tmp_path, links(closed_host, 500) + links(host.url, 3), workers=1)
    assert done == {"failed": 1, "untried": 499, "downloaded": 3}


def test_links_that_always_fail_do_not_block_the_rest_for_ever(tmp_path, host):
    host.scripts = {f"/{n}": [reply(500)] for n in range(8)}
    urls = links(host.url, 12)
    assert fetch(tmp_path, urls, workers=1) == {"failed": 8, "untried": 4}
    assert fetch(tmp_path, urls, workers=1) == {"failed": 8, "downloaded": 4}


def test_429_slows_the_run_but_gives_up_neither_host_nor_link(tmp_path, host):
    host.scripts = {f"/{n}": [reply(429)] for n in range(10)} | {"/gone": [reply(404)]}
    urls = [f"{url} {host.url}/gone" for url in links(host.url, 13)]
    done = fetch(tmp_path, urls, workers=1, retries=0, backoff=0.02)
    assert done == {"failed": 10, "downloaded": 3}
    assert host.requests[-1][1] - host.requests[-2][1] >= 0.01  # the rate asked for gives 0.0001
    host.scripts = {}
    assert fetch(tmp_path, urls) == {"kept": 3, "downloaded": 10}


def test_a_nearly_full_disk_stops_the_run(tmp_path, host, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3e6))
    with pytest.raises(InputError, match="only 3 MB free"):
        fetch(tmp_path, links(host.url, 200))
    assert len(host.requests) < 20


def test_a_write_that_fails_midway_leaves_no_file(tmp_path, host, monkeypatch):
    def fill_up(path, content, write=Path.write_bytes):
        write(path, content[:100])
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with (
        pytest.raises(SystemExit, match=r"(?s)\.jpg: Disk quota exceeded.*free space"),
        command_line(),
    ):
        fetch(tmp_path, links(host.url, 3))
    assert files_in(tmp_path) == BOOKS


def test_two_downloads_do_not_share_a_folder(tmp_path, host):
    with locked_folder(tmp_path), pytest.raises(InputError, match="another `vstory fetch`"):
        fetch(tmp_path, links(host.url, 1))


@pytest.mark.parametrize(
    ("text", "problem"),
    [('{"version": 2}', "format version 2"), ("[1", "no list"), ("[]", "no list")],
)
def test_a_foreign_list_is_not_overwritten(tmp_path, host, text, problem):
    (tmp_path / "dead-links.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        fetch(tmp_path, links(host.url, 1))
    assert (tmp_path / "dead-links.json").read_text() == text


@pytest.mark.parametrize("limit", [{"rate": 0}, {"rate": float("nan")}, {"workers": 0}])
def test_senseless_limits_are_refused(limit):
    with pytest.raises(InputError, match=f"--{next(iter(limit))} is"):
        Limits(**limit)
