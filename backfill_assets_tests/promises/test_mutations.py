"""The tests of the promises can fail: break a rule in a copy of the package, and one of them says so."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HISTORIES = ["-c", "from backfill_assets_tests.promises.histories import explore; explore(100, shrink=False)"]
RACES = ["-m", "pytest", "-q", "-x", "backfill_assets_tests/promises/test_races.py", "-k"]

MUTATIONS = {
    "tie rule": ("build/changes.py", '"_seen DESC"', '"_seen ASC"', HISTORIES, "is not its recipe"),
    "footprint of a moved key": (
        "plan/footprint.py",
        "source.linked(differing, before) | source.linked(differing, after)",
        "()",
        HISTORIES,
        "AssertionError",
    ),
    "footprint of a window": (
        "plan/footprint.py",
        'graph.reaches(table, read, days), "window"',
        'days, "window"',
        HISTORIES,
        "is not its recipe",
    ),
    "compare-and-swap": (
        "ledger/releases.py",
        ".where(head.c.release == base, head.c.rules == rules)",
        "",
        [*RACES, "test_a_freeze_stops"],
        "'published' == 'held'",
    ),
    "compare-and-swap, claiming the next free number": (
        "release/publish.py",
        "swap_head(transaction, change.base, rules)",
        "swap_head(transaction, *ws.ledger.head())",
        [*RACES, "test_two_moves"],
        "'published' == 'held'",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_broken_rule_is_caught(tmp_path, mutation):
    file, right, wrong, command, complaint = MUTATIONS[mutation]
    for package in ("backfill_assets", "backfill_assets_tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    source = tmp_path / "backfill_assets" / file
    assert source.read_text().count(right) == 1, "the code has changed, so this mutation must too"
    source.write_text(source.read_text().replace(right, wrong))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert result.returncode == 1
    assert complaint in result.stdout + result.stderr
