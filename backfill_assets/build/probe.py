"""Finding models whose rows depend on how their days are chunked.

A running total, `lag`, or a join to later payments gives other rows for a day alone than for a month at once, unless
its window is declared. So logic is run both ways until it has agreed with itself over enough days.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import date

from backfill_assets.build import fingerprints, models
from backfill_assets.build.candidate import Candidate
from backfill_assets.days import describe
from backfill_assets.ledger import versions
from backfill_assets.project.logic import Input, Logic
from backfill_assets.workspace import Workspace

ENOUGH_DAYS = 45


def probe(ws: Workspace, candidate: Candidate, logic: Logic) -> str | None:
    """What is wrong with the logic and how to fix it, if anything is."""
    if logic.kind != "daily" or (proved := versions.proved_days(ws.ledger, logic.version)) >= ENOUGH_DAYS:
        return None
    graph, tables = candidate.graph, candidate.tables
    feeds = [tables[read.table] for read in logic.inputs.values() if graph.logic(read.table).is_partitioned]
    own = [day for day, version in sorted(tables[logic.table].items()) if version.logic == logic.version]
    days = [
        day for day in own if tables[logic.table][day].rows or any(day in feed and feed[day].rows for feed in feeds)
    ]
    days = days[-ENOUGH_DAYS:]
    if len(days) <= max(proved, 1):
        return None
    together = _digests(ws, candidate, logic, days)
    alone = [[day] for day in sorted({days[0], days[len(days) // 2], days[-1]})]
    # Every other day tests them all at once, where no window brings the days between back in.
    trials = alone if any(read.window.is_wide for read in logic.inputs.values()) else [*alone, days[1::2]]

    def differing(variant: Logic) -> Iterator[date]:
        for trial in trials:
            apart = _digests(ws, candidate, variant, trial)
            yield from (day for day in trial if apart.get(day) != together.get(day))

    if not (wrong := set(differing(logic))):
        versions.add_proof(ws.ledger, logic.version, len(days))
        return None
    problem = f"{logic.file}: its rows for {describe(wrong, 2)} differ when other days are built with them"
    for names, side in _remedies(logic, candidate):
        reach = {name: _widened(logic.inputs[name], side) for name in names}
        widened = logic.model_copy(update={"inputs": logic.inputs | reach})
        together = _digests(ws, candidate, widened, days)
        if next(differing(widened), None) is None:
            setting = ", ".join(f"{name}: {{{side}: all}}" for name in names)
            return (
                f"{problem}, so it reads days outside its window. Declare that for {logic.declared_as} in backfill.yaml: "
                f"`inputs: {{{setting}}}`, with a number of days, `week` or `month` instead of `all` if that is enough."
            )
    return (
        f"{problem}. Set `build: whole` for {logic.declared_as} in backfill.yaml; and if it picks rows in no fixed order "
        "(first, list or row_number without a full ORDER BY), give it one."
    )


def _remedies(logic: Logic, candidate: Candidate) -> Iterator[tuple[Sequence[str], str]]:
    dated = [name for name, read in logic.inputs.items() if candidate.graph.logic(read.table).is_partitioned]
    for names in [[name] for name in dated] + ([dated] if len(dated) > 1 else []):
        yield names, "back"
        yield names, "ahead"


def _widened(read: Input, side: str) -> Input:
    return Input(table=read.table, window=read.window.model_copy(update={side: "all"}))


def _digests(ws: Workspace, candidate: Candidate, logic: Logic, days: Collection[date]) -> dict[date, int]:
    output = models.run(ws, logic, candidate.graph, candidate.tables, days)
    total = f"sum({fingerprints.row_hash(output.shape, digits=7)})"
    return dict(ws.db.execute(f"SELECT _day, {total} FROM ({output.query}) GROUP BY _day").fetchall())
