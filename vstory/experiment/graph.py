"""Which optional stages the settings need. dvc.yaml reads them from graph.yaml."""

import io
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vstory.core import paths
from vstory.core.errors import InputError, listed
from vstory.core.files import write_text
from vstory.core.params import Params
from vstory.core.settings import Settings
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings
from vstory.corpus.stored import IMAGES
from vstory.experiment.entry import read_graph
from vstory.features.table import store_path, store_table, with_inputs
from vstory.models.settings import DecodeSettings, Run
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

_HEADING = (
    "# Written by `vstory use` from params.yaml: the optional stages that are on. Commit it.\n"
)


class AnalysisSettings(Settings):
    probe: bool = False  # how well each feature tells characters apart
    lstm: bool = False  # nearest sentences and words, and word probabilities
    track: bool = False  # track the cast even if no run needs it, for cm_tracked


def probed_stores(params: Params) -> list[str]:
    has_embeddings = params.read("faces", FaceSettings).backend != "given"
    return ["regions", *["insightface"] * has_embeddings]


def needed_stores(params: Params, also: Iterable[str] = ()) -> list[str]:
    runs, analyses = params.read("runs", dict[str, Run]), params.read("analyses", AnalysisSettings)
    decode = params.read("decode", DecodeSettings)
    read = [*also, *(store for run in runs.values() for store in run.stores)]
    read += probed_stores(params) if analyses.probe else []
    read += ["tracks"] * (analyses.track or any(r.reads_tracks(decode) for r in runs.values()))
    return with_inputs(store_table(params), read)


def derive_graph(params: Params, also: Iterable[str] = ()) -> dict[str, Any]:
    """DVC runs a stage once per item, so one with none is off. `after` is an item's own dep."""
    table, images = store_table(params), (paths.CORPUS / IMAGES).as_posix()
    is_drawn = params.read("corpus", CorpusSettings).dir == SAMPLE_DIR
    graph: dict[str, Any] = {
        "draw": ["sample"] * is_drawn,
        "data_set": SAMPLE_DIR if is_drawn else paths.fingerprint("prepare").as_posix(),
        **{kind.stage.partition("@")[0]: {} for kind in table.values()},
    }
    for kind in (table[name] for name in needed_stores(params, also)):
        group, _, item = kind.stage.partition("@")
        after = store_path(table, kind.inputs[-1]).as_posix() if kind.inputs else images
        graph[group].setdefault(item, {"after": after})
    analyses, runs = params.read("analyses", AnalysisSettings), params.read("runs", dict[str, Run])
    probed = {"after": paths.store(probed_stores(params)[-1]).as_posix()}
    lstms = (name for name, run in runs.items() if run.storyteller.startswith("vstory.models.lstm"))
    return graph | {
        "tracks": paths.TRACKS.as_posix() if graph["track"] else images,
        "probe": {"characters": probed} if analyses.probe else {},
        "analyse": sorted(lstms) if analyses.lstm else [],
    }


def stores_in(graph: dict[str, Any], params: Params) -> list[str]:
    """The stores that the graph's stages fill."""
    stages = {name: kind.stage.partition("@") for name, kind in store_table(params).items()}
    return [name for name, (group, _, item) in stages.items() if item in graph.get(group, ())]


def write_graph(project: Path, params: Params) -> None:
    text, yaml = io.StringIO(), YAML()
    yaml.default_flow_style = None
    yaml.dump({"graph": derive_graph(params)}, text)
    write_text(project / paths.GRAPH, _HEADING + text.getvalue())


def require_current_graph(params: Params) -> dict[str, Any]:
    """Stop if DVC has read a graph that can't give what the settings ask. Spare stores may stay."""
    graph, wanted = read_graph(), derive_graph(params)
    differing = [name for name in wanted if graph.get(name) != wanted[name]]
    if graph != derive_graph(params, stores_in(graph, params)):
        write_graph(Path(), params)
        raise InputError(
            f"params.yaml: now needs other stages ({listed(differing)}), and DVC can't change "
            f"them while it runs. {paths.GRAPH} has been brought up to date.",
            "Run the same command again. For a queued experiment, first make the change in "
            "params.yaml and run `vstory use`.",
        )
    if differing:
        log.warning("No run needs all of %s. `vstory use` turns the rest off.", listed(differing))
    return graph
