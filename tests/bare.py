"""The command as `pip install .` gives it: no package of an extra can be imported."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT


def bare_vstory(*arguments, cwd):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    installed = {"vstory"}
    while wanted:
        package = Requirement(wanted.pop())
        name = canonicalize_name(package.name)
        if name not in installed and (not package.marker or package.marker.evaluate({"extra": ""})):
            installed.add(name)
            wanted += requires(name) or []
    absent = [
        module
        for module, owners in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "import vstory.study.printing; from vstory.cli.main import main; main()"
    )
    return subprocess.check_output([sys.executable, "-c", program, *arguments], cwd=cwd, text=True)
