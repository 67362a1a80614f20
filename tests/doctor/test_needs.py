import shutil

import pytest
from ruamel.yaml import YAML

from tests.builders import three_splits, write_vist, write_vwp
from tests.conftest import ROOT
from vstory.core.params import Params
from vstory.doctor.needs import Needs
from vstory.experiment.presets import use_preset


@pytest.mark.parametrize(
    ("preset", "added", "sections", "extras"),
    [
        ("sample", [], "detect encoder cnn bert gpt", False),
        ("sample", ["vlm"], "detect track encoder cnn bert gpt vlm", False),
        ("vwp-paper", [], "encoder gpt", True),
        ("vist-paper", [], "cnn bert", False),
    ],
)
def test_only_what_the_runs_read_is_needed(tmp_path, preset, added, sections, extras):
    params = shutil.copy(ROOT / "params.yaml", tmp_path / "params.yaml")
    write_vwp(tmp_path / "vwp-paper", three_splits())
    for number, split in enumerate(("train", "val", "test")):
        write_vist(tmp_path / "vist-paper", {number: (number, [number])}, split)
    data = None if preset == "sample" else tmp_path / preset
    use_preset(params, preset, data, added)
    needs = Needs.of(Params.load(params))
    assert list(needs.models) == [f"{section}.model" for section in sections.split()]
    assert (bool(needs.mmdet), bool(needs.faces), needs.data) == (extras, extras, data)


def test_a_runs_own_model_and_a_metrics_are_needed_and_a_servers_is_not(tmp_path):
    served = {"endpoint": "http://127.0.0.1:1", "model": "b/served"}
    values = YAML(typ="safe").load(ROOT / "params.yaml") | {
        "runs": {
            "large": {"settings": {"model": "a/large"}},
            "served": {"family": "vlm", "objective": "vlm", "stores": [], "settings": served},
        },
        "score": {
            "metrics": ["grounding", "coherence"],
            "settings": {"coherence": {"model": "c/judge"}},
        },
    }
    models = Needs.of(Params(values)).models
    del models["encoder.model"]
    assert models == {
        "runs.large.settings.model": "a/large",
        "score.settings.grounding.model": "google/siglip-base-patch16-224",
        "score.settings.coherence.model": "c/judge",
    }
