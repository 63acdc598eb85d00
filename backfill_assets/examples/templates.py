"""Copying an example into a new project folder."""

import importlib
import shutil
from pathlib import Path

from backfill_assets.errors import UsageError
from backfill_assets.project.schema import json_schema


def copy(template: str, directory: Path, *, with_data: bool = True) -> None:
    if any((directory / name).exists() for name in ("backfill.yaml", "models", "landing")) or directory.is_file():
        raise UsageError(
            f"{directory} already holds a project's files, and nothing is overwritten. Choose a new folder."
        )
    skipped = shutil.ignore_patterns("seed.py", "__init__.py", "__pycache__")
    shutil.copytree(
        Path(__file__).parent / template, directory, ignore=skipped, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    furnish(directory)
    if with_data:
        importlib.import_module(f"{__package__}.{template}.seed").seed(directory)


def furnish(directory: Path) -> None:
    """Add what every project folder wants: the schema for editors, and a list of what git should ignore."""
    (directory / "backfill.schema.json").write_text(json_schema())
    if not (directory / ".gitignore").exists():
        (directory / ".gitignore").write_text(".backfill/\nwarehouse.duckdb*\ncanary.duckdb*\ndev.duckdb*\n")
