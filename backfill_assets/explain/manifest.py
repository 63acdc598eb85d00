"""A release's manifest: all that went into it, and who let it through.

The ledger is its archive. It is made only of rows that were written by the time of the release and never change, so it
is the same whenever it is asked for, whatever has become of the project's files, and its digest can be filed elsewhere.
"""

import hashlib
import json
from collections import Counter
from datetime import date
from itertools import filterfalse
from typing import Any

from backfill_assets.core.days import UNPARTITIONED, runs
from backfill_assets.core.deliveries import batch_of
from backfill_assets.core.events import Event
from backfill_assets.core.portions import is_mark
from backfill_assets.core.recipes import Entry
from backfill_assets.core.values import digest
from backfill_assets.core.versions import Versions
from backfill_assets.explain.signatures import proof_to_json, signatures
from backfill_assets.ledger import backfills, batches, events
from backfill_assets.ledger.database import Ledger
from backfill_assets.ledger.releases import StoredRelease

FORMAT = 1


def manifest(ledger: Ledger, number: int) -> dict[str, Any]:
    release = StoredRelease(ledger, number)
    summary, recipe = release.summary, release.recipe
    backfill = backfills.get(ledger, summary.backfill)
    assert backfill.change is not None
    log = events.log(ledger, backfill=backfill.number)
    published = next(event.id for event in log if event.release == number)
    live, added, removed = (
        Counter(map(batch_of, filterfalse(is_mark, ids)))
        for ids in (recipe.admitted, backfill.change.admitted, backfill.change.dropped)
    )
    body: dict[str, Any] = {
        "format": FORMAT,
        "release": number,
        "published_at": summary.published_at,
        "today": summary.today,
        "backfill": backfill.id,
        "kind": backfill.kind,
        "restores": summary.restores,
        "git_revision": summary.revision,
        "dagster_launch": backfill.launch,
        "parameters": backfill.request.model_dump(mode="json", exclude_defaults=True) | {"by": backfill.request.by},
        "days": runs(recipe.days),
        **({"incomplete": runs(recipe.incomplete)} if recipe.incomplete else {}),
        "batches": [
            {
                "batch": id,
                **{name: getattr(batch, name) for name in ("source", "path", "sha256", "size", "landed_at")},
                "slices": live[id],
                "slices_added": added[id],
                "slices_removed": removed[id],
            }
            for id, batch in batches.all_batches(ledger).items()
            if id in live or id in added or id in removed
        ],
        "tables": {
            table: {
                **_contents(release.tables[table]),
                "changed_days": runs(summary.changed.get(table, ())),
                "logic": [_logic(entry) for entry in timeline],
            }
            for table, timeline in sorted(recipe.logic.items())
        },
        "metrics": {
            name: metric.model_dump(mode="json", exclude_defaults=True) for name, metric in summary.metrics.items()
        },
        **({"terms": summary.terms.model_dump(mode="json", exclude_defaults=True)} if summary.terms else {}),
        "findings": [finding.model_dump(mode="json", exclude_defaults=True) for finding in backfill.findings],
        "approvals": [
            signature.to_json() for signature in signatures(ledger, backfill) if signature.at <= summary.published_at
        ],
        "log": [event_to_json(event) for event in log if event.id <= published and event.action != "notified"],
        "rollback": rollback_command(number),
    }
    if summary.terms:  # Those of format 1 keep the stand-in date, since their digests may have been filed.
        for table in body["tables"].values():
            table["changed_days"] = _naming_all(table["changed_days"])
        for finding in body["findings"]:
            if "days" in finding:
                finding["days"] = _naming_all(finding["days"])
    text = json.dumps(body, default=str, sort_keys=True, separators=(",", ":"))
    return {**json.loads(json.dumps(body, default=str)), "sha256": hashlib.sha256(text.encode()).hexdigest()}


def event_to_json(event: Event) -> dict[str, Any]:
    return {"at": event.at, "action": event.action, "by": event.by, "note": event.note, **proof_to_json(event.identity)}


def rollback_command(release: int) -> str | None:
    """The first release has nothing to go back to."""
    return f'backfill rollback --to {release - 1} --by NAME --reason "undo release {release}"' if release > 1 else None


def _naming_all(day_runs: list[tuple[object, object]]) -> list[tuple[object, object]]:
    return [("all", "all") if str(first) == str(UNPARTITIONED) else (first, last) for first, last in day_runs]


def _contents(versions: Versions) -> dict[str, Any]:
    return {
        "rows": sum(version.rows for version in versions.values()),
        "fingerprint": digest([(day, version.content) for day, version in sorted(versions.items())]),
    }


def _logic(entry: Entry) -> dict[str, Any]:
    since = None if entry.since == date.min else entry.since
    return {"from_date": since, **entry.logic.model_dump(mode="json", exclude_defaults=True, exclude={"table"})}
