import json
import shutil
import signal
import subprocess
import tarfile
import time

import pytest

from tests.builders import VSTORY, vstory, write_csv
from tests.fetch.host import files_in, jpeg, listed_links, quick_client, reply, stall
from vstory.core.errors import InputError
from vstory.data.fetch.downloads import download_images
from vstory.data.fetch.vist import provide_sis_files, wanted_images
from vstory.data.fetch.vwp import provide_tables
from vstory.data.formats import read_listing
from vstory.data.prepare import prepare_corpus
from vstory.data.settings import CorpusSettings

STORY = {"1": ("a", ["10", "11", "12", "13"])}


def fetch(folder):
    return download_images(folder, wanted_images(folder), quick_client())


def test_from_the_archive_to_a_corpus(tmp_path, host):
    given, data = tmp_path / "given", tmp_path / "data"
    host.write_sis(given, {"1": ("a", ["10", "11"]), "2": ("a", ["11", "12"])}, "train")
    host.write_sis(given, {"3": ("b", ["20", "21"])}, "val")
    host.write_sis(given, {"4": ("c", ["30", "31"])}, "test")
    with tarfile.open(tmp_path / "SIS-with-labels.tar.gz", "w:gz") as tar:
        tar.add(given / "sis", "../sis")
    host.scripts["/12_o.jpg"] = [reply(410)]
    done = vstory("fetch", "vist", data, "--sis", tar.name, "--rate", 1000)
    assert done.returncode == 0, done.stderr
    assert "downloaded:   6\ndead:         1\n" in done.stdout
    assert "1 x HTTP 410" in done.stdout
    assert len(host.paths) == 7
    assert not (tmp_path / "sis").exists()

    report = json.loads(vstory("check", data, "--json").stdout)
    assert (report["format"], report["usable_sequences"]) == ("vist", 3)
    assert ["12.jpg" in problem["place"] for problem in report["problems"]] == [True]
    corpus = prepare_corpus(CorpusSettings(format="vist", dir=str(data), on_bad_image="skip"))
    assert all((data / i.path).read_bytes() == jpeg(f"/{i.id}_o.jpg") for i in corpus.images)


def test_the_best_live_size_is_taken(tmp_path, host):
    sizes = {"url_m": f"{host.url}/m", "url_l": f"{host.url}/gone", "url_c": f"{host.url}/c"}
    links = {10: sizes, "11": {"url_o": None, "url_m": f"{host.url}/m"}, "12": {}}
    host.write_sis(tmp_path, {"1": ("a", [10, "11", "12"])}, links=links)
    host.scripts["/gone"] = [reply(404)]
    assert fetch(tmp_path).substituted == 1
    assert (tmp_path / "images/10.jpg").read_bytes() == jpeg("/c")
    assert (tmp_path / "images/11.jpg").read_bytes() == jpeg("/m")
    assert listed_links(tmp_path) == [
        {"image": "12", "url": None, "reason": "has no link", "dead": True}
    ]


def fifty_photos(folder, host):
    """As the official files have them: an original and a secret, or only the medium size."""
    photos = [str(n) for n in range(100, 150)]
    links = {p: {"url_o": f"{host.url}/7/{p}_fff_o.png", "secret": "abc"} for p in photos[:45]}
    links |= {p: {"url_m": f"{host.url}/7/{p}_abc.jpg"} for p in photos[45:]}
    host.write_sis(folder, {str(n): ("a", photos[n::10]) for n in range(10)}, links=links)
    host.scripts = {f"/7/{photo}_fff_o.png": [reply(429)] for photo in photos}
    return photos


def test_all_photos_arrive_from_a_host_that_refuses_originals(tmp_path, host):
    photos = fifty_photos(tmp_path, host)
    done = vstory("fetch", "vist", tmp_path, "--rate", 1000)
    assert (done.returncode, "downloaded:   50\n" in done.stdout) == (0, True)
    assert sorted(host.paths) == [f"/7/{photo}_abc_b.jpg" for photo in photos]
    assert (tmp_path / "images/149.jpg").read_bytes() == jpeg("/7/149_abc_b.jpg")


@pytest.mark.parametrize("status", [404, 429])
def test_another_size_stands_in_for_one_that_is_refused(tmp_path, host, status):
    photos = fifty_photos(tmp_path, host)
    host.scripts |= {f"/7/{photo}_abc_b.jpg": [reply(status)] for photo in photos}
    tally = fetch(tmp_path)
    assert (tally.statuses["downloaded"], tally.substituted) == (50, 50)
    assert (tmp_path / "images/100.jpg").read_bytes() == jpeg("/7/100_abc_z.jpg")


def test_a_deleted_photo_is_dead_though_its_original_is_refused(tmp_path, host):
    fifty_photos(tmp_path, host)
    host.scripts |= {f"/7/100_abc{size}.jpg": [reply(404)] for size in ("_b", "_z", "")}
    done = vstory("fetch", "vist", tmp_path, "--rate", 1000)
    assert (done.returncode, "downloaded:   49\n" in done.stdout) == (0, True)
    assert host.paths.count("/7/100_fff_o.png") == 1


def test_one_429_costs_no_size(tmp_path, host):
    fifty_photos(tmp_path, host)
    host.scripts["/7/100_abc_b.jpg"] = [reply(429), reply(body=jpeg("large"))]
    assert fetch(tmp_path).substituted == 0


def test_photos_are_found_and_mended_where_they_lie(tmp_path, host):
    host.write_sis(tmp_path, STORY)
    (tmp_path / "test").mkdir()
    (tmp_path / "test/10.PNG").write_bytes(jpeg("mine"))
    (tmp_path / "test/11.gif").write_bytes(b"<html>")
    assert fetch(tmp_path).replaced == 1
    assert sorted(host.paths) == ["/11_o.jpg", "/12_o.jpg", "/13_o.jpg"]
    assert (tmp_path / "test/11.gif").read_bytes() == jpeg("/11_o.jpg")


def test_an_id_can_not_leave_the_folder(tmp_path, host):
    path = host.write_sis(tmp_path / "data", STORY)
    path.write_text(path.read_text().replace('"10"', '"../../10"'))
    assert fetch(tmp_path / "data").reasons == {"has no safe file name": 1}
    assert not (tmp_path / "10.jpg").exists()


def test_files_without_links(tmp_path, real_data, caplog):
    provide_sis_files(tmp_path, [real_data / "vist"])
    with pytest.raises(InputError, match=r"no entry of `images` has a link.* lacks 85 photos"):
        wanted_images(tmp_path)
    shutil.copytree(real_data / "vist/images", tmp_path / "images")
    assert [(image.on_disk, image.urls) for image in wanted_images(tmp_path)] == [(True, ())] * 85
    assert "no entry of `images` has a link" in caplog.text


def test_given_files_keep_their_split_and_overwrite_nothing(tmp_path, host):
    data, given = tmp_path / "data", tmp_path / "val" / "story-in-sequence.json"
    data.mkdir()
    given.parent.mkdir()
    host.write_sis(tmp_path, STORY).rename(given)
    for _ in range(2):
        provide_sis_files(data, [given])
    assert [sequence.split for sequence in read_listing(data)[1].sequences] == ["val"]
    given.write_text(given.read_text() + " ")
    with pytest.raises(InputError, match="differs from"):
        provide_sis_files(data, [given])


@pytest.mark.parametrize(
    ("name", "problem"),
    [("test.story-in-sequence.json", "not valid JSON"), ("sis.tar.gz", "nor a whole tar archive")],
)
def test_a_broken_file_is_not_copied(tmp_path, name, problem):
    (tmp_path / name).write_text('{"annotations": [')
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match=problem):
        provide_sis_files(tmp_path / "data", [tmp_path / name])
    assert files_in(tmp_path / "data") == []


def test_a_folder_needs_sis_files_and_no_other_data_set(tmp_path, host):
    with pytest.raises(InputError, match="--sis"):
        provide_sis_files(tmp_path, [])
    host.write_sis(tmp_path, STORY)
    with pytest.raises(InputError, match="holds VIST"):
        provide_tables(tmp_path, host.url, quick_client())
    write_csv(tmp_path / "vwp.csv", [host.vwp_row(1, 1)])
    with pytest.raises(InputError, match="holds VWP"):
        provide_sis_files(tmp_path, [])


def test_an_unreachable_host_is_named(tmp_path, host, closed_host):
    path = host.write_sis(tmp_path, STORY)
    path.write_text(path.read_text().replace(host.url, closed_host))
    done = vstory("fetch", "vist", tmp_path, "--retries", 0)
    assert done.returncode == 1
    assert f"Gave up on {closed_host.removeprefix('http://')}: Connection refused" in done.stderr


@pytest.mark.parametrize(("status", "cure"), [(404, "--retry-dead"), (403, "lower --rate")])
def test_a_run_without_any_image_is_an_error(tmp_path, host, status, cure):
    host.write_sis(tmp_path, {"1": ("a", ["10"])})
    host.scripts["/10_o.jpg"] = [reply(status)]
    done = vstory("fetch", "vist", tmp_path)
    assert (done.returncode, cure in done.stderr) == (1, True)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stop_in_mid_file_is_prompt_and_resumes(tmp_path, host, stop, status):
    def half(handler):
        reply(body=jpeg("/12_o.jpg")[:500], length=9999)(handler)
        stall(handler)

    host.write_sis(tmp_path, STORY)
    host.scripts = {"/10_o.jpg": [reply(404)], "/12_o.jpg": [half]}
    command = [VSTORY, "fetch", "vist", tmp_path, "--workers", "1", "--timeout", "600"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as process:
        try:
            while "/12_o.jpg" not in host.paths or not (tmp_path / "images/11.jpg").exists():
                assert process.poll() is None
                time.sleep(0.02)
            process.send_signal(stop)
            assert process.wait(timeout=10) == status
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert files_in(tmp_path / "images") == ["11.jpg"]
    if stop == signal.SIGINT:
        assert [link["image"] for link in listed_links(tmp_path)] == ["10"]
    del host.scripts["/12_o.jpg"]
    assert fetch(tmp_path).statuses == {"kept": 1, "downloaded": 2, "dead": 1}
