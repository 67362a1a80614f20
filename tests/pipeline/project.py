"""A scratch copy of the project, driven as a user drives it."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.conftest import ROOT
from vstory.core.files import hash_file
from vstory.experiment.yaml_editing import rewrite

FILES = "dvc.yaml params.yaml .gitignore .dvcignore .dvc/config .dvc/.gitignore".split()
NO_RESULTS = ("scratch", "fingerprints")


class Project:
    def __init__(self, root):
        self.root, self.traces = root, root.with_name(f"{root.name}-traces")
        self.traces.mkdir()
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).with_name("tracer")),
            "STAGE_TRACES": str(self.traces),
            "DVC_SITE_CACHE_DIR": str(root.with_name(f"{root.name}-site")),
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
        }

    @classmethod
    def create(cls, root):
        for folder in ("vstory", "stages", "storytellers"):
            shutil.copytree(
                ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        (root / ".dvc").mkdir()
        for file in FILES:
            shutil.copy(ROOT / file, root / file)
        project = cls(root)
        project.run("git", "init", "-q")
        project.use("sample")
        project.commit()
        return project

    def attempt(self, *command):
        words = list(map(str, command))
        return subprocess.run(
            words, cwd=self.root, env=self.environment, capture_output=True, text=True
        )

    def run(self, *command):
        done = self.attempt(*command)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done.stdout

    def use(self, *arguments):
        self.run("vstory", "use", *arguments)

    def stages_run_by(self, *command):
        """Besides `fingerprint`, which always runs."""
        return set(re.findall("Running stage '(.*)'", self.run(*command))) - {"fingerprint"}

    def changed_fingerprints(self):
        """The stages whose fingerprint is no longer the one on disk."""

        def read():
            return {f.stem: f.read_text() for f in self.root.glob("data/fingerprints/*.json")}

        before = read()
        self.run("python", "-m", "stages.fingerprint")
        return {name for name, text in read().items() if text != before.get(name)}

    def stale_stages(self):
        """Those that DVC would run next, once the cheap stages have."""
        self.run("dvc", "repro", "plan")
        return set(json.loads(self.run("dvc", "status", "--json"))) - {"fingerprint"}

    def experiments(self):
        table = csv.DictReader(self.run("dvc", "exp", "show", "--csv").splitlines())
        return [row for row in table if row["Experiment"]]

    def params(self):
        return YAML(typ="safe").load(self.root / "params.yaml")

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-q", "--allow-empty", "-m", "state")

    def set(self, changes):
        values = self.params()
        for key, value in changes.items():
            *path, last = key.split(".")
            section = values
            for part in path:
                section = section[part]
            section[last] = value
        rewrite(self.root / "params.yaml", values)

    def json(self, path):
        return json.loads((self.root / path).read_text())

    def lines(self, path):
        return [json.loads(line) for line in (self.root / path).read_text().splitlines()]

    def artifacts(self):
        files = (
            f for top in ("data", "results") for f in (self.root / top).rglob("*") if f.is_file()
        )
        outputs = (f for f in files if f.relative_to(self.root).parts[1] not in NO_RESULTS)
        return {str(file.relative_to(self.root)): hash_file(file) for file in outputs}

    def declared(self):
        """Each stage as DVC resolves it: {name: (paths that it depends on, params)}."""
        from dvc.repo import Repo

        with Repo(str(self.root)) as repo:
            return {
                stage.name: (
                    [self.root / dep.def_path for dep in stage.deps if dep not in stage.params],
                    [key for dep in stage.params for key in dep.params],
                )
                for stage in repo.index.stages
            }

    def assert_stages_declare_what_they_read(self):
        locked = YAML(typ="safe").load(self.root / "dvc.lock")["stages"]
        for name, (deps, params) in self.declared().items():
            if name == "fingerprint":
                continue
            trace = json.loads((self.traces / name).read_text())
            for dep in (dep for dep in deps if dep.parent.name == "fingerprints"):
                params += self.json(dep)["settings"]
            params += ["compute", "runtime", "corpus.dir"]  # of the machine
            if name.startswith("train@"):
                # Only noted in the bundle, so that a change retrains nothing.
                params += ["decode", "detect", "faces", "track", "corpus"]
            for key in set(trace["params"]) - {"graph"}:
                assert any(f"{key}.".startswith(f"{each}.") for each in params), (name, key)
            if name.startswith(("train@", "generate@", "analyse@")):
                plan = self.json(next(dep for dep in deps if dep.parent.name == "plans"))
                deps += [self.root / "data/corpus"]
                deps += [self.root / f"data/features/{store}.h5" for store in plan["stores"]]
            data = [self.root / f for f in trace["files"] if f.startswith(("data/", "results/"))]
            data = [file for file in data if not file.is_relative_to(self.root / "data/scratch")]
            assert data or name == "prepare"
            deps += [self.root / out["path"] for out in locked[name]["outs"]]  # its own
            for file in data:
                assert any(map(file.is_relative_to, deps)), (name, file)
