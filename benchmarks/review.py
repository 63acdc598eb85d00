"""The review app on a long history: how soon it answers, and what its readers cost the daily run."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import requests

from backfill_assets.core.requests import Request
from backfill_assets.workflow import runs
from backfill_assets.workspace import Workspace
from benchmarks.timing import QUIET, Clock

RELEASES, HOLDS, READERS, ORDERS = 1000, 50, 20, 100
FIRST = date(2023, 1, 1)
MONTH = "2024-03"
"""The holds begin with it, so 31 of them move its figure."""
PAGES = {
    "The inbox": "/",
    "A month's figure, with 31 releases and 31 holds behind it": f"/figures/revenue?period={MONTH}",
    "The figure for all days, which every release and hold moves": "/figures/revenue",
    "A held backfill's page": f"/backfills/b{RELEASES + 1}",
    "The list of releases": "/releases",
}
SETTINGS = f"""\
name: shop
start: {FIRST}
sources:
  orders:
    kind: changes
    path: landing
    key: [id]
    day: ordered_on
    columns: {{id: text, ordered_on: date, region: text, amount: "decimal(12,2)"}}
metrics:
  revenue: {{model: mart.daily, value: sum(revenue), by: [region], tolerance: 2%, owner: finance}}
"""
BACKFILL = [sys.executable, "-m", "backfill_assets.cli"]


def review_app(work: Path) -> Iterator[tuple[str, str]]:
    folder = work / "review/run"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(_history(work / "review/history"), folder)
    firsts = {what: [] for what in PAGES}
    for _ in range(3):
        with _serving(folder) as (url, _):
            _seconds(f"{url}/figures")
            for what, path in PAGES.items():
                firsts[what].append(_seconds(url + path))
    for what, seconds in firsts.items():
        yield f"{RELEASES:,} releases and {HOLDS} holds. {what}", f"{median(seconds) * 1000:,.0f} ms"

    with _serving(folder) as (url, pid):
        alone, beside, used = [], [], []
        for n in range(0, 6, 2):
            alone.append(_daily_run(folder, RELEASES + n))
            with _reading(url):
                before = _cpu_seconds(pid) + time.process_time()
                beside.append(_daily_run(folder, RELEASES + n + 1))
                used.append(_cpu_seconds(pid) + time.process_time() - before)
    what = f"Its daily run: alone; beside {READERS} readers who never pause; the CPU that serving and reading took"
    yield what, f"{median(alone):.1f} s; {median(beside):.1f} s; {median(used):.1f} s"


def _history(folder: Path) -> Path:
    """A release for each day, and then one late order on each of some settled days. It is kept for the next time."""
    if (folder / "complete").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("models/mart", "landing"):
        (folder / name).mkdir(parents=True)
    (folder / "backfill.yaml").write_text(SETTINGS)
    (folder / "models/mart/daily.sql").write_text(
        "SELECT day, region, sum(amount) AS revenue FROM staging.orders GROUP BY ALL"
    )
    for n in range(RELEASES):
        _deliver(folder, f"day-{n}", FIRST + timedelta(n), ORDERS)
        with Workspace.open(folder, FIRST + timedelta(n + 1)) as ws:
            assert runs.run(ws, Request()).release == n + 1
    for n in range(HOLDS):
        _deliver(folder, f"late-{n}", day := date.fromisoformat(f"{MONTH}-01") + timedelta(n), 10)
        with Workspace.open(folder, FIRST + timedelta(RELEASES)) as ws:
            assert runs.run(ws, Request(days=frozenset([day]), by="ana")).status == "held"
    (folder / "complete").touch()
    return folder


def _deliver(folder: Path, name: str, day: date, orders: int) -> None:
    lines = [f"{name}-{n},{day},{('eu', 'us')[n % 2]},{10 + n % 7}.50" for n in range(orders)]
    (folder / f"landing/{name}.csv").write_text("\n".join(["id,ordered_on,region,amount", *lines, ""]))


def _daily_run(folder: Path, n: int) -> float:
    _deliver(folder, f"day-{n}", FIRST + timedelta(n), ORDERS)
    clock, today = Clock(), FIRST + timedelta(n + 1)
    options = {"env": {"BACKFILL_DAGSTER_HISTORY": "off"}, "codes": (3,)}
    assert f"as release {n + 1}." in clock.run(*BACKFILL, "--project", folder, "--today", today, "run", **options)
    return clock.seconds


@contextmanager
def _serving(folder: Path) -> Iterator[tuple[str, int]]:
    command = [*BACKFILL, "--project", folder, "--today", str(FIRST + timedelta(RELEASES)), "review", "--port", "0"]
    with subprocess.Popen(command, env=os.environ | QUIET, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


@contextmanager
def _reading(url: str) -> Iterator[None]:
    def read(n: int) -> None:
        while not stop.is_set():
            _seconds(url + list(PAGES.values())[n % len(PAGES)])

    stop = threading.Event()
    with ThreadPoolExecutor(READERS) as pool:
        readers = [pool.submit(read, n) for n in range(READERS)]
        try:
            yield
        finally:
            stop.set()
    for reader in readers:
        reader.result()


def _seconds(url: str) -> float:
    """Until the page itself is there, and not its progress."""
    began = time.perf_counter()
    with requests.Session() as session:
        session.trust_env = False
        while (status := session.get(url).status_code) == 202:
            pass
    assert status == 200, (url, status)
    return time.perf_counter() - began


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
