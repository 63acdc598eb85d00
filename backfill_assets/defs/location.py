"""The code location that `backfill ui` and `dagster dev` load: the project in BACKFILL_PROJECT, or else a demo."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import dagster as dg

from backfill_assets.defs.definitions import definitions
from backfill_assets.examples import templates


def _demo() -> Path:
    """The orders example in ./backfill-demo. Several processes may load this at once, so it is seeded aside."""
    folder = Path("backfill-demo")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=".", prefix=".backfill-demo-") as aside:
            templates.copy("orders", Path(aside, "project"))
            with suppress(OSError):  # Another was quicker.
                Path(aside, "project").rename(folder)
    return folder


# A run has one step, so a process for each step would only add its start-up.
defs = dg.Definitions.merge(
    definitions(os.environ.get("BACKFILL_PROJECT") or _demo()), dg.Definitions(executor=dg.in_process_executor)
)
