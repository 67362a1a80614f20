"""Rewriting params.yaml for a preset, with its comments kept."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vstory.core import paths
from vstory.core.errors import InputError, listed, suggest
from vstory.core.params import Params, merged, parse_yaml
from vstory.core.reading import read_text
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.formats import read_listing, reader_class, recognise
from vstory.corpus.records import SPLITS, Split
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings
from vstory.experiment.graph import write_graph
from vstory.experiment.validation import SECTIONS, built_in_runs, validate
from vstory.experiment.yaml_editing import rewrite
from vstory.features.labels import lacking_labels
from vstory.models.settings import LABEL_STORES

log = logging.getLogger(__name__)

_PRESETS = Path(__file__).with_name("presets.yaml")
_OF_THE_MACHINE = ("runtime", "compute")  # no preset's business
_FEATURES = {"siglip": {"model": "google/siglip-base-patch16-224", "batch_size": 16}}  # for --add


def use_preset(
    path: Path, preset: str | None, data: Path | None, add: Sequence[str] = ()
) -> Params:
    """Nothing is written unless the result is valid."""
    if not path.is_file():
        raise InputError(f"{path}: is not in this folder.", "Run this in the project's root.")
    pipeline = path.with_name("dvc.yaml")
    if pipeline.is_file() and paths.GRAPH.name not in read_text(pipeline):
        raise InputError(
            f"{pipeline}: is an older vstory's, which doesn't read {paths.GRAPH}.",
            "Run `vstory init --upgrade .`, and merge any dvc.yaml that it leaves in .vstory/new.",
        )
    current = parse_yaml(path, YAML(typ="safe", pure=True))
    is_released = "swin" in current and "encoder" not in current
    if is_released:
        current["encoder"] = current.pop("swin")
    values = _defaults() | current if preset is None else _preset_values(preset, current, data)
    runs = built_in_runs()
    for name in add:
        if name not in runs:
            raise InputError(f"--add: there is no built-in run '{name}'.", suggest(name, runs))
        values["runs"] = {**Params(values).read("runs", dict[str, Any]), name: runs[name]}
        needed = {store: _FEATURES[store] for store in runs[name]["stores"] if store in _FEATURES}
        values["features"] = needed | Params(values).read("features", dict[str, Any])
    if data is not None:
        corpus = Params(values).read("corpus", CorpusSettings)
        recognise(FolderIndex(data), corpus.format)
        # Absolute, since queued experiments run in a copy of the project.
        is_sample = data.resolve() == (path.parent / SAMPLE_DIR).resolve()
        if is_sample and not (data / "sample.csv").is_file():
            raise InputError(
                f"{data}: is where the synthetic sample is drawn, which would replace your files.",
                "Move the data set to another folder.",
            )
        values["corpus"]["dir"] = SAMPLE_DIR if is_sample else str(data.resolve())
    if preset is not None and values["corpus"]["dir"] != SAMPLE_DIR:
        _leave_out_what_needs_labels(values)
        _keep_the_users_splits(values)
    for derived in ("stores", "stages"):  # of released files
        values.pop(derived, None)
    params = Params(values)
    validate(params)
    if dropped := [str(run) for run in current.get("runs") or {} if run not in values["runs"]]:
        log.warning("The preset has no run %s, so %s no longer does.", listed(dropped), path)
    if is_released:  # it keeps its name for the section
        values["swin"] = values.pop("encoder")
    rewrite(path, values)
    write_graph(path.parent, params)
    return params


def _leave_out_what_needs_labels(values: dict[str, Any]) -> None:
    oracles = [n for n, run in values["runs"].items() if {*run["stores"]} & {*LABEL_STORES}]
    if not oracles and not values["analyses"]["probe"]:
        return
    corpus = Params(values).read("corpus", CorpusSettings)
    _, listing = read_listing(Path(corpus.dir), corpus.format, corpus.settings)
    scored: Split = "val" if corpus.split == "validation" else "test"
    lacking = lacking_labels(listing.sequences, ("train", scored))
    if not any(sequence.appearances for sequence in listing.sequences):
        log.warning(
            "%s has no labels in an appearances.json, so CM is left out. The run cast and "
            "analyses.track need none.",
            corpus.dir,
        )
    if oracles and "oracle" in lacking:
        log.warning("Left out the run %s, which needs %s.", listed(oracles), lacking["oracle"])
        values["runs"] = {name: run for name, run in values["runs"].items() if name not in oracles}
    if values["analyses"]["probe"] and "probe" in lacking:
        log.warning("Left out Table 4, which needs %s.", lacking["probe"])
        values["analyses"]["probe"] = False


def _keep_the_users_splits(values: dict[str, Any]) -> None:
    corpus = Params(values).read("corpus", CorpusSettings)
    if not reader_class(corpus.format).benchmark:
        _, listing = read_listing(Path(corpus.dir), corpus.format, corpus.settings)
        splits = {sequence.split for sequence in listing.sequences}
        if splits == set(SPLITS):
            values["corpus"]["split"] = "official"
        elif splits != {None}:
            log.warning("Split anew, since not all of %s is in train, val and test.", corpus.dir)


def _defaults() -> dict[str, Any]:
    sections = {section: kind().model_dump(mode="json") for section, kind in SECTIONS.items()}
    return sections | {"features": {}}


def _preset_values(name: str, current: dict[str, Any], data: Path | None) -> dict[str, Any]:
    presets = parse_yaml(_PRESETS, YAML(typ="safe", pure=True))
    if name not in presets:
        raise InputError(f"there is no preset '{name}'.", suggest(name, presets))
    defaults = _defaults()
    values = merged(defaults, presets[name])
    runs = built_in_runs()
    values["runs"] = {run: runs[run] for run in presets[name]["runs"]}
    values |= {section: current.get(section, defaults[section]) for section in _OF_THE_MACHINE}
    draws_its_data = "corpus" not in presets[name]
    if draws_its_data and data is not None:
        raise InputError(f"the preset {name} draws its own data.", "Leave out --data.")
    if not draws_its_data and data is None:
        corpus = current.get("corpus") or {}
        if corpus.get("format") != values["corpus"]["format"] or corpus.get("dir") in (
            None,
            SAMPLE_DIR,
        ):
            raise InputError(f"the preset {name} needs a data set.", "Add --data DIR.")
        values["corpus"]["dir"] = corpus["dir"]
    return values
