"""A day is a business date in the project's zone, whatever the machine's is, and however many hours it has."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from backfill_assets_tests.sandbox import Sandbox


def meter(root, first, hours):
    """Hourly readings, keyed by their time and stamped in UTC, for a project in London."""
    project = Sandbox(root, str(first.date() + timedelta(days=5)))
    source = {
        "kind": "changes",
        "path": "in",
        "key": ["meter", "at"],
        "day": "at",
        "columns": {"meter": "text", "at": "timestamp", "n": "integer"},
    }
    project.configure(name="meters", start=first.date(), timezone="Europe/London", sources={"readings": source})
    project.model(
        "mart.hours",
        'SELECT day, count(*) AS hours, sum(n) AS n, min("at")::TIMESTAMPTZ AS first FROM staging.readings GROUP BY 1',
    )
    project.write(
        "in/a.csv",
        "meter,at,n\n" + "".join(f"m,{(first + timedelta(hours=n)).isoformat()},{n}\n" for n in range(hours)),
    )
    return project


@pytest.mark.parametrize(
    ("first", "hours"),
    [(datetime(2025, 3, 29, 0, tzinfo=UTC), [24, 23, 24]), (datetime(2025, 10, 24, 23, tzinfo=UTC), [24, 25, 24])],
)
def test_days_of_23_and_25_hours_count_each_row_once(tmp_path, first, hours):
    project = meter(tmp_path, first, sum(hours))
    project.run()
    assert project.value("SELECT list(hours ORDER BY day) FROM mart.hours") == hours
    assert project.value("SELECT sum(n) FROM mart.hours") == sum(range(sum(hours)))


def test_authority_follows_real_time_through_the_hour_that_repeats(sandbox):
    columns = {"id": "text", "at": "timestamp", "state": "text"}
    source = {"kind": "changes", "path": "in", "key": "id", "day": "at", "authority": "at", "columns": columns}
    sandbox.configure(
        name="x", start="2024-10-27", end="2024-10-27", timezone="Europe/London", sources={"events": source}
    )
    sandbox.write("in/a.csv", "id,at,state\na,2024-10-27T01:10:00+00:00,later\na,2024-10-27T01:50:00+01:00,earlier\n")
    sandbox.run()
    assert sandbox.value("SELECT state FROM staging.events") == "later"


@pytest.mark.thorough
def test_the_machines_time_zone_changes_no_result(tmp_path):
    def results(zone):
        project = meter(tmp_path / zone, datetime(2025, 10, 24, 23, tzinfo=UTC), 73)
        command = [
            sys.executable,
            "-m",
            "backfill_assets.cli",
            "--project",
            project.root,
            "--today",
            str(project.today),
            "--json",
        ]
        query = """SELECT h.*, data_version FROM mart.hours h JOIN ops.partitions USING (day)
                   WHERE table_name LIKE 'mart%' ORDER BY day"""
        for arguments in (["run"], ["query", query]):
            done = subprocess.run(
                [*command, *arguments], env=os.environ | {"TZ": zone}, capture_output=True, check=True
            )
        return json.loads(done.stdout)

    east = results("Pacific/Kiritimati")
    assert [row["hours"] for row in east] == [24, 25, 24]
    assert east == results("America/Los_Angeles")
