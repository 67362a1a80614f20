"""The first stage: a small file for every other stage, which changes when that one must rerun.

It holds the stage's settings, the commits of its pretrained models, and hashes of its code and of
the files that its settings name. Where a machine keeps its data, and how fast it is, is left out.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vstory.core import hub, paths
from vstory.core.components import is_component
from vstory.core.errors import InputError, SettingError, listed
from vstory.core.files import remove, write_json, write_text
from vstory.core.fingerprints import files_in, hash_path, module_fingerprints
from vstory.core.params import Params
from vstory.core.reading import read_json
from vstory.data.settings import SAMPLE_DIR
from vstory.features.table import store_path, store_table
from vstory.pipeline import graph
from vstory.pipeline.checks import check_stages, models_by_stage
from vstory.pipeline.entry import read_graph, use_recorded_commits
from vstory.pipeline.outputs import clear_stale_outputs, protect_results
from vstory.pipeline.presets import use_preset
from vstory.pipeline.validation import read_recipe, read_runs, read_section, validate
from vstory.vision.faces import pack_folder
from vstory.vision.mmdet_files import with_bases
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

Fingerprint = dict[str, Any]

_LAST_DATA_SET = paths.SCRATCH / "data_set.txt"  # which a clone doesn't get
# Stages depend on these folders, even where no run puts anything in them.
_FOLDERS = (paths.store("").parent, paths.curves("", 0).parent, paths.steps("", 0).parent)


@dataclass
class _Inputs:
    """What a stage's result depends on, besides other stages' outputs."""

    modules: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)  # that it may read, by setting
    models: dict[str, str] = field(default_factory=dict)  # NAME@COMMIT, by the name as written


def write_fingerprints(params: Params) -> None:
    """Write the fingerprints, but none unless every stage that changed passes its checks."""
    validate(params)
    turned_off = _update_graph(params)
    use_recorded_commits()
    stages = _describe_stages(params)
    before = {name: _read_fingerprint(name) for name in stages}
    after = {name: _fingerprint(inputs, before[name]) for name, inputs in stages.items()}
    changed = [name for name in stages if after[name] != before[name]]
    check_stages(params, changed)
    protect_results(params)
    clear_stale_outputs(params)
    for name in changed:  # again, since a check may have downloaded the face pack
        write_json(paths.fingerprint(name), _fingerprint(stages[name], before[name]))
    commits = {name: pin for inputs in stages.values() for name, pin in inputs.models.items()}
    write_json(paths.COMMITS, commits)
    for file in set(paths.FINGERPRINTS.iterdir()) - {
        paths.COMMITS,
        *map(paths.fingerprint, stages),
    }:
        remove(file)
    for name, outputs in turned_off.items():
        write_json(paths.fingerprint(name), {"off": outputs})
    for folder in _FOLDERS:
        folder.mkdir(parents=True, exist_ok=True)
    hashed = {stages[name].files[key] for name in stages for key in after[name]["files"]}
    for path in sorted(path for path in hashed if not _has_files(path)):
        log.warning("There is nothing at %s, so what was made from it stands.", path)


def _update_graph(params: Params) -> dict[str, list[str]]:
    """Bring graph.yaml up to date, and stop if the graph that DVC has read lacks something.

    Gives the extraction stages that no run needs any more, each with its outputs.
    """
    current, wanted, table = read_graph(), graph.derive_graph(params), store_table(params)
    if current == wanted:
        return {}
    groups = {kind.stage.partition("@")[0] for kind in table.values()}
    lacking = [
        name
        for name, value in wanted.items()
        if name != "tracks"  # which follows from `track`
        and value != current.get(name)
        and not (name in groups and value.items() <= current.get(name, {}).items())
    ]
    if lacking:
        use_preset(paths.PARAMS, None, None)
        raise InputError(
            f"params.yaml: now needs other stages ({listed(lacking)}), and DVC can't change "
            f"them while it runs. {paths.GRAPH} has been brought up to date.",
            "Run the same command again. For a queued experiment, first make the change in "
            "params.yaml and run `vstory use`.",
        )
    graph.write_graph(Path(), params, graph.read_preset_record(Path()))
    turned_off = {}
    for stage in graph.stage_names(current, groups) - graph.stage_names(wanted, groups):
        stores = [store_path(table, name) for name, kind in table.items() if kind.stage == stage]
        # A store that has left the section `features` is not in the table.
        turned_off[stage] = list(map(str, stores or [paths.store(stage.partition("@")[2])]))
    return turned_off


def _describe_stages(params: Params) -> dict[str, _Inputs]:
    stages: dict[str, _Inputs] = defaultdict(_Inputs)
    for script in sorted(Path("stages").glob("[!_]*.py")):
        if script.stem not in ("fingerprint", "extract"):
            stages[script.stem].modules.append(f"stages.{script.stem}")
    precision = {"runtime": read_section(params, "runtime", without="device")}
    decode = {"decode": read_section(params, "decode")}
    score = {"score": read_section(params, "score", without="resamples")}
    stages["draw"].settings = {"sample": read_section(params, "sample")}
    stages["prepare"].settings = {"corpus": read_section(params, "corpus", without="dir")}
    stages["train"].settings = precision
    stages["generate"].settings = stages["analyse"].settings = decode
    stages["controls"].settings = score
    stages["score"].settings = score | decode
    stages["report"].settings = {"score": read_section(params, "score")} | decode
    table = store_table(params)
    for kind in (table[name] for name in graph.needed_stores(params)):
        inputs = stages[kind.stage]
        inputs.modules += ["stages.extract", kind.fill.partition(":")[0]]
        for section in kind.sections:
            inputs.settings[section] = read_section(params, section, without="batch_size")
        if kind.uses_precision:
            inputs.settings |= precision
    for name, run in read_runs(params).items():
        stages[f"plan@{name}"].settings = read_recipe(params, name).model_dump(mode="json")
        if run.loss:
            stages[f"plan@{name}"].modules.append(run.loss.partition(":")[0])

    for inputs in stages.values():
        for key, text in _texts(inputs.settings):
            if is_component(text):
                inputs.modules.append(text.partition(":")[0])
            elif _may_be_read(key, text):
                inputs.files[key] = Path(text).expanduser()
        if inputs.settings.get("faces", {}).get("backend") == "insightface":
            inputs.files["faces.pack"] = pack_folder(params.read("faces", FaceSettings))[0]
    for name, models in models_by_stage(params).items():
        for key, model in models.items():
            if not hub.is_folder(model):
                stages[name].models[model] = hub.pinned(key, model)
    if (folder := params.read("corpus.dir", str)) != SAMPLE_DIR:  # DVC follows that one itself
        _check_data_set(Path(folder))
        stages["prepare"].files["corpus.dir"] = Path(folder)
    return stages


def _check_data_set(folder: Path) -> None:
    """The data set may be absent, as in a clone, unless this project's last one is still there."""
    if Path.cwd().is_relative_to(folder.resolve()):
        fault = f"{folder} holds this project, whose every output would change the data set."
        raise SettingError("corpus.dir", fault, "Move the data to a folder of its own.")
    if _has_files(folder):
        write_text(_LAST_DATA_SET, str(folder.resolve()))
    elif _LAST_DATA_SET.exists() and _has_files(last := Path(_LAST_DATA_SET.read_text("utf-8"))):
        raise SettingError("corpus.dir", f"there is nothing at {folder}.", f"It was {last}.")


def _fingerprint(inputs: _Inputs, last: Fingerprint) -> Fingerprint:
    """A file that this machine lacks keeps its last hash, so that pulled work stays current."""
    known = last.get("files", {}) if last.get("settings") == inputs.settings else {}
    hashes = {
        key: _hash(key, path) if _has_files(path) else known.get(key)
        for key, path in inputs.files.items()
    }
    return {
        "settings": inputs.settings,
        "models": inputs.models,
        "files": {key: digest for key, digest in hashes.items() if digest},
        "code": module_fingerprints(*inputs.modules),
    }


def _hash(key: str, path: Path) -> str:
    """Hash what a setting names. An mmdet config counts with those that it inherits."""
    return " ".join(map(hash_path, with_bases(path) if key == "detect.config" else [path]))


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in nested settings, with its dotted key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, f"{key}.{part}".lstrip("."))


def _may_be_read(key: str, text: str) -> bool:
    """Whether a setting could name a path that its stage reads. Only some can mean a folder."""
    with suppress(OSError, ValueError, RuntimeError):  # any text may come
        path = Path(text).expanduser()
        may_be_folder = key.endswith(("model", "pack")) or ".settings." in key
        outputs = (paths.FINGERPRINTS.absolute(), paths.RESULTS.absolute())
        holds_outputs = any(output.is_relative_to(path.resolve()) for output in outputs)
        return not path.is_dir() or (may_be_folder and not holds_outputs)
    return False


def _has_files(path: Path) -> bool:
    return next(files_in(path), None) is not None


def _read_fingerprint(stage: str) -> Fingerprint:
    with suppress(InputError):
        return read_json(paths.fingerprint(stage))
    return {}
