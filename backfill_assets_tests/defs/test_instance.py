import shutil
import subprocess
import sys

import dagster as dg
import pytest

from backfill_assets.defs.instance import open_instance
from backfill_assets.errors import UsageError

REPORT = """
import sys, pathlib, dagster as dg
from backfill_assets.defs.instance import open_instance
from backfill_assets.defs.private.runs import add_finished_run
events = [dg.AssetMaterialization("orders", partition=f"{sys.argv[2]}-{n}") for n in range(500)]
add_finished_run(open_instance(pathlib.Path(sys.argv[1])), "run", events, message=str, succeeded=True, run_tags={})
"""


def test_history_lasts_and_follows_a_project_that_is_moved(tmp_path):
    with open_instance(tmp_path / "old") as instance:
        instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    shutil.move(tmp_path / "old", tmp_path / "new")

    with open_instance(tmp_path / "new") as instance:
        assert instance.get_asset_keys() == [dg.AssetKey("orders")]
        assert not instance.telemetry_enabled
        queue = instance.get_concurrency_config().run_queue_config
        assert queue.tag_concurrency_limits[0]["limit"] < queue.max_concurrent_runs
    assert not (tmp_path / "old").exists()


def test_a_dagster_home_of_your_own_is_used_and_left_as_it_is(tmp_path, monkeypatch):
    settings = tmp_path / "home" / "dagster.yaml"
    monkeypatch.setenv("DAGSTER_HOME", str(settings.parent))
    with pytest.raises(UsageError, match="not a folder"):
        open_instance(tmp_path / "project")

    settings.parent.mkdir()
    settings.write_text("concurrency: {runs: {max_concurrent_runs: 7}}")
    with open_instance(tmp_path / "project") as instance:
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 7
        assert not instance.telemetry_enabled
    assert settings.read_text() == "concurrency: {runs: {max_concurrent_runs: 7}}"
    assert not (tmp_path / "project").exists()


def test_a_missing_postgres_url_is_named(tmp_path):
    with pytest.raises(UsageError, match="NO_SUCH_URL is not set"):
        open_instance(tmp_path, "NO_SUCH_URL")


@pytest.mark.slow
def test_several_processes_can_be_the_first(tmp_path):
    children = [subprocess.Popen([sys.executable, "-c", REPORT, tmp_path, str(n)]) for n in range(4)]
    assert [child.wait() for child in children] == [0] * 4

    with open_instance(tmp_path) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("orders"))) == 2000
