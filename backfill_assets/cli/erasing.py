"""`erase` and `erasures`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backfill_assets.cli.deciding import by, reason
from backfill_assets.cli.session import Session, pass_session
from backfill_assets.errors import UsageError

if TYPE_CHECKING:
    from backfill_assets.core.requests import Request
    from backfill_assets.workflow.outcome import Outcome
    from backfill_assets.workspace import Workspace


@click.command()
@click.argument("source")
@click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Whose rows. COLUMN=@FILE takes a value from each line of a file.",
)
@click.option("--columns", metavar="A,B", help="Empty these columns, and keep the rows.")
@by
@reason
@click.option("--apply", is_flag=True, help="Erase. Without it, only show what would go and what would move.")
@pass_session
def erase(
    session: Session, source: str, where: tuple[str, ...], columns: str | None, by: str, reason: str, apply: bool
) -> None:
    """Erase a person from all releases, and from later deliveries.

    Without --where, it erases columns that were marked `personal` after files had landed.

    \b
    backfill erase customers --where email=@requests.txt --by ana --reason "March's requests"
    """
    from backfill_assets.workflow.erasure import requests

    names = [name.strip() for name in (columns or "").split(",") if name.strip()]
    if columns is not None and not names:
        raise UsageError("--columns is empty. Name the columns to empty, or leave it out to erase the rows.")
    whose = _whose(where)

    def asked(ws: Workspace) -> Request:
        return requests.request_for(ws, source, whose, names, by, reason)

    if apply:
        session.act(lambda ws: _erase(ws, [asked(ws)]))
    with session.open() as ws:
        _preview(session, ws, asked(ws))


@click.command()
@click.option(
    "--apply",
    "saved",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Apply the erasures in a saved list again.",
)
@click.option("--by", metavar="NAME", help="Who applies it.")
@pass_session
def erasures(session: Session, saved: Path | None, by: str | None) -> None:
    """List the certificates of all erasures. Keep the JSON apart from backups, to apply it after a restore.

    \b
    backfill --json erasures > erasures.json
    """
    from backfill_assets.ledger import erasures

    if saved:
        if not by:
            raise UsageError("A decision needs a name. Give yours with --by.")
        session.act(lambda ws: _erase(ws, _saved_requests(ws, saved, by)))
    with session.open() as ws:
        done = erasures.certificates(ws.ledger)
        listed = {
            "ledger": ws.ledger.identity(),
            "erasures": [certificate.model_dump(mode="json") for certificate in done],
        }
        session.answer(listed, *([*map(str, done)] or ["Nothing has been erased."]))


def _whose(where: tuple[str, ...]) -> tuple[str, list[str]] | None:
    """No message repeats a value."""
    conditions = [text.partition("=") for text in where]
    if len({column.strip() for column, _, _ in conditions}) > 1 or not all(is_set for _, is_set, _ in conditions):
        raise UsageError("--where takes one column, as COLUMN=VALUE or COLUMN=@FILE. Erase by each in turn.")
    values = []
    for _, _, value in conditions:
        values += _lines(Path(value[1:])) if value.startswith("@") else [value]
    return (conditions[0][0].strip(), values) if conditions else None


def _lines(file: Path) -> list[str]:
    try:
        lines = [line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(
            f"{file} cannot be read: {cause}. Give a UTF-8 text file with one value on each line."
        ) from None
    if not lines or any("\0" in line for line in lines):
        raise UsageError(f"{file} has no values in UTF-8. Put one on each line.")
    return lines


def _saved_requests(ws: Workspace, file: Path, by: str) -> list[Request]:
    from backfill_assets.core.erasures import Certificate
    from backfill_assets.core.requests import Request

    try:
        saved = json.loads(file.read_bytes())
        ledger, done = saved["ledger"], [Certificate.model_validate(entry) for entry in saved["erasures"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(f"{file} is not a list of erasures. Save one with: backfill --json erasures") from None
    if ledger != ws.ledger.identity():
        raise UsageError(f"{file} is of another ledger, whose hashes match nothing here. Use `backfill erase`.")
    # The daily run sees to those by age.
    return [
        Request(kind="erasure", by=by, reason=old.reason, erasure=old.erasure) for old in done if not old.erasure.before
    ]


def _erase(ws: Workspace, asked: list[Request]) -> Outcome:
    from backfill_assets.explain.blind_spots import blind_spots
    from backfill_assets.explain.erasing import out_of_reach
    from backfill_assets.workflow.erasure import requests

    outcome = requests.erase(ws, asked)
    if outcome.status in {"published", "unchanged"}:
        done = [request.erasure for request in asked if request.erasure]
        places = (place for erasure in done for place in (*blind_spots(ws, erasure), *out_of_reach(ws, erasure)))
        outcome.notes += [f"Not reached: {place}" for place in dict.fromkeys(places)]
    return outcome


def _preview(session: Session, ws: Workspace, request: Request) -> None:
    from backfill_assets.cli import render
    from backfill_assets.explain import erasing
    from backfill_assets.explain.blind_spots import blind_spots
    from backfill_assets.explain.document import Text
    from backfill_assets.workflow.erasure import requests
    from backfill_assets.workflow.outcome import days_to_json, finding_to_json

    trial = requests.preview(ws, request)
    unseen = list(blind_spots(ws, trial.done.erasure))
    if not session.json:
        render.show_blocks([*erasing.preview(ws, trial), *map(Text, unseen)])
        return render.say("\nTo erase, add --apply. It cannot be undone.")
    changed = trial.live.change.changed if trial.live else {}
    holds = [finding for finding in trial.judged.findings if finding.status == "hold"]
    return session.emit(
        {
            "status": "preview",
            "rows": sum(trial.done.rows.values()),
            "files": len(trial.done.rows),
            "changed": {table: days_to_json(days) for table, days in changed.items()},
            "moved": [move.model_dump(mode="json") for move in trial.judged.moved],
            "waits_for": sorted({hold.owner or "anyone" for hold in holds}),
            "findings": [finding_to_json(finding) for finding in trial.judged.findings],
            "notes": list(erasing.cautions(ws, trial)),
            "not_reached": [*erasing.out_of_reach(ws, trial.done.erasure), *unseen],
        }
    )
