"""The erasures that were carried out. They are read from the audit log."""

from typing import Any

from backfill_assets.core.erasures import Certificate, Erasure, merged
from backfill_assets.core.events import Event
from backfill_assets.ledger import events, schema
from backfill_assets.ledger.database import Ledger, Transaction


def record(transaction: Transaction, certificate: Certificate, backfill: int, left: dict[str, Any]) -> None:
    """`left` is what the rest of the work needs, such as the values to look for in Dagster. `finish` removes it."""
    data = {"certificate": _stored(certificate), "left": left}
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
    with ledger.lock("certificates"):
        [data] = (own.data for own in events.log(ledger, ["erased"]) if own.id == event.id)
        _save(ledger, event, {"certificate": data["certificate"]} | ({} if left is None else {"left": left}))


def add_keys(ledger: Ledger, learnt: Erasure) -> None:
    """Keep what a new delivery has shown of an erased person's keys, with the last erasure of that kind."""
    with ledger.lock("certificates"):
        for event in reversed(events.log(ledger, ["erased"])):
            certificate = Certificate.model_validate(event.data["certificate"])
            if certificate.erasure.is_like(learnt):
                certificate = certificate.but(erasure=certificate.erasure.with_keys_of(learnt))
                _save(ledger, event, event.data | {"certificate": _stored(certificate)})
                return


def _stored(certificate: Certificate) -> dict[str, Any]:
    return certificate.model_dump(mode="json", exclude_defaults=True)


def _save(ledger: Ledger, event: Event, data: dict[str, Any]) -> None:
    with ledger.write() as transaction:
        transaction.execute(schema.events.update().where(schema.events.c.id == event.id).values(data=data))
