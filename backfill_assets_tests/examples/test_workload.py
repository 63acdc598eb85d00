"""The reference workload matches its oracle, however it is delivered."""

import csv
import importlib.util
import shutil
import subprocess
import sys
from datetime import date

import pytest

from backfill_assets_tests.sandbox import Sandbox, january

pytestmark = pytest.mark.slow
DAYS = 40


@pytest.fixture
def workload(shared, tmp_path):
    """The reference project, with its generated deliveries beside it and not yet in its landing folder."""
    command = [
        sys.executable,
        shared / "workload/generate.py",
        tmp_path / "all",
        "--days",
        DAYS,
        "--orders-per-day",
        400,
    ]
    subprocess.run(list(map(str, command)), check=True)
    project = Sandbox(tmp_path / "project", january(DAYS + 1))
    for file in (shared / "workload/project").rglob("*.*"):
        project.write(file.relative_to(shared / "workload/project"), file.read_text())
    for name in ("customers", "fx_rates"):
        shutil.copytree(tmp_path / "all" / name, project.root / "landing" / name)

    spec = importlib.util.spec_from_file_location("oracle", shared / "workload/oracle.py")
    oracle = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(oracle)

    def deliver(*days):
        for day in days:
            folder = f"order_events/dt={january(day)}"
            shutil.copytree(tmp_path / "all" / folder, project.root / "landing" / folder)

    def wrong(last=DAYS):
        found = oracle.differences(
            project.root / "landing",
            project.root / "warehouse.duckdb",
            date(2025, 1, 1),
            date.fromisoformat(january(last)),
        )
        return {table: counts for table, counts in found.items() if any(counts)}

    project.deliver, project.wrong = deliver, wrong
    return project


def rewrite(file, change):
    with file.open() as lines:
        rows = list(csv.DictReader(lines))
    with file.open("w") as out:
        writer = csv.DictWriter(out, rows[0].keys(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row | change(row) for row in rows)


def test_built_at_once_and_then_corrected_three_ways(workload):
    workload.deliver(*range(1, DAYS + 1))
    assert workload.run()["status"] == "published"
    assert workload.wrong() == {}

    [(order, customer)] = workload.rows(
        "SELECT order_id, customer_id FROM mart.orders WHERE day = '2025-01-03' AND status = 'paid' ORDER BY 1 LIMIT 1"
    )
    workload.write(
        "landing/order_events/late/moved.csv",
        "event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time\n"
        f"late1,{order},{customer},paid,900.00,EUR,2025-01-20 10:00:00,2025-02-09 10:00:00\n",
    )
    assert workload.wrong()
    assert workload.run_and_approve()["changed"]["mart.orders"] == [january(3), january(20)]
    assert workload.wrong() == {}

    wrong_rate = {"currency": "EUR", "valid_from": "2025-01-10"}.items()
    rewrite(
        workload.root / "landing/fx_rates/fx_rates.csv",
        lambda row: {"usd_rate": "1.5"} if wrong_rate <= row.items() else {},
    )
    assert workload.run_and_approve()["changed"]["mart.orders"] == [january(10), january(11), january(12)]
    assert workload.wrong() == {}

    rewrite(
        workload.root / "landing/customers/customers.csv",
        lambda row: {"region": "moon"} if row["customer_id"] == customer else {},
    )
    assert workload.wrong()
    workload.run_and_approve()
    assert workload.wrong() == {}


def test_delivered_day_by_day(workload):
    for day in range(1, DAYS + 1):
        workload.today = date.fromisoformat(january(day + 1))
        workload.deliver(day)
        assert workload.run()["status"] == "published"
    assert workload.wrong() == {}


def test_a_correction_held_through_a_week_of_daily_runs(workload):
    first = DAYS - 7
    workload.today = date.fromisoformat(january(first + 1))
    workload.deliver(*range(1, first + 1))
    workload.run()
    lost = (f"lost{n},lost{n},c{n},paid,100.00,USD,2025-01-02 10:00:00,2025-01-02 11:00:00\n" for n in range(300))
    workload.write(
        "landing/order_events/late/lost.csv",
        "event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time\n" + "".join(lost),
    )
    held = workload.run(code=3)
    assert held["waits_for"] == ["finance", "growth"]

    for day in range(first + 1, DAYS + 1):
        workload.next_day()
        workload.deliver(day)
        outcome = workload.run(code=3)
        assert january(day) in outcome["changed"]["mart.daily_revenue"]
        assert [each["backfill"] for each in workload.do("status")["waiting"]] == [held["backfill"]]
        if day == first + 2:
            assert workload.do("approve", held["backfill"], "--by", "finance")["waits_for"] == ["growth"]
    assert workload.wrong()
    assert workload.do("approve", held["backfill"], "--by", "growth")["status"] == "published"
    assert workload.wrong() == {}
