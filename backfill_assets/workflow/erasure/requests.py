"""Asking for an erasure: of a person, of a column that has become personal, by age, or again after a restore."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.erasures import Certificate, Erasure, keyed_hash
from backfill_assets.core.pseudonyms import pseudonym
from backfill_assets.core.reading import Reading
from backfill_assets.core.recipes import Edit
from backfill_assets.core.remnants import Remnants, is_telling
from backfill_assets.core.requests import Request
from backfill_assets.errors import UsageError, suggest
from backfill_assets.ledger import backfills, batches, erasures, events
from backfill_assets.ledger.database import now
from backfill_assets.workflow import planning
from backfill_assets.workflow.advance import advance
from backfill_assets.workflow.command import command
from backfill_assets.workflow.erasure import applying
from backfill_assets.workflow.erasure.applying import Trial
from backfill_assets.workflow.erasure.deliveries import readers_of
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace


def request_for(
    ws: Workspace, source: str, where: tuple[str, Sequence[str]] | None, columns: Sequence[str], by: str, reason: str
) -> Request:
    """Refuses what cannot be erased. The request has no value in it, not even in its reason."""
    reading, salt = _reading(ws, source), ws.ledger.salt()
    column, values = where or (None, ())
    for name in filter(None, [column, *columns]):
        if name not in reading.columns:
            raise UsageError(
                f"{source} has no column {name}. {suggest(name, reading.columns)} Declare it first if need be."
            )
    if not reason.strip():
        raise UsageError("An erasure needs a reason, for its certificate. Give one with --reason.")
    erasure = Erasure(source=source, emptied=tuple(columns))
    if column:
        hashes = sorted({keyed_hash(salt, pseudonym(salt, _canonical(reading, column, value))) for value in values})
        has_versions = reading.kind != "extracts" and column not in reading.key
        erasure = erasure.but(column=column, hashes=tuple(hashes), key=reading.key if has_versions else ())
    elif columns and all(reading.columns[name].personal for name in columns):
        hashed = tuple(name for name in columns if reading.columns[name].personal == "hash")
        erasure = erasure.but(hashed=hashed, emptied=tuple(name for name in columns if name not in hashed))
    else:
        raise UsageError(
            "Say whose rows with --where COLUMN=VALUE. To erase a column in every row, first mark it `personal`."
        )
    _check_emptied(ws, source, reading, erasure.emptied)
    for name in reading.scope:
        if name in erasure.hashed or (reading.replaces and name == column):
            raise UsageError(
                f"{name} is the `scope` of {source}, and the ledger must keep its values. Erase by another column."
            )
    reason = Remnants(filter(is_telling, values)).scrub(reason)
    return Request(kind="erasure", by=by, reason=reason, erasure=_with_settings(erasure, reading))


def preview(ws: Workspace, request: Request) -> Trial:
    """What an erasure would touch. Its files are gone by the time that it returns."""
    assert request.erasure is not None
    with ws.writing():
        _read_all(ws, request.erasure)
        with applying.working_copy(ws) as copy:
            return applying.try_out(copy, request, request.erasure)


def erase(ws: Workspace, requests: Iterable[Request]) -> Outcome:
    with command(ws) as outcome:
        for request in requests:
            ask(ws, request, outcome)
    return outcome


def ask(ws: Workspace, request: Request, outcome: Outcome) -> None:
    """Record a request, or go on with the same one. It is carried out as the command ends."""
    assert request.erasure is not None
    _read_all(ws, request.erasure)
    asked, done = request.erasure.as_asked, erasures.certificates(ws.ledger)
    same = [certificate for certificate in done if certificate.erasure.as_asked == asked]
    if same and not preview(ws, request).done.rows:
        outcome.notes.append(f"Already done. {same[-1]}")
        return
    with ws.ledger.lock("requests"):
        waiting = (backfill for backfill in backfills.in_state(ws.ledger, *OPEN) if backfill.request.erasure)
        backfill = next((twin for twin in waiting if _is_same(twin.request, request)), None)
        if backfill is None:
            edit = Edit(start=ws.settings.start)
            backfill = Backfill(kind="erasure", request=request, edit=edit, today=ws.today, created_at=now())
            with ws.ledger.write() as transaction:
                backfill = backfills.add(transaction, backfill)
                events.record(transaction, "requested", request.by, backfill=backfill.number, note=request.reason)
    outcome.results.append(advance(ws, backfill.number))


def due_by_age(ws: Workspace, by: str) -> list[Request]:
    """One for each `retain_days` that some landed value has outlived."""
    due = []
    for name, source in ws.settings.sources.items():
        for days in sorted({column.retain_days for column in source.columns.values() if column.retain_days}):
            columns = tuple(name for name, column in source.columns.items() if column.retain_days == days)
            erasure = Erasure(source=name, before=ws.today - timedelta(days), emptied=columns)
            erasure = _with_settings(erasure, source.reading)
            if _has_values(ws, erasure):
                reason = f"retain_days is {days} for {', '.join(columns)}"
                due.append(Request(kind="erasure", by=by, reason=reason, erasure=erasure))
    return due


def has_late_values(ws: Workspace, expiry: Request) -> bool:
    """Whether rows have landed for days that have expired already. Built as they are, a replay would look new."""
    assert expiry.erasure is not None
    earlier = (done.erasure for done in _expiries(ws, expiry.erasure.source))
    last_of_column = {name: done for done in earlier for name in done.emptied if name in expiry.erasure.emptied}
    return any(_has_values(ws, done) for done in last_of_column.values())


def _expiries(ws: Workspace, source: str) -> list[Certificate]:
    return [done for done in erasures.certificates(ws.ledger) if done.erasure.before and done.erasure.source == source]


def _has_values(ws: Workspace, erasure: Erasure) -> bool:
    """Whether a row has come of age, or one of age has landed, since the last such erasure."""
    assert erasure.before is not None
    alike = [done for done in _expiries(ws, erasure.source) if done.erasure.but(before=erasure.before) == erasure]
    done_at, done_before = (alike[-1].at, str(alike[-1].erasure.before)) if alike else ("", "")
    source = planning.catalog(ws, readers_of(ws, erasure.source)[0])
    for id, contents in source.contents.items():
        batch = source.batches[id]
        days = [str(part.day) if part.day.year > 1 else batch.landed_on for part in contents.slices if part.rows]
        days += [batch.landed_on] if contents.refusal or contents.quarantine else []
        if any(day < str(erasure.before) and (day >= done_before or batch.landed_at > done_at) for day in days):
            return True
    return False


def _is_same(waiting: Request, asked: Request) -> bool:
    """One by age that waits is not asked for again each day."""
    assert waiting.erasure is not None and asked.erasure is not None
    is_by_age = bool(waiting.erasure.before and asked.erasure.before)
    return waiting.erasure == (asked.erasure.but(before=waiting.erasure.before) if is_by_age else asked.erasure)


def _reading(ws: Workspace, source: str) -> Reading:
    if not (readers := readers_of(ws, source)):
        known = {*ws.settings.sources, *(logic.source for logic in batches.readers(ws.ledger))}
        raise UsageError(f"There is no source {source}. {suggest(source, known)}")
    assert readers[0].reading is not None
    return readers[0].reading


def _read_all(ws: Workspace, erasure: Erasure) -> None:
    """A landed file is far quicker to search than its original."""
    if erasure.column:
        planning.catalog(ws, readers_of(ws, erasure.source)[0])


def _with_settings(erasure: Erasure, reading: Reading) -> Erasure:
    names = filter(None, [erasure.column, *erasure.key, *erasure.emptied, *erasure.hashed])
    return erasure.but(
        settings={name: reading.columns[name].model_copy(update={"retain_days": None}) for name in names}
    )


def _canonical(reading: Reading, name: str, value: str) -> str:
    column = reading.columns[name]
    if column.personal == "drop" or column.type not in {"text", "integer", "bigint"}:
        raise UsageError(
            f"--where needs a column of text or whole numbers that is kept, and {name} is not. Choose another."
        )
    if not value:
        raise UsageError(f"--where has no value for {name}. Write it as {name}=VALUE, or {name}=@FILE.")
    if column.type == "text":
        return value
    try:
        return str(int(value))
    except ValueError:
        raise UsageError(f"{name} holds whole numbers, and one of the values is not one. Correct it.") from None


def _check_emptied(ws: Workspace, source: str, reading: Reading, names: Sequence[str]) -> None:
    required = ws.settings.sources[source].not_null if source in ws.settings.sources else ()
    for name in names:
        if why := reading.needs(name) or ("`not_null`" if name in required else None):
            raise UsageError(
                f"{name} cannot be emptied, as {source} needs it for {why}. Erase the rows: leave out --columns."
            )
