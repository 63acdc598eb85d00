"""Shows in Dagster what the command line did. `cli/history.py` runs this module, and pipes it what it needs."""

import gc

if __name__ == "__main__":
    gc.disable()  # This process is short, and most of it is the imports below.

import os
import pickle
import signal
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

import dagster as dg

from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.mirror import Mirror, run_tags, went_well
from backfill_assets.defs.private.runs import LAZY_MODULES, add_finished_run
from backfill_assets.defs.wording import summary
from backfill_assets.explain.brief import Brief
from backfill_assets.project.document import Document
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def record(
    ws: Workspace,
    instance: dg.DagsterInstance,
    command: str,
    outcome: Outcome,
    started: float | None = None,
    written: Callable[[], Mapping[str, Brief]] = dict,
) -> str:
    """Add one finished run to the instance, and return its id. `started` is a Unix time."""
    layout = Layout.of(ws)
    mirror = Mirror(ws, layout, instance, written)
    return add_finished_run(
        instance,
        layout.name(f"cli_{command}"),
        mirror.days(outcome),
        mirror.release(outcome),
        message=lambda: summary(layout, outcome),
        succeeded=went_well(outcome, command),
        run_tags=run_tags(outcome),
        started=started,
    )


def _main(root: Path) -> None:
    for module in LAZY_MODULES:
        import_module(module)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    settings = Document(root).settings()
    for stop in (signal.SIGINT, signal.SIGTERM):  # From here on it writes, so only the end of its input stops it.
        signal.signal(stop, signal.SIG_IGN)
    instance = open_instance(root, settings.dagster.postgres_url_env, settings)
    if sys.stdin.buffer.peek():  # type: ignore[union-attr]
        project, today, command, outcome, started = pickle.load(sys.stdin.buffer)
        record(Workspace.of(project, today), instance, command, outcome, started, cache(lambda: _rest(outcome)))
    os._exit(0)  # All is stored, and the command is waiting.


def _rest(outcome: Outcome) -> Mapping[str, Brief]:
    """The command's second message, unless it stopped before it could send one: its last notes, and the reports."""
    try:
        outcome.notes, briefs = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return {}
    return dict(briefs)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
