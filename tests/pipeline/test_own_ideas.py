"""The tutorial, and each way to extend vstory, in a project from `vstory init`.

The pictures are generated and the models have random weights, so nothing is downloaded.
"""

import re
import sys

import pytest

import vstory
from tests.builders import write_folders, write_lines, write_tiny_gpt, write_tiny_vit
from tests.manual import blocks
from tests.pipeline.project import Project
from vstory.core.files import cache_folder
from vstory.core.params import merged
from vstory.pipeline.presets import rewrite

pytestmark = pytest.mark.pipeline

BOOKS = {"train": ["goat", "hen", "owl"], "val": ["cow"], "test": ["ant", "bee"]}


def add(project, *changes):
    values = project.params()
    for each in changes:
        values = merged(values, each)
    rewrite(project.root / "params.yaml", values)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for split, names in BOOKS.items():
        write_folders(home / "books" / split, names)
    project = Project(home / "tutorial")
    project.environment |= {"HOME": str(home), "VSTORY_CACHE": str(cache_folder())}
    start, _ = blocks("tutorial.md", "Train the baselines", "sh")[0].splitlines()
    project.root.mkdir()
    project.run("sh", "-c", start)
    return project


def make_tiny(project):
    home = project.root.parent
    project.set({"gpt.model": write_tiny_gpt(home / "gpt"), "decode.max_tokens": 12})
    project.set({"encoder.model": write_tiny_vit(home / "vit"), "encoder.size": 48})
    project.set({"gpt.train.learning_rate": 0.01, "gpt.train.warmup_steps": 0})


def test_the_tutorial_sweeps_a_loss_of_ones_own(lab):
    make_tiny(lab)
    lab.set({f"sample.{split}_films": 1 for split in ("train", "val", "test")})
    lab.set({"sample.sequences_per_film": 4, "analyses.probe": False, "runs": {}})
    lab.set({"detect.backend": "given", "track.keep_labels": True})
    (lab.root / "linking.py").write_text(blocks("tutorial.md", "Add a loss", "python")[0])
    add(lab, {"runs": blocks("tutorial.md", "Add a loss", "yaml")[0]})
    lab.use()
    assert "linking" in lab.run("dvc", "repro").rpartition("stages.report")[2]
    output = lab.run("sh", "-ec", blocks("tutorial.md", "Sweep its weight", "sh")[0])
    own = ["plan@linking", *(f"{stage}@linking-0" for stage in ("train", "generate", "score"))]
    assert set(re.findall("Running stage '(.*)'", output)) == {"fingerprint", *own, "report"}
    assert "linking.cm_strict" in output
    swept = lab.experiments()
    assert sorted(float(row["runs.linking.settings.weight"]) for row in swept) == [0.03, 1]
    assert len({row["linking.xent"] for row in swept}) == 2
    assert "cast" not in lab.json("data/plans/linking.json")["stores"]


@pytest.fixture(scope="module")
def extended(lab):
    """The other examples at once, but not `smol`, which downloads its models."""
    home, sections = lab.root.parent, {}
    lab.use("folder", "--data", home / "books", "--reset")
    make_tiny(lab)
    for file, *place in [
        ("storytellers/nearest.py", "extending.md", "A storyteller"),
        ("colours.py", "extending.md", "An image encoder"),
        ("darkness.py", "scoring.md", "Your own metric"),
        ("readers.py", "data.md", "Another layout"),
    ]:
        (lab.root / file).write_text(blocks(*place, "python")[0])
        sections[file] = blocks(*place, "yaml")
    rows = [
        {"id": name, "split": split, "photos": [f"{split}/{name}/{n}.jpg" for n in range(3)]}
        | {"text": [f"The {name} woke.", f"A {name} ate at night.", f"Then the {name} slept."]}
        for split, names in BOOKS.items()
        for name in names
    ]
    write_lines(home / "books/v2.jsonl", rows)
    theirs = [{"id": name, "story": f"The {name} woke."} for name in BOOKS["test"]]
    write_lines(lab.root / "theirs.jsonl", theirs)
    lab.set({"runs": {}})
    examples = [example for section in sections.values() for example in section]
    add(lab, *(example for example in examples if "smol" not in example.get("runs", {})))
    add(lab, *blocks("extending.md", "Someone's stories", "yaml"))
    lab.set({"corpus.dir": str(home / "books"), "features.vit.model": str(home / "vit")})
    stopped = lab.attempt("dvc", "repro")
    assert "now needs other stages (encode, untrained, trained)" in stopped.stderr
    assert "Run the same command again" in stopped.stderr
    lab.run_stages()
    return lab


def test_every_example_gets_its_row_and_its_column(extended):
    metrics = extended.scores()
    runs = ["nearest", "with_vit", "with_colours", "theirs"]
    assert [row for row in metrics if not row.startswith("control_")] == runs
    assert all("darkness" in metrics[row] for run in runs for row in (run, "control_constant"))
    assert [run for run in runs if "xent" in metrics[run]] == ["with_vit", "with_colours"]
    assert metrics["theirs"]["rouge_l"] > metrics["control_wrong_images_theirs"]["rouge_l"]
    assert extended.lines("data/corpus/stories.jsonl")[0]["passages"][0].endswith(" woke.")
    widths = extended.json("data/models/with_colours-0/assets.json")["widths"]
    assert widths == {"global": 16, "colours": 2 * 2 * 3}
    assert "The ant woke." in (extended.root / "results/report.html").read_text()
    extended.assert_stages_declare_what_they_read()


@pytest.mark.parametrize("run", ["nearest", "with_vit", "with_colours"])
def test_a_loaded_bundle_tells_the_pipelines_story(extended, run, monkeypatch):
    monkeypatch.chdir(extended.root)
    monkeypatch.syspath_prepend(extended.root)
    monkeypatch.delitem(sys.modules, "storytellers", raising=False)
    model = vstory.load(f"data/models/{run}-0")
    story = extended.lines(f"results/stories/{run}-0.jsonl")[0]
    assert isinstance(model, vstory.Storyteller)
    assert model.tell(f"../books/test/{story['id']}").passages == story["passages"]


def test_a_storytellers_own_setting_changes_its_stories(extended):
    before = extended.lines("results/stories/nearest-0.jsonl")
    extended.set({"runs.nearest.settings.rank": 1})
    assert extended.changed_fingerprints() == {"plan@nearest"}
    extended.run_stages("--single-item", "plan@nearest", "train@nearest-0", "generate@nearest-0")
    assert extended.lines("results/stories/nearest-0.jsonl") != before


def test_helper_modules_declared_files_and_weights_are_followed(extended):
    def edit(name, text):
        with (extended.root / name).open("a") as file:
            file.write(text)
        return extended.changed_fingerprints()

    (extended.root / "helper.py").write_text('DEPENDS_ON = ["words.txt"]\n')
    (extended.root / "words.txt").write_text("one\n")
    assert edit("storytellers/nearest.py", "import helper\n") == {"plan@nearest"}
    assert edit("helper.py", "# a comment\n") == set()
    assert edit("words.txt", "two\n") == {"plan@nearest"}
    extended.set({"score.resamples": 500})
    assert extended.changed_fingerprints() == {"report"}
    assert edit("../vit/config.json", "\n") == {"encode@global", "encode@vit"}
    assert edit("../gpt/config.json", "\n") >= {"plan@with_vit", "plan@with_colours"}
    assert edit("theirs.jsonl", "\n") == {"plan@theirs"}
    assert edit("darkness.py", "LIMIT = 1\n") == {"score", "controls", "report"}
    assert edit("readers.py", "LIMIT = 1\n") == {"prepare"}
