"""Walking an edit's footprint, table by table. The plan and the build are the same walk."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date

from backfill_assets import sql
from backfill_assets.build import dimensions, models, restaging, row_order, staging
from backfill_assets.build.children import Child
from backfill_assets.build.faults import DataError, ModelError, explained
from backfill_assets.build.fingerprints import Sums
from backfill_assets.build.probe import probe
from backfill_assets.build.writer import Output, write
from backfill_assets.core.candidate import Candidate
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.deliveries import ids_of
from backfill_assets.core.findings import Finding, Status
from backfill_assets.core.footprint import Stale, stale_days
from backfill_assets.core.logic import Logic
from backfill_assets.core.plans import Plan
from backfill_assets.core.values import Progress, digest, no_progress
from backfill_assets.core.versions import Version
from backfill_assets.ledger import suspects, versions
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.loader import Project
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.lanes import side_by_side

_ROW_BYTES = 300
"""Roughly the memory that a build takes for each row that it reads."""


@dataclass(frozen=True)
class Builder:
    project: Project
    ledger: Ledger
    engine: QueryEngine
    progress: Progress = no_progress

    def build(
        self,
        plan: Plan,
        *,
        only: Mapping[str, Iterable[date]] | None = None,
        dry: bool = False,
        reuse: bool = True,
        chunk_days: int | None = None,
    ) -> Candidate:
        """Build what the plan's recipe has and its base lacks. The caller holds the store's lock against `gc`.

        `only` stops at some days of some tables, and what they are built from. `dry` computes only raw tables and
        dimensions, which are cheap and decide the footprint; other days are left missing, and taken to change.
        Without `reuse`, no earlier version or file is trusted.
        """
        candidate = Candidate(plan.base, plan.edit, plan.recipe, plan.catalogs)
        needed = None if only is None else candidate.graph.needs(only)
        chunk_days = chunk_days or self.project.settings.engine.chunk_days
        for table in candidate.graph.order:
            _TableBuild(self, candidate, table, reuse, chunk_days).walk(None if needed is None else needed[table], dry)
        return candidate


class _TableBuild:
    """One table's part of the walk."""

    def __init__(self, builder: Builder, candidate: Candidate, table: str, reuse: bool, chunk_days: int) -> None:
        self.builder, self.ledger, self.engine = builder, builder.ledger, builder.engine
        self.candidate, self.table, self.reuse, self.chunk_days = candidate, table, reuse, chunk_days
        self.graph = candidate.graph
        self.logic = self.graph.logic(table)
        self.old = candidate.published(table)
        days = self.graph.days(table)
        self.versions = {day: version for day, version in self.old.items() if day in days}
        candidate.tables[table] = self.versions
        self.errors: dict[str, set[date]] = defaultdict(set)
        self.child = Child(self.engine, candidate, self.logic) if self.logic.is_staged_child else None
        self.can_go_on = reuse and self.logic.kind == "staging" and table not in suspects.live(self.ledger, "stale")
        """Whether staging may take rows from its published days. A stale day would pass them on, without its mark."""

    def walk(self, needed: Collection[date] | None, dry: bool) -> None:
        candidate, table = self.candidate, self.table
        stale = stale_days(table, self.graph, candidate.base, candidate.sources, candidate.moved)
        if self.child:
            stale = self.child.days_reached() | stale
        stale = dict(sorted((self._found_stale() | stale).items()))
        stale = {day: why for day, why in stale.items() if needed is None or day in needed}
        for day in stale:
            self.versions.pop(day, None)
        reads = self.graph.inputs(table)
        blocked = {day for read in reads for day in self.graph.reaches(table, read, candidate.missing[read.table])}
        keys = self._keys([day for day in stale if day not in blocked])
        cached = versions.by_inputs(self.ledger, keys.values()) if self.reuse else {}
        self._place(cached.values())
        if not dry or self.logic.kind == "raw" or self.logic.is_dimension:
            self._build({day: key for day, key in keys.items() if key not in cached})
        if not dry:
            self._probe(stale.keys() & self.versions.keys())

        candidate.footprint[table] = stale
        candidate.reused[table] = {version.day for version in cached.values()}
        candidate.missing[table] = stale.keys() - self.versions.keys()
        lost: Stale = dict.fromkeys(self.old.keys() - self.graph.days(table), "window")
        candidate.moved[table] = lost | {
            day: why
            for day, why in stale.items()
            if day not in self.versions
            or day not in self.old
            or self.versions[day].fingerprint != self.old[day].fingerprint
        }
        for message, days in self.errors.items():
            candidate.faults.append(
                Finding(check="build", status="fail", table=table, days=frozenset(days), message=message)
            )

    def _found_stale(self) -> Stale:
        """The published days that the edit builds again, though their logic and inputs are as they were."""
        ids = self.candidate.edit.rebuild
        days = [day for day, version in self.versions.items() if version.id in ids] if ids else []
        if days and self.logic.is_dimension:  # its rows stay in force
            days = [day for day in self.versions if day >= min(days)]
        return dict.fromkeys(days, "stale")

    def _keys(self, days: Sequence[date]) -> dict[date, str]:
        """Each day's cache key: its logic, and the fingerprints of all that it is built from."""
        if not days:
            return {}
        inputs = self._slice_ids(days) if self.logic.reading else self._fingerprints(days)
        keys = {day: digest(self.graph.logic(self.table, day).version, day, inputs[day]) for day in days}
        # A stale version may be in the cache under its day's key.
        ids = self.candidate.edit.rebuild
        return keys | {day: digest(keys[day], old.id) for day in days if (old := self.old.get(day)) and old.id in ids}

    def _slice_ids(self, days: Sequence[date]) -> Mapping[date, object]:
        source, admitted = self.candidate.sources[self.logic.source], self.graph.recipe.admitted
        if self.child:
            return self.child.inputs(days)
        cumulative = self.logic.is_staged_dimension
        if self.logic.parent:
            self.slices = {UNPARTITIONED: source.among(admitted)}
        else:
            self.slices = source.by_day(admitted, self.graph.first, None if cumulative else set(days))
        keys: dict[date, str] = {}
        previous_key = ""
        for day in sorted(self.graph.days(self.table)) if cumulative else days:
            ids = ids_of(self.slices[day])
            linked = sorted(source.linked(ids, admitted)) if self.logic.kind == "staging" else []
            earlier_days, is_first_day = previous_key if cumulative else False, day == self.graph.first
            keys[day] = digest(ids, linked, earlier_days, is_first_day)
            previous_key = keys[day]
        return keys

    def _fingerprints(self, days: Sequence[date]) -> Mapping[date, object]:
        graph = self.graph
        sums = {
            read: Sums(self.candidate.tables[read.table], graph.reads(read, days)) for read in graph.inputs(self.table)
        }
        covered = digest(sorted(graph.recipe.days)) if not self.logic.is_incremental else None
        return {
            day: [covered]
            + [
                sums[read].total
                if day == UNPARTITIONED or not graph.logic(read.table).is_partitioned
                else sums[read].between(*read.window.reads(day, graph.first, graph.last))
                for read in graph.logic(self.table, day).inputs.values()
            ]
            for day in days
        }

    def _build(self, keys: dict[date, str]) -> None:
        for logic, days in self._groups(keys):
            in_one_piece = logic.kind in {"raw", "whole"} or logic.is_dimension
            size = len(days) if in_one_piece else self.chunk_days
            chunks = [{day: keys[day] for day in days[n : n + size]} for n in range(0, len(days), size)]
            sql.use_zone(self.engine.db, logic.timezone)
            try:
                with closing(self._ahead(logic, chunks)) as ahead:
                    for n, chunk in enumerate(chunks, 1):
                        if built := next(ahead, None):
                            self._keep(logic, built)
                        else:
                            self._chunk(logic, chunk, divisible=not in_one_piece)
                        self.builder.progress(f"building {self.table}", min(n * size, len(days)), len(days))
            except ModelError as error:
                message = str(error)
                for read in models.varying_inputs(logic, self.graph, self.candidate.tables)[:1]:
                    message += (
                        f" It failed for {describe(days)}, and a from-date has given {read.table} other columns on "
                        'other days: see "From a date" in docs/editing.md.'
                    )
                self.candidate.faults.append(Finding(check="compile", status="fail", table=self.table, message=message))
                return

    def _groups(self, days: Iterable[date]) -> Iterator[tuple[Logic, list[date]]]:
        by_logic = defaultdict(list)
        for day in days:
            by_logic[self.graph.logic(self.table, day).version].append(day)
        for own in by_logic.values():
            logic = self.graph.logic(self.table, own[0])
            yield from ((logic, group) for group in models.alike(logic, self.graph, self.candidate.tables, own))

    def _ahead(self, logic: Logic, chunks: Sequence[dict[date, str]]) -> Generator[dict[date, Version], None, None]:
        """The first chunks, computed side by side. Python models and children keep state, so theirs take turns."""

        def compute(lane: QueryEngine, keys: dict[date, str]) -> dict[date, Version]:
            sql.use_zone(lane.db, logic.timezone)
            return self._compute(lane, logic, keys)

        if len(chunks) > 1 and not (logic.is_python or self.child):
            with explained(logic):
                for read in logic.inputs.values():
                    if self.graph.logic(read.table).is_dimension:  # once, for both lanes
                        dimensions.history(self.engine, read.table, self.candidate.tables[read.table])
            rows = max(self._rows_read(logic, days) for days in chunks)
            yield from side_by_side(self.engine, compute, chunks, rows * _ROW_BYTES)

    def _rows_read(self, logic: Logic, days: Collection[date]) -> int:
        if logic.reading:
            return sum(slice.rows for day in days for slice in self.slices[day])
        inputs = ((self.candidate.tables[read.table], self.graph.reads(read, days)) for read in logic.inputs.values())
        return sum(table[day].rows for table, read_days in inputs for day in table.keys() & read_days)

    def _chunk(self, logic: Logic, keys: dict[date, str], divisible: bool) -> None:
        """Build some days as one checkpoint. If their rows break the model, halve them to find the days that do."""
        try:
            with explained(logic):
                built = self._compute(self.engine, logic, keys)
        except DataError as error:
            days = list(keys)
            if divisible and len(days) > 1:
                for half in (days[: len(days) // 2], days[len(days) // 2 :]):
                    self._chunk(logic, {day: keys[day] for day in half}, divisible)
            else:
                self.errors[next(iter(self.errors), str(error))].update(days)
            return
        self._keep(logic, built)

    def _keep(self, logic: Logic, built: Mapping[date, Version]) -> None:
        self._place(built.values())
        if logic.is_staged_dimension:
            dimensions.keep_staged(self.engine, self.table, self.versions)
        # A dimension is cheap to build again, so its unchanged days are not worth a ledger row each.
        new = [version for day, version in built.items() if not logic.is_dimension or self.versions[day] is version]
        versions.add_versions(self.ledger, new)

    def _compute(self, engine: QueryEngine, logic: Logic, keys: dict[date, str]) -> dict[date, Version]:
        graph = self.graph
        if logic.reading is None:
            days = graph.days(self.table) if logic.kind == "whole" else keys
            output = models.run(engine, logic, graph, self.candidate.tables, days)
            if logic.is_incremental and len(keys) > 1 and output.details[next(iter(keys))]["stray"]:
                raise DataError("rows fall outside these days")  # halving finds the days that they come from
        elif self.child:
            output = self.child.stage(keys)
        else:
            source = self.candidate.sources[logic.source]
            if logic.kind == "raw":
                built = (staging.raw_version(logic, source, day, self.slices[day], key) for day, key in keys.items())
                return {version.day: self._named_as_before(version) for version in built}
            output = self._stage(engine, logic, source, keys)
        return write(engine, logic, output, keys, self.old if self.reuse else {}, self.builder.project.table(logic).key)

    def _stage(self, engine: QueryEngine, logic: Logic, source: Catalog, days: Collection[date]) -> Output:
        graph, earlier = self.graph, dict[date, Version]()
        if logic.is_dimension:
            if self.can_go_on:
                earlier = dimensions.built_before(engine, min(days), logic, graph.days(self.table), self.versions)
            days = graph.days(self.table) - earlier.keys()
        slices = {day: self.slices[day] for day in days}
        linked = source.linked((slice.id for on_day in slices.values() for slice in on_day), graph.recipe.admitted)
        if logic.is_dimension:
            return dimensions.stage(engine, logic, source, slices, linked, graph.first, earlier)
        restaged = restaging.stage(engine, logic, self.candidate, slices, linked) if self.can_go_on else None
        return restaged or staging.stage(engine, logic, source, slices, linked, graph.first)

    def _named_as_before(self, raw: Version) -> Version:
        """A raw day with the published rows keeps their fingerprint, which may be made of format 1's digests."""
        old = self.old.get(raw.day)
        if not old or old.content == raw.content or old.detail.get("slices") != raw.detail.get("slices"):
            return raw
        if old.id in self.candidate.edit.rebuild:  # after an erasure, the same slices have other rows
            return raw
        logic = self.candidate.base.recipe.newest(self.table)
        source = self.candidate.published_source(logic.source)
        slices = source.among(old.detail.get("slices", ()))
        is_same = staging.raw_version(logic, source, raw.day, slices, raw.inputs).content == raw.content
        return raw._replace(content=old.content, fingerprint=old.fingerprint) if is_same else raw

    def _place(self, new_versions: Iterable[Version]) -> None:
        """Put versions in the candidate. One that says nothing new leaves the published version where it is."""
        for version in new_versions:
            old = self.old.get(version.day)
            same = old and old.id not in self.candidate.edit.rebuild and _substance(old) == _substance(version)
            self.versions[version.day] = old if old and same else version

    def _probe(self, days: set[date]) -> None:
        for _, logic in self.graph.recipe.logic[self.table]:
            if own := frozenset(day for day in days if self.versions[day].logic == logic.version):
                self.candidate.faults += [
                    Finding(check=check, status=status, table=self.table, days=own, message=message)
                    for check, status, message in self._problems(logic)
                ]

    def _problems(self, logic: Logic) -> Iterator[tuple[str, Status, str]]:
        """Row order goes first, since a model that depends on it also seems to read outside its window."""
        if logic.reading:
            return
        try:
            with explained(logic):
                if problem := row_order.order_problem(self.ledger, self.engine, self.candidate, logic):
                    # Logic that was published without this test has always been so. Stopping new days mends nothing.
                    published = (entry.logic.version for entry in self.candidate.base.recipe.logic.get(self.table, ()))
                    is_inherited = logic.version in published and not row_order.was_tried(self.ledger, logic)
                    yield "row_order", "warn" if is_inherited else "fail", problem
                    if not is_inherited:
                        return
                if problem := probe(self.ledger, self.engine, self.candidate, logic):
                    yield "window", "fail", problem
        except DataError as error:
            yield "window", "fail", str(error)


def _substance(version: Version) -> tuple[str, ...]:
    return version.logic, version.fingerprint, version.content, version.detail_json
