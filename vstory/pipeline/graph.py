"""Which optional stages the settings need. dvc.yaml reads them from graph.yaml."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vstory.core import paths
from vstory.core.errors import InputError, SettingError
from vstory.core.files import write_text
from vstory.core.params import Params
from vstory.core.reading import read_text
from vstory.data.records import IMAGES
from vstory.data.settings import SAMPLE_DIR
from vstory.features.table import store_path, store_table, with_inputs
from vstory.models.settings import DecodeSettings
from vstory.pipeline.validation import AnalysisSettings, declared, loss_needs_tracks, read_runs
from vstory.vision.settings import FaceSettings, TrackSettings

# Where dvc.yaml names the runs to train. DVC can't filter `runs`, so a project with untrained runs
# takes a list from the graph. Any other reads `runs` itself, where a new run needs no new graph.
TRAINED_RUNS = re.compile(r'(?<=&trainings \{run: "\$\{)[\w.]+')

_HEADING = "# Written by `vstory use`: the stages that are on, and the last preset. Commit it.\n"


def _probed_stores(params: Params) -> list[str]:
    has_embeddings = params.read("faces", FaceSettings).backend != "given"
    return ["regions", "insightface"] if has_embeddings else ["regions"]


def needed_stores(params: Params) -> list[str]:
    """The stores that the runs and the analyses read, and all that those are made from."""
    runs, analyses = read_runs(params).values(), params.read("analyses", AnalysisSettings)
    decode = params.read("decode", DecodeSettings)
    stores = [store for run in runs for store in run.stores]
    if any(loss_needs_tracks(name, run) for name, run in read_runs(params).items()):
        stores.append("cast")
    if analyses.probe:
        stores += _probed_stores(params)
    if analyses.track or any(run.reads_tracks(decode) for run in runs):
        stores.append("tracks")
    stores = with_inputs(store_table(params), stores)
    if params.read("faces", FaceSettings).backend == "given":
        cure = "Set faces.backend: insightface"
        if "insightface" in stores:
            fault = "given faces have no embedding, but a run reads the store insightface."
            raise SettingError("faces.backend", fault, f"{cure}.")
        if "tracks" in stores and params.read("track", TrackSettings).faces:
            fault = "is true, but given faces have no embedding to track by."
            raise SettingError("track.faces", fault, f"{cure}, or track.faces: false.")
    return stores


def derive_graph(params: Params) -> dict[str, Any]:
    """The items of each optional stage. One with none is off, and `after` is an item's own dep."""
    table, images = store_table(params), (paths.CORPUS / IMAGES).as_posix()
    is_drawn = params.read("corpus.dir", str) == SAMPLE_DIR
    graph: dict[str, Any] = {
        "draw": ["sample"] if is_drawn else [],
        "data_set": SAMPLE_DIR if is_drawn else paths.fingerprint("prepare").as_posix(),
        **{kind.stage.partition("@")[0]: {} for kind in table.values()},
    }
    for kind in (table[name] for name in needed_stores(params)):
        group, _, item = kind.stage.partition("@")
        after = store_path(table, kind.inputs[-1]).as_posix() if kind.inputs else images
        graph[group].setdefault(item, {"after": after})
    analyses = params.read("analyses", AnalysisSettings)
    probed = {"after": paths.store(_probed_stores(params)[-1]).as_posix()}
    classes = {name: declared(name, run) for name, run in sorted(read_runs(params).items())}
    untrained = [name for name in classes if not classes[name].is_trained]
    lstms = [name for name in classes if classes[name].params_section == "lstm"]
    return graph | {
        "tracks": paths.TRACKS.as_posix() if graph["track"] else images,
        "probe": {"characters": probed} if analyses.probe else {},
        "analyse": lstms if analyses.lstm else [],
        "untrained": untrained,
        "trained": [name for name in classes if name not in untrained] if untrained else [],
    }


def stage_names(graph: dict[str, Any], groups: set[str]) -> set[str]:
    """The stages of these groups that are on, as DVC names them."""
    return {f"{group}@{item}" for group in groups for item in graph.get(group, ())}


def read_preset_record(project: Path) -> dict[str, Any]:
    """What `vstory use` noted of the last preset, if anything."""
    try:
        return Params.load(project / paths.GRAPH).read("preset", dict[str, Any])
    except InputError:  # the file is missing or damaged, and is about to be written anew
        return {}


def write_graph(project: Path, params: Params, preset_record: dict[str, Any]) -> None:
    """Write graph.yaml, and point dvc.yaml at the runs to train."""
    graph, pipeline = derive_graph(params), project / "dvc.yaml"
    if pipeline.is_file():
        before = read_text(pipeline)
        after, count = TRAINED_RUNS.subn("graph.trained" if graph["untrained"] else "runs", before)
        if graph["untrained"] and not count:
            raise InputError(
                f"{pipeline}: has no matrix named &trainings, so it would train every run.",
                "Take that line from vstory's dvc.yaml, which an upgrade leaves in .vstory/new.",
            )
        if after != before:
            write_text(pipeline, after)
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = None, 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump({"graph": graph, "preset": preset_record}, text)
    write_text(project / paths.GRAPH, _HEADING + text.getvalue())
