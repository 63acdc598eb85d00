"""Wrong team settings. None of these reaches a server."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("team", "cause"),
    [
        ({"ledger_url_env": "postgresql://ana:hunter2@127.0.0.1/x"}, "not the URL"),
        ({"store_url_env": "STORE"}, "Set `ledger_url_env`"),
        ({"ledger_url_env": "LEDGER", "broker_url_env": "BROKER"}, "Set `store_url_env`"),
        ({"ledger_url_env": "L", "store_url_env": "S", "broker_url_env": "B"}, "Set `dagster.postgres_url_env`"),
    ],
)
def test_a_block_that_cannot_work_is_refused(shop, team, cause):
    shop.configure(team=team)
    result = shop.cli("validate")
    assert result.code == 2 and cause in result.text and "hunter2" not in result.text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "is not set"),
        ("mysql://ana:hunter2@127.0.0.1/x", "starts with postgresql://"),
        ("postgresql://ana:a@hunter2@127.0.0.1/x", "write @ as %40"),
        ("postgresql://ana:hunter2/x", "USER:PASSWORD"),
    ],
)
def test_a_wrong_url_is_refused_and_not_repeated(shop, monkeypatch, url, cause):
    shop.configure(team={"ledger_url_env": "LEDGER"})
    monkeypatch.setenv("LEDGER", url)
    result = shop.cli("status")
    assert result.code == 2 and cause in result.text and "hunter2" not in result.text


def test_an_embedded_run_loads_no_team_library(stocked):
    script = f"""
import sys
from backfill_assets.cli.main import invoke
assert invoke(["--project", {str(stocked.root)!r}, "--today", "2025-01-11", "run"]) == 0
assert not {{"psycopg2", "s3fs", "botocore", "celery", "redis"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
