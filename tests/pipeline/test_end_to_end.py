"""DVC from real frames to scores, with real pretrained models."""

import csv
import io
import json
import math
import re
import shutil
from contextlib import contextmanager

import pytest

import vstory
from tests.browser import opened
from tests.pipeline.cuts import cut_vwp
from tests.pipeline.project import Project
from vstory.core.files import write_json_lines
from vstory.pipeline.outputs import link_big_stores

pytestmark = pytest.mark.pipeline

RUNS = ("seq2seq_obj", "vcl", "bert_hlstm")
TEXT = {"bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"}
SHORT = {
    "corpus.test_share": 0.3,
    "detect.top_k": 3,
    "detect.shortest_edge": 240,
    "decode.max_tokens": 16,
    "encoder.size": 112,
    "gpt.vocabulary": "corpus",
    **{"gpt.train.batch_size": 4, "gpt.train.warmup_steps": 0.1},
    **{"lstm.min_count": 1, "lstm.train.epochs": 12, "lstm.train.validate_every": 12},
}


@pytest.fixture(scope="module")
def trained(real_data, tmp_path_factory):
    """Seven sequences from seven films, and one that lacks a frame."""
    folder = tmp_path_factory.mktemp("vwp")
    cut_vwp(real_data, folder / "cut", more=["515"])
    project = Project.create(folder / "project")
    project.use("vwp-small", "--data", "../cut")
    project.set({"runs": {run: project.params()["runs"][run] for run in RUNS}})
    project.use()
    project.set(SHORT | {"gpt.layers": 1, "gpt.train.epochs": 20, "gpt.train.learning_rate": 0.001})
    # The last checkpoint, and a hinge that never rests, so that alpha shows in the stories.
    project.set({"gpt.train.validate_every": 20, "vcl.margin": 5})
    done = project.attempt("dvc", "repro")
    assert done.returncode == 0, done.stderr[-4000:]
    project.commit()
    return project, done


def test_real_frames_become_stories_and_scores(trained):
    project, done = trained
    assert "Skipped 1 of 8 sequences." in done.stderr
    assert all(run in done.stdout.rpartition("stages.report")[2] for run in RUNS)
    metrics = project.json("results/metrics.json")
    tested = [s["id"] for s in project.lines("data/corpus/sequences.jsonl") if s["split"] == "test"]
    assert {row for row in metrics if not row.startswith("control_")} == set(RUNS)
    for run in RUNS:
        assert set(metrics[run]) >= TEXT | {"cm", "cm_strict", "repetition", "xent"}
        assert all(math.isfinite(value) for value in metrics[run].values())
        assert metrics[run]["bleu_1"] > 0
        stories = project.lines(f"results/stories/{run}-0.jsonl")
        assert [story["id"] for story in stories] == tested
        assert all(len(story["passages"]) == 5 and all(story["passages"]) for story in stories)


def test_the_report_shows_the_frames_and_what_is_inside_the_models(trained, browser):
    with opened(browser, trained[0].root / "results/report.html") as page:
        assert page.locator("#synthetic").count() == 0
        assert page.locator("article").first.locator(".passage").count() == 5 * (len(RUNS) + 1)
        assert page.locator(".box").count() > 0
        assert page.locator(".matrix tbody tr").count() == 5
        assert page.locator(".words canvas").count() > 0
        assert page.locator("#training svg").count() > len(RUNS)


def test_a_second_repro_runs_nothing_and_imports_no_torch(trained):
    assert trained[0].stages_run_by("dvc", "repro") == set()
    assert not json.loads((trained[0].traces / "fingerprint").read_text())["torch"]


def test_the_cache_the_project_and_the_scratch_folder_share_one_copy_of_a_big_store(
    trained, monkeypatch
):
    project, before = trained[0], trained[0].artifacts()
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", project.environment["DVC_SITE_CACHE_DIR"])
    grid = project.root / "data/features/grid.h5"
    link_big_stores(grid.stat().st_size)
    (kept,) = project.root.glob("data/scratch/grid/**/*.h5")
    assert (kept.samefile(grid), grid.stat().st_nlink) == (True, 3)
    assert project.artifacts() == before


def test_each_stage_declares_all_the_data_and_params_that_it_read(trained):
    trained[0].assert_stages_declare_what_they_read()


@pytest.mark.skipif(not shutil.which("prlimit"), reason="only Linux has prlimit")
@pytest.mark.parametrize("stage", ["prepare", "thumbnails", "generate vcl 0", "report"])
def test_a_write_that_fails_leaves_no_partial_output(trained, stage):
    project, before = trained[0], trained[0].artifacts()
    script = f"stages.{stage}".split()
    done = project.attempt("prlimit", "--fsize=64", "python", "-B", "-m", *script)
    assert re.search("error: (data|results)/.*File too large", done.stderr), done.stderr
    assert (done.returncode, project.artifacts()) == (1, before)


def test_no_model_reads_its_target_when_it_writes(trained, tmp_path):
    project, _ = trained
    ignored = shutil.ignore_patterns("cache", "results")
    copy = Project(shutil.copytree(project.root, tmp_path / "copy", ignore=ignored))
    file = "data/corpus/stories.jsonl"
    decoys = [story | {"passages": ["a decoy ."] * 5} for story in copy.lines(file)]
    write_json_lines(copy.root / file, decoys)
    copy.run_stages("--single-item", "generate")
    for stories in (f"results/stories/{run}-0.jsonl" for run in RUNS):
        assert copy.lines(stories) == project.lines(stories)


@pytest.mark.parametrize("run", ["vcl", "bert_hlstm"])
def test_a_copied_bundle_tells_the_pipelines_story(trained, tmp_path, run):
    project, _ = trained
    story = project.lines(f"results/stories/{run}-0.jsonl")[0]
    bundle = shutil.copytree(project.root / f"data/models/{run}-0", tmp_path / "bundle")
    images = sorted((project.root.parent / "cut").glob(f"{story['id']}_img*.jpg"))
    assert vstory.tell(images, bundle).passages == story["passages"]


def test_the_command_scores_as_the_stage_does(trained):
    project, _ = trained
    options = ["--references", "data/corpus", "--normalise", "--json"]
    result = json.loads(project.run("vstory", "score", "results/stories/vcl-0.jsonl", *options))
    found, stage = result["systems"]["vcl-0"], project.scores()["vcl"]
    assert found == pytest.approx({metric: stage[metric] for metric in found}, abs=1e-4)
    assert result["signature"] == project.json("results/scores.json")["signature"]


def test_dvc_plots_draws_the_loss_curves(trained):
    project, _ = trained
    shown = project.run("dvc", "plots", "show", "--json")
    assert all(f"results/curves/{run}-0.csv" in shown for run in RUNS)
    assert "val_xent" in shown
    assert not json.loads(shown).get("errors")


def test_a_clone_pulls_everything_and_trains_with_the_data_moved_or_gone(trained, tmp_path):
    project, _ = trained
    project.run("dvc", "remote", "add", "-d", "shelf", tmp_path / "remote")
    project.commit()
    project.run("dvc", "push")
    project.run("git", "clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.artifacts() == project.artifacts()
    moved = shutil.copytree(project.root.parent / "cut", tmp_path / "moved")
    clone.set({"corpus.dir": str(moved), "runtime.device": "cpu"})
    clone.environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "no models")}
    assert clone.stages_run_by("dvc", "repro") == set()
    shutil.rmtree(moved)
    clone.environment = project.environment | {"DVC_SITE_CACHE_DIR": str(tmp_path / "site")}
    clone.set({"lstm.hidden": 16})
    ran = clone.stages_run_by("dvc", "repro", "generate@bert_hlstm-0")
    assert ran == {"plan@bert_hlstm", "train@bert_hlstm-0", "generate@bert_hlstm-0"}


def test_a_new_alpha_reruns_only_vcl(trained):
    project, _ = trained
    files, metrics = project.artifacts(), project.json("results/metrics.json")
    try:
        ran = project.stages_run_by("dvc", "exp", "run", "-S", "vcl.alpha=0.5")
        assert ran == {"plan@vcl", "train@vcl-0", "generate@vcl-0", "score@vcl-0", "report"}
        weights = "data/models/vcl-0/model.safetensors"
        assert project.artifacts()[weights] != files[weights]
        after = project.json("results/metrics.json")
        assert {row for row in metrics if after[row] != metrics[row]} == {"vcl"}
        assert " vcl.xent " in project.run("dvc", "metrics", "diff")
        plots = json.loads(project.run("dvc", "plots", "diff", "--json"))
        assert not plots.get("errors")
        for name in ("curves/vcl-0.csv", "steps/vcl-0.csv", "plots/cm.json"):
            (plot,) = plots["data"][f"results/{name}"]
            assert sorted(plot["revisions"]) == ["HEAD", "workspace"]
    finally:
        project.run("git", "checkout", ".")
        project.run("dvc", "checkout")


@contextmanager
def edited(project, files, change):
    before = {file: file.read_text() for file in files}
    try:
        for file, text in before.items():
            file.write_text(change(text))
        yield
    finally:
        for file, text in before.items():
            file.write_text(text)
        project.run("git", "checkout", ".")
        project.run("dvc", "checkout", "--force")


def test_comments_and_docstrings_rerun_nothing(trained):
    project, _ = trained
    modules = [file for top in ("vstory", "stages") for file in project.root.glob(f"{top}/**/*.py")]
    with edited(
        project,
        modules,
        lambda text: re.sub(r'(?m)^( *""")(?=[A-Z])', r"\1New. ", text) + "# new\n",
    ):
        assert project.stages_run_by("dvc", "repro") == set()


def test_a_change_to_the_lstms_retrains_only_their_runs(trained):
    project, _ = trained
    with edited(project, [project.root / "vstory/models/lstm/model.py"], lambda t: t + "NEW = 1\n"):
        assert project.stale_stages() == {"train@bert_hlstm-0", "generate@bert_hlstm-0", "report"}


def test_a_changed_test_reference_retrains_nothing(trained):
    project, _ = trained
    tested = {s["id"] for s in project.lines("data/corpus/sequences.jsonl") if s["split"] == "test"}

    def reworded(table):
        rows, text = list(csv.DictReader(io.StringIO(table))), io.StringIO()
        for row in (row for row in rows if row["story_id"] in tested):
            row |= {key: row[key].replace(" the ", " that ") for key in row if "_story" in key}
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    with edited(project, [project.root.parent / "cut/vwp.csv"], reworded):
        stale = {name.partition("@")[0] for name in project.stale_stages()}
        assert {"generate", "score"} < stale
        assert "train" not in stale


def test_a_removed_run_leaves_no_stories_and_its_features_are_not_extracted(trained):
    project, _ = trained
    runs = project.params()["runs"]
    project.set({"runs": {"vcl": runs["vcl"]}, "cnn.model": "/no/such/model"})
    project.run("dvc", "repro")
    assert [file.name for file in project.root.glob("results/stories/*")] == ["vcl-0.jsonl"]
    assert list(project.json("results/metrics.json")) == ["vcl"]
    assert "encode@grid" not in project.declared()
