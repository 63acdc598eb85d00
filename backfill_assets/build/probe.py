"""Finding models whose rows depend on how their days are chunked.

A running total, `lag`, or a join to later payments gives other rows for a day alone than for a month at once, unless
its window is declared. So logic is run both ways until it has agreed with itself over enough days, and
again when history has grown past each distance that it may reach.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date

from backfill_assets.build import dimensions, fingerprints, models, reach
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.days import describe
from backfill_assets.core.logic import Input, Logic
from backfill_assets.core.windows import Extent
from backfill_assets.ledger import versions
from backfill_assets.ledger.database import Ledger
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine

ENOUGH_DAYS = 45
_FEW_DAYS = 7


def probe(ledger: Ledger, engine: QueryEngine, candidate: Candidate, logic: Logic) -> str | None:
    """What is wrong with the logic and how to fix it, if anything is."""
    if not logic.is_incremental:
        return None
    samples = _samples(ledger, engine, candidate, logic)
    proofs = {proof: len(sample) for proof, sample in samples.items()}
    if due := _reach_sample(ledger, candidate, logic):
        proofs[_reach_proof(logic)], samples[logic.version] = due
    for days in dict.fromkeys(map(tuple, samples.values())):
        if problem := _problem(engine, candidate, logic, days):
            return problem
    for proof, size in proofs.items():
        versions.add_proof(ledger, proof, size)
    return None


def _reach_proof(logic: Logic) -> str:
    return f"{logic.version} within its window"


def _reach_sample(ledger: Ledger, candidate: Candidate, logic: Logic) -> tuple[int, list[date]] | None:
    """How long history is and the days to try, while it is growing past a distance that the model may reach."""
    if not (distances := reach.distances(logic, ENOUGH_DAYS)):
        return None
    proved = versions.proved_days(ledger, _reach_proof(logic))
    if proved >= max(distances) + ENOUGH_DAYS or not (days := comparable(candidate, logic)):
        return None
    feeds = (candidate.tables[logic.inputs[name].table] for name in _dated(logic, candidate))
    first = min((day for feed in feeds for day, version in feed.items() if version.rows), default=days[-1])
    history = (days[-1] - first).days + 1
    passed = [distance for distance in distances if distance < history and proved < distance + ENOUGH_DAYS]
    if history <= proved or not passed:
        return None
    # The newest days have the most behind them. Those that have the distance ahead of them show a reach forwards.
    earlier = [day for day in days if (days[-1] - day).days >= max(passed)]
    return history, sorted({*days[-ENOUGH_DAYS:], *earlier[:1], *earlier[-_FEW_DAYS:]})


def _dated(logic: Logic, candidate: Candidate) -> list[str]:
    """The inputs that a window cuts."""
    return [name for name, read in logic.inputs.items() if candidate.graph.logic(read.table).is_partitioned]


def _unconfined(engine: QueryEngine, candidate: Candidate, logic: Logic, days: Sequence[date]) -> dict[date, int]:
    """The digests of these days built together, seeing well past any distance that the model declares or names."""
    distances = reach.distances(logic, ENOUGH_DAYS)
    if distances and not models.varying_inputs(logic, candidate.graph, candidate.tables):
        wide = reach.widened(logic, _dated(logic, candidate), max(distances) + ENOUGH_DAYS)
        with suppress(DataError, ModelError), explained(logic):  # logic from a date need not fit the rows before it
            return _digests(engine, candidate, wide, days)
    return _digests(engine, candidate, logic, days)


def _samples(ledger: Ledger, engine: QueryEngine, candidate: Candidate, logic: Logic) -> dict[str, list[date]]:
    """The days to try, by the name of what they would prove: the logic, or its join to one dimension.

    A join to a dimension's newest rows looks right until a row that it reads ends. So each join is tried when a row
    first ends, and if the model names `valid_to`, whenever the dimension gets new rows.
    """
    proved, samples = versions.proved_days(ledger, logic.version), {}
    reads = (read.table for read in logic.inputs.values())
    joins = {table: f"{logic.version} {table}" for table in reads if candidate.graph.logic(table).is_dimension}
    unproved = [table for table, proof in joins.items() if not versions.proved_days(ledger, proof)]
    is_suspect = "valid_to" in logic.all_sql.lower()
    if (proved >= ENOUGH_DAYS and not (unproved or is_suspect)) or len(days := comparable(candidate, logic)) < 2:
        return {}
    recent = days[-ENOUGH_DAYS:]
    if len(recent) > proved:
        samples[logic.version] = recent
    for table, proof in joins.items():
        rows = candidate.tables[table]
        if table in unproved:
            if ended := dimensions.last_end(engine, table, rows, days[0], days[-1]):
                samples[proof] = recent if recent[0] < ended else _up_to(days, ended, ENOUGH_DAYS)
        elif is_suspect:
            begun = (day for day in candidate.moved[table].keys() & rows.keys() if rows[day].detail.get("files"))
            if first := min((day for day in begun if days[0] < day <= days[-1]), default=None):
                samples[proof] = _up_to(days, first, _FEW_DAYS)
    return samples


def comparable(candidate: Candidate, logic: Logic) -> list[date]:
    """The most days of this logic that have rows, or inputs with rows, and that can be built together."""
    graph, tables = candidate.graph, candidate.tables
    feeds = [tables[read.table] for read in logic.inputs.values() if graph.logic(read.table).is_partitioned]
    own = [day for day, version in sorted(tables[logic.table].items()) if version.logic == logic.version]
    days = [
        day for day in own if tables[logic.table][day].rows or any(day in feed and feed[day].rows for feed in feeds)
    ]
    return max(models.alike(logic, graph, tables, days), key=len, default=[])


def _up_to(days: list[date], last: date, most: int) -> list[date]:
    return days[: bisect_left(days, last) + 1][-most:]


def _problem(engine: QueryEngine, candidate: Candidate, logic: Logic, days: Sequence[date]) -> str | None:
    together = _unconfined(engine, candidate, logic, days)
    stored = _stored_digests(engine, candidate, logic, days)
    suspects = [day for day in days if stored.get(day) != together.get(day)]  # they were built in other chunks
    trials: list[Sequence[date]] = [[day] for day in sorted({*_spread(days), *_spread(together), *suspects[:2]})]
    if not any(read.window.is_wide for read in logic.inputs.values()):
        trials.append(days[1::2])  # tests them all at once, where no window brings the days between back in

    if not (wrong := set(_differing(engine, candidate, logic, together, trials))):
        return None
    problem = f"{logic.file}: its rows for {describe(wrong, 2)} differ when other days are built with them"
    trials = [*([day] for day in _spread(wrong)), *trials]
    firsts = {day.replace(day=1) for day in days}
    is_monthly = len(together) <= len(firsts) < len(days) and together.keys() <= {*firsts, days[0]}
    for remedy in _remedies(logic, candidate, is_monthly):
        widened = logic.model_copy(update={"inputs": logic.inputs | remedy})
        if not any(_differing(engine, candidate, widened, _unconfined(engine, candidate, widened, days), trials)):
            setting = ", ".join(f"{name}: {_as_setting(read)}" for name, read in remedy.items())
            less = ", with a number of days, `week` or `month` instead of `all` if that is enough"
            return (
                f"{problem}, so it reads days outside its window. Declare that for {logic.declared_as} in "
                f"backfill.yaml: `inputs: {{{setting}}}`{less if ': all' in setting else ''}."
            )
    return (
        f"{problem}. Set `build: whole` for {logic.declared_as} in backfill.yaml; and if it picks rows in no fixed "
        "order (first, list or row_number without a full ORDER BY), give it one."
    )


def _spread(days: Iterable[date]) -> list[date]:
    """The first, the middle and the last."""
    ordered = sorted(days)
    return sorted({*ordered[:1], *ordered[len(ordered) // 2 :][:1], *ordered[-1:]})


def _differing(
    engine: QueryEngine,
    candidate: Candidate,
    logic: Logic,
    together: Mapping[date, int],
    trials: Iterable[Sequence[date]],
) -> Iterator[date]:
    for trial in trials:
        apart = _digests(engine, candidate, logic, trial)
        yield from (day for day in trial if apart.get(day) != together.get(day))


def _remedies(logic: Logic, candidate: Candidate, is_monthly: bool) -> Iterator[dict[str, Input]]:
    """Wider windows to try. Only a table with a row a month is offered less than `all`: a sample can't prove less."""

    def widened(names: Iterable[str], **sides: Extent) -> dict[str, Input]:
        reads = {name: logic.inputs[name] for name in names}
        return {
            name: Input(table=read.table, window=read.window.model_copy(update=sides)) for name, read in reads.items()
        }

    dated = _dated(logic, candidate)
    if is_monthly and dated:
        yield widened(dated, back="month", ahead="month")
    for names in [[name] for name in dated] + ([dated] if len(dated) > 1 else []):
        yield widened(names, back="all")
        yield widened(names, ahead="all")


def _as_setting(read: Input) -> str:
    return "{" + ", ".join(f"{side}: {extent}" for side, extent in read.window if extent) + "}"


def _stored_digests(engine: QueryEngine, candidate: Candidate, logic: Logic, days: Sequence[date]) -> dict[date, int]:
    own = {day: candidate.tables[logic.table][day] for day in days}
    total = f"sum({fingerprints.row_hash(own[days[-1]].shape, digits=7)})"
    return dict(
        engine.db.execute(f"SELECT day, {total} FROM ({views.select(engine.store, own)}) GROUP BY day").fetchall()
    )


def _digests(engine: QueryEngine, candidate: Candidate, logic: Logic, days: Collection[date]) -> dict[date, int]:
    output = models.run(engine, logic, candidate.graph, candidate.tables, days)
    total = f"sum({fingerprints.row_hash(output.shape, digits=7)})"
    return dict(engine.db.execute(f"SELECT _day, {total} FROM ({output.query}) GROUP BY _day").fetchall())
