"""With BACKFILL_REQUIRE_SERVICES=1, as in CI, a test that skips has failed.

The exceptions need what is no part of the files in a checkout: `../shared`, or the git history.
"""

import os

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("BACKFILL_REQUIRE_SERVICES") == "1":
        *_, reason = report.longrepr
        if not any(outside in reason for outside in ("../shared", "git history")):
            report.outcome = "failed"
            report.longrepr = f"{reason}. With BACKFILL_REQUIRE_SERVICES=1, no test may skip."
    return report
