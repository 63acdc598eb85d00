"""An outcome on its way into the journal of commands, and out again."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from sqlalchemy.exc import OperationalError

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.commands import BackfillAsLeft, Command
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.versions import Tables, Version
from backfill_assets.errors import BackfillError
from backfill_assets.ledger import backfills, journal, versions
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workspace import Workspace


def journaled(ws: Workspace, name: str, started: float, action: Callable[[Workspace], Outcome]) -> Outcome:
    """Take the action as the command `name`, and keep what it comes to."""
    command = Command(id=secrets.token_hex(8), name=name, today=ws.today, started=started)
    with journal.keeping(ws.ledger, command):
        outcome = action(ws)
        left = [BackfillAsLeft.of(result.backfill, result.is_news) for result in outcome.results]
        ended = command.but(release=outcome.release, backfills=left, problems=outcome.problems, notes=outcome.notes)
        with suppress(BackfillError, OperationalError):  # The work is done, and the entry has it without the notes.
            journal.end(ws.ledger, ended)
    return outcome


def outcome_of(ws: Workspace, command: Command) -> Outcome:
    """What a command came to at the time, whatever has become of its backfills since."""
    outcome = Outcome(release=command.release, problems=command.problems, notes=command.notes)
    outcome.incomplete = ws.release(command.release).summary.outline.incomplete
    for left in command.backfills:
        backfill = left.restore(backfills.get(ws.ledger, left.number))
        outcome.results.append(Result(backfill, _checked_versions(ws, backfill) if left.is_news else {}, left.is_news))
    return outcome


def _checked_versions(ws: Workspace, backfill: Backfill) -> Tables:
    """The days that a candidate replaced or was asked for, less those that `gc` has removed since."""
    if not (change := backfill.change):
        return {}
    asked = backfill.request.days | {UNPARTITIONED} if backfill.request.days else frozenset()
    asked |= ws.release(change.base).summary.outline.incomplete - change.outline.incomplete
    tables: dict[str, dict[date, Version]] = {}
    for table in change.outline.logic:
        replaced = change.versions.get(table, {})
        published = ws.release(change.base).table(table, asked) if asked else {}
        kept = [published[day] for day in asked.difference(replaced) if day in published]
        built = versions.by_id(ws.ledger, filter(None, replaced.values())).values()
        if days := {version.day: version for version in [*kept, *built]}:
            tables[table] = days
    return tables
