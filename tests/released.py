"""The released commit, unpacked from git, to make the files that users have."""

import os
import subprocess

import pytest

from tests.conftest import ROOT

RELEASE = "1e892e6"


def unpack_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        reason = f"this copy has no commit {RELEASE}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    folder.mkdir()
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    return folder
