"""The orders example as a team runs it: a Dagster host and workers, each with its own checkout and no common disk."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date
from importlib import import_module
from unittest.mock import patch

import requests

from backfill_assets import sql
from backfill_assets.cli.history import wait_for_follower
from backfill_assets.core.days import span
from backfill_assets.defs.instance import open_instance
from backfill_assets.examples import templates
from backfill_assets.project.loader import load
from backfill_assets_tests.sandbox import Sandbox
from backfill_assets_tests.servers import HOST, Server, execute, free_ports, until
from backfill_assets_tests.team.teams import Reader, upload

FIRST, EARLY, LAST, TODAY = date(2025, 1, 1), date(2025, 1, 10), date(2025, 2, 17), "2025-02-18"
PATIENCE = 900
TOGETHER = """SELECT (SELECT release FROM ops.releases WHERE is_live), (SELECT count(*) FROM staging.orders),
                     (SELECT count(*) FROM mart.orders), (SELECT sum(orders) FROM mart.daily_revenue)"""
"""Every order is counted three times, so a mix of two releases would show."""

_BACKFILL = [sys.executable, "-m", "backfill_assets.cli"]


class Machine(Server):
    """A `backfill` command that keeps running, in a checkout of its own."""

    def __init__(self, cluster, *arguments, ready):
        self.cluster, self.ready = cluster, ready
        self.command = [*_BACKFILL, "--project", "project", *arguments]
        self.options = {"env": cluster.environment}

    def prepare(self):
        skipped = shutil.ignore_patterns(".backfill", "*.duckdb", "landing")
        shutil.copytree(self.cluster.project.root, self.folder / "project", ignore=skipped)

    def is_ready(self):
        return self.ready in self.log.read_text()


class Cluster:
    def __init__(self, folder, stack, postgres, redis, seaweed):
        """Servers are given. What this starts, `stack` stops."""
        self.folder, self.stack, self.postgres, self.seaweed = folder, stack, postgres, seaweed
        self.urls = {
            "ledger": postgres.new_database(),
            "publish": postgres.new_database(),
            "store": seaweed.new_folder(),
            "landing": seaweed.new_folder(),
            "broker": redis.url,
        }
        self.bi, self.ledger = Reader(self.urls["publish"]), Reader(self.urls["ledger"])
        self.history = postgres.new_database()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS_", "BACKFILL_", "CELERY_", "DAGSTER_", "FSSPEC_"))
        }
        variables = {f"ORDERS_{part.upper()}_URL": url for part, url in self.urls.items()}
        own = {"ORDERS_DAGSTER_URL": self.history, "BACKFILL_TODAY": TODAY, "PYTHONUNBUFFERED": "1"}
        self.environment = inherited | seaweed.environment | variables | own
        self.project, self.embedded = self._orders("project", EARLY), self._orders("embedded", LAST)
        self.machines = {}

    def begin_embedded_and_move(self):
        """Publish the first days on one machine, and move that to the team. Returns what the move reported."""
        self.backfill(self.project, "run", FIRST, EARLY)
        wait_for_follower(self.project.root / ".backfill")  # so that there is a Dagster run to move
        self.project.configure(
            team={f"{part}_url_env": f"ORDERS_{part.upper()}_URL" for part in self.urls},
            dagster={"postgres_url_env": "ORDERS_DAGSTER_URL"},
        )
        return self.backfill(self.project, "team", "move")

    def deliver_everything(self):
        upload(self.seaweed, self.embedded.root / "landing", self.urls["landing"])

    def deliver_late_order(self):
        late = Sandbox(self.folder / "late")
        header = "event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time"
        late.write(
            "landing/order_events/big.csv", f"{header}\nbig-0,big,c1,paid,9000,USD,{EARLY} 12:00,{EARLY} 12:00\n"
        )
        upload(self.seaweed, late.root / "landing", self.urls["landing"])

    def start_review_app(self):
        """Returns its address."""
        [port] = free_ports(1)
        url = f"http://{HOST}:{port}"
        self.machines["review"] = self.stack.enter_context(Machine(self, "review", "--port", port, ready=url))
        return url

    def start_dagster(self):
        [port] = free_ports(1)
        self.url = f"http://{HOST}:{port}"
        self.machines["dagster"] = self.stack.enter_context(Machine(self, "ui", "--port", port, ready=self.url))

    def start_worker(self, name, queue):
        worker = Machine(self, "team", "worker", "--queue", queue, "--name", name, ready=" ready.")
        self.machines[name] = self.stack.enter_context(worker)

    def backfill(self, project, *arguments, code=0):
        command = [*_BACKFILL, "--project", project.root, "--json", *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def graphql(self, query, **variables):
        with requests.Session() as session:
            session.trust_env = False
            answer = session.post(f"{self.url}/graphql", json={"query": query, "variables": variables}, timeout=120)
        assert "errors" not in answer.json(), answer.text
        return next(iter(answer.json()["data"].values()))

    def launch_backfill(self):
        """What the UI's "Materialize all" sends. Returns the backfill's id."""
        assets = self.graphql("{ assetNodes { assetKey { path } isMaterializable } }")
        return self.graphql(
            """mutation($given: LaunchBackfillParams!) {
                 launchPartitionBackfill(backfillParams: $given) { ... on LaunchBackfillSuccess { backfillId } } }""",
            given={
                "assetSelection": [each["assetKey"] for each in assets if each["isMaterializable"]],
                "partitionNames": list(map(str, span(FIRST, LAST))),
            },
        )["backfillId"]

    def launch_job(self, name):
        selector = {"repositoryLocationName": "backfill", "repositoryName": "__repository__", "jobName": name}
        return self.graphql(
            """mutation($given: ExecutionParams!) {
                 launchRun(executionParams: $given) { ... on LaunchRunSuccess { run { id } } } }""",
            given={"selector": selector},
        )["run"]["id"]

    def runs(self, backfill=None):
        """Each run's id, status and worker, oldest first."""
        tag = "(SELECT value FROM run_tags t WHERE t.run_id = runs.run_id AND key = '{}')"
        where = f"WHERE {tag.format('dagster/backfill')} = '{backfill}'" if backfill else ""
        worker = f"split_part({tag.format('backfill/worker')}, '@', 1)"
        return execute(self.history, f"SELECT run_id, status, {worker} FROM runs {where} ORDER BY id")

    def reminders(self):
        """How many runs had their failure reported again, because their retry had not started."""
        failures = "SELECT run_id FROM event_logs WHERE dagster_event_type = 'PIPELINE_FAILURE'"
        return len(execute(self.history, f"{failures} AND event LIKE '%reported again%' GROUP BY run_id"))

    def health_of(self, run):
        """What Dagster's monitor would find now."""
        root = self.machines["dagster"].folder / "project"
        settings = load(root).settings
        with (
            patch.dict(os.environ, self.environment),
            open_instance(root, settings.dagster.postgres_url_env, settings) as instance,
        ):
            return instance.run_launcher.check_run_worker_health(instance.get_run_by_id(run)).status.value

    def wait_for_backfill(self, id):
        ended = f"SELECT status FROM bulk_actions WHERE key = '{id}' AND status NOT IN ('REQUESTED', 'FAILING')"
        return self.wait(lambda: execute(self.history, ended), "the backfill to end")[0][0]

    def wait_for_run(self, id, *statuses):
        statuses = statuses or ("SUCCESS", "FAILURE", "CANCELED")
        return self.wait(lambda: [each for each in self.runs() if each[0] == id and each[1] in statuses], "a run")[0]

    def wait(self, condition, what):
        try:
            return until(condition, what, PATIENCE, pause=0.5)
        except TimeoutError as error:
            for name, machine in self.machines.items():
                error.add_note(f"--- {name}\n{machine.log.read_text()[-3000:]}")
            raise

    def differences_from_embedded(self):
        """Build the same on one machine, from the same deliveries in the same order, and compare."""
        twin = self._orders("twin", EARLY)
        twin.run(FIRST, EARLY)
        shutil.copytree(self.embedded.root / "landing", twin.root / "landing", dirs_exist_ok=True)
        twin.run(FIRST, LAST)
        return self.bi.differences(twin.root / "warehouse.duckdb")

    def differences_from_oracle(self, workload):
        """Compare PostgreSQL's rows with the reference workload's own recompute, which reads a DuckDB file."""
        import pandas as pd

        sys.path.insert(0, str(workload))
        try:
            oracle = import_module("oracle")
        finally:
            sys.path.remove(str(workload))
        (file := self.folder / "from_postgres.duckdb").unlink(missing_ok=True)
        with sql.connect(database=str(file)) as db:
            db.execute("CREATE SCHEMA staging; CREATE SCHEMA mart")
            for table in oracle.TABLES:
                columns = self.bi.columns(table)
                texts = self.bi.rows(f"SELECT {', '.join(f'{name}::text' for name in columns)} FROM {table}")
                db.register("texts", pd.DataFrame(texts, columns=list(columns)))
                typed = ", ".join(f"{name}::{kind} AS {name}" for name, kind in columns.items())
                db.execute(f"CREATE TABLE {table} AS SELECT {typed} FROM texts")
        return oracle.differences(self.embedded.root / "landing", file, FIRST, LAST)

    def _orders(self, name, delivered):
        """The example, with the events delivered up to a day."""
        project = Sandbox(self.folder / name, TODAY)
        templates.copy("orders", project.root)
        for folder in (project.root / "landing/order_events").iterdir():
            if folder.name > f"dt={delivered}":
                shutil.rmtree(folder)
        # Four chunks, and no day old enough to need an approval.
        project.configure(engine={"chunk_days": 12}, history={"settle_days": 90})
        return project
