"""The same jobs in each tool, one after another, each result checked against the oracle."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import stages
from benchmarks.timing import Clock
from benchmarks.tools import TOOLS, FromManifest, Microbatch, Tool


class Job(NamedTuple):
    name: str
    landing: Path
    title: str = ""
    """One with no title is not reported. Those that follow one another under one title are repeats."""


def year(work: Path, names: Collection[str], repeats: int) -> Iterator[str]:
    landing = stages.prepare(work)
    jobs = [
        Job("first", landing["base"], "First build of the year"),
        Job("day", landing["full"], "One new day, with its late events"),
        Job("nothing", landing["full"], "Nothing changed"),
        Job("restate", landing["restated"], "Restate 30 days, with approval"),
        Job("late", landing["late"], "A late file for old days, with approval"),
        Job("bad", landing["late"]),
        Job("undo", landing["late"], "Undo a bad release, until readers see it"),
    ]
    return _compare(work, [TOOLS[name] for name in names], jobs, repeats)


def large_day(work: Path, names: Collection[str], repeats: int) -> Iterator[str]:
    source = stages.generate(work / "stages/62x100000", 62, 100_000)
    jobs = _new_days(source, repeats, "A new day of 100,000 orders, after two months")
    return _compare(work, [TOOLS[name] for name in names if name != "recompute"], jobs, 1)


def microbatch(work: Path, _: Collection[str], repeats: int) -> Iterator[str]:
    jobs = _new_days(stages.final_orders(work), repeats, "A new day of orders that never change, after two months")
    return _compare(work, [Microbatch, FromManifest], jobs, 1)


def _new_days(source: Path, days: int, title: str) -> list[Job]:
    first, *later = (stages.without_last(source, n) for n in range(days, -1, -1))
    return [Job("first", first), *(Job("day", landing, title) for landing in later)]


def _compare(work: Path, tools: Sequence[type[Tool]], jobs: Sequence[Job], repeats: int) -> Iterator[str]:
    clocks: dict[str, dict[str, list[Clock]]] = defaultdict(lambda: defaultdict(list))
    wrong = set()
    for kind in list(tools) * repeats:
        tool, inherited = kind(work), {}
        for job, following in zip_longest(jobs, jobs[1:]):
            if job.name in tool.skipped:
                continue
            tool.deliver(job.landing)
            with (clock := Clock()).all_processes():
                tool.do(job.name, clock)
            print(f"{tool.name} {job.name}: {clock}", flush=True)
            if job.name == "bad":
                assert tool.wrong_days(), "the bad release should differ from the oracle"
            if job.title:
                clocks[job.title][tool.name].append(clock)
            if job.title and not (following and following.title == job.title):  # A fault stays for the last repeat.
                faults = tool.wrong_days()
                if faults and not (job.name == "undo" and faults == inherited):  # an undo restores earlier faults too
                    wrong.add((job.title, tool.name))
                    print(f"{tool.name} {job.name} is wrong on so many days: {faults}", flush=True)
                inherited = faults

    names = [tool.name for tool in tools]
    yield f"| Job | {' | '.join(names)} | Ratio | Dagster, afterwards |"
    yield "| --- " * (len(names) + 3) + "|"
    for title in dict.fromkeys(job.title for job in jobs if job.title):
        by_tool = clocks[title]
        cells = [_cell(by_tool[name]) + ", wrong" * ((title, name) in wrong) for name in names]
        rivals = [_seconds(by_tool[name]) for name in {"sqlmesh", "dbt"} & {*names} if (title, name) not in wrong]
        ours = by_tool["backfill"] or [Clock()]
        ratio = f"{_seconds(ours) / min(rivals):.2f}" if rivals and "backfill" in names else ""
        yield f"| {title} | {' | '.join(cells)} | {ratio} | {median(clock.dagster_seconds for clock in ours):.1f} |"


def _seconds(clocks: Sequence[Clock]) -> float:
    return median(clock.until_seen for clock in clocks)


def _cell(clocks: Sequence[Clock]) -> str:
    if not clocks:
        return ""
    times, cpu = [clock.until_seen for clock in clocks], median(clock.machine_seconds for clock in clocks)
    memory = max(clock.megabytes for clock in clocks)
    return f"{median(times):.1f} ({min(times):.1f}-{max(times):.1f}); CPU {cpu:.1f}; {memory:,.0f} MB"


COMPARISONS = {"compare": year, "large-day": large_day, "microbatch": microbatch}
