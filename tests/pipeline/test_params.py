"""What the first stage makes of params.yaml: its refusals, the graph and the fingerprints."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.builders import write_tiny_gpt, write_tiny_vit
from tests.conftest import ROOT
from vstory.core import hub, paths
from vstory.core.errors import InputError
from vstory.core.params import Params, merged
from vstory.models.gpt.settings import GptSettings
from vstory.models.settings import Run
from vstory.pipeline.checks import check_stages, models_by_stage
from vstory.pipeline.entry import read_graph
from vstory.pipeline.fingerprinting import write_fingerprints
from vstory.pipeline.graph import derive_graph
from vstory.pipeline.presets import rewrite, use_preset
from vstory.pipeline.validation import (
    SECTIONS,
    built_in_runs,
    declared,
    declared_by_class,
    read_recipe,
    validate,
)


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def change(path, **sections):
    rewrite(path, merged(Params.load(path).document, sections))


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("alpha:", "alhpa:", r"vcl\.alhpa: unknown key\.\nDid you mean 'alpha'"),
        ("learning_rate:", "learningrate:", r"train\.learningrate: .*\nDid you mean 'learning_r"),
        ("objective:", "objectve:", r"runs\.seq2seq_obj\.objectve: .*\nDid you mean 'objective'"),
        ("\ndecode:", "\ndecod:", "Did you mean 'decode'"),
        (r"alpha: \S+", "alpha: -1", r"vcl\.alpha: is -1, but it should be greater than or equal"),
        (r"alpha: \S+", "alpha: .nan", r"vcl\.alpha: is NaN"),
        (r"top_k: \S+", "top_k: many", r'top_k: is "many", but it should be a valid integer'),
        (r"top_k: \S+", "top_k: true", r"detect\.top_k: is true"),
        (r"seeds: .*", "seeds: [1, 1]", "List distinct seeds"),
        (r"seeds: .*", "seeds: [0", r"line \d+: not valid YAML"),
        ("margin:", "alpha:", "duplicate key"),
        ("  bert_hlstm:", "  control_x:", "is no valid name"),
        (r"\[global, obj\]", "[globl, obj]", "there is no store 'globl'.\nDid you mean 'global'"),
        (":GptStoryteller", ":Gpt", r"vstory\.models\.gpt\.model:Gpt can't be imported"),
        (":BertHlstm", ":BertHlstm\n    family: gpt", "is gpt, but .* reads the section lstm"),
        ("\nfeatures:", "\nfeatures:\n  vit: {settings: {a: 1}}", "only a class of your own"),
        ("\nfeatures:", "\nfeatures:\n  grid: {}", r"features\.grid: is a built-in"),
        ("\nfeatures:", "\nfeatures:\n  vit: {modle: x}", "Did you mean 'model'"),
        ("\ndecode:", "\ndecode:\n  top_k: 5", "need sample: true"),
    ],
)
def test_a_mistake_is_named_with_its_cure(params, pattern, replacement, message):
    edit(params, pattern, replacement)
    with pytest.raises(InputError, match=message):
        validate(Params.load(params))


def test_dvcs_way_of_writing_a_small_number_is_a_number(params):
    edit(params, r"learning_rate: \S+", "learning_rate: 1e-05")
    assert Params.load(params).read("gpt", GptSettings).train.learning_rate == 0.00001


def test_only_the_seeds_and_the_runs_are_needed_and_the_family_follows_from_the_class():
    run = {"storyteller": "vstory.models.lstm.model:Hlstm", "stores": ["grid"]}
    params = Params({"seeds": [0], "runs": {"mine": run}, "decode": None})
    validate(params)
    recipe = read_recipe(params, "mine")
    assert (recipe.run.family, recipe.family["hidden"]) == ("lstm", 768)
    assert derive_graph(params)["draw"] == ["sample"]


@pytest.mark.parametrize("name", built_in_runs())
def test_the_built_in_runs_say_what_their_classes_declare(name):
    run = Run(**built_in_runs()[name])
    assert declared(name, run) == declared_by_class(run.storyteller, name)


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs/settings.md").read_text()
    names = {f"{section}.{key}" for section, kind in SECTIONS.items() for key in kind.model_fields}
    names = {name for name in names if not name.endswith(".train")}
    names |= {f"train.{key}" for key in GptSettings().train.model_dump()}
    assert sorted(name for name in names if f"`{name}`" not in manual) == []


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {"gpt": write_tiny_gpt(folder / "gpt"), "vit": write_tiny_vit(folder / "vit")}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gpt": {"model": "/no/such/model"}}, r"(?s)gpt\.model: can't load.*model\.safetensors"),
        ({"gpt": {"layers": 12}}, r"gpt\.layers: .* has only 2"),
        ({"encoder": {"size": 100}}, r"encoder\.size: 100 is no multiple"),
        ({"encoder": {"model": "gpt"}}, r"encoder\.model: .* reads text"),
        ({"runs": {"vcl": {"settings": {"alhpa": 1}}}}, "Did you mean 'alpha'"),
        ({"runs": {"vcl": {"objective": "json:JSONDecoder"}}}, "is no Loss"),
        ({"runs": {"vcl": {"stores": ["global", "obj", "grid"]}}}, "grid"),
        ({"runs": {"theirs": {"predictions": "gone.csv"}}}, "there is no gone.csv"),
        ({"compute": {"engine": "ray"}}, r"pip install '\.\[ray\]'"),
        ({"compute": {"trackers": ["wandb"]}}, "pip install wandb"),
    ],
)
def test_what_a_stage_would_lack_is_named_up_front(params, models, monkeypatch, changes, message):
    monkeypatch.setattr("vstory.pipeline.checks.find_spec", lambda _: None)
    Path("gpt").symlink_to(models["gpt"])
    change(params, gpt={"model": "gpt"}, encoder={"model": models["vit"]})
    change(params, **changes)
    with pytest.raises(InputError, match=message):
        check_stages(Params.load(params), ["encode@global", "plan@vcl", "plan@theirs"])


def test_given_faces_have_no_embeddings(params):
    change(params, faces={"backend": "given"}, runs={"vcl": {"stores": ["obj", "insightface"]}})
    with pytest.raises(InputError, match="given faces have no embedding"):
        derive_graph(Params.load(params))


def test_a_runs_own_model_and_a_metrics_are_needed_and_a_servers_is_not(params):
    use_preset(params, None, None, ["vlm_untold"])
    change(
        params,
        runs={"vcl": {"settings": {"model": "a/large"}}},
        vlm={"endpoint": "http://127.0.0.1:1", "model": "b/served"},
        score={"metrics": ["grounding"], "settings": {"grounding": {"model": "c/judge"}}},
    )
    models = models_by_stage(Params.load(params))
    assert models["plan@vcl"] == {"runs.vcl.settings.model": "a/large"}
    assert models["plan@seq2seq_obj"] == {"gpt.model": "distilbert/distilgpt2"}
    assert models["plan@vlm_untold"] == {}
    assert models["controls"] == {"score.settings.grounding.model": "c/judge"}


@pytest.fixture
def first_stage(params, monkeypatch):
    """Runs it with no checks, against a hub whose every model is at `head`. Gives what changed."""
    Path("stages").symlink_to(ROOT / "stages")
    monkeypatch.setattr("vstory.pipeline.fingerprinting.check_stages", lambda *_: None)

    def read():
        files = set(paths.FINGERPRINTS.glob("*.json")) - {paths.COMMITS}
        return {file.stem: file.read_text() for file in files}

    def run(head="1" * 40):
        recorded, before = {}, read()
        monkeypatch.setattr(hub, "use_commits", recorded.update)
        monkeypatch.setattr(hub, "pinned", lambda _, name: recorded.get(name, f"{name}@{head}"))
        write_fingerprints(Params.load(params))
        return {name for name, text in read().items() if text != before.get(name)}

    run()
    return run


def test_a_setting_reruns_only_the_stages_that_read_it(params, first_stage):
    change(params, encoder={"batch_size": 2}, runtime={"device": "cpu"}, vcl={"alpha": 0.5})
    assert first_stage() == {"plan@vcl"}
    change(params, decode={"length_penalty": 1.0})
    assert first_stage() == {"generate", "analyse", "score", "report"}
    change(params, decode={"top_p": 1.0}, tapm={"margin": 2.0})  # a default, and what no run reads
    assert first_stage() == set()


def test_an_explicit_precision_extracts_again(params, first_stage):
    change(params, runtime={"precision": "fp32"})
    encoders = {"encode@global", "encode@obj", "encode@grid", "detect@objects"}
    assert encoders | {"train"} <= first_stage()


def test_a_project_keeps_its_commits_and_another_commit_reruns(params, first_stage):
    assert first_stage(head="2" * 40) == set()
    use_preset(params, None, None, ["seq2seq"])
    assert first_stage(head="2" * 40) == {"plan@seq2seq"}
    commits = json.loads(paths.fingerprint("plan@seq2seq").read_text())["models"]
    assert commits == {"distilbert/distilgpt2": f"distilbert/distilgpt2@{'1' * 40}"}
    paths.COMMITS.unlink()
    assert {"plan@vcl", "plan@seq2seq", "encode@global"} < first_stage(head="2" * 40)


@pytest.mark.parametrize(
    ("changes", "stage"),
    [
        ({"runs": {"vcl": {"stores": ["global", "obj", "oracle"]}}}, "oracle"),
        ({"runs": {"theirs": {"predictions": "theirs.jsonl"}}}, "untrained"),
        ({"detect": {"backend": "given"}}, "detect"),
        ({"analyses": {"probe": True}}, "probe"),
        ({"decode": {"cast_bias": 2.0}}, "track"),
    ],
)
def test_a_key_that_needs_another_stage_stops_once(params, first_stage, changes, stage):
    edit(params, r"  cast:\n(    .*\n)+", "")
    change(params, analyses={"probe": False})
    use_preset(params, None, None)
    first_stage()
    change(params, **changes)
    with pytest.raises(InputError, match=f"(?s)needs other stages .*{stage}.*same command again"):
        first_stage()
    assert first_stage()
    assert read_graph() == derive_graph(Params.load(params))
    assert not read_graph()["faces"] or Params.load(params).read("faces.backend", str) == "given"


def test_a_removed_runs_stores_are_turned_off_without_a_stop(params, first_stage):
    edit(params, r"  bert_hlstm:\n(    .*\n)+", "")
    assert first_stage() == {"encode@grid", "embed_text@bert"}
    assert json.loads(paths.fingerprint("encode@grid").read_text()) == {
        "off": ["data/features/grid.h5"]
    }
    assert list(read_graph()["encode"]) == ["global", "obj", "regions"]


def test_a_data_set_may_move_or_be_absent_but_not_be_misspelt(params, first_stage, tmp_path):
    data = tmp_path / "data set"
    data.mkdir()
    (data / "vwp.csv").write_text("rows")
    change(params, corpus={"dir": str(data)})
    use_preset(params, None, None)
    assert "prepare" in first_stage()
    change(params, corpus={"dir": str(tmp_path / "moved")})
    with pytest.raises(InputError, match=f"It was {data}"):
        first_stage()
    data.rename(tmp_path / "moved")
    assert first_stage() == set()
    shutil.rmtree(tmp_path / "moved")
    assert first_stage() == set()


def test_the_committed_graph_fits_the_committed_params():
    graph = Params.load(ROOT / "graph.yaml").read("graph", dict)
    assert graph == derive_graph(Params.load(ROOT / "params.yaml"))
