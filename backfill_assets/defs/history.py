"""Shows in Dagster what the command line did. `cli/history.py` runs this module, and pipes it the outcome."""

import gc

if __name__ == "__main__":
    gc.disable()  # This process is short, and most of it is the imports below.

import os
import pickle
import sys
from importlib import import_module

from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.layout import Layout
from backfill_assets.defs.mirror import Mirror, run_tags, went_well
from backfill_assets.defs.private.runs import LAZY_MODULES, add_finished_run
from backfill_assets.defs.wording import summary
from backfill_assets.release.outcome import Outcome
from backfill_assets.workspace import Workspace


def record(ws: Workspace, command: str, outcome: Outcome, started: float | None = None) -> str:
    """Add one finished run to the project's instance, and return its id. `started` is a Unix time."""
    layout = Layout.of(ws)
    with open_instance(ws.project.root, ws.settings.dagster.postgres_url_env, ws.settings) as instance:
        return add_finished_run(
            instance,
            layout.name(f"cli_{command}"),
            Mirror(ws, layout, instance).events(outcome),
            message=summary(layout, outcome),
            succeeded=went_well(outcome, command),
            run_tags=run_tags(outcome),
            started=started,
        )


if __name__ == "__main__":
    for module in (*LAZY_MODULES, "backfill_assets.explain.charts"):
        import_module(module)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    project, today, *what = pickle.load(sys.stdin.buffer)
    with Workspace.of(project, today) as workspace:
        record(workspace, *what)
    os._exit(0)  # All is stored, and the command is waiting.
