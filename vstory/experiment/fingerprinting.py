"""The first stage: a small file for every other stage, which changes when that one must rerun.

It holds hashes of the stage's code and of the files that its settings name, and those settings that
dvc.yaml can't list. Where a machine keeps its data, and how fast it is, is in none of them.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.components import is_component
from vstory.core.errors import InputError, SettingError
from vstory.core.files import remove, write_json, write_text
from vstory.core.fingerprints import files_in, hash_path, module_fingerprints
from vstory.core.params import Params
from vstory.core.reading import read_json
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings
from vstory.experiment.checks import check_stages
from vstory.experiment.graph import require_current_graph, stores_in
from vstory.experiment.validation import read_recipe, read_runs, read_section, validate
from vstory.features.table import store_table
from vstory.vision.face_pack import pack_folder
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

Fingerprint = dict[str, dict[str, Any]]

_LAST_FOLDER = paths.SCRATCH / "data_set.txt"  # which a clone doesn't get
_OUTPUTS = (paths.FINGERPRINTS, paths.RESULTS)


def write_fingerprints(params: Params) -> None:
    """Nothing is written unless every stage that changed passes its checks."""
    validate(params)
    stages = _describe(params, require_current_graph(params))
    last = {name: _read(name) for name in stages}
    found = {name: _fingerprint(*each, last[name]) for name, each in stages.items()}
    changed = [name for name in stages if found[name] != last[name]]
    check_stages(params, changed)
    for name in changed:  # again, since a check may have downloaded the face pack
        write_json(paths.fingerprint(name), _fingerprint(*stages[name], last[name]))
    for file in set(paths.FINGERPRINTS.iterdir()) - set(map(paths.fingerprint, stages)):
        remove(file)
    paths.store("").parent.mkdir(exist_ok=True)  # a dep of every plan, even if no run has a store
    hashed = {stages[name][2][key] for name in stages for key in found[name]["files"]}
    for path in sorted(path for path in hashed if not _is_there(path)):
        log.warning("There is nothing at %s, so what was made from it stands.", path)


def _describe(
    params: Params, graph: dict[str, Any]
) -> dict[str, tuple[list[str], dict[str, Any], dict[str, Path]]]:
    """Each stage's modules, its settings, and the paths that it may read, by setting."""
    scripts = {file.stem: [f"stages.{file.stem}"] for file in Path("stages").glob("[!_]*.py")}
    modules = {name: own for name, own in scripts.items() if name not in ("fingerprint", "extract")}
    settings: dict[str, dict[str, Any]] = {name: {} for name in modules}
    settings["prepare"] = {"corpus": read_section(params, "corpus", without="dir")}
    settings["score"] = settings["controls"] = {
        "score": read_section(params, "score", without="resamples")
    }
    table = store_table(params)
    for kind in (table[name] for name in stores_in(graph, params)):
        filler = f"vstory.features.{kind.fill.partition(':')[0]}"
        modules.setdefault(kind.stage, ["stages.extract"]).append(filler)
        own = {name: read_section(params, name, without="batch_size") for name in kind.sections}
        settings[kind.stage] = settings.get(kind.stage, {}) | own
    for name, run in read_runs(params).items():
        modules[f"plan@{name}"] = [run.loss.partition(":")[0]] if run.loss else []
        settings[f"plan@{name}"] = read_recipe(params, name).model_dump(mode="json")
    stages = {}
    for name, own in settings.items():
        texts = dict(_texts(own))
        classes = [text.partition(":")[0] for text in texts.values() if is_component(text)]
        files = {key: path for key, text in texts.items() if (path := _as_path(key, text))}
        if own.get("faces", {}).get("backend") == "insightface":
            files["faces.pack"] = pack_folder(params.read("faces", FaceSettings))[0]
        stages[name] = [*modules[name], *classes], own, files
    if (folder := params.read("corpus", CorpusSettings).dir) != SAMPLE_DIR:  # DVC follows that
        stages["prepare"][2]["corpus.dir"] = _data_set(Path(folder))
    return stages


def _data_set(folder: Path) -> Path:
    """It may be absent, as in a clone, unless this project's last one is still there."""
    if Path.cwd().is_relative_to(folder.resolve()):
        fault = f"{folder} holds this project, whose every output would change the data set."
        raise SettingError("corpus.dir", fault, "Move the data to a folder of its own.")
    if _is_there(folder):
        write_text(_LAST_FOLDER, str(folder.resolve()))
    elif _LAST_FOLDER.exists() and _is_there(last := Path(_LAST_FOLDER.read_text("utf-8"))):
        raise SettingError("corpus.dir", f"there is nothing at {folder}.", f"It was {last}.")
    return folder


def _fingerprint(
    modules: list[str], settings: dict[str, Any], files: dict[str, Path], last: Fingerprint
) -> Fingerprint:
    """A file that this machine lacks keeps its last hash, so that pulled work stays current."""
    known = last.get("files", {}) if last.get("settings") == settings else {}
    hashes = {k: hash_path(path) if _is_there(path) else known.get(k) for k, path in files.items()}
    return {
        "settings": settings,
        "files": {key: digest for key, digest in hashes.items() if digest},
        "code": module_fingerprints(*modules),
    }


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for inner, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(each, f"{key}.{inner}".lstrip("."))


def _as_path(key: str, text: str) -> Path | None:
    """What the text would name, unless that is a folder that no setting could mean."""
    with suppress(OSError, ValueError, RuntimeError):  # any text may come
        path = Path(text).expanduser()
        may_be_folder = key.endswith(("model", "pack")) or ".settings." in key
        holds_outputs = any(Path(o).absolute().is_relative_to(path.resolve()) for o in _OUTPUTS)
        if not path.is_dir() or (may_be_folder and not holds_outputs):
            return path
    return None


def _is_there(path: Path) -> bool:
    return next(files_in(path), None) is not None


def _read(stage: str) -> Fingerprint:
    with suppress(InputError):
        return read_json(paths.fingerprint(stage))
    return {}
