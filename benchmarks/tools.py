"""How each tool is asked to do each job. Peers that need dates are told the right ones."""

import json
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import yaml

from backfill_assets.cli.history import wait_for_follower
from benchmarks import stages
from benchmarks.timing import Clock

HERE = Path(__file__).parent


class Tool:
    name: str
    packages: tuple[str, ...] = ()
    tables: tuple[str, ...] = tuple(stages.COMPARED)
    skipped: tuple[str, ...] = ()

    def __init__(self, work: Path, folder: str = "") -> None:
        self.folder = work / "runs" / (folder or self.name)
        self.landing = self.folder / "landing"
        self.warehouse = self.folder / "warehouse.duckdb"
        self.bin = self._environment(work / "venvs" / self.name) if self.packages else Path(sys.executable).parent
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def deliver(self, stage: Path) -> None:
        self.landing.unlink(missing_ok=True)
        self.landing.symlink_to(stage)
        self.last = stages.last_day(stage)

    def do(self, job: str, clock: Clock) -> None:
        """Jobs: first, day, nothing, restate, late; bad, which publishes doubled rates; and undo."""
        raise NotImplementedError

    def wrong_days(self) -> dict[str, int]:
        return stages.wrong_days(self.warehouse, self.landing.resolve(), self.tables)

    def env(self, job: str) -> dict[str, object]:
        return {"LANDING": self.landing, "WORKDIR": self.folder, "FX_FACTOR": 2 if job == "bad" else 1}

    def _environment(self, venv: Path) -> Path:
        if not (venv / ".installed").exists():
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run([venv / "bin/pip", "install", "--quiet", *self.packages], check=True)
            (venv / ".installed").touch()
        return venv / "bin"


class Backfill(Tool):
    name = "backfill"
    project = HERE / "workload/project"

    def __init__(self, work: Path, folder: str = "") -> None:
        super().__init__(work, folder)
        shutil.copytree(self.project, self.folder, dirs_exist_ok=True)

    def do(self, job: str, clock: Clock) -> None:
        """Dagster's follower is timed apart, and ends before the next job starts."""
        self._do(job, clock)
        ended = time.time()
        for _ in range(2):  # It may start another, for a command that ended while it worked.
            wait_for_follower(self.folder / ".backfill")
            time.sleep(0.05)
        clock.dagster_seconds = time.time() - ended - 0.1

    def _do(self, job: str, clock: Clock) -> None:
        if job == "undo":
            self.command(clock, "rollback", "--by", "finance", "--reason", "benchmark")
            clock.readers_seconds = self.warehouse.stat().st_ctime - clock.began  # the rename sets it
            return
        if job == "bad":
            model = self.folder / "models/mart/orders.sql"
            model.write_text(model.read_text().replace("f.usd_rate,", "f.usd_rate * 2,"))
        outcome = self.command(clock, "run", *(["--kind", "correction"] if job == "bad" else []))
        for owner in outcome["waits_for"]:
            self.command(clock, "approve", outcome["backfill"], "--by", owner)

    def configure(self, **settings: object) -> None:
        file = self.folder / "backfill.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings, sort_keys=False))

    def command(self, clock: Clock, *arguments: object, with_history: bool = True) -> dict:
        options = "--project", self.folder, "--today", self.last + timedelta(1), "--json"
        env = {} if with_history else {"BACKFILL_DAGSTER_HISTORY": "off"}
        return json.loads(clock.run(self.bin / "backfill", *options, *arguments, env=env, codes=(0, 3)))


class Recompute(Tool):
    name = "recompute"
    skipped = ("day", "nothing", "restate")  # It does the same work for every job, so the late file stands for these.

    def do(self, job: str, clock: Clock) -> None:
        clock.run(self.bin / "python", HERE / "peers/recompute.py", job, env=self.env(job))


class SQLMesh(Tool):
    name = "sqlmesh"
    packages = ("sqlmesh==0.236.4",)

    def do(self, job: str, clock: Clock) -> None:
        def sqlmesh(*arguments: object) -> None:
            options = "-p", HERE / "peers/sqlmesh", "--log-file-dir", self.folder / "logs"
            clock.run(self.bin / "sqlmesh", *options, *arguments, env=self.env(job))

        def plan(*arguments: object) -> None:
            sqlmesh(
                "plan",
                "--auto-apply",
                "--no-prompts",
                "--execution-time",
                f"{self.last + timedelta(1)} 01:00",
                *arguments,
            )

        def restate(model: str, first: date, last: date) -> None:
            plan("-r", model, "-s", first, "-e", min(last, self.last))

        if job in {"day", "nothing"}:
            sqlmesh("run", "--end", self.last)
        elif job == "restate":  # a restatement gets no look-back, so the range is widened by hand
            restate("raw.order_events", stages.RESTATED[0] - timedelta(28), stages.RESTATED[1] + timedelta(29))
        elif job == "late":
            restate("raw.order_events", self.last, self.last)
            for day in stages.LATE_DAYS:
                restate("staging.orders", day, day + timedelta(29))
        else:
            plan()


class Dbt(Tool):
    name = "dbt"
    packages = ("dbt-core==1.11.16", "dbt-duckdb==1.12.0")

    project = HERE / "peers/dbt"

    def do(self, job: str, clock: Clock) -> None:
        again = ["-s", "mart_orders+", "--full-refresh"] if job in {"bad", "undo"} else []
        self.dbt(job, clock, "build", *again)

    def dbt(self, job: str, clock: Clock, *arguments: object) -> None:
        paths = {"DBT_TARGET_PATH": self.folder / "target", "DBT_LOG_PATH": self.folder / "logs"}
        project = "--project-dir", self.project, "--profiles-dir", HERE / "peers/dbt"
        clock.run(self.bin / "dbt", *arguments, *project, env=self.env(job) | paths)


class Microbatch(Dbt):
    """dbt at its best: it is told the one day, and looks back over none."""

    project = HERE / "peers/microbatch"
    tables = ("mart.orders", "mart.daily_revenue")

    def do(self, job: str, clock: Clock) -> None:
        first = stages.FIRST if job == "first" else self.last
        self.dbt(job, clock, "build", "--event-time-start", first, "--event-time-end", self.last + timedelta(1))


class FromManifest(Backfill):
    """That dbt project, compiled once."""

    project, tables = Microbatch.project, Microbatch.tables

    def __init__(self, work: Path) -> None:
        super().__init__(work)
        compiler = Microbatch(work, "compiler")
        compiler.project, compiler.folder = self.folder, self.folder
        compiler.dbt("first", Clock(), "compile", "--full-refresh")
        self.warehouse.unlink(missing_ok=True)  # dbt's own


TOOLS = {tool.name: tool for tool in (Recompute, SQLMesh, Dbt, Backfill)}
