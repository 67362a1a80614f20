import csv
import json
import shutil

import pytest
from urllib3.util import parse_url

from tests.builders import vstory, write_csv
from tests.conftest import ROOT
from tests.fetch.host import files_in, jpeg, listed_links, quick_client, reply
from vstory.core.errors import InputError
from vstory.data.fetch.downloads import download_images
from vstory.data.fetch.vwp import provide_tables, wanted_images
from vstory.data.formats import read_listing
from vstory.data.prepare import prepare_corpus
from vstory.data.settings import CorpusSettings

SCENE = "/VST/tt0000001_0001_0"


@pytest.fixture
def published(host, tmp_path):
    """Three splits on the host, with a lost tenth link, a duplicate and a test split untold."""
    long = host.vwp_row(11, 1, shots=range(1, 11)) | {"link9": ""}
    splits = {
        "train": [long, long, host.vwp_row(12, 1, shots=(2, 4, 6))],
        "val": [host.vwp_row(13, 3, "val")],
        "test": [host.vwp_row(14, 4, "test", passages=[])],
    }
    for split, rows in splits.items():
        table = write_csv(tmp_path / "table.csv", rows).read_bytes()
        host.scripts[f"/vwp/vwp_v2.1_{split}.csv"] = [reply(body=table)]
    return f"{host.url}/vwp/"


def fetch(folder):
    return download_images(folder, wanted_images(folder), quick_client())


def frames(folder):
    files = read_listing(folder)[1].files
    return {image: (folder / file.path).read_bytes() for image, file in files.items()}


def test_what_is_fetched_is_what_check_and_use_read(tmp_path, host, published):
    data = tmp_path / "new" / "vwp"
    done = vstory("fetch", "vwp", data, "--base-url", published, "--rate", 1000)
    assert done.returncode == 0, done.stderr
    assert "downloaded:   22" in done.stdout
    assert "22/22" in done.stderr
    assert len(host.paths) == len(set(host.paths)) == 3 + 16 + 6
    assert frames(data)["tt0000001_0010_0"] == jpeg(f"{SCENE}/shot_0010_img_0.jpg")

    checked = vstory("check", data, "--json")
    report = json.loads(checked.stdout)
    assert (checked.returncode, report["format"], report["usable_sequences"]) == (0, "vwp", 4)

    shutil.copy(ROOT / "params.yaml", tmp_path)
    used = vstory("use", "vwp-small", "--data", data, cwd=tmp_path)
    assert used.returncode == 0, used.stderr
    cast = prepare_corpus(CorpusSettings(dir=str(data))).sequences_in("train")[0].characters
    assert (data / cast[1].portrait).read_bytes() == jpeg(f"{SCENE}/char_0001.jpg")


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (reply(404), "val.csv: HTTP 404"),
        (reply(body=b"img_id_list\n", length=999), "val.csv: was cut off"),
        (reply(body=b'img_id_list\n"[tt', length=None), "val.csv: is cut off"),
        (reply(body=b"<html>Sign in</html>"), "no CSV with an img_id_list"),
    ],
)
def test_the_tables_come_all_or_none(tmp_path, host, published, answer, problem):
    data = tmp_path / "data"
    data.mkdir()
    host.scripts["/vwp/vwp_v2.1_val.csv"].insert(0, answer)
    with pytest.raises(InputError, match=problem):
        provide_tables(data, published, quick_client(retries=0))
    assert files_in(data) == []
    provide_tables(data, published, quick_client())
    assert len(read_listing(data)[1].sequences) == 4


def test_a_table_in_the_folder_is_used_as_a_spreadsheet_saved_it(tmp_path, host):
    write_csv(tmp_path / "mine.csv", [host.vwp_row("7.0", 1)], "utf-16", delimiter=";")
    provide_tables(tmp_path, host.url, quick_client())
    assert host.paths == []
    assert fetch(tmp_path).statuses["downloaded"] == 5


def test_a_folder_in_the_way_is_left_alone(tmp_path, host):
    (tmp_path / "vwp_v2.1").mkdir()
    with pytest.raises(InputError, match="holds no VWP table"):
        provide_tables(tmp_path, host.url, quick_client())


def test_a_frame_comes_from_another_scene_if_its_first_link_is_dead(tmp_path, host):
    other = host.vwp_row(2, 1, shots=(1, 5)) | {"link0": f"{host.url}/other/shot_0001_img_0.jpg"}
    write_csv(tmp_path / "vwp.csv", [host.vwp_row(1, 1), other])
    host.scripts[f"{SCENE}/shot_0001_img_0.jpg"] = [reply(404)]
    assert fetch(tmp_path).substituted == 1
    assert frames(tmp_path)["tt0000001_0001_0"] == jpeg("/other/shot_0001_img_0.jpg")


def test_a_lost_first_link_is_rebuilt_too(tmp_path, host):
    write_csv(tmp_path / "vwp.csv", [host.vwp_row(1, 1) | {"link0": "", "scene_full_id": ""}])
    fetch(tmp_path)
    assert frames(tmp_path)["tt0000001_0001_0"] == jpeg(f"{SCENE}/shot_0001_img_0.jpg")


@pytest.mark.parametrize(
    "paths",
    [
        ["/a/../../../x.jpg", "/a/%2e%2e/y.jpg", "/a/..%2f..%2f..%2fz.jpg"],
        ["/a/..%5c..%5cx.jpg", "/.hidden/y.jpg", "/a/z%00.jpg"],
        ["/a/get?id=1", "/a/get?id=2", "/b/a/GET"],
        ["/a/x.csv", "/a/train.story-in-sequence.json", "/a/" + "z" * 300],
    ],
)
def test_odd_links_stay_in_the_folder_and_keep_their_own_picture(tmp_path, host, paths):
    data = tmp_path / "a" / "b" / "data"
    odd = {f"link{n}": host.url + path for n, path in enumerate(paths)}
    write_csv(data / "vwp.csv", [host.vwp_row(1, 1) | odd])
    fetch(data)
    assert list(frames(data).values()) == [jpeg(parse_url(p).request_uri) for p in odd.values()]
    assert all(file.startswith("a/b/data/") for file in files_in(tmp_path))


def test_a_frame_with_no_safe_name_is_listed(tmp_path, host):
    row = host.vwp_row("../../1", 1) | {"link1": f"{host.url}/../x.jpg"}
    write_csv(tmp_path / "vwp.csv", [row])
    fetch(tmp_path)
    assert [link["reason"] for link in listed_links(tmp_path)] == ["has no safe file name"]


def test_a_table_without_links_is_refused(tmp_path):
    write_csv(tmp_path / "vwp.csv", [{"story_id": 1, "img_id_list": "['tt1_1_0']"}])
    with pytest.raises(InputError, match="no links to frames"):
        wanted_images(tmp_path)


def test_the_real_table_gives_every_frame_and_portrait(tmp_path, host, real_data):
    with (real_data / "vwp" / "vwp.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        for column, cell in row.items():
            if cell.startswith("http"):
                row[column] = f"{host.url}/{cell.split('/', 3)[3]}"
    write_csv(tmp_path / "vwp.csv", rows)
    assert all(url.startswith(host.url) for image in wanted_images(tmp_path) for url in image.urls)
    assert not fetch(tmp_path).reasons
    listing = read_listing(tmp_path)[1]
    assert all(file.found for file in listing.files.values())
    assert sum(c.portrait is not None for cast in listing.casts.values() for c in cast) == 103
