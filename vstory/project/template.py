"""Turning the repository's DVC project into one that runs on the installed library."""

import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML
from ruamel.yaml.tokens import ScalarToken

from vstory.core.params import parse_yaml
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.experiment import presets
from vstory.experiment.yaml_editing import rewrite
from vstory.project.pin import FOLDER, stamp
from vstory.project.project_files import read_project_files

_README = Path(__file__).with_name("project_readme.md")
_HEADING = f"# Each dep in {FOLDER}/ stands for that part of the installed vstory: see README.md.\n"
_LIBRARY_PATH = re.compile(r"(?:\./)?(vstory(?:/[\w.-]+)*)(?:/.*)?")


def render_project() -> dict[str, bytes]:
    files = read_project_files()
    return files | {
        "README.md": _README.read_bytes(),
        "dvc.yaml": (_HEADING + depend_on_stamps(files["dvc.yaml"].decode())).encode(),
        "params.yaml": sample_params(files["params.yaml"]),
    }


def depend_on_stamps(pipeline: str) -> str:
    """Swap each path of the library for its stamp, in the text, so that comments and layout stay.

    A path that DVC interpolates is widened to the folder above the first `${`.
    """
    for token in reversed(list(YAML(typ="safe", pure=True).scan(pipeline))):
        if isinstance(token, ScalarToken) and (path := _LIBRARY_PATH.fullmatch(token.value)):
            start, end = token.start_mark.index, token.end_mark.index
            pipeline = pipeline[:start] + stamp(path[1]) + pipeline[end:]
    return pipeline


def sample_params(params: bytes) -> bytes:
    """The preset `sample` in that file's comments, whatever preset and machine it was set for."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "params.yaml")
        path.write_bytes(params)
        values = parse_yaml(path, YAML(typ="safe", pure=True))
        machine = {"runtime": RuntimeSettings(), "compute": ComputeSettings()}
        rewrite(
            path, values | {name: each.model_dump(mode="json") for name, each in machine.items()}
        )
        # The runs that this drops were never the user's, so a warning would only puzzle.
        log = logging.getLogger(presets.__name__)
        log.disabled = True
        try:
            presets.use_preset(path, "sample", None)
        finally:
            log.disabled = False
        return path.read_bytes()
