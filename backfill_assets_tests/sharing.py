"""Preparing a project once in each process, however many tests start from it.

Most tests begin with a first run on the same few files. A function marked `@once` really runs the first time that it
meets those files. Later tests get a copy of what it left, and of what it returned.

The views in `warehouse.duckdb` name their files by absolute path, so a copy is good only where it was made. Tests
therefore take turns in one folder, the bench, which is empty when each begins.
"""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from backfill_assets.landing.originals import stamp_of
from backfill_assets.ledger.database import FILE

BENCH = "bench"


@dataclass(frozen=True)
class Prepared:
    copy: Path
    stamps: dict[Path, str]
    attributes: dict[str, object]
    result: object


_prepared: dict[str, Prepared] = {}


@contextmanager
def bench(parent, afterwards):
    """The empty bench. What is left on it moves to `afterwards`, where a failure can be looked into."""
    folder = parent / BENCH
    folder.mkdir()
    try:
        yield folder
    finally:
        folder.rename(afterwards / BENCH)


def once(prepare):
    """Share a function that takes a sandbox and plain values, and changes only that sandbox and its files.

    It runs as if unmarked on a project that is not on the bench, or once a command or a database has left state there.
    """

    @wraps(prepare)
    def shared(project, *arguments, **options):
        folder = project.root.parent
        if folder.name != BENCH or _has_state(folder):
            return prepare(project, *arguments, **options)
        key = _digest(folder, prepare.__module__, prepare.__qualname__, vars(project), arguments, options)
        if key not in _prepared:
            result = prepare(project, *arguments, **options)
            copy = shutil.copytree(folder, folder.with_name("prepared") / key, symlinks=True)
            stamps = {file: stamp_of(file) for file in _files(folder) if ".backfill" not in file.parts}
            _prepared[key] = Prepared(copy, stamps, deepcopy(vars(project)), result)
        # The first test gets a copy too, so that none depends on coming first.
        return _restore(_prepared[key], project)

    return shared


def _has_state(folder):
    """The test may have a database open, and would be left with the file that a copy replaces."""
    return any(path.name == ".backfill" or path.suffix in {".db", ".sqlite", ".duckdb"} for path in folder.rglob("*"))


def _restore(prepared, project):
    shutil.rmtree(project.root.parent)
    shutil.copytree(prepared.copy, project.root.parent, symlinks=True)
    # No copy keeps a file's ctime, so the next run would take every input for touched, and read it again.
    stamps = [(stamp_of(file), os.path.relpath(file, project.root), old) for file, old in prepared.stamps.items()]
    with closing(sqlite3.connect(project.root / ".backfill" / FILE)) as ledger, ledger:
        ledger.executemany("UPDATE seen SET stamp = ? WHERE path = ? AND stamp = ?", stamps)
    vars(project).update(deepcopy(prepared.attributes))
    return deepcopy(prepared.result)


def _digest(folder, *values):
    files = [(file, file.stat().st_mode, file.read_bytes()) for file in _files(folder)]
    environment = sorted(variable for variable in os.environ.items() if variable[0] != "PYTEST_CURRENT_TEST")
    return hashlib.sha256(repr((sorted(folder.rglob("*")), files, environment, values)).encode()).hexdigest()


def _files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
