"""What any command may write: one JSON value, a progress bar, a file. It loads at start, so it imports little."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from backfill_assets.errors import UsageError


def to_json(value: object) -> str:
    """JSON in which a decimal keeps all its digits."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal | float) and not math.isfinite(value):
        return json.dumps(str(value))
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(value, default=lambda other: other.isoformat() if hasattr(other, "isoformat") else str(other))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal while a task lasts, and nothing when piped."""
    if not sys.stderr.isatty():
        yield lambda task, done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    row = bar.add_task("")

    def update(task: str, done: int, total: int) -> None:
        bar.update(row, description=task, completed=done, total=total)
        (bar.start if done < total else bar.stop)()

    try:
        yield update
    finally:
        bar.stop()


def require_writable(path: Path, state_folder: Path) -> None:
    if path.resolve().is_relative_to(state_folder.resolve()) or not path.resolve().parent.is_dir():
        raise UsageError(f"Nothing can be written to {path.parent}. Choose a folder that exists, outside .backfill.")
