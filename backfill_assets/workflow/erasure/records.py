"""Taking an erasure's remnants out of the ledger's own records: findings, notes, refusals and segments' names."""

import json
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Set
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import sqlalchemy as sa

from backfill_assets.core.erasures import ERASED
from backfill_assets.core.findings import Finding
from backfill_assets.core.remnants import Remnants
from backfill_assets.ledger import schema
from backfill_assets.ledger.database import Ledger, Transaction

TEXT_KEYS = {"message", "samples", "note", "notes", "reason", "where", "scope", "expect", "moves", "stray"}
"""Under these, stored JSON may quote a row."""
WITHHELD = "Its detail went with an erasure."
_TEXTS = (
    schema.backfills.c.body,
    schema.backfills.c.headline,
    schema.commands.c.body,
    schema.events.c.note,
    schema.readings.c.refusal,
    schema.obstacles.c.message,
    schema.pulls.c.error,
    schema.figures.c.value,
    schema.drifts.c.value,
)


def texts(ledger: Ledger) -> Iterator[str]:
    """All that may quote a row."""
    for column in _TEXTS:
        for (value,) in ledger.read(sa.select(column)):
            if value and (
                isinstance(value, dict) or (value.startswith("{") and column.name in {"body", "headline", "value"})
            ):
                yield from _strings(
                    value if isinstance(value, dict) else json.loads(value), TEXT_KEYS | {"values", "amounts"}
                )
            elif value:
                yield value


@dataclass
class Scrub:
    remnants: Remnants
    segments: Set[str]
    """The values that are gone, even those too plain to look for in a sentence."""
    metrics: Container[str]
    """Those whose tables change."""
    reach: Mapping[str, Set[date]]
    """Sample rows from these days go, whoever's they are."""
    unpublished: Container[int]
    """The backfills that had the rows and were never published. What their models made of them is not known."""
    dropped: set[str] = field(default_factory=set)
    """The texts that went with those, which Dagster may have too."""

    def ledger(self, transaction: Transaction) -> None:
        backfills, commands, events = schema.backfills.c, schema.commands.c, schema.events.c
        self._edit(transaction, backfills.body, lambda row: self._in_json(row.body, row.id))
        self._edit(transaction, backfills.headline, lambda row: self._in_json(row.headline))
        self._edit(transaction, commands.body, lambda row: self._in_json(row.body))
        self._edit(transaction, events.note, self._note)
        self._edit(transaction, schema.readings.c.refusal, lambda row: self.remnants.scrub_json(row.refusal, TEXT_KEYS))
        self._edit(transaction, schema.pulls.c.error, lambda row: row.error and self.remnants.scrub(row.error))
        self._edit(transaction, schema.figures.c.value, lambda row: self._figures(row, "values"))
        self._edit(transaction, schema.drifts.c.value, lambda row: self._figures(row, "amounts"))
        for (message,) in transaction.execute(sa.select(schema.obstacles.c.message)).all():
            update = schema.obstacles.update().where(schema.obstacles.c.message == message)
            transaction.execute(update.values(message=self.remnants.scrub(message)))

    def findings(self, findings: list[Finding]) -> list[Finding]:
        return [Finding.model_validate(self._finding(finding.model_dump(mode="json"), False)) for finding in findings]

    def _edit(self, transaction: Transaction, column: sa.Column[Any], edited: Any) -> None:
        table = column.table
        for row in transaction.execute(sa.select(*table.primary_key, *_needed(column))).all():
            if (new := edited(row)) != getattr(row, column.name):
                same = [key == getattr(row, key.name) for key in table.primary_key]
                transaction.execute(table.update().where(*same).values({column.name: new}))

    def _in_json(self, text: str, backfill: int = 0) -> str:
        old = json.loads(text)
        new = self.remnants.scrub_json(self._walk(old, backfill in self.unpublished), TEXT_KEYS)
        return text if new == old else json.dumps(new)

    def _walk(self, value: Any, is_unpublished: bool) -> Any:
        if isinstance(value, list):
            return [self._walk(item, is_unpublished) for item in value]
        if not isinstance(value, dict):
            return value
        if {"check", "status", "message"} <= value.keys():
            return self._finding(value, is_unpublished)
        is_unpublished = is_unpublished or value.get("number") in self.unpublished
        walked = {key: self._walk(item, is_unpublished) for key, item in value.items()}
        return walked | {"moves": []} if is_unpublished and value.get("moves") else walked

    def _finding(self, stored: dict[str, Any], is_unpublished: bool) -> dict[str, Any]:
        samples, message = stored.get("samples", []), stored["message"]
        if is_unpublished and (samples or stored["status"] != "pass"):
            self.dropped.update([message, *(str(cell) for row in samples for cell in row.values())])
            return stored | {"message": WITHHELD, "samples": []}
        table = stored.get("table") or ""
        if stored["check"] == "orphans":  # They are on no day of staging.
            table = table.replace("staging.", "raw.")
        if samples and not stored.get("metric") and (reach := self.reach.get(table)):
            days = Finding.model_validate(stored).days
            if not days or days & reach:
                self.dropped.update(str(cell) for row in samples for cell in row.values())
                samples = []
        if not stored.get("metric"):
            samples = [row for row in samples if self.remnants.scrub_json(row, (), is_text=True) == row]
        new = stored | ({"samples": samples} if "samples" in stored else {})
        return dict(self.remnants.scrub_json(new, TEXT_KEYS))

    def _note(self, event: Any) -> str | None:
        if event.note and event.backfill in self.unpublished and event.action in {"held", "failed"}:
            self.dropped.add(event.note)
            return WITHHELD
        return event.note and self.remnants.scrub(event.note)

    def _figures(self, row: Any, key: str) -> str:
        """The amounts stay. Each erased segment gets a name of its own, so that none is taken for another."""
        if row.name not in self.metrics:
            return str(row.value)
        body, seen = json.loads(row.value), defaultdict[str, int](int)
        listed = []
        for segment, amount in body[key]:
            named = [ERASED if value in self.segments else value for value in segment]
            seen[str(named)] += 1
            if seen[str(named)] > 1 and named != segment:
                named[named.index(ERASED)] = f"{ERASED} {seen[str(named)]}"
            listed.append([named, amount])
        return str(row.value) if listed == body[key] else json.dumps(body | {key: listed})


def _needed(column: sa.Column[Any]) -> list[sa.Column[Any]]:
    return [column, schema.events.c.backfill, schema.events.c.action] if column is schema.events.c.note else [column]


def _strings(value: Any, keys: Container[str], is_text: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, keys, is_text or key in keys)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, keys, is_text)
    elif is_text and isinstance(value, str):
        yield value
