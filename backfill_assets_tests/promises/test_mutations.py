"""The tests of the promises can fail: break a rule in a copy of the package, and one of them says so."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RACES = ["-m", "pytest", "-q", "-x", "backfill_assets_tests/promises/test_races.py", "-k"]
STEPS = "deliver_orders", "deliver_a_tie", "deliver_again", "move_the_clock", "edit_the_model", "shave_the_formula"


def histories(*steps, count=100):
    """Random histories of only these steps, which come to the broken rule sooner."""
    explore = f"explore({count}, shrink=False, only={steps})"
    return ["-c", f"from backfill_assets_tests.promises.histories import explore; {explore}"]


MUTATIONS = {
    "tie rule": (
        "build/changes.py",
        '"_seen DESC"',
        '"_seen ASC"',
        histories("deliver_a_tie", "deliver_again"),
        "is not its recipe",
    ),
    "footprint of a moved key": (
        "core/footprint.py",
        "source.linked(differing, before) | source.linked(differing, after)",
        "()",
        histories("deliver_orders", "deliver_a_tie"),
        "is not its recipe",
    ),
    "footprint of a window": (
        "core/footprint.py",
        'graph.reaches(table, read, days), "window"',
        'days, "window"',
        histories("deliver_orders"),
        "is not its recipe",
    ),
    "the date is the candidate's": (
        "core/proposal.py",
        "never=returning), own",
        'never=returning).model_copy(update={"today": own.today}), own',
        histories("move_the_clock"),
        "days got younger with no signature",
    ),
    "the window is the candidate's": (
        "checks/review.py",
        "begins.append(self.published_ages.begins(table, day))",
        "begins = begins or [day]",
        histories("edit_the_model"),
        "with no signature, behind a wider window",
    ),
    "a new formula moves its own anchor": (
        "checks/anchors.py",
        "drifts |= self._as_drifts(periods)",
        "pass",
        histories("shave_the_formula"),
        "with no signature, by a new formula",
    ),
    "compare-and-swap": (
        "ledger/releases.py",
        ".where(head.c.release == base, head.c.rules == decision_count)",
        "",
        [*RACES, "test_a_freeze_stops"],
        "'published' == 'held'",
    ),
    "compare-and-swap, claiming the next free number": (
        "workflow/releasing.py",
        "swap_head(transaction, change.base, decision_count)",
        "swap_head(transaction, *ws.ledger.head())",
        [*RACES, "test_two_moves"],
        "'published' == 'held'",
    ),
}


pytestmark = pytest.mark.slow


@pytest.fixture
def copy(tmp_path):
    for package in ("backfill_assets", "backfill_assets_tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    return tmp_path


def run_in(copy, command):
    environment = os.environ | {"PYTHONPATH": str(copy)}
    return subprocess.run([sys.executable, *command], cwd=copy, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_broken_rule_is_caught(copy, mutation):
    file, right, wrong, command, complaint = MUTATIONS[mutation]
    source = copy / "backfill_assets" / file
    assert source.read_text().count(right) == 1, "the code has changed, so this mutation must too"
    source.write_text(source.read_text().replace(right, wrong))

    result = run_in(copy, command)

    # Only the line that was raised: a traceback also quotes the source of the assertion.
    raised = [
        line for line in (result.stdout + result.stderr).splitlines() if line.startswith(("E ", "AssertionError"))
    ]
    assert result.returncode == 1 and complaint in "\n".join(raised), result.stdout + result.stderr


@pytest.mark.parametrize("command", [histories(*STEPS, count=10), [*RACES, "test_a_freeze_stops or test_two_moves"]])
def test_a_copy_that_is_not_broken_passes(copy, command):
    result = run_in(copy, command)

    assert result.returncode == 0, result.stdout + result.stderr
