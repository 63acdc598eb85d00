"""Findings about what was delivered: refused files, missing files, failed pulls, and suspect files."""

from collections import Counter
from collections.abc import Iterator
from datetime import date

from backfill_assets.checks.declined import check_declined, check_parted
from backfill_assets.checks.pulls import check_pulls, failed_pulls
from backfill_assets.checks.review import Review
from backfill_assets.core import extracts
from backfill_assets.core.backlog import backlog
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import count, describe
from backfill_assets.core.deliveries import Batch, batch_of, is_moved
from backfill_assets.core.events import Decisions
from backfill_assets.core.findings import Finding, finding
from backfill_assets.ledger import batches, obstacles
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.settings import Settings


def refusals(ledger: Ledger, source: Catalog, decisions: Decisions) -> dict[int, Finding]:
    """The refused files that still stand: not mended in place, taken away, or retracted."""
    refused = [
        source.batches[id]
        for id, contents in source.contents.items()
        if contents.refusal and id not in decisions.batches
    ]
    if not refused:
        return {}
    seen = (source.batches.get(id) for _, id in batches.seen_files(ledger, source.source).values())
    present = {batch.repeats or batch.id for batch in seen if batch}
    return {batch.id: _refusal(source, batch) for batch in refused if batch.id in present}


def undelivered(settings: Settings, ledger: Ledger, source: Catalog, decisions: Decisions) -> list[Finding]:
    """The refused files, obstacles to landing and failed pulls that still stand."""
    refused = refusals(ledger, source, decisions).values()
    return [*refused, *_obstacles(settings, ledger, source), *failed_pulls(settings, ledger, source.source)]


def check_deliveries(review: Review) -> Iterator[Finding]:
    for source in review.candidate.sources.values():
        failures = [*_refused(review, source), *_obstructed(review, source), *check_pulls(review, source)]
        yield from failures
        yield from _incomplete(review, source)
        yield from _undeclared(review, source)
        yield from _stretched(review, source)
        yield from check_declined(review, source)
        yield from check_parted(review, source)
        yield from _empty(review, source, {day for failure in failures for day in failure.days})
        yield from _worth_knowing(review, source)


def _refusal(source: Catalog, batch: Batch) -> Finding:
    message = f"{source.contents[batch.id].refusal['message']} "
    message += f"To go on without the file: backfill retract {batch.id} --by NAME --reason TEXT"
    return finding(
        "delivery", "fail", f"raw.{source.source}", (), message, samples=[{"batch": batch.id, "path": batch.path}]
    )


def _obstacles(settings: Settings, ledger: Ledger, source: Catalog) -> list[Finding]:
    declared = settings.sources.get(source.source)
    messages = obstacles.of_source(ledger, source.source) if declared and declared.path else []
    return [finding("delivery", "fail", f"raw.{source.source}", (), message) for message in messages]


def _obstructed(review: Review, source: Catalog) -> Iterator[Finding]:
    """Files that could not land may have rows for any day, so no new day is published without them."""
    candidate = review.candidate
    days = candidate.recipe.days if candidate.adds_source(source.source) else candidate.edit.days
    for obstacle in _obstacles(review.project.settings, review.ledger, source):
        if days:
            yield obstacle.but(days=days)
        elif not review.request.is_routine:  # The daily run reports it as a failure of its own.
            yield obstacle.but(status="warn")


def _is_empty_start(review: Review) -> bool:
    """Whether the candidate would be a first release with no day's rows in it."""
    candidate = review.candidate
    return not candidate.base.number and not any(
        source.slices[id].rows
        for source in candidate.sources.values()
        if source.reading.day
        for id in source.slices.keys() & candidate.recipe.admitted
    )


def _refused(review: Review, source: Catalog) -> Iterator[Finding]:
    candidate = review.candidate
    days = candidate.recipe.days if candidate.adds_source(source.source) else candidate.edit.days | review.request.days
    for id, refusal in refusals(review.ledger, source, review.decisions).items():
        batch = source.batches[id]
        touched = {date.fromisoformat(day) for day in source.contents[id].refusal["days"]}
        touched.update(extracts.claimed(source.reading, batch, candidate.graph.first))
        if not touched and "date" in batch.facts:
            touched = {date.fromisoformat(batch.facts["date"])}
        if _is_empty_start(review):
            touched = set(days)
        elif source.reading.kind == "dimension":
            touched = {day for day in days if day >= min(touched, default=day)}
        elif not touched:
            touched = {day for day in days if str(day) <= batch.landed_on or not source.reading.day}
        if blocked := (touched & days) | _other_parts(review, source, batch):
            yield refusal.but(days=frozenset(blocked))
    if f"raw.{source.source}" in candidate.edit.logic:
        # New settings must still read every file that readers have rows from.
        published = set(map(batch_of, candidate.recipe.admitted))
        yield from (
            _refusal(source, source.batches[id])
            for id, contents in source.contents.items()
            if contents.refusal and id in published
        )


def _other_parts(review: Review, source: Catalog, refused: Batch) -> set[date]:
    """The days on which the rest of a refused file's extract would replace a whole one."""
    if not (source.reading.replaces and extracts.is_part(refused)):
        return set()
    parts = {id for id, batch in source.batches.items() if batch.facts.get("date") == refused.facts["date"]}
    arriving = (id for id in review.candidate.edit.admit if batch_of(id) in parts)
    return set(source.by_day(arriving, review.candidate.graph.first))


def _incomplete(review: Review, source: Catalog) -> Iterator[Finding]:
    declared = review.terms.sources.get(source.source)
    if not declared or not declared.files_per_day:
        return
    candidate = review.candidate
    ended = candidate.edit.days - candidate.recipe.incomplete
    # A file that came after the backfill was planned is not in it. A scope leaves others' files out on purpose.
    pending = backlog(review.head, source, candidate.recipe).pending if ended and not review.request.scope else ()
    left = source.by_day((id for id in pending if not is_moved(id)), candidate.graph.first, ended)
    lacking = {(str(day), slice.batch) for day, slices in left.items() for slice in slices if slice.rows}
    dated = {
        (batch.facts.get("date"), batch.part)
        for batch in source.batches.values()
        if batch.id not in review.decisions.batches and (batch.facts.get("date"), batch.id) not in lacking
    }
    files = Counter(day for day, _ in dated)
    if short := [day for day in sorted(ended) if files[str(day)] < declared.files_per_day]:
        message = f"Too few files have arrived for {describe(short)}: each day needs {declared.files_per_day}."
        if left.keys() & short:
            message += " More came after this backfill was planned. Run it again to take them."
        samples = [{"day": str(day), "files": files[str(day)]} for day in short[:5]]
        yield finding("files_per_day", "hold", f"raw.{source.source}", short, message, samples=samples)


def _undeclared(review: Review, source: Catalog) -> Iterator[Finding]:
    """Nothing lands for a source that has left backfill.yaml, so published models would take its new days for empty."""
    candidate, name = review.candidate, source.source
    if name in review.project.settings.sources or not source.reading.has_days or not candidate.edit.days:
        return
    if readers := candidate.graph.downstream([f"raw.{name}"]) - {f"raw.{name}", f"staging.{name}"}:
        message = (
            f"{name} is no longer in backfill.yaml, and {min(readers)} as published would be empty for "
            f"{describe(candidate.edit.days)}. Release the edit with `backfill run --kind correction`, or undo it."
        )
        owner = review.terms.history.owner
        yield finding("source", "hold", f"raw.{name}", candidate.edit.days, message, owner=owner)


def _stretched(review: Review, source: Catalog) -> Iterator[Finding]:
    """An extract whose first-to-last range would wipe more days than it has rows for."""
    candidate = review.candidate
    table = f"staging.{source.source}"
    blanks = [
        source.slices[id] for id in source.slices.keys() & candidate.edit.admit if source.slices[id].cover == "inferred"
    ]
    for batch in {slice.batch for slice in blanks}:
        versions = [candidate.tables[table].get(slice.day) for slice in blanks if slice.batch == batch]
        wiped = [version.day for version in versions if version and not version.rows and version.detail.get("account")]
        filled = [slice.day for slice in source.contents[batch].slices if slice.rows]
        if len(wiped) > len(filled):
            message = (
                f"{source.batches[batch].path} has rows for {describe(filled)}, "
                f"so it would also empty {describe(wiped)}. "
                "If a date in it is wrong, correct the file; to fix its range, set the source's `covers`."
            )
            yield finding("extract_range", "hold", table, wiped, message, owner=review.terms.history.owner)


def _empty(review: Review, source: Catalog, undelivered: set[date]) -> Iterator[Finding]:
    """`undelivered` are the days whose rows are known to be missing, and why."""
    candidate, raw = review.candidate, f"raw.{source.source}"
    if source.reading.day:
        days = (candidate.edit.days | review.request.days).intersection(candidate.tables[raw]) - undelivered
        if empty := [day for day in days - candidate.recipe.incomplete if not candidate.tables[raw][day].rows]:
            message = f"{count(len(empty), 'day')} empty, with no rows delivered: {describe(empty)}."
            yield finding("empty_days", "warn", raw, empty, message)


def _worth_knowing(review: Review, source: Catalog) -> Iterator[Finding]:
    candidate, staging = review.candidate, f"staging.{source.source}"
    arriving = sorted({batch_of(id) for id in source.slices.keys() & candidate.edit.admit})
    for id in arriving:
        if rows := source.contents[id].quarantine.get("rows"):
            days = frozenset(source.day(slice.id, candidate.graph.first) for slice in source.contents[id].slices)
            message = f"{count(rows, 'bad row')} of {source.batches[id].path} set aside in quarantine.{source.source}."
            yield finding(
                "row_count", "warn", staging, days & review.scope[staging], message, numbers={"quarantined": rows}
            )
    if guessed := [source.batches[id].path for id in arriving if source.contents[id].is_encoding_guessed]:
        message = (
            f"{count(len(guessed), 'file')} not in UTF-8, read as Windows-1252, such as {guessed[0]}. Text in another "
            "encoding is garbled that way. Set the source's `format.encoding`: to cp1252, if that is right."
        )
        yield finding("encoding", "warn", staging, (), message)
    replayed = {
        id for day in candidate.replaced[staging] for id in candidate.tables[staging][day].detail.get("replayed", ())
    }
    for id in sorted(replayed.intersection(arriving)):
        message = (
            f"{source.batches[id].path} repeats values that a later delivery had replaced, and they stay replaced. "
            f"If it is meant to undo that delivery: backfill reassert {id} --by NAME --reason TEXT"
        )
        yield finding("replay", "warn", staging, (), message)
    if source.reading.replaces:
        yield from _overlapping(source, arriving)


def _overlapping(source: Catalog, arriving: list[int]) -> Iterator[Finding]:
    """Undated files that land together may be meant as parts of one extract, but each replaces the one before."""
    owners: dict[tuple[date, str], Batch] = {}
    for batch in (source.batches[id] for id in arriving if "date" not in source.batches[id].facts):
        claims = [
            (slice.day, scope) for slice in source.contents[batch.id].slices if slice.rows for scope in slice.scopes
        ]
        if rival := next(
            (owners[claim] for claim in claims if claim in owners and owners[claim].path != batch.path), None
        ):
            message = (
                f"{batch.path} replaces rows of {rival.path}, which came with it. If they are parts of one extract, "
                "put the same date in both paths, or set the source's `scope`."
            )
            yield finding("extract_parts", "warn", f"staging.{source.source}", (), message)
            return
        owners |= dict.fromkeys(claims, batch)
