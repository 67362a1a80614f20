"""The files of a new project."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from vstory.core.params import parse_yaml
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.experiment import presets
from vstory.experiment.yaml_editing import rewrite
from vstory.project.project_files import read_project_files

_README = Path(__file__).with_name("project_readme.md")


def render_project() -> dict[str, bytes]:
    files = read_project_files()
    params = sample_params(files["params.yaml"])
    return files | {"README.md": _README.read_bytes(), "params.yaml": params}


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
