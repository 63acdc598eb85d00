"""Publishing three changed days to Iceberg, with a year of history and with ten."""

import os
import shutil
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from statistics import median

from benchmarks import stages
from benchmarks.timing import Clock
from benchmarks.tools import Backfill

SIZES, PER_DAY, ROUNDS, MOST = (365, 3650), 1000, 5, 1.3
_HEADER = "event_id,order_id,customer_id,status,amount,currency,ordered_at,event_time\n"


class _Project:
    """A release is made with Iceberg off, so that publishing it there is a process of its own."""

    def __init__(self, work: Path, days: int) -> None:
        self.tool = tool = Backfill(work, f"iceberg-{days}")
        source = stages.generate(work / f"stages/{days}x{PER_DAY}", days, PER_DAY)
        shutil.copytree(source, tool.landing, copy_function=os.link)
        tool.last = stages.last_day(source)
        tool.do("first", Clock())

    def change_three_days(self, n: int) -> None:
        days = (day + timedelta(n) for day in stages.LATE_DAYS)
        rows = (f"x{day},x{day},c1,cancelled,1.00,USD,{day} 10:00:00,{day} 11:00:00\n" for day in days)
        (self.tool.landing / f"order_events/three-{n}.csv").write_text(_HEADER + "".join(rows))
        self.tool.do("late", Clock())

    def command(self, *arguments: str) -> Clock:
        self.tool.configure(publish={"iceberg": {"path": "lake"}})
        self.tool.command(clock := Clock(), *arguments, with_history=False)
        self.tool.configure(publish={})
        return clock

    def data_files(self) -> int:
        return sum(file.parts[-4] != "ops" for file in (self.tool.folder / "lake").glob("*/*/data/*/*.parquet"))


def iceberg(work: Path) -> Iterator[tuple[str, str]]:
    projects = [_Project(work, days) for days in SIZES]
    yield "Publishing everything: a year; ten", "; ".join(_shown(own.command("team", "sync")) for own in projects)
    before, clocks = [own.data_files() for own in projects], [list[Clock]() for _ in projects]
    for n in range(ROUNDS):  # They take turns, so that the machine's drift falls on both alike.
        for project, own in zip(projects, clocks, strict=True):
            project.change_three_days(n)
            own.append(project.command("team", "sync"))
    year, ten = (median(clock.cpu_seconds for clock in own) for own in clocks)
    yield "Publishing three changed days: a year; ten", f"{year:.2f} s; {ten:.2f} s, which is {ten / year:.2f} times"
    added = [(own.data_files() - files) / ROUNDS for own, files in zip(projects, before, strict=True)]
    yield "Data files that it adds", "; ".join(f"{n:.0f} to {files:,}" for n, files in zip(added, before, strict=True))
    yield "Finding that Iceberg is up to date", "; ".join(_shown(own.command("team", "sync")) for own in projects)
    yield "`verify`, which reads every row back", "; ".join(_shown(own.command("verify")) for own in projects)
    assert ten <= MOST * year


def _shown(clock: Clock) -> str:
    return f"{clock.cpu_seconds:.1f} s, {clock.megabytes:,.0f} MB"
