"""The story that `backfill demo` tells. Every step is the real command, on the orders example."""

import itertools
import shlex
import shutil
import sys
from contextlib import nullcontext, redirect_stdout
from datetime import date
from pathlib import Path

import click

from backfill_assets.cli.main import invoke
from backfill_assets.cli.render import say
from backfill_assets.cli.session import Session
from backfill_assets.errors import BackfillError
from backfill_assets.examples import templates
from backfill_assets.examples.orders import seed
from backfill_assets.ledger import backfills
from backfill_assets.workspace import Workspace

JANUARY = ["2025-01-01", "2025-01-31"]
REVENUE = (
    "SELECT count(DISTINCT day) AS days, sum(orders) AS orders, sum(revenue_usd) AS revenue FROM mart.daily_revenue"
)
OUTAGE = {date(2025, 1, 14), date(2025, 1, 15)}


def tell(session: Session) -> None:
    names = (Path("backfill-demo" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    folder = next(path for path in itertools.chain([session.project], names) if not path.exists() or _is_chosen(path))
    with redirect_stdout(sys.stderr) if session.json else nullcontext():
        report = _story(folder)
    if session.json:
        session.emit({"project": folder, "report": report})


def _is_chosen(folder: Path) -> bool:
    """An empty folder that --project names."""
    return folder != Path() and folder.is_dir() and not any(folder.iterdir())


def _story(folder: Path) -> Path:
    def step(*arguments: str, code: int = 0) -> None:
        say(f"$ backfill {shlex.join(arguments)}", "title")
        if invoke(["--project", str(folder), "--today", "2025-04-01", *arguments]) != code:
            raise BackfillError("The demo did not go as it should; the lines above say why.")

    events = list(seed.events())
    lost = frozenset(
        event.order_id for event in events if event.ordered_at.date() in OUTAGE and 18 <= event.ordered_at.hour < 22
    )
    templates.copy("orders", folder, with_data=False)
    seed.seed(folder, lost)
    inbox = folder / "landing/order_events"

    _chapter("1. January is published. Unknown to all, the feed lost two evenings; only the reconciliation has doubts.")
    step("run", *JANUARY, "--reason", "first load", "--by", "ana")
    step("query", REVENUE)

    _chapter("2. Someone replays a stale export, with every row twice. It lands in raw, and no figure moves.")
    stale = [event for event in events if event.status == "placed" and event.ordered_at.date() <= date(2025, 1, 10)]
    seed.write(inbox / "replay.csv", seed.OrderEvent._fields, stale * 2)
    step("run", *JANUARY, "--reason", "replay", "--by", "ana")
    step("query", REVENUE)

    _chapter(f"3. The {len(lost)} missing purchases arrive. They move settled revenue too far, so they are held.")
    seed.write(inbox / "recovered.csv", seed.OrderEvent._fields, [event for event in events if event.order_id in lost])
    step("run", *JANUARY, "--reason", "purchases lost in the outage of 14-15 January", "--by", "ana", code=3)
    step("query", REVENUE)

    _chapter("4. Its owner approves, and it goes live whole.")
    with Workspace.open(folder) as ws:
        [held] = backfills.in_state(ws.ledger, "held")
    for owner in held.waits_for:
        step("approve", held.id, "--by", owner, "--note", "matches the accounting export")
    step("query", REVENUE)

    _chapter("5. What was reported before can still be queried, and the change explained.")
    step("query", REVENUE, "--release", "1")
    step("why", "revenue", "2025-01")
    step("report", held.id, "--output", str(report := folder / "report.html"))

    _chapter("See the lineage and check history, and backfill February yourself, in Dagster and the review app:")
    command = "backfill" if shutil.which("backfill") else shlex.quote(sys.argv[0])
    click.echo(f"  {command} --project {shlex.quote(str(folder))} ui")
    return report


def _chapter(title: str) -> None:
    say(f"\n{title}", bold=True)
