"""Imported once by the process that `children.py` forks from: one run loads everything that the engine loads late."""

import os
import tempfile

from backfill_assets_tests.sandbox import Shop

os.environ["BACKFILL_DAGSTER_HISTORY"] = "off"
with tempfile.TemporaryDirectory() as folder:
    Shop(folder, today="2025-01-02").stock(1)
