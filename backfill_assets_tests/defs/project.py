"""The shop's definitions, executed in this process against its real instance."""

from contextlib import contextmanager
from datetime import date

import dagster as dg

from backfill_assets import definitions
from backfill_assets.defs.instance import open_instance, uses_private_api
from backfill_assets_tests.defs.shop import Shop

REVENUE, ORDERS, RELEASE = dg.AssetKey(["mart", "revenue"]), dg.AssetKey(["mart", "orders"]), dg.AssetKey("release")
DAY_1, DAY_2, DAY_3 = DAYS = ["2025-01-01", "2025-01-02", "2025-01-03"]
LATE_ORDER = f"late,{DAY_2},east,40,1"


class Project(Shop):
    """The shop, with its definitions loaded afresh for each run, as a run's own process loads them."""

    def launch(self, first=DAY_1, last=DAY_3, only=None, defs=None, tags=None, **config):
        defs = defs or definitions(self.root)
        days = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
        return defs.resolve_implicit_global_asset_job_def().execute_in_process(
            {"ops": {"backfill": {"config": config}}} if config else None,
            instance=self.instance,
            tags=days | (tags or {}),
            asset_selection=only,
            raise_on_error=False,
        )

    def job(self, name, /, **config):
        job = definitions(self.root).resolve_job_def(name)
        run_config = {"ops": {name: {"config": config}}} if config else None
        return job.execute_in_process(run_config, instance=self.instance, raise_on_error=False)

    def versions(self, key):
        records = self.instance.fetch_materializations(key, limit=999, ascending=True).records
        return {each.partition_key: each.asset_materialization.tags["dagster/data_version"] for each in records}

    def checks(self, key, name):
        """Each partition's latest evaluation."""
        history = self.instance.event_log_storage.get_asset_check_execution_history(dg.AssetCheckKey(key, name), 999)
        if not uses_private_api():  # Public API cannot withdraw the rows that Dagster plans for each day of a run.
            history = [execution for execution in history if execution.status.value != "PLANNED"]
        return {each.partition: each.evaluation for each in reversed(history)}

    def passed(self, key, name):
        return {day: evaluation.passed for day, evaluation in self.checks(key, name).items()}

    def sensor(self, name, cursor=None):
        defs = definitions(self.root)
        context = dg.build_sensor_context(self.instance, cursor=cursor, definitions=defs)
        return defs.resolve_sensor_def(name).evaluate_tick(context)


@contextmanager
def three_days(root):
    project = Project(root, days=3)
    project.configure(end=date(2025, 1, 3))
    with open_instance(root) as project.instance:
        yield project


def failure(result):
    assert not result.success
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description
