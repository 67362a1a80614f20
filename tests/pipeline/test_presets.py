"""`vstory use`: what it writes, and that it loses nothing of the user's."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest

from tests.builders import three_splits, vwp_row, write_folders, write_vist, write_vwp
from tests.conftest import ROOT
from tests.pipeline.test_params import change, edit
from vstory.core.errors import InputError
from vstory.core.files import write_json
from vstory.core.params import Params
from vstory.data.formats import read_listing
from vstory.features.table import check_labels
from vstory.pipeline.entry import read_graph
from vstory.pipeline.graph import derive_graph
from vstory.pipeline.presets import use_preset
from vstory.pipeline.validation import read_section, validate

RELEASED_PROJECT = ROOT / "tests/pipeline/fixtures/project-59368b5.zip"


def values(path):
    return Params.load(path).document


@pytest.fixture
def books(tmp_path):
    return write_folders(tmp_path / "books", "abc")


def test_the_default_file_is_short_and_has_only_what_its_runs_use(params):
    text = params.read_text()
    assert len(re.findall(r"(?m)^ *\w+: +[^\s#]", text)) <= 80
    assert len(text.splitlines()) <= 120
    assert not {"vlm", "lora", "tapm", "compute"} & set(values(params))
    assert values(params)["vcl"]["alpha"] == 0.1


@pytest.mark.parametrize("preset", ["sample-all", "sample-paper", "vist-full", "vwp-paper"])
def test_every_preset_is_valid_and_leaves_no_trace(params, tmp_path, preset, caplog):
    before, data = params.read_text(), None
    if preset == "vist-full":
        write_vist(data := tmp_path / "vist", {1: (1, [1])})
    elif preset == "vwp-paper":
        data = write_vwp(tmp_path / "vwp", three_splits())
    written = use_preset(params, preset, data)
    assert values(params) == written.document
    assert list(values(params)["runs"]) == list(written.document["runs"])
    assert (read_section(written, "corpus")["on_leak"] == "keep") == bool(data)
    use_preset(params, "sample", None)
    assert sorted(params.read_text().split()) == sorted(before.split())
    assert "Kept" not in caplog.text


@pytest.mark.parametrize("name", ["sample-long", "sample-vcl", "films"])
def test_the_recorded_experiments_are_whole_params_files(params, name):
    shutil.copy(ROOT / f"benchmarks/{name}.yaml", params)
    before = values(params)
    use_preset(params, None, None)
    assert (values(params), bool(read_graph()["track"])) == (before, True)


def test_adding_a_run_to_the_same_preset_keeps_every_edit(params, books, caplog):
    use_preset(params, "folder", books)
    mine = {"mine": {"settings": {"layers": 1}}}
    change(params, seeds=[0, 1], runs=mine, gpt={"train": {"epochs": 9.0}}, vcl={"pool": "mean"})
    edit(params, "device: auto .*", "device: cpu  # my laptop")
    edit(params, "\ndecode:", "\n# short stories\ndecode:")
    edit(params, r"  no_repeat_ngram: 3.*\n", "")
    before = values(params)
    use_preset(params, "folder", books, ["seq2seq"])
    after = values(params)
    assert list(after["runs"]) == ["tagged", "mine", "seq2seq"]
    assert after["runs"]["mine"] == mine["mine"]
    assert all(after[name] == before[name] for name in ("seeds", "gpt", "runtime", "corpus"))
    assert (after["decode"]["no_repeat_ngram"], after["vcl"]["pool"]) == (0, "mean")
    assert all(text in params.read_text() for text in ("# my laptop", "# short stories\ndecode:"))
    assert "gpt.train.epochs: 9.0" in caplog.text


def test_edits_go_along_to_another_preset_unless_it_sets_them_itself(params, books):
    use_preset(params, None, None, ["tapm"])
    change(params, decode={"beam": 3}, gpt={"layers": 4})
    edit(params, "  vcl:\n", "  vcl:  # the best so far\n")
    before = params.read_text(), read_graph()
    with pytest.raises(InputError, match=r"(?s)replace your gpt\.layers: 4\..*--reset"):
        use_preset(params, "folder", books)
    assert (params.read_text(), read_graph()) == before
    change(params, gpt={"layers": 2})
    use_preset(params, "folder", books)
    assert (list(values(params)["runs"]), values(params)["decode"]["beam"]) == (
        ["tagged", "tapm"],
        3,
    )
    assert "# the best so far" in params.read_text()


def test_a_removed_run_stays_removed_until_a_reset(params):
    fresh = values(params)
    edit(params, r"  bert_hlstm:\n(    .*\n)+", "")
    change(params, runtime={"device": "cpu"})
    use_preset(params, "sample", None)
    assert ("grid" in read_graph()["encode"], "lstm" in values(params)) == (False, False)
    change(params, vcl={"alhpa": 2})
    use_preset(params, "sample", None, reset=True)
    assert values(params) == fresh | {"runtime": {"device": "cpu", "precision": "auto"}}


def test_an_added_run_brings_the_presets_sections(params, books):
    use_preset(params, "folder", books)
    assert "lstm" not in values(params)
    use_preset(params, None, None, ["hlstm"])
    assert (values(params)["lstm"]["hidden"], "resnet18" in values(params)["cnn"]["model"]) == (
        256,
        True,
    )
    edit(params, r"\nlstm:\n(  .*\n)+", "")
    use_preset(params, None, None)
    assert "lstm" not in values(params)


def test_several_uses_at_once_lose_no_run(params):
    runs = ["seq2seq", "tapm", "hlstm", "oracle", "enc_dec", "vcl_body"]
    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(lambda run: use_preset(params, "sample", None, [run]), runs))
    assert set(runs) < set(values(params)["runs"])
    assert read_graph() == derive_graph(Params.load(params))


def test_a_full_file_of_the_last_release_is_left_alone_and_its_edits_are_known(params, books):
    with ZipFile(RELEASED_PROJECT) as archive:
        archive.extractall(members=["params.yaml", "graph.yaml"])
    edit(params, "alpha: 1.0", "alpha: 0.5")
    before = params.read_text()
    use_preset(params, None, None)
    assert params.read_text() == before
    after = use_preset(params, "folder", books).document
    assert (after["vcl"]["alpha"], after["gpt"]["train"]["warmup_steps"]) == (0.5, 0.04)
    assert (list(after["runs"]), after["gpt"]["layers"]) == (["tagged"], None)
    validate(Params.load(params))


def test_a_refused_preset_changes_nothing(params, tmp_path):
    before = params.read_text()
    write_vist(tmp_path / "vist", {1: (1, [1])})
    for preset, data, message in [
        ("vwp-smal", None, "Did you mean 'vwp-small'"),
        ("vwp-small", None, "Add --data DIR"),
        ("vwp-small", tmp_path / "nowhere", "no such folder"),
        ("vwp-small", tmp_path / "vist", "holds vist, not vwp"),
        ("sample", tmp_path / "vist", "draws its own data"),
        ("vwp-small", write_vwp(params.parent / "data/sample", three_splits()), "would replace"),
    ]:
        with pytest.raises(InputError, match=message):
            use_preset(params, preset, data)
    assert params.read_text() == before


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
    change(params, analyses={"probe": True}, runs={})
    use_preset(params, "sample", None)
    with pytest.raises(InputError, match="the probe needs labels with a box"):
        check_labels(read_graph(), sequences, "vwp")


def test_a_kept_run_keeps_its_built_in_features_in_another_preset(params, books):
    use_preset(params, "folder", books, ["named"])
    assert set(use_preset(params, "sample", None).document["features"]) == {
        "obj",
        "regions",
        "siglip",
    }


def test_an_edit_of_a_released_file_is_no_other_presets_old_value(params):
    with ZipFile(RELEASED_PROJECT) as archive:
        archive.extractall(members=["params.yaml", "graph.yaml"])
    change(params, decode={"no_repeat_ngram": 3})
    after = use_preset(params, "sample", None).document
    assert (after["decode"]["no_repeat_ngram"], after["vcl"]["alpha"]) == (3, 0.1)
    assert after["track"]["threshold"] == 0.8
