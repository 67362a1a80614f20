import re

from tests.conftest import ROOT


def test_opencv_is_pinned_to_a_release_with_wheels_below_macos_15():
    """Without a wheel, pip compiles OpenCV. A fresh `pip freeze` would bring that back."""
    pins = (ROOT / "requirements.txt").read_text()
    major, minor = re.search(r"^opencv-python==(\d+)\.(\d+)", pins, re.MULTILINE).groups()
    assert (int(major), int(minor)) < (5, 1)
