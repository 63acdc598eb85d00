"""The same jobs in each tool, one after another, each result checked against the oracle."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks import stages
from benchmarks.timing import Clock
from benchmarks.tools import TOOLS

JOBS = {  # job: its title, the landing folder it finds, and the target ratio to the faster correct peer
    "first": ("First build of the year", "base", 1.0),
    "day": ("One new day, with its late events", "full", 0.6),
    "nothing": ("Nothing changed", "full", 0.2),
    "restate": ("Restate 30 days, with approval", "restated", 0.7),
    "late": ("A late file for old days, with approval", "late", 0.4),
    "bad": ("", "late", 0),
    "undo": ("Undo a bad release, until readers see it", "late", 0.25),
}


def compare(work: Path, names: Sequence[str], repeats: int) -> str:
    landing = stages.prepare(work)
    clocks: dict[tuple[str, str], list[Clock]] = defaultdict(list)
    wrong = set()
    for _ in range(repeats):
        for name in names:
            tool, inherited = TOOLS[name](work), {}
            for job, (title, stage, _) in JOBS.items():
                if name == "recompute" and job in {"day", "nothing", "restate"}:
                    continue  # it does the same work for every job, so `late` stands for these
                tool.deliver(landing[stage])
                tool.do(job, clock := Clock())
                faults = stages.wrong_days(tool.warehouse, landing[stage])
                if not title:
                    assert faults, "the bad release should differ from the oracle"
                    continue
                clocks[name, job].append(clock)
                if faults and not (job == "undo" and faults == inherited):  # an undo restores earlier faults too
                    wrong.add((name, job))
                inherited = faults
                print(f"{name} {job}: {clock.seconds:.1f} s, {clock.megabytes:.0f} MB", faults or "", flush=True)

    def seconds(name: str, job: str) -> list[float]:
        return [each.readers_seconds or each.seconds for each in clocks[name, job] or clocks[name, "late"]]

    lines = [
        f"| Job | {' | '.join(names)} | Dagster, afterwards | peak MB | ratio | target |",
        "| --- " * (len(names) + 5) + "|",
    ]
    for job, (title, _, target) in JOBS.items():
        if not title:
            continue
        cells = [
            f"{median(times):.1f} ({min(times):.1f}-{max(times):.1f}){', wrong' * ((name, job) in wrong)}"
            for name in names
            if (times := seconds(name, job))
        ]
        rivals = [
            median(seconds(name, job)) for name in names if name in {"sqlmesh", "dbt"} and (name, job) not in wrong
        ]
        ours = clocks["backfill", job] or [Clock()]
        ratio = f"{median(seconds('backfill', job)) / min(rivals):.2f}" if rivals and "backfill" in names else "-"
        extra = f"{median(each.dagster_seconds for each in ours):.1f} | {max(each.megabytes for each in ours):.0f}"
        lines.append(f"| {title} | {' | '.join(cells)} | {extra} | {ratio} | {target} |")
    return "\n".join(lines)
