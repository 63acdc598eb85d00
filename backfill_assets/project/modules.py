"""Shared Python: the project's own files that a pandas model imports."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from backfill_assets.errors import ProjectError
from backfill_assets.project import unrepeatable
from backfill_assets.project.code import parse_python, read_text
from backfill_assets.project.limits import Limits


@dataclass(frozen=True)
class Module:
    text: str
    essence: str
    flaws: list[str]


def imported(root: Path, text: str, file: str, limits: Limits) -> dict[str, Module]:
    """By path, all that a model imports from the project, itself or through another of these files."""
    modules: dict[str, Module] = {}
    waiting = list(_files(root, ast.parse(text), file, package=()))
    while waiting:
        if (path := waiting.pop()) not in modules:
            source = read_text(root, path, limits) if (root / path).is_file() else ""  # A package needs no __init__.py.
            tree = parse_python(source, path)
            modules[path] = Module(
                source, ast.unparse(tree), [f"{path}:{flaw}" for flaw in unrepeatable.in_python(tree)]
            )
            waiting += _files(root, tree, path, PurePosixPath(path).parent.parts)
    return dict(sorted(modules.items()))


def _files(root: Path, tree: ast.Module, file: str, package: tuple[str, ...]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _on_the_way(root, alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            if node.level > len(package):
                raise ProjectError(
                    f"{file}:{node.lineno}: a model is in no package. "
                    "Import a file of this project by its path from the project's folder, as `from lib import money`."
                )
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = [*base, *(node.module.split(".") if node.module else ())]
            for alias in node.names:
                yield from _on_the_way(root, [*module, alias.name])


def _on_the_way(root: Path, parts: list[str]) -> Iterator[str]:
    """The files that importing `a.b.c` runs. Its last parts may be names inside a file."""
    for depth in range(len(parts)) if parts[0] not in sys.stdlib_module_names else ():
        path = "/".join(parts[: depth + 1])
        if (root / f"{path}.py").is_file() and not (root / path / "__init__.py").is_file():
            yield f"{path}.py"
            return
        if not any((root / path).rglob("*.py")):
            return
        yield f"{path}/__init__.py"
