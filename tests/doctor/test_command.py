import multiprocessing
import os
import time
from importlib import import_module

from ruamel.yaml import YAML

from tests.builders import vstory
from vstory.core.params import Params
from vstory.pipeline.doctor import run_checks
from vstory.pipeline.validation import built_in_runs


def test_every_check_runs_and_a_failure_sets_the_status(tmp_path):
    params = {"seeds": [0], "runs": {"flat": built_in_runs()["enc_dec"]}}
    params |= {"runtime": {"device": "cpu"}, "cnn": {"model": str(tmp_path / "gone")}}
    YAML().dump(params, tmp_path / "params.yaml")
    done = vstory("doctor", "--timeout", 280, cwd=tmp_path)
    rows = [line.split()[:2] for line in done.stdout.splitlines() if line[0] != " "]
    assert [topic for status, topic in rows if status == "failed"] == ["cnn.model"], done.stdout
    assert [topic for _, topic in rows] == "device step packages java disk cnn.model".split()
    assert (done.returncode, done.stderr) == (1, "")


def crashes(_):
    os._exit(3)


def lacks(_):
    import_module("no_such_package")


def hangs(_):
    time.sleep(600)


def test_a_crash_a_missing_package_and_a_hang_are_findings():
    crash, lack = run_checks({"a": crashes, "b": lacks}, Params({}), 280)
    (hang,) = run_checks({"c": hangs}, Params({}), 0.1)
    assert {crash.status, lack.status, hang.status} == {"failed"}
    assert (crash.text, hang.text) == ("crashed with status 3.", "did not finish in 0.1 s.")
    assert ("no_such_package" in lack.text, "pip install" in lack.cure) == (True, True)
    assert multiprocessing.active_children() == []
