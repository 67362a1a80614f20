"""The Ray engine, against the local one."""

import shutil
import subprocess
import time

import pytest

from tests.face_pack import face_pack
from tests.pipeline.cuts import cut_vwp
from tests.pipeline.project import Project
from tests.pipeline.ray_cluster import QUIET, busy_workers, two_nodes
from vstory.pipeline.validation import built_in_runs

pytestmark = pytest.mark.pipeline

STAGES = {
    "detect@objects": "data/detect.h5",
    "faces@persons": "data/faces.h5",
    "encode@obj": "data/features/obj.h5",
    "track@people": "data/tracks/appearances.json",
    "embed_text@bert": "data/features/sentences.h5",
}


@pytest.fixture(scope="module")
def local(real_data, tmp_path_factory):
    """A project whose stores the local engine has made, and their hashes."""
    folder = tmp_path_factory.mktemp("cluster")
    project = Project.create(folder / "project")
    # A worker has one core, and the last bits of a sum can depend on how many share it.
    project.environment |= {"VSTORY_FACE_PACK": str(face_pack()), "OMP_NUM_THREADS": "1"}
    project.use("vwp-small", "--data", cut_vwp(real_data, folder / "cut", ["train"] * 4))
    project.set({"runs.cast": built_in_runs()["cast"], "corpus.val_share": 0.25})
    project.set({"detect.shortest_edge": 160, "detect.batch_size": 1, "encoder.batch_size": 1})
    project.set({"detect.top_k": 3, "faces.size": 320})
    project.run("vstory", "use")
    for stage in ("prepare", *STAGES):
        project.run(*command(stage))
    made = project.artifacts()
    project.set({"compute.engine": "ray"})
    return project, made


def command(stage):
    return ["python", "-m", *(["stages.extract", stage] if "@" in stage else [f"stages.{stage}"])]


def afresh(project, stage):
    shutil.rmtree(project.root / "data/scratch", ignore_errors=True)
    (project.root / STAGES[stage]).unlink(missing_ok=True)


@pytest.fixture(scope="module")
def cluster(local):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSTORY_FACE_PACK", str(face_pack()))
        patch.setenv("OMP_NUM_THREADS", "1")
        with two_nodes() as (process, environment):
            local[0].environment |= environment
            yield process


def test_without_a_cluster_the_cure_is_named(local, tmp_path):
    project = Project(shutil.copytree(local[0].root, tmp_path / "copy"))
    project.environment = project.environment | QUIET | {"RAY_TMPDIR": str(tmp_path)}
    project.environment.pop("RAY_ADDRESS", None)
    afresh(project, "encode@obj")
    done = project.attempt(*command("encode@obj"))
    assert done.returncode == 1
    assert "no Ray cluster answers.\nStart one with `ray start --head`" in done.stderr


@pytest.mark.parametrize("stage", STAGES)
def test_two_nodes_write_what_the_local_engine_does(local, cluster, stage):
    project, made = local
    afresh(project, stage)
    done = project.attempt(*command(stage))
    assert done.returncode == 0, done.stderr[-4000:]
    assert "Working on 2 Ray workers." in done.stderr
    assert project.artifacts() == made


def test_trainings_side_by_side_give_the_weights_of_dvc_repro(local, cluster, tmp_path):
    project = Project.create(tmp_path / "project")
    project.environment |= {k: v for k, v in local[0].environment.items() if "RAY" in k}
    project.set({f"sample.{split}_films": 1 for split in ("train", "val", "test")})
    project.set({"runs": {"hlstm": built_in_runs()["hlstm"]}, "seeds": [0, 1]})
    project.set({"sample.sequences_per_film": 4, "analyses.probe": False})
    project.run("vstory", "use")
    project.run("dvc", "repro", "train")
    made = project.artifacts()
    for engine in ("local", "ray"):
        project.set({"compute.engine": engine})
        for folder in ("data/models", "data/scratch", ".dvc/cache/runs"):
            shutil.rmtree(project.root / folder)
        assert "2 trainings to do" in project.attempt("vstory", "train", "--jobs", 2).stderr
        assert project.artifacts() == made
        assert not project.stages_run_by("dvc", "repro", "train")


@pytest.mark.parametrize("victim", ["worker", "node"])
def test_the_store_is_the_same_when_one_is_killed_midway(local, cluster, victim):
    project, made = local
    afresh(project, "encode@obj")
    options = {"cwd": project.root, "env": project.environment, "text": True}
    with subprocess.Popen(command("encode@obj"), stderr=subprocess.PIPE, **options) as stage:
        while not (workers := [w for w in busy_workers(cluster) if not on_the_head(w)]):
            assert stage.poll() is None, "the second node got no work"
            time.sleep(0.01)
        for process in (workers[0], workers[0].parent())[: 1 + (victim == "node")]:
            process.kill()
        messages = stage.communicate(timeout=300)[1]
    assert stage.returncode == 0, messages[-4000:]
    assert "A Ray worker died" in messages
    assert project.artifacts() == made


def on_the_head(worker):
    return "--head" in worker.parent().cmdline()
