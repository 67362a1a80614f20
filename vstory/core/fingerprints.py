"""Reading the project's own source, without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path

import vstory
from vstory.core.errors import InputError
from vstory.core.files import hash_file, hash_text


def source_file(module: str) -> Path | None:
    """The file of a module in the library or in the project; None for anyone else's."""
    parts = module.split(".")
    root = Path(vstory.__file__).parents[1] if parts[0] == "vstory" else Path()
    base = root.joinpath(*parts)
    return next((f for f in (base.with_suffix(".py"), base / "__init__.py") if f.is_file()), None)


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.", "Mend that line.") from None


def defines(file: Path, name: str) -> bool:
    return any(isinstance(n, ast.ClassDef) and n.name == name for n in ast.walk(_parse(file)))


def imported_files(module: str) -> dict[str, Path]:
    """The module and all of the project's modules that it imports, however indirectly."""
    found: dict[str, Path] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name and name not in found and (file := source_file(name)):
            found[name] = file
            pending += [name.rpartition(".")[0], *_imports(name, file)]
    return dict(sorted(found.items()))


def code_version(module: str) -> str:
    return hash_text(" ".join(map(hash_file, imported_files(module).values())))


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            origin = ".".join([*above, *filter(None, [node.module])])
            yield origin
            yield from (f"{origin}.{alias.name}" for alias in node.names if alias.name != "*")
