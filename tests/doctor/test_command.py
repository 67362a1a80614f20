import multiprocessing

from ruamel.yaml import YAML

from tests.builders import vstory
from tests.conftest import ROOT
from vstory.doctor.needs import Needs
from vstory.doctor.running import run_checks


def test_every_check_runs_and_a_failure_sets_the_status(tmp_path):
    params = YAML().load(ROOT / "params.yaml")
    params["runs"] = {"flat": {"family": "lstm", "stores": ["grid"]}}
    params["analyses"]["probe"] = False
    params["runtime"]["device"], params["cnn"]["model"] = "cpu", str(tmp_path / "gone")
    YAML().dump(params, tmp_path / "params.yaml")
    done = vstory("doctor", "--timeout", 280, cwd=tmp_path)
    rows = [line.split()[:2] for line in done.stdout.splitlines() if line[0] != " "]
    assert [topic for status, topic in rows if status == "failed"] == ["cnn.model"], done.stdout
    assert [topic for _, topic in rows] == "device step packages cnn.model java disk".split()
    assert (done.returncode, done.stderr) == (1, "")


def test_a_crash_a_missing_package_and_a_hang_are_findings(tmp_path, monkeypatch):
    modules = {
        "crashes": "import os; os._exit(3)",
        "lacks": "import no_such_package",
        "hangs": "import time; time.sleep(600)",
    }
    for name, code in modules.items():
        (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    crash, lack = run_checks(Needs(), 280, {"a": "crashes", "b": "lacks"})
    (hang,) = run_checks(Needs(), 0.1, {"c": "hangs"})
    assert {crash.status, lack.status, hang.status} == {"failed"}
    assert (crash.text, hang.text) == ("crashed with status 3.", "did not finish in 0.1 s.")
    assert ("no_such_package" in lack.text, "pip install" in lack.cure) == (True, True)
    assert multiprocessing.active_children() == []
