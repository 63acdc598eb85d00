"""`verify` and `gc`."""

import click

from backfill_assets.cli.session import Session, pass_session
from backfill_assets.core.days import count
from backfill_assets.errors import UsageError


@click.command()
@click.argument("start", required=False)
@click.argument("end", required=False)
@click.option("--repair", is_flag=True, help="Rebuild damaged files from the raw rows.")
@click.option("--rebuild", is_flag=True, help="Also rebuild START to END, or all days, and compare the rows.")
@pass_session
def verify(session: Session, start: str | None, end: str | None, repair: bool, rebuild: bool) -> None:
    """Check the project's storage for damage.

    It checks the stored files, the ledger, warehouse.duckdb and Iceberg, and exits 1 on damage.

    \b
    backfill verify --rebuild 2025-01-01 2025-01-31
    """
    from backfill_assets.cli import render
    from backfill_assets.core.findings import BuiltIn
    from backfill_assets.project.ranges import parse_range
    from backfill_assets.upkeep import drill, verify
    from backfill_assets.upkeep import repair as repairing
    from backfill_assets.workflow.outcome import finding_to_json

    if start and not rebuild:
        raise UsageError("A range is for --rebuild. Write it as --rebuild 2025-01-01 2025-01-31.")
    with session.open(catch_up=False) as ws:
        days = parse_range(start, end, ws.settings.calendars, (ws.settings.start, ws.last_day), ws.settings.limits)
        findings = repairing.repair(ws) if repair else verify.verify(ws)
        if rebuild and not any(finding.blocks for finding in findings):
            if not days:  # The drill says it anew.
                findings = [finding for finding in findings if finding.check != BuiltIn.STALE]
            findings += drill.drill(ws, days or None)
        release = ws.ledger.head()[0]
    problems = sum(finding.blocks for finding in findings)
    if session.json:
        listed = [finding_to_json(finding) for finding in findings]
        session.emit({"status": "failed" if problems else "ok", "release": release or None, "findings": listed})
    else:
        for finding in findings:
            render.show_finding(finding)
        is_stale = any(finding.check == BuiltIn.STALE for finding in findings)
        verdict = "No file is damaged." if is_stale else "All is sound."
        render.say(f"{count(problems, 'problem')} found." if problems else verdict, bold=True)
    click.get_current_context().exit(1 if problems else 0)


@click.command()
@click.option(
    "--apply", is_flag=True, help="Remove the files, and compact small ones for readers. Without it, nothing changes."
)
@pass_session
def gc(session: Session, apply: bool) -> None:
    """List or remove stored files that are no longer needed.

    It keeps whatever a release, a delivery or an open backfill needs.

    \b
    backfill gc --apply
    """
    from rich.filesize import decimal

    from backfill_assets.cli import history, render
    from backfill_assets.upkeep.gc import collect, with_compacted, with_iceberg
    from backfill_assets.workflow.followers import catch_up, compact

    with session.open(catch_up=False) as ws:  # on a full disk, catching up needs the room that this makes
        history.wait_for_follower(ws.project.state_folder)  # It may be reading a candidate that is about to go.
        notes: list[str] = []
        garbage = with_compacted(ws, collect(ws, apply=apply), notes, apply=apply)
        notes += compact(ws) + catch_up(ws) if apply else []
        garbage = with_iceberg(ws, garbage, notes, apply=apply)
    if session.json:
        return session.emit({"applied": apply, "bytes": garbage.size, "files": list(garbage.files), "notes": notes})
    amount = f"{count(len(garbage.files), 'file')} ({decimal(garbage.size)})"
    if not garbage.files:
        render.say("Nothing to free.")
    else:
        render.say(f"Freed {amount}." if apply else f"{amount} can be freed. To do it: backfill gc --apply")
    for note in notes:
        render.say(note)
    return None
