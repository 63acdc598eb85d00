"""A year of real invoices: UCI Online Retail, by Daqing Chen (doi:10.24432/C5BW33)."""

from decimal import Decimal

import pytest

pytestmark = pytest.mark.slow


def test_the_invoices_give_their_published_totals_and_days_without_a_file_are_empty(shared, sandbox):
    for file in (shared / "data/retail-project").rglob("*.*"):
        sandbox.write(file.relative_to(shared / "data/retail-project"), file.read_text())
    sandbox.configure(sources={"invoice_lines": {"path": str(shared / "data/retail")}})
    outcome = sandbox.run()
    [empty] = outcome["findings"]
    assert (outcome["status"], empty["check"], empty["status"], len(empty["days"])) == (
        "published",
        "empty_days",
        "warn",
        69,
    )
    assert sandbox.rows("SELECT sum(lines), sum(amount) FROM mart.daily_sales") == [(541909, Decimal("9747747.934"))]
    november = "SELECT value FROM ops.metric_history WHERE period = '2011-11'"
    assert sandbox.value(november) == Decimal("1461756.250")


def test_init_from_the_invoices_runs_with_no_edits(shared, sandbox):
    sandbox.do("init", sandbox.root, "--from", shared / "data/retail")
    assert sandbox.run()["status"] == "published"
    assert sandbox.value("SELECT sum(rows) FROM ops.partitions WHERE table_name LIKE 'staging.%'") == 541909
