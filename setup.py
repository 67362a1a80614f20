"""Carries the DVC project's files into the wheel and the sdist. All else is in pyproject.toml."""

import runpy
import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

project_files = runpy.run_path(str(Path("vstory/pipeline/project_files.py").resolve()))


class BuildWithProject(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return super().run()
        library = Path(self.build_lib, "vstory")
        # A module left by an earlier build would give the same source another pin.
        shutil.rmtree(library, ignore_errors=True)
        super().run()
        return project_files["pack"](library)

    def get_source_files(self) -> list[str]:
        return [*super().get_source_files(), *project_files["names_in_checkout"]()]


setup(cmdclass={"build_py": BuildWithProject})
