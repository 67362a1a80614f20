import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.builders import three_splits, vwp_row, write_vist, write_vwp
from tests.conftest import ROOT
from vstory.core.errors import InputError
from vstory.core.files import write_json
from vstory.core.params import Params
from vstory.corpus.formats import read_listing
from vstory.experiment.checks import check_stages
from vstory.experiment.graph import derive_graph, require_current_graph
from vstory.experiment.presets import use_preset
from vstory.experiment.validation import SECTIONS, validate
from vstory.features.labels import check_labels
from vstory.features.table import store_table
from vstory.models.gpt.settings import GptSettings


@pytest.fixture
def params(tmp_path):
    path = shutil.copy(ROOT / "params.yaml", tmp_path / "params.yaml")
    use_preset(path, "sample", None)
    return path


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def check_models(params):
    runs = params.read("runs", dict)
    check_stages(params, ["encode@global", *(f"plan@{run}" for run in runs)])


def comments(path):
    return re.findall("#.*", path.read_text())


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("alpha:", "alhpa:", r"vcl\.alhpa: unknown key\.\nDid you mean 'alpha'"),
        (
            "learning_rate:",
            "learningrate:",
            r"gpt\.train\.learningrate: .*\nDid you mean 'learning_rate'",
        ),
        ("objective:", "objectve:", r"runs\.seq2seq_obj\.objectve: .*\nDid you mean 'objective'"),
        ("\ndecode:", "\ndecod:", "Did you mean 'decode'"),
        (
            r"alpha: \S+",
            "alpha: -1",
            r"vcl\.alpha: is -1, but it should be greater than or equal to 0",
        ),
        (r"alpha: \S+", "alpha: .nan", r"vcl\.alpha: is NaN"),
        (
            r"top_k: \S+",
            "top_k: many",
            r'detect\.top_k: is "many", but it should be a valid integer',
        ),
        (r"top_k: \S+", "top_k: true", r"detect\.top_k: is true"),
        (r"seeds: .*", "seeds: [1, 1]", "List distinct seeds"),
        (r"seeds: .*", "seeds: [0", r"line \d+: not valid YAML"),
        ("margin:", "alpha:", "duplicate key"),
        (r"\[grid, words", "[words", "lstm needs the store grid"),
        ("  bert_hlstm:", "  control_x:", "is no valid name"),
        (r"\[global, obj\]", "[globl, obj]", "there is no store 'globl'.\nDid you mean 'global'"),
        (r"\[global, obj\]", "[obj]", "gpt needs the store global"),
        ("features: {}", "swin: {size: 56}", "swin: is another name for encoder"),
        ("features: {}", "features: {vit: {settings: {a: 1}}}", "only a class of your own"),
        ("features: {}", "features: {grid: {}}", r"features\.grid: is a built-in"),
        ("features: {}", "features: {vit: {modle: x}}", "Did you mean 'model'"),
    ],
)
def test_a_mistake_is_named_with_its_cure(params, pattern, replacement, message):
    edit(params, pattern, replacement)
    with pytest.raises(InputError, match=message):
        validate(Params.load(params))


def test_dvcs_way_of_writing_a_small_number_is_a_number(params):
    edit(params, r"learning_rate: \S+", "learning_rate: 1e-05")
    assert Params.load(params).read("gpt", GptSettings).train.learning_rate == 0.00001


def test_weights_that_cannot_be_had_are_named_up_front(params, tmp_path):
    edit(params, "model: distilbert/distilgpt2", f"model: {tmp_path}")
    with pytest.raises(InputError, match=r"(?s)gpt\.model: can't load.*model\.safetensors"):
        check_stages(Params.load(params), ["plan@vcl"])


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("size: 112", "size: 100", r"encoder\.size: 100 is no multiple"),
        (r"layers: \S+", "layers: 12", r"gpt\.layers: .* has only 6"),
        (
            "model: facebook/dinov2-small # any",
            "model: distilbert/distilgpt2 #",
            r"encoder\.model: .* reads text",
        ),
        (":GptStoryteller", ":Gpt", r"vstory\.models\.gpt\.model:Gpt can't be imported"),
        ("lstm.model:BertHlstm", "gpt.model:GptStoryteller", "is not of the family lstm"),
        ("objective: vcl", "objective: vcl\n    settings: {alhpa: 1}", "Did you mean 'alpha'"),
        ("objective: vcl", "objective: vcl\n    settings: {alpha: -1}", r"settings\.alpha: is -1"),
        ("objective: vcl", "objective: json:JSONDecoder", "is no Loss"),
        ("\nruns:", "\nruns:\n  theirs: {predictions: gone.csv}", "there is no gone.csv"),
    ],
)
@pytest.mark.slow
def test_a_model_that_does_not_fit_is_named_up_front(params, pattern, replacement, message):
    edit(params, pattern, replacement)
    with pytest.raises(InputError, match=message):
        check_models(Params.load(params))


def test_presets_keep_comments_and_the_machines_settings(params, tmp_path):
    edit(params, "device: auto ", "device: cpu  # my laptop\n  ")
    before, wording = Params.load(params), comments(params)
    use_preset(params, "vwp-small", write_vwp(tmp_path / "vwp", three_splits()))
    after = Params.load(params)
    assert after.read("corpus.dir", str) == str(tmp_path / "vwp")
    assert (derive_graph(after)["draw"], after.read("runtime.device", str)) == ([], "cpu")
    use_preset(params, "sample", None)
    assert vars(Params.load(params)) == vars(before)
    assert comments(params) == wording


def test_stores_and_stages_follow_the_runs(params):
    wording = comments(params)
    edit(params, r"  bert_hlstm:\n(    .*\n)+", "")
    use_preset(params, None, None)
    graph = Params.load(params.with_name("graph.yaml")).read("graph", dict)
    assert (list(graph["encode"]), graph["embed_text"]) == (["global", "obj"], {})
    edit(params, r"(  vcl:\n(?:    .*\n)+)", r"\1# about the machine\n")
    use_preset(params, "sample", None)
    assert "sentences]\n# about the machine\n\nruntime:" in params.read_text()
    assert set(wording) < set(comments(params))


def test_boxes_may_have_an_encoder_of_their_own(params):
    usual, own = (store_table(use_preset(params, name, None)) for name in ("sample", "sample-vcl"))
    assert own == usual | {
        "obj": replace(usual["obj"], sections=("features.obj",)),
        "detect": own["detect"],
    }


def test_a_refused_preset_changes_nothing(params, tmp_path):
    before = params.read_text()
    write_vist(tmp_path / "vist", {1: (1, [1])})
    for preset, data, message in [
        ("vwp-smal", None, "Did you mean 'vwp-small'"),
        ("vwp-small", None, "Add --data DIR"),
        ("vwp-small", tmp_path / "nowhere", "no such folder"),
        ("vwp-small", tmp_path / "vist", "holds vist, not vwp"),
        ("sample", tmp_path / "vist", "draws its own data"),
    ]:
        with pytest.raises(InputError, match=message):
            use_preset(params, preset, data)
    assert params.read_text() == before


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs/settings.md").read_text()
    for section, kind in SECTIONS.items():
        for key, value in kind().model_dump().items():
            names = (
                [f"train.{k}" for k in value] if isinstance(value, dict) else [f"{section}.{key}"]
            )
            assert all(f"`{name}`" in manual for name in names), names


@pytest.mark.parametrize(
    "preset", ["sample-all", "sample-long", "sample-vcl", "sample-paper", "vist-full", "vwp-paper"]
)
def test_every_preset_is_valid_and_leaves_no_trace(params, tmp_path, preset):
    before = params.read_text()
    data = {
        "vist-full": lambda: write_vist(tmp_path / "vist", {1: (1, [1])}) and tmp_path / "vist",
        "vwp-paper": lambda: write_vwp(tmp_path / "vwp", three_splits()),
    }
    written = use_preset(params, preset, data.get(preset, lambda: None)())
    validate(Params.load(params))
    assert list(Params.load(params).read("runs", dict)) == list(written.read("runs", dict))
    use_preset(params, "sample", None)
    assert params.read_text().split() == before.split()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("given", "used"), [([], []), (["PRESET=sample-paper"], ["vstory use sample-paper"])]
)
def test_make_run_switches_preset_only_when_it_is_given_one(given, used):
    lines = subprocess.check_output(["make", "-n", "run", *given], cwd=ROOT, text=True)
    assert re.findall("vstory use.*|dvc repro", lines) == [*used, "dvc repro"]


def test_what_the_labels_do_not_suffice_for_is_left_out(params, tmp_path, caplog):
    rows = [vwp_row(n, n, split) for n, split in enumerate(("train", "train", "val"))]
    data = write_vwp(tmp_path / "vwp", rows)

    def label(*stories, box=None):
        people = {story: [[{"character": "char0", "box": box}]] * 3 for story in stories}
        write_json(data / "appearances.json", {"source": "test", "sequences": people})
        return use_preset(params, "vwp-paper", data)

    def parts(params):
        return "oracle" in params.read("runs", dict), bool(derive_graph(params)["probe"])

    assert parts(use_preset(params, "vwp-paper", data)) == (False, False)
    assert all(part in caplog.text for part in ("CM is left out", "the run oracle", "Table 4"))
    assert parts(label(2, box=[0, 0, 9, 9])) == (False, True)
    assert parts(label(0, 1)) == (False, False)
    with_oracle = label(0, 2)
    assert parts(with_oracle) == (True, False)
    label(2)
    sequences = read_listing(data)[1].sequences
    with pytest.raises(InputError, match=r"oracle needs labels for half of the train .*\(0 of 2"):
        check_labels(derive_graph(with_oracle), sequences, "vwp")
    use_preset(params, "sample", None)
    edit(params, "probe: false", "probe: true")
    with_probe = Params.load(params)
    with pytest.raises(InputError, match="the probe needs labels with a box"):
        check_labels(derive_graph(with_probe), sequences, "vwp")


def test_a_missing_section_takes_its_defaults_and_the_rest_stays(params):
    edit(params, r"tapm:\n(  .*\n)+", "")
    edit(params, r"alpha: \S+", "alpha: 0.25")
    filled = use_preset(params, None, None)
    assert (filled.read("tapm.margin", float), filled.read("vcl.alpha", float)) == (1, 0.25)


@pytest.mark.parametrize(
    ("pattern", "replacement", "stage"),
    [
        (r"\[global, obj\]", "[global, oracle]", "oracle"),
        ("backend: transformers", "backend: given", "detect"),
        ("probe: false", "probe: true", "probe"),
        (r"cast_bias: \S+", "cast_bias: 2.0", "track"),
    ],
)
def test_a_key_that_changes_the_graph_stops_once(params, monkeypatch, pattern, replacement, stage):
    monkeypatch.chdir(params.parent)
    edit(params, pattern, replacement)
    with pytest.raises(InputError, match=f"(?s)needs other stages .*{stage}.*same command again"):
        require_current_graph(Params.load(params))
    assert require_current_graph(Params.load(params)) == derive_graph(Params.load(params))


def test_a_spare_store_only_warns(params, monkeypatch, caplog):
    monkeypatch.chdir(params.parent)
    edit(params, r"  bert_hlstm:\n(    .*\n)+", "")
    assert "grid" in require_current_graph(Params.load(params))["encode"]
    assert "No run needs all of encode, embed_text" in caplog.text


def test_the_released_name_of_the_encoders_section_is_read_and_kept(params):
    edit(params, "\nencoder:", "\nswin:")
    assert use_preset(params, None, None).read("encoder.size", int) == 112
    assert "\nswin:" in params.read_text()
    assert "\nencoder:" not in params.read_text()


def test_the_committed_graph_fits_the_committed_params():
    graph = Params.load(ROOT / "graph.yaml").read("graph", dict)
    assert graph == derive_graph(Params.load(ROOT / "params.yaml"))


def test_a_data_set_where_the_sample_is_drawn_is_refused(params, tmp_path):
    with pytest.raises(InputError, match="would replace your files"):
        use_preset(params, "vwp-small", write_vwp(tmp_path / "data/sample", three_splits()))


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"\[global, obj\]", "[global, insightface]", "insightface needs the store obj"),
        (r"\[global, obj\]", "[global, obj, insightface]", "given faces have no embedding"),
        (r"\[global, obj\]", "[global, obj, grid]", "does not read the store grid"),
        ("objective: xent", "objective: tapm", "need each other"),
        (r"top_k: null", "top_k: 5", "need sample: true"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(params, pattern, replacement, message):
    edit(params, pattern, replacement)
    with pytest.raises(InputError, match=message):
        validate(Params.load(params))


def test_a_missing_ray_gives_its_install_command(monkeypatch):
    monkeypatch.setattr("vstory.experiment.checks.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"):
        check_stages(Params({"compute": {"engine": "ray"}}), [])
