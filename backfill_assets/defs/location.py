"""The code location that `backfill ui` and `dagster dev` load: the project in BACKFILL_PROJECT, or else a demo."""

import os
from pathlib import Path

import dagster as dg

from backfill_assets import definitions


def _project_dir() -> Path:
    return Path(os.environ["BACKFILL_PROJECT"])


# A run has one step, so a process for each step would only add its start-up.
defs = dg.Definitions.merge(definitions(_project_dir()), dg.Definitions(executor=dg.in_process_executor))
