"""`vstory use`: writing a preset into params.yaml, with the user's edits and comments kept.

graph.yaml notes the last preset's values, so whatever differs from them is an edit.
"""

import io
import json
import logging
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from vstory.core import paths
from vstory.core.errors import InputError, listed, suggest
from vstory.core.files import locked, write_text
from vstory.core.params import Params, merged, parse_yaml
from vstory.core.reading import read_text
from vstory.data.formats import read_listing, reader_class, recognise
from vstory.data.listing import FolderIndex
from vstory.data.records import SPLITS, Split
from vstory.data.settings import SAMPLE_DIR, CorpusSettings
from vstory.features.table import LABEL_STORES, lacking_labels, store_table
from vstory.models.settings import Run
from vstory.pipeline.graph import needed_stores, read_preset_record, write_graph
from vstory.pipeline.validation import (
    ALL_SECTIONS,
    SECTIONS,
    built_in_runs,
    read_runs,
    read_section,
    run_sections,
    validate,
)
from vstory.vision.faces import has_face_pack

log = logging.getLogger(__name__)

Values = dict[str, Any]  # nested, as in params.yaml
Flat = dict[tuple[str, ...], Any]  # by each setting's path

_PRESETS = parse_yaml(Path(__file__).with_name("presets.yaml"))
_SHOWN: dict[str, str] = _PRESETS["shown"]
_HEADING = (
    "# A key that is left out has its default. docs/settings.md lists every key.\n"
    "# To sweep one that is not here, add it first, or write `dvc exp run -S +KEY=VALUE`.\n"
)
_SECTION_START = re.compile(r"(?m)((?:^#.*\n|^\n)*)^(\w+):")  # with the comments above it
_DATA_SET = ("corpus", "dir")
_OF_THE_MACHINE = ("runtime", "compute")  # no preset's business
_ABSENT = object()


def use_preset(
    path: Path, preset: str | None, data: Path | None, add: Sequence[str] = (), reset: bool = False
) -> Params:
    """Write params.yaml and graph.yaml, but nothing unless the result is valid."""
    if not path.is_file():
        raise InputError(f"{path}: is not in this folder.", "Run this in the project's root.")
    if reset and preset is None:
        raise InputError("--reset: needs a preset to go back to.", "Name one, such as sample.")
    with locked(path.parent / paths.SCRATCH / "params"):
        in_file = Params.load(path).document
        if reset:
            kept = {name: in_file[name] for name in _OF_THE_MACHINE if name in in_file}
            record: Values = {"values": {"seeds": [0]}, "written": []}
        else:
            kept, record = in_file, read_preset_record(path.parent) or _nearest_preset(in_file)
        base, written = record["values"], record["written"]
        # A preset's section comes into the file only when a run first needs it.
        unwritten = {name: base[name] for name in base if name not in (*written, "features")}
        values = merged(unwritten, kept)
        values.setdefault("seeds", [0])
        if preset is not None:
            last_layout = _flat(_layout(base, written))
            typed = [key for key in _flat(kept) if key not in last_layout and key[0] in SECTIONS]
            new = _preset_values(preset, in_file, data, path.parent)
            values, edited = _switch(base, values, new, preset)
            settings = _settings(values)
            values = _with(values, {key: settings.get(key, _ABSENT) for key in typed})
            base, written, kept = new, [], dict.fromkeys(key[0] for key in (*typed, *edited))
        elif data is not None:
            recognise(FolderIndex(data), Params(values).read("corpus", CorpusSettings).format)
            values = _with(values, {_DATA_SET: _data_folder(data, path.parent)})
            kept = kept | {"corpus": None}
        values = _with_runs(values, add)
        validate(Params(values))
        newly_used = [name for name in _used_sections(Params(values)) if name not in written]
        values = merged(_layout(values, newly_used), values)
        values = {k: v for k, v in values.items() if k in (*kept, *newly_used, "seeds", "features")}
        write_graph(path.parent, Params(values), {"values": base, "written": written + newly_used})
        if reset or values != in_file:
            rewrite(path, values, afresh=reset)
    return Params(values)


def _switch(
    old: Values, current: Values, new: Values, name: str
) -> tuple[Values, list[tuple[str, ...]]]:
    """Carry the user's edits of the `old` preset over to the `new`. Gives the edited keys too."""
    before, mine = _settings(old), _settings(current)
    edits = {key: mine.get(key, _ABSENT) for key in _differing(before, mine) if key != _DATA_SET}
    if new["corpus"]["dir"] != SAMPLE_DIR:
        _fit_to_data_set(new, Params(_with(new, edits)).read("corpus", CorpusSettings))
    after = _settings(new)
    as_typed = _flat(current)  # which has a run without its defaults
    edits = {k: as_typed.get(k, edits[k]) for k in edits if edits[k] != after.get(k, _ABSENT)}
    described = {
        key: f"{'.'.join(key)}: {'removed' if value is _ABSENT else json.dumps(value)}"
        for key, value in edits.items()
    }
    if lost := [described[key] for key in edits if key in after and after[key] != before.get(key)]:
        raise InputError(
            f"params.yaml: the preset {name} would replace your " + "; ".join(lost) + ".",
            "Undo those edits, or add --reset to drop all of yours.",
        )
    if kept := [described[key] for key in edits if key[0] not in _OF_THE_MACHINE]:
        log.warning("Kept your %s. --reset drops your edits.", "; ".join(kept))
    return _with(new, edits), list(edits)


def _preset(name: str) -> Values:
    values = deepcopy(_PRESETS["presets"][name])
    return _with_runs(values | {"runs": {}}, values["runs"])


def _preset_values(name: str, current: Values, data: Path | None, project: Path) -> Values:
    """A preset's values, with the data set of --data, or else the current one if it fits."""
    if name not in _PRESETS["presets"]:
        raise InputError(f"there is no preset '{name}'.", suggest(name, _PRESETS["presets"]))
    values, corpus = _preset(name), current.get("corpus", {})
    if "corpus" not in values:
        if data is not None:
            raise InputError(f"the preset {name} draws its own data.", "Leave out --data.")
        return values | {"corpus": {"dir": SAMPLE_DIR}}
    layout = values["corpus"]["format"]
    if "track" in values and has_face_pack():
        values["track"]["faces"] = True
    if data is not None:
        recognise(FolderIndex(data), layout)
        return _with(values, {_DATA_SET: _data_folder(data, project)})
    if corpus.get("format") != layout or corpus.get("dir", SAMPLE_DIR) == SAMPLE_DIR:
        raise InputError(f"the preset {name} needs a data set.", "Add --data DIR.")
    return _with(values, {_DATA_SET: corpus["dir"]})


def _nearest_preset(current: Values) -> Values:
    """The record for a project that has none, as one of the last release."""
    mine, candidates = _settings(current), []
    for name, released in _PRESETS["released"].items():
        preset, keys = _preset(name), [tuple(key.split(".")) for key in released]
        as_released = {key: mine[key] for key in keys if mine[key] in released[".".join(key)]}
        added_since = dict.fromkeys(_settings(preset).keys() - mine.keys(), _ABSENT)
        candidates.append(_with(preset, as_released | added_since))
    nearest = min(candidates, key=lambda preset: len(_differing(_settings(preset), mine)))
    return {"values": nearest, "written": list(ALL_SECTIONS)}


def _data_folder(data: Path, project: Path) -> str:
    """The value of corpus.dir. It is absolute, since queued experiments run in a copy."""
    if data.resolve() != (project / SAMPLE_DIR).resolve():
        return str(data.resolve())
    if not (data / "sample.csv").is_file():
        raise InputError(
            f"{data}: is where the synthetic sample is drawn, which would replace your files.",
            "Move the data set to another folder.",
        )
    return SAMPLE_DIR


def _fit_to_data_set(preset: Values, corpus: CorpusSettings) -> None:
    """Keep a user's own splits, and leave out what needs labels that the data set lacks."""
    oracles = [name for name, run in preset["runs"].items() if {*run["stores"]} & {*LABEL_STORES}]
    has_probe = preset.get("analyses", {}).get("probe")
    is_benchmark = reader_class(corpus.format).benchmark
    if is_benchmark and not oracles and not has_probe:
        return
    sequences = read_listing(Path(corpus.dir), corpus.format, corpus.settings)[1].sequences
    if not is_benchmark:
        splits = {sequence.split for sequence in sequences}
        if splits == set(SPLITS):
            preset["corpus"]["split"] = "official"
        elif splits != {None}:
            log.warning("Split anew, since not all of %s is in train, val and test.", corpus.dir)
    elif not any(sequence.appearances for sequence in sequences):
        log.warning("%s has no labels in an appearances.json, so CM is left out.", corpus.dir)
    scored: Split = "val" if corpus.split == "validation" else "test"
    lacking = lacking_labels(sequences, ("train", scored))
    if oracles and "oracle" in lacking:
        log.warning("Left out the run %s, which needs %s.", listed(oracles), lacking["oracle"])
        preset["runs"] = {name: run for name, run in preset["runs"].items() if name not in oracles}
    if has_probe and "probe" in lacking:
        log.warning("Left out Table 4, which needs %s.", lacking["probe"])
        preset["analyses"]["probe"] = False


def _with_runs(values: Values, names: Sequence[str]) -> Values:
    """Add built-in runs, and the built-in features that any run reads. The rest stays."""
    runs, present, additions = built_in_runs(), _flat(values), dict[tuple[str, ...], Any]()
    for name in names:
        if name not in runs:
            raise InputError(f"--add: there is no built-in run '{name}'.", suggest(name, runs))
        additions["runs", name] = {key: runs[name][key] for key in runs[name] if key != "family"}
    values = _with(values, {key: value for key, value in additions.items() if key not in present})
    entries = Params(values).read("runs", dict[str, dict[str, Any]]).values()
    read = [store for run in entries for store in run.get("stores") or ()]
    features = {("features", name): _PRESETS["features"][name] for name in _PRESETS["features"]}
    return _with(values, {k: v for k, v in features.items() if k[1] in read and k not in present})


def _used_sections(params: Params) -> list[str]:
    used = {"seeds", "runs", "runtime", "corpus", "decode", "score", "analyses"}
    if params.read("corpus.dir", str) == SAMPLE_DIR:
        used.add("sample")
    table = store_table(params)
    used.update(section for store in needed_stores(params) for section in table[store].sections)
    for run in read_runs(params).values():
        used.update(() if run.predictions else run_sections(run))
    return [name for name in ALL_SECTIONS if name in used]


def _layout(values: Values, sections: list[str]) -> Values:
    """These sections as they are written: their values, and the keys that people sweep."""
    shown = {key: value for key, value in _settings(values).items() if ".".join(key) in _SHOWN}
    whole = _with({}, shown | _flat(values))
    return {name: whole[name] for name in sections if name in whole}


def _settings(values: Values) -> Flat:
    """What the values mean: every setting, with the defaults filled in."""
    params, defaults = Params(values), Run().model_dump()
    entries = params.read("runs", dict[str, dict[str, Any]])
    runs = {name: defaults | run | {"family": None} for name, run in entries.items()}
    return _flat(values | {name: read_section(params, name) for name in SECTIONS} | {"runs": runs})


def _differing(first: Flat, second: Flat) -> list[tuple[str, ...]]:
    return [key for key in first | second if first.get(key, _ABSENT) != second.get(key, _ABSENT)]


def _flat(values: Values, above: tuple[str, ...] = ()) -> Flat:
    """The values by their paths. A run, or an entry of `features`, counts as one value."""
    flat: Flat = {}
    for key, value in values.items():
        if isinstance(value, dict) and above not in (("runs",), ("features",)):
            flat |= _flat(value, (*above, key))
        else:
            flat[*above, key] = value
    return flat


def _with(values: Values, changes: Flat) -> Values:
    """A copy with these values set, or removed where they are _ABSENT."""
    values = deepcopy(values)
    for (*above, key), value in changes.items():
        section = values
        for name in above:
            section = section.setdefault(name, {})
        if value is _ABSENT:
            section.pop(key, None)
        else:
            section[key] = deepcopy(value)
    return values


def rewrite(path: Path, values: Values, afresh: bool = False) -> None:
    """Give params.yaml these values. A user's comment whose key has gone moves to the end."""
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    old_text = "" if afresh else read_text(path).replace(_HEADING, "")
    # ruamel hangs the comments above a section on the section before it, which may move or go.
    above = {name: lines for lines, name in _SECTION_START.findall(old_text)}
    document = yaml.load(_SECTION_START.sub(r"\2:", old_text)) or CommentedMap()
    _update(document, values)
    stream = io.StringIO()
    yaml.dump(document, stream)
    text = _SECTION_START.sub(
        lambda start: "\n" + above.get(start[2], "").lstrip("\n") + f"{start[2]}:",
        stream.getvalue(),
    )
    comments = re.findall(r"(?m)(?:^|\s)#+ *(.*\S)", old_text)
    lost = [note for note in comments if note not in text and note not in _SHOWN.values()]
    write_text(path, _HEADING + "\n" + text.strip() + "\n" + "".join(f"# {n}\n" for n in lost))


def _update(node: CommentedMap, values: Values, prefix: str = "") -> None:
    """Change only what differs, in place, since comments hang on the nodes that are there."""
    for key in [key for key in node if key not in values]:
        del node[key]
    for key, value in values.items():
        is_new = key not in node
        if isinstance(value, dict) and value:
            if not (isinstance(node.get(key), dict) and node[key]):
                node[key] = CommentedMap()
            _update(node[key], value, f"{prefix}{key}.")
        elif is_new or node[key] != value:
            node[key] = CommentedSeq(value) if isinstance(value, list) else value
            if isinstance(value, list):
                node[key].fa.set_flow_style()
        if is_new and (note := _SHOWN.get(f"{prefix}{key}")):
            node.yaml_add_eol_comment(note, key, column=30)
    if not prefix:
        order = sorted(values, key=lambda name: (*ALL_SECTIONS, name).index(name))
    else:
        order = list(values) if prefix == "runs." else []  # as the tables then are
    for key in order:
        node.move_to_end(key)
