import pytest

from vstory.pipeline.scaffold import render_project


@pytest.fixture
def params(tmp_path, monkeypatch):
    """The params.yaml of a new project, which is the current folder."""
    project, files = tmp_path / "lab", render_project()
    project.mkdir()
    for name in ("params.yaml", "graph.yaml", "dvc.yaml"):
        (project / name).write_bytes(files[name])
    monkeypatch.chdir(project)
    return project / "params.yaml"
