"""A scratch copy of the project, driven as a user drives it."""

import csv
import json
import multiprocessing
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.conftest import ROOT
from tests.pipeline.tracer.stage_tracer import start_tracing
from vstory.core.files import hash_file
from vstory.pipeline.presets import rewrite
from vstory.pipeline.scaffold import render_project

NO_RESULTS = ("scratch", "fingerprints")
SLOW_IMPORTS = f"""{__name__} accelerate faker h5py matplotlib.figure nltk pandas scipy.stats timm
    torch._dynamo transformers.generation.utils transformers.modeling_utils
    transformers.models.auto.modeling_auto transformers.models.auto.processing_auto""".split()


def _run_script(root, environment, stage, command):
    os.chdir(root)
    os.environ.update(environment, DVC_STAGE=stage)
    _, _, module, *sys.argv[1:] = command.split()
    sys.path.insert(0, str(root))
    report = start_tracing()
    runpy.run_module(module, run_name="__main__")
    report()


class Project:
    def __init__(self, root):
        self.root, self.traces = root, root.with_name(f"{root.name}-traces")
        self.traces.mkdir()
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(
                [".", str(Path(__file__).with_name("tracer")), str(ROOT)]
            ),
            "STAGE_TRACES": str(self.traces),
            "DVC_SITE_CACHE_DIR": str(root.with_name(f"{root.name}-site")),
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
        }

    @classmethod
    def create(cls, root):
        """As a checkout is: with the library in it, and no pin."""
        shutil.copytree(ROOT / "vstory", root / "vstory")
        for name, content in render_project().items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(content)
        project = cls(root)
        project.run("git", "init", "-q")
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

    def run_stages(self, *targets):
        """Run the stages' commands in DVC's order, but without DVC, and torch loaded only once."""
        # Without --force, DVC looks in its run cache, and stops at the first input that is missing.
        planned = self.run("dvc", "repro", "--dry", "--force", *targets)
        commands = dict(re.findall(r"Running stage '(.*)':\s+> (.*)", planned))
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(SLOW_IMPORTS)
        for stage, command in commands.items():
            arguments = self.root, self.environment, stage, command
            process = context.Process(target=_run_script, args=arguments)
            process.start()
            process.join()
            assert process.exitcode == 0, stage
        return set(commands)

    def scores(self):
        """Every row's metrics, the controls' too."""
        systems = self.json("results/scores.json")["systems"]
        return {
            row: {m: e["value"] for m, e in metrics.items()} for row, metrics in systems.items()
        }

    def changed_fingerprints(self):
        """The stages whose fingerprint is no longer the one on disk."""

        def read():
            files = self.root / "data/fingerprints"
            return {f.stem: f.read_text() for f in files.glob("*.json") if f.stem != "models"}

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
                section = section.setdefault(part, {})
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
        """Each stage as DVC resolves it: {name: (its deps, its params, its outputs)}."""
        from dvc.repo import Repo

        with Repo(str(self.root)) as repo:
            return {
                stage.name: (
                    [self.root / dep.def_path for dep in stage.deps if dep not in stage.params],
                    [key for dep in stage.params for key in dep.params],
                    [self.root / out.def_path for out in stage.outs],
                )
                for stage in repo.index.stages
            }

    def assert_stages_declare_what_they_read(self):
        for name, (deps, params, outputs) in self.declared().items():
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
            if name.startswith(("train@", "generate@", "generate_once@", "analyse@")):
                plan = self.json(next(dep for dep in deps if dep.parent.name == "plans"))
                deps += [self.root / "data/corpus"]
                deps += [self.root / f"data/features/{store}.h5" for store in plan["stores"]]
            data = [self.root / f for f in trace["files"] if f.startswith(("data/", "results/"))]
            data = [file for file in data if not file.is_relative_to(self.root / "data/scratch")]
            assert data
            assert all(output.exists() for output in outputs), name
            deps += [*outputs, self.root / "data/fingerprints/models.json"]
            deps.append(self.root / f"data/fingerprints/{name}.json")
            if name == "report":  # it looks for the user's edits
                deps.append(self.root / "results")
            for file in data:
                assert any(map(file.is_relative_to, deps)), (name, file)
