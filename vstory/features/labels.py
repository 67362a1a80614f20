"""Whether a data set's labels suffice for the parts of the pipeline that need them."""

from typing import Any, Literal

from vstory.core import paths
from vstory.core.errors import InputError, SettingError, listed
from vstory.corpus.records import Sequence, Split

Part = Literal["oracle", "probe", "detect", "faces"]


def lacking_labels(sequences: list[Sequence], splits: tuple[Split, ...]) -> dict[Part, str]:
    """What each part would lack. The oracle needs labels in each of `splits`."""
    people = [
        p for s in sequences if s.appearances for shown in s.appearances.people for p in shown
    ]
    lacking: dict[Part, str] = {}
    for split in reversed(splits):
        own = [sequence for sequence in sequences if sequence.split == split]
        labelled = sum(sequence.appearances is not None for sequence in own)
        # With fewer, the oracle would be its baseline under another name.
        if 2 * labelled < len(own):
            lacking["oracle"] = (
                f"labels for half of the {split} sequences ({labelled} of {len(own)} have them)"
            )
    if not any(person.box and person.character for person in people):
        lacking["probe"] = "labels with a box and a character"
    if not any(person.box for person in people):
        lacking["detect"] = "labels with a box"
    if not any(person.face for person in people):
        lacking["faces"] = "labels with a face"
    return lacking


def require_oracle_labels(store: str, sequences: list[Sequence]) -> None:
    if need := lacking_labels(sequences, ("train", "test")).get("oracle"):
        raise SettingError(
            "runs",
            f"the store {store} needs {need}.",
            "Add them in appearances.json, or remove the runs that read it and run `vstory use`.",
        )


def check_labels(graph: dict[str, Any], sequences: list[Sequence], folder: str) -> None:
    """Refuse labels that won't do for the stages that are on, before any of those runs."""
    oracles = [store for store in ("oracle", "cast_oracle") if graph[store]]
    given = {"after": paths.GIVEN.as_posix()}
    users: dict[Part, tuple[object, str, str]] = {
        "oracle": (oracles, f"the store {listed(oracles)}", "remove the runs that read it"),
        "probe": (graph["probe"], "the probe", "set analyses.probe: false"),
        "detect": (given in graph["detect"].values(), "detect.backend: given", "change that"),
        "faces": (given in graph["faces"].values(), "faces.backend: given", "change that"),
    }
    for part, need in lacking_labels(sequences, ("train", "test")).items():
        is_on, user, cure = users[part]
        if is_on:
            raise InputError(
                f"{folder}: {user} needs {need}.",
                f"Add them in appearances.json, or {cure} and run `vstory use`.",
            )
