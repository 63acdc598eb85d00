"""The erasures that were carried out. They are read from the audit log."""

from typing import Any

from backfill_assets.core.erasures import Certificate, Erasure, merged
from backfill_assets.core.events import Event
from backfill_assets.ledger import events, schema
from backfill_assets.ledger.database import Ledger, Transaction


def record(transaction: Transaction, certificate: Certificate, backfill: int, left: dict[str, Any]) -> None:
    """`left` is what the rest of the work needs, such as the values to look for in Dagster. `finish` removes it."""
    data = {"certificate": certificate.model_dump(mode="json", exclude_defaults=True), "left": left}
    about = {"backfill": backfill, "subject": certificate.erasure.source, "note": certificate.reason}
    events.record(transaction, "erased", certificate.by, **about, **data)  # type: ignore[arg-type]


def certificates(ledger: Ledger) -> list[Certificate]:
    return [Certificate.model_validate(event.data["certificate"]) for event in events.log(ledger, ["erased"])]


def standing(ledger: Ledger) -> list[Erasure]:
    """Those that a new delivery must go through. The others follow from the source's settings."""
    return merged(certificate.erasure for certificate in certificates(ledger) if certificate.erasure.column)


def unfinished(ledger: Ledger) -> list[Event]:
    return [event for event in events.log(ledger, ["erased"]) if "left" in event.data]


def note_left(ledger: Ledger, event: Event, left: dict[str, Any] | None) -> None:
    """None says that nothing is."""
    data = {"certificate": event.data["certificate"]} | ({} if left is None else {"left": left})
    with ledger.write() as transaction:
        transaction.execute(schema.events.update().where(schema.events.c.id == event.id).values(data=data))
