import importlib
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
from backfill_assets.defs.recorder import FinishedRun, get_recorder
events = [dg.AssetMaterialization("orders", partition=f"{sys.argv[2]}-{n}") for n in range(500)]
get_recorder().add_run(open_instance(pathlib.Path(sys.argv[1])), FinishedRun("run", events, "", True, {}, 1e9))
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


@pytest.mark.parametrize(
    "path",
    ["storage.SqliteEventLog", "postgres.PostgresEventLog", "launcher.ForkingLauncher", "celery.TwoQueueLauncher"],
)
def test_the_classes_that_released_settings_files_name_are_where_they_were(path):
    module, name = path.split(".")
    assert getattr(importlib.import_module(f"backfill_assets.defs.private.{module}"), name).config_type() is not None


def test_both_ways_of_recording_keep_one_history(tmp_path, monkeypatch):
    for api in ("bulk", "public", "bulk"):
        monkeypatch.setenv("BACKFILL_DAGSTER_API", api)
        with open_instance(tmp_path) as instance:
            instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
            events = instance.fetch_materializations(dg.AssetKey("orders"), limit=9).records
        assert ("backfill_assets" in (tmp_path / ".backfill/dagster/dagster.yaml").read_text()) == (api == "bulk")
    assert len(events) == 3


@pytest.mark.parametrize("name", ["my%20project", "why?"])
def test_history_is_kept_in_a_folder_whose_name_means_something_in_a_url(tmp_path, monkeypatch, name):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with open_instance(tmp_path / name) as instance:
        instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    shutil.rmtree(tmp_path / "cache")

    with open_instance(tmp_path / name) as instance:
        assert instance.get_asset_keys() == [dg.AssetKey("orders")]
    assert {path.name for path in tmp_path.iterdir()} == {name, "cache"}
    assert (tmp_path / name / ".backfill/dagster/history/runs.db").is_file()
