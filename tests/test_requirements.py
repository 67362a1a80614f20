import json
import re

from tests.bare import bare_vstory
from tests.conftest import ROOT


def test_opencv_is_pinned_to_a_release_with_wheels_below_macos_15():
    """Without a wheel, pip compiles OpenCV. A fresh `pip freeze` would bring that back."""
    pins = (ROOT / "requirements.txt").read_text()
    major, minor = re.search(r"^opencv-python==(\d+)\.(\d+)", pins, re.MULTILINE).groups()
    assert (int(major), int(minor)) < (5, 1)


def test_the_scorer_needs_no_package_of_an_extra(tmp_path):
    story = "the dog ran to the lake ."
    (tmp_path / "mine.json").write_text(json.dumps({"1": story}))
    (tmp_path / "true.json").write_text(json.dumps({"1": [story]}))
    printed = bare_vstory("score", "mine.json", "--references", "true.json", "--json", cwd=tmp_path)
    assert round(json.loads(printed)["systems"]["mine"]["meteor"]) == 100
