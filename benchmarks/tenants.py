"""The same rows, spread over one tenant and over a thousand. CPU seconds hold up on a machine that is shared."""

import shutil
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import yaml

from backfill_assets import sql
from benchmarks.timing import Clock

START, DAYS, NEW_DAYS, PER_DAY, TENANTS, MOST = date(2025, 1, 1), 365, 5, 10_000, 1_000, 1.5
OLD = START + timedelta(10)
COLUMNS = {"id": "bigint", "tenant": "text", "sold_on": "date", "amount": "decimal(18,2)", "version": "integer"}


class _Project:
    """Each day's file has that day's orders, and changes to 4% of those of the 20 days before."""

    def __init__(self, root: Path, tenants: int, kind: str, has_scope: bool = True) -> None:
        self.root, self.tenants, self.kind, self.days = root, tenants, kind, 0
        shutil.rmtree(root, ignore_errors=True)
        for folder in ("in", "models/mart"):
            (root / folder).mkdir(parents=True)
        source: dict[str, object] = {"kind": kind, "path": "in", "key": ["id"], "day": "sold_on", "columns": COLUMNS}
        source |= {"authority": ["version"]} if kind == "changes" else {}
        source |= {"scope": ["tenant"]} if has_scope else {}
        metric = {
            "model": "mart.daily",
            "value": "sum(amount)",
            "by": ["tenant"],
            "tolerance": "2%",
            "owner": "finance",
        }
        settings = {"name": "tenants", "start": START, "sources": {"sales": source}, "metrics": {"revenue": metric}}
        (root / "backfill.yaml").write_text(
            yaml.safe_dump(settings | {"history": {"settle_days": 28}}, sort_keys=False)
        )
        model = "SELECT day, tenant, sum(amount) AS amount FROM staging.sales GROUP BY ALL"
        (root / "models/mart/daily.sql").write_text(model)

    def deliver(self, name: str, ids: str, amount: str = "2", version: str = "1") -> None:
        with sql.connect() as db:
            db.execute(f"""
                COPY (SELECT id, 't' || id % {self.tenants} AS tenant,
                             {sql.literal(START)} + (id // {PER_DAY})::INT AS sold_on, {amount} AS amount,
                             {version} AS version FROM {ids})
                TO {sql.literal(self.root / "in" / f"{name}.csv")}""")

    def add_day(self) -> None:
        first, late = self.days * PER_DAY, 20 * PER_DAY if self.kind == "changes" else 0
        ids = (
            f"range({max(first - late, 0)}, {first + PER_DAY}) t(id) WHERE id >= {first} OR hash(id, {first}) % 500 = 0"
        )
        self.deliver(str(START + timedelta(self.days)), ids, version=str(self.days))
        self.days += 1

    def run(self, *arguments: object, codes: tuple[int, ...] = (0,)) -> Clock:
        clock, today = Clock(), START + timedelta(self.days)
        command = sys.executable, "-m", "backfill_assets.cli", "--project", self.root, "--today", today, "run"
        clock.run(*command, *arguments, env={"BACKFILL_DAGSTER_HISTORY": "off"}, codes=codes)
        return clock

    def revenue(self, where: str = "true") -> float:
        with sql.connect() as db:
            sql.use_published(db, self.root / "warehouse.duckdb", "published")
            return float(sql.value(db, f"SELECT sum(amount) FROM mart.daily WHERE {where}"))


def tenants(work: Path) -> Iterator[tuple[str, str]]:
    for kind in ("extracts", "changes"):
        plain = _Project(work / "runs/tenants-none", 1, kind, has_scope=False)
        one, many = (_Project(work / f"runs/tenants-{n}", n, kind) for n in (1, TENANTS))
        without, with_one, with_many = _new_days([plain, one, many])
        yield (
            f"A new day of {kind}: no `scope`; one tenant; {TENANTS:,} tenants",
            f"{without:.2f} s; {with_one:.2f} s; {with_many:.2f} s, which is {with_many / with_one:.2f} times one",
        )
        assert with_many <= MOST * with_one, kind
    yield from _corrections(many)


def _new_days(projects: list[_Project]) -> list[float]:
    """The median for each project. They take turns, so that the machine's drift falls on all alike."""
    seconds: list[list[float]] = [[] for _ in projects]
    for new_days in (DAYS, *[1] * NEW_DAYS):
        for project, own in zip(projects, seconds, strict=True):
            for _ in range(new_days):
                project.add_day()
            own.append(project.run().cpu_seconds)
            assert project.revenue() == 2 * PER_DAY * project.days
    return [median(own[1:]) for own in seconds]


def _corrections(project: _Project) -> Iterator[tuple[str, str]]:
    """One file corrects a settled day of every tenant by 1%, and of one tenant by 50%."""
    first, on_it = (OLD - START).days * PER_DAY, f"day = {sql.literal(OLD)}"
    project.deliver("late", f"range({first}, {first + PER_DAY}) t(id)", f"if(id % {TENANTS} = 7, 3, 2.02)", "1000")
    clock = project.run(OLD, OLD, "--scope", "tenant=t5")
    assert project.revenue(f"{on_it} AND tenant <> 't5'") == 2 * (PER_DAY - PER_DAY // TENANTS) < project.revenue(on_it)
    yield "`--scope` for one tenant, from a file that corrects a day of all of them", f"{clock.cpu_seconds:.2f} s"
    clock = project.run(codes=(3,))
    assert project.revenue(f"{on_it} AND amount = 20") == project.revenue(f"{on_it} AND tenant = 't7'") == 20
    yield "The daily run that holds one tenant of that file, and publishes the rest", f"{clock.cpu_seconds:.2f} s"
    project.add_day()
    yield "The next new day, with that tenant still held", f"{project.run(codes=(3,)).cpu_seconds:.2f} s"
