import json
import shutil

from tests.builders import three_splits, vstory, vwp_row, write_vwp


def test_a_sound_data_set(tmp_path):
    done = vstory("check", write_vwp(tmp_path, three_splits()), "--json")
    report = json.loads(done.stdout)
    expected = {"format": "vwp", "sequences": 4, "stories": 4, "images": 12, "problems": []}
    assert (done.returncode, {key: report[key] for key in expected}) == (0, expected)


def test_the_audit_finds_what_splits_share(tmp_path):
    same = ["one .", "two .", "three ."]
    rows = [
        vwp_row(1, 1, passages=same),
        vwp_row(2, 1, "test", (3, 4, 5)),
        vwp_row(3, 2, "test", passages=same),
    ]
    write_vwp(tmp_path, rows, flat=True)
    shutil.copy(tmp_path / "images/1_img0.jpg", tmp_path / "images/3_img0.jpg")
    done = vstory("check", tmp_path, "--json")
    audit = json.loads(done.stdout)["audit"]
    counts = {overlap["what"]: (overlap["count"], overlap["of"]) for overlap in audit["shared"]}
    assert counts == {"images": (2, 6), "scenes": (1, 2), "films": (1, 2), "stories": (1, 2)}
    assert (audit["duplicate_stories"], done.returncode) == ([["1", "3"]], 0)
    assert (
        "1 of test's 2 scenes are also in train; corpus.split: source"
        in vstory("check", tmp_path).stdout
    )


def test_links_to_folders_are_followed_once(tmp_path):
    folder = write_vwp(tmp_path / "data", three_splits(), flat=True)
    (folder / "images").rename(tmp_path / "elsewhere")
    (folder / "images").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    done = vstory("check", folder)
    assert "4 usable" in done.stdout


def test_the_real_vwp_lacks_two_frames(real_data):
    done = vstory("check", real_data / "vwp")
    assert done.returncode == 1
    assert "515_img9.jpg" in done.stdout
    assert "2 problems would stop a run" in done.stderr


def test_an_unknown_folder_gets_one_message(tmp_path):
    done = vstory("check", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"error: {tmp_path}: holds no data set")
    assert len(done.stderr.splitlines()) == 2
