"""What of a person may stay in the very source that they are erased from."""

from collections.abc import Iterator

from backfill_assets.core.erasures import Erasure
from backfill_assets.ledger import erasures
from backfill_assets.workspace import Workspace


def blind_spots(ws: Workspace, erasure: Erasure) -> Iterator[str]:
    emptying = [
        done.backfill
        for done in erasures.certificates(ws.ledger)
        if done.rows and _hides_rows(done.erasure, erasure) and done.erasure.as_asked != erasure.as_asked
    ]
    if emptying:
        yield (
            f"{emptying[-1]} has emptied {erasure.column} in some rows, so they cannot be found by it. "
            "If more of them must go, erase by another column, such as the key."
        )
    source = ws.settings.sources.get(erasure.source)
    if source and source.replaces and source.scope and erasure.removes_rows:
        yield (
            f"The rows' {', '.join(source.scope)} stays on record, as it is the `scope` of {erasure.source}. "
            "Check that it does not name the person."
        )


def _hides_rows(earlier: Erasure, erasure: Erasure) -> bool:
    is_of_others = earlier.column == erasure.column and {*earlier.hashes}.isdisjoint(erasure.hashes)
    return earlier.source == erasure.source and erasure.column in earlier.emptied and not is_of_others
