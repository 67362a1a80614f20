"""Fingerprints of code and of files, by which stages, plans, pins and scratch work are known.

A module's code is all that it imports from vstory and from the user's own modules, without comments
and docstrings, and the files that those modules list in `DEPENDS_ON`. Nothing is imported.
"""

import ast
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from vstory.core.components import find_modules_here
from vstory.core.errors import InputError
from vstory.core.files import cache_folder, hash_file, hash_text, locked, write_text

_SMALL_FILE = 1 << 20
_OWN_SOURCE = hash_file(Path(__file__))
# These export their public names on first use, so no import says where those come from.
_LAZY = {"vstory", "vstory.metrics"}


class _Summary(NamedTuple):
    """What a module's source holds."""

    code: str  # its hash, without comments and docstrings
    imported: list[str]  # modules
    used: list[str]  # the names that it takes from any module
    files: list[str]  # its `DEPENDS_ON`
    homes: dict[str, str]  # in a lazy package, the module of each public name


def code_fingerprint(*modules: str) -> str:
    return hash_text(json.dumps(module_fingerprints(*modules)))


def module_fingerprints(*modules: str) -> dict[str, str]:
    """A hash for each of these modules, and for each that they import, however indirectly."""
    find_modules_here()
    named = {"vstory", *(module.partition(".")[0] for module in modules)}
    hashes: dict[str, str] = {}
    pending, seen = list(modules), {""}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if file := _source_file(name, named):
            hashes[name], imported = _read_module(name, file, file.read_bytes())
            pending += [name.rpartition(".")[0], *imported]
    return dict(sorted(hashes.items()))


def _source_file(module: str, named: set[str]) -> Path | None:
    """A module's file. None if it is an installed package's, and that is not among the `named`."""
    top, *parts = module.split(".")
    spec = None if top in sys.stdlib_module_names or top == "__main__" else find_spec(top)
    if spec is None:
        return None
    roots = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
    for base in (Path(root, *parts) for root in roots):
        if top in named or {"site-packages", "dist-packages"}.isdisjoint(base.parts):
            for file in (base / "__init__.py", base.with_name(f"{base.name}.py")):
                if file.is_file():
                    return file
    return None


def _parse(file: Path, source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.", "Mend that line.") from None


def _outline(value: object, nodes: list[ast.AST]) -> str:
    """Like `ast.dump`, but the same under every version of Python. It adds to `nodes`."""
    if isinstance(value, list):
        return ",".join(_outline(item, nodes) for item in value if not _is_filler(item))
    if not isinstance(value, ast.AST):
        return ascii(value)
    nodes.append(value)
    fields = ((k, _outline(v, nodes)) for k, v in ast.iter_fields(value) if v is not None)
    return f"{type(value).__name__}({' '.join(f'{k}={v}' for k, v in fields if v)})"


def _is_filler(line: object) -> bool:
    """Whether a statement is a docstring, or stands in for one."""
    is_text = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_text or isinstance(line, ast.Pass)


@cache
def _summary(name: str, file: Path, source: bytes) -> _Summary:
    """Summarise a module's source. That is remembered, since parsing all takes seconds."""

    def summarise() -> str:
        tree, nodes = _parse(file, source), list[ast.AST]()
        code = hash_text(_outline(tree, nodes))
        imported, used = _names(name, file, nodes)
        files = list(_constant(file, tree, "DEPENDS_ON") or ())
        homes = _constant(file, tree, "_HOMES") if name in _LAZY else {}
        return json.dumps(_Summary(code, imported, used, files, homes))

    key = f"{name} {file.name} {source!r} {_OWN_SOURCE}"
    return _Summary(*json.loads(remembered(key, summarise)))


def _read_module(name: str, file: Path, source: bytes) -> tuple[str, list[str]]:
    summary = _summary(name, file, source)
    hashes = [summary.code]
    for pattern in summary.files:
        path = file.parent / Path(pattern).expanduser()
        if not (matches := sorted(path.parent.glob(path.name))):
            raise InputError(
                f"{file}, DEPENDS_ON: there is no {path}.",
                "Give paths from the module's own folder.",
            )
        hashes += map(hash_path, matches)
    return hash_text(" ".join(hashes))[:16], list(_imports(summary))


def _constant(file: Path, tree: ast.Module, name: str) -> Any:
    for line in tree.body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            target = line.targets[0] if isinstance(line, ast.Assign) else line.target
            if isinstance(target, ast.Name) and target.id == name:
                try:
                    value = ast.literal_eval(line.value)
                except ValueError:
                    problem = f"{file}, line {line.lineno}: {name} is read without running it."
                    raise InputError(problem, 'Write it out, as in ["words.txt"].') from None
                return [value] if isinstance(value, str) else value
    return None


def _names(module: str, file: Path, nodes: list[ast.AST]) -> tuple[list[str], list[str]]:
    """List the modules that these nodes import, and the names that they take from any."""
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    imported, used = set(), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            origin = ".".join([*above, *filter(None, [node.module])])
            imported |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            used.add(node.attr)
    return sorted(imported), sorted(used)


def _imports(summary: _Summary) -> Iterator[str]:
    """List a module's imports, and the homes of the names that it takes from lazy packages."""
    yield from summary.imported
    used = summary.used
    for name in _LAZY.intersection(summary.imported):
        init = _source_file(name, {"vstory"})
        assert init
        homes = _summary(name, init, init.read_bytes()).homes
        yield from (home for public, home in homes.items() if public in used or "*" in used)


def hash_path(path: Path) -> str:
    """Hash a file's or a folder's content, wherever it lies. Hidden files don't count.

    Each file's hash is kept in the user's cache folder, so only new and changed files are read.
    """
    if path.is_file() and path.stat().st_size < _SMALL_FILE:
        return hash_file(path)
    memory = _memory(str(path.resolve()))
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes())
    states = {}
    for name in files_in(path):
        stat = (path / name).stat()
        state, last = [stat.st_size, stat.st_mtime_ns, stat.st_ino], known.get(name, [])
        states[name] = last if last[:-1] == state else [*state, hash_file(path / name)]
    if states != known:
        with suppress(OSError), locked(memory):  # a read-only home costs only time
            write_text(memory, json.dumps(states))
    return hash_text(json.dumps([(name, states[name][-1]) for name in sorted(states)]))


def files_in(path: Path) -> Iterator[str]:
    """The names below a folder, links followed. A file has the one name ""."""
    if path.is_file():
        yield ""
    seen = set()
    for folder, folders, files in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        visible = (name for name in sorted(folders) if not name.startswith((".", "__pycache__")))
        folders[:] = [name for name in visible if os.path.realpath(Path(folder, name)) not in seen]
        here = Path(folder).relative_to(path)
        for name in files:
            if not name.startswith(".") and Path(folder, name).is_file():
                yield (here / name).as_posix()


def remembered(key: str, work: Callable[[], str]) -> str:
    """The result of slow `work` that `key` determines, kept in the user's cache folder."""
    memory = _memory(key)
    if memory.is_file():
        return memory.read_text()
    result = work()
    with suppress(OSError), locked(memory):
        write_text(memory, result)
    return result


def _memory(key: str) -> Path:
    return cache_folder() / "hashes" / hash_text(key)[:32]
