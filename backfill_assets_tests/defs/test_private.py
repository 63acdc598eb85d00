"""If one of these fails after an upgrade of Dagster, `backfill_assets/defs/private/` has to follow the upgrade."""

import inspect
import itertools
import re
from datetime import date
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.execution import asset_backfill
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.storage.event_log.schema import SqlEventLogStorageMetadata

import backfill_assets
from backfill_assets.defs.backfills import DagsterBackfill, is_going, why_stopped
from backfill_assets.defs.instance import TESTED_VERSIONS, open_instance
from backfill_assets.defs.private import bulk
from backfill_assets.defs.private.hosting import may_end_during_tick
from backfill_assets.defs.private.recorder import BulkRecorder, write_events
from backfill_assets.defs.recorder import FinishedRun

DAYS = ["2025-01-01", "2025-01-02", "2025-01-03"]
DAILY = dg.DailyPartitionsDefinition("2025-01-01", end_date="2025-02-01")
RANGE = {"dagster/asset_partition_range_start": DAYS[0], "dagster/asset_partition_range_end": DAYS[-1]}
ORDERS, RATES = dg.AssetKey(["mart", "orders"]), dg.AssetKey("rates")
UNIQUE = dg.AssetCheckKey(ORDERS, "unique")


def built(key, day):
    return dg.AssetMaterialization(key, partition=day, metadata={"rows": 3}, tags={"dagster/data_version": f"v{day}"})


def checked(day, passed=True):
    return dg.AssetCheckEvaluation(ORDERS, "unique", passed, partition=day, metadata={"duplicates": int(not passed)})


@dg.multi_asset(
    specs=[dg.AssetSpec(ORDERS, partitions_def=DAILY, skippable=True)],
    check_specs=[dg.AssetCheckSpec("unique", asset=ORDERS, partitions_def=DAILY)],
    can_subset=True,
)
def orders(context: dg.AssetExecutionContext):
    events = [*(built(ORDERS, day) for day in DAYS), *(checked(day, day != DAYS[1]) for day in DAYS)]
    yield from BulkRecorder().record(context, events)
    if len(context.job_def.nodes) > 1:
        yield from BulkRecorder().unblock_downstream(context, [ORDERS])


def check_states(instance):
    infos = instance.event_log_storage.get_asset_check_partition_info([UNIQUE])
    return {info.partition_key: (info.latest_execution_status.value, info.is_current) for info in infos}


def dump(instance, run_id):
    """Every row of the event log's tables, less the time at which the database wrote it."""
    storage, found = instance.event_log_storage, {}
    for name, table in SqlEventLogStorageMetadata.tables.items():
        if name != "secondary_indexes":
            # PostgreSQL spends an id of `asset_keys` on every update, and nothing refers to those ids.
            skipped = {"create_timestamp", "id"} if name == "asset_keys" else {"create_timestamp"}
            query = table.select().with_only_columns(*(c for c in table.c if c.name not in skipped))
            for shard, connect in [
                ("index", storage.index_connection),
                ("run", lambda: storage.run_connection(run_id)),
            ]:
                with connect() as connection:
                    found[shard, name] = sorted(map(tuple, connection.execute(query)), key=str)
    return found


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def new_instance(request, tmp_path, monkeypatch):
    """Opens instances of ours, or with `stock=True` of Dagster's own, on one kind of database."""
    numbers = itertools.count()

    def opened(stock=False):
        folder = tmp_path / f"instance_{next(numbers)}"
        folder.mkdir()
        url = request.param == "postgres" and request.getfixturevalue("postgres").new_database()
        if stock:
            storage = {"postgres": {"postgres_url": url}} if url else None
            return dg.DagsterInstance.local_temp(str(folder), overrides={"storage": storage} if url else None)
        monkeypatch.setenv("HISTORY_URL", url or "")
        return open_instance(folder, "HISTORY_URL" if url else None)

    return opened


def test_bulk_writes_leave_the_rows_that_dagster_writes_one_by_one(new_instance, monkeypatch):
    monkeypatch.setattr(bulk, "CHUNK", 4)
    with dg.DagsterInstance.ephemeral() as source:
        run_id = dg.materialize([orders], instance=source, tags=RANGE).run_id
        more = [built(RATES, None), dg.AssetObservation(RATES), checked(DAYS[1]), checked("2025-01-09", False)]
        write_events(source, source.get_run_by_id(run_id), "orders", more)
        entries = [e for e in source.all_logs(run_id) if e.dagster_event and "ASSET" in e.dagster_event_type.value]
    assert len({entry.dagster_event_type for entry in entries}) == 5  # Planned events are among them.

    with new_instance(stock=True) as stock, new_instance() as ours:
        for entry in entries:
            stock.event_log_storage.store_event(entry)
        ours.event_log_storage.store_event_batch(entries)

        expected = dump(stock, run_id)
        assert len(expected["index", "asset_check_executions"]) == 4
        assert dump(ours, run_id) == expected


def test_a_runs_own_file_has_the_tables_that_dagster_would_make(tmp_path):
    def schema(instance):
        with instance, instance.event_log_storage.run_connection("new") as connection:
            queries = "SELECT sql FROM sqlite_master", "SELECT * FROM alembic_version", "PRAGMA journal_mode"
            return [set(connection.exec_driver_sql(query).scalars()) for query in queries]

    (tmp_path / "stock").mkdir()
    assert schema(open_instance(tmp_path)) == schema(dg.DagsterInstance.local_temp(str(tmp_path / "stock")))


def test_a_step_records_each_day_and_resolves_its_planned_checks(new_instance):
    with new_instance() as instance:
        result = dg.materialize([orders], instance=instance, tags=RANGE)

        records = instance.fetch_materializations(ORDERS, limit=9, ascending=True).records
        assert [(record.partition_key, record.run_id) for record in records] == [(day, result.run_id) for day in DAYS]
        assert check_states(instance) == {
            DAYS[0]: ("SUCCEEDED", True),
            DAYS[1]: ("FAILED", True),
            DAYS[2]: ("SUCCEEDED", True),
        }


def test_a_later_step_of_the_run_is_not_skipped():
    @dg.asset(deps=[ORDERS])
    def export() -> None: ...

    result = dg.materialize([orders, export], tags=RANGE)
    assert [event.step_key for event in result.get_step_success_events()] == ["orders", "export"]


def test_work_done_elsewhere_becomes_a_finished_run(new_instance):
    with new_instance() as instance:
        first = [built(ORDERS, DAYS[0]), checked(DAYS[0])]
        BulkRecorder().add_run(instance, FinishedRun("run", first, "Published.", True, {}, 1e9))
        failures = [checked(DAYS[0], False), checked(DAYS[1], False)]
        BulkRecorder().add_run(instance, FinishedRun("run", failures, "Failed.", False, {"by": "ana"}, started=1e9))
        run_id = instance.get_runs(limit=1)[0].run_id

        [record] = instance.get_run_records(dg.RunsFilter(tags={"by": "ana"}))
        assert (record.dagster_run.run_id, record.dagster_run.status) == (run_id, dg.DagsterRunStatus.FAILURE)
        assert record.start_time == 1e9 < record.end_time
        assert instance.all_logs(run_id)[-1].message == "Failed."
        # A day that failed has no new materialization, and shows red whether or not it has an old one.
        assert check_states(instance) == {DAYS[0]: ("FAILED", True), DAYS[1]: ("FAILED", True)}


def test_a_reexecution_is_read_as_the_backfill_it_repeats():
    graph = dg.Definitions([orders]).resolve_asset_graph()
    with dg.DagsterInstance.ephemeral() as instance:

        def launch(name, days, tags, title):
            backfill = PartitionBackfill.from_asset_partitions(
                name, graph, days, [ORDERS], 1.8e9, tags, instance, False, title, "Late refunds", None
            )
            instance.add_backfill(backfill)
            return backfill

        first = launch("first", DAYS, {}, "January")
        instance.update_backfill(first.with_status(BulkActionStatus.CANCELED))
        launch("again", DAYS[2:], {"dagster/root_backfill_id": "first"}, "Re-execution")

        again = DagsterBackfill.behind(instance, "again", [ORDERS])
        assert (again.id, again.title) == ("first", "January: Late refunds")
        assert again.days == [date.fromisoformat(day) for day in DAYS]
        assert is_going(instance, "again") and why_stopped(instance, "again") is None
        assert (why_stopped(instance, "first"), is_going(instance, "first")) == ("It was cancelled in Dagster.", False)
        assert DagsterBackfill.behind(instance, "unknown", [ORDERS]) is None


def test_only_one_package_uses_private_api():
    package = Path(backfill_assets.__file__).parent
    users = {file.parent for file in package.rglob("*.py") if re.search(r"dagster\._|dagster_shared", file.read_text())}
    assert users == {package / "defs" / "private"}


def test_a_backfill_is_not_judged_while_its_last_runs_may_end_or_be_retried(tmp_path):
    assert "ASSET_BACKFILL_CURSOR_OFFSET" in inspect.getsource(asset_backfill)
    with dg.DagsterInstance.local_temp(str(tmp_path), {"run_retries": {"enabled": True, "max_retries": 1}}) as instance:

        def add_run(**fields):
            return instance.add_run(dg.DagsterRun("job", tags={"dagster/backfill": "one"}, **fields))

        def move_on(run, event_type):
            instance.run_storage.handle_run_event(run.run_id, dg.DagsterEvent(event_type.value, "job"))
            return may_end_during_tick(instance, "one")

        assert not may_end_during_tick(instance, "one")
        first = add_run()
        assert not may_end_during_tick(instance, "one")  # The tick may have yet to submit it.
        assert move_on(first, dg.DagsterEventType.RUN_START)
        assert move_on(first, dg.DagsterEventType.RUN_FAILURE)  # Its status is stored before its tag.
        instance.add_run_tags(first.run_id, {"dagster/will_retry": "true"})
        assert may_end_during_tick(instance, "one")
        retry = add_run(parent_run_id=first.run_id, root_run_id=first.run_id)
        instance.add_run_tags(first.run_id, {"dagster/auto_retry_run_id": retry.run_id})
        assert may_end_during_tick(instance, "one")
        assert not move_on(retry, dg.DagsterEventType.RUN_SUCCESS)


def test_the_versions_that_count_as_tested_are_those_that_ci_installs():
    root = Path(backfill_assets.__file__).parents[1]
    oldest = re.findall(r"^dagster==(.*)", (root / "constraints.txt").read_text(), re.MULTILINE)
    newest = re.findall(r"NEWEST_DAGSTER := (.*)", (root / "Makefile").read_text())
    assert (*oldest, *newest) == TESTED_VERSIONS
