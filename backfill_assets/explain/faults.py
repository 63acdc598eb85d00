"""Which delivered file is behind each failing row.

A file is called at fault only if it alone brings something new to the row's faulty columns. Where there is any other
account, the file is a suspect and the doubt is told. Where a row cannot be followed, no file is named for it.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from backfill_assets import sql
from backfill_assets.core.catalog import Catalog
from backfill_assets.core.contracts import Check, DbtTest, KnownRecord, NullRate, SqlCheck, Unmatched
from backfill_assets.core.days import dated
from backfill_assets.core.deliveries import Batch
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.values import allowed
from backfill_assets.explain import causes, words
from backfill_assets.explain.causes import BatchChange
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.lineage import AGGREGATE, Untraceable
from backfill_assets.explain.origins import Makeup, Origin, Question, TextRow, Tracer
from backfill_assets.explain.remedies import Remedy, remedy
from backfill_assets.landing.places import Place, places
from backfill_assets.ledger import batches, events
from backfill_assets.project.code import parse, tokenize
from backfill_assets.store import parts
from backfill_assets.store.helpers import defined

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliveredRow:
    batch: Batch
    place: Place | None
    """None if the kept copy of the file cannot be read."""
    is_new: bool
    """Whether this backfill brings it."""
    is_suspect: bool


@dataclass(frozen=True)
class FailingRow:
    """A sample row of a finding, or those that share a key."""

    samples: tuple[int, ...]
    """Their positions among the samples, from 1."""
    made_of: tuple[DeliveredRow, ...] = ()
    doubt: str = ""
    """Why no file is known to be at fault, as a sentence. If it is empty, the suspect is."""
    other_causes: frozenset[str] | None = None
    """The tables whose files may be the cause instead of its suspects. None if that is not known."""


@dataclass(frozen=True)
class Trace:
    finding: Finding
    rows: Sequence[FailingRow] = ()
    remedies: Sequence[Remedy] = ()
    narrowed: Sequence[BatchChange] = ()
    """Where there is doubt: the files that change what the failing days are built from."""


def traces(comparison: Comparison) -> list[Trace]:
    """One for each failure of a table's rows that stops the backfill. It never raises: a finding must be shown."""
    backfill, found = comparison.backfill, []
    if not (backfill and backfill.change) or backfill.state not in {"failed", "preview"}:
        return []
    inquiry = _Inquiry(comparison)
    for finding in backfill.blocking:
        if finding.status == "fail" and finding.table and (finding.days or finding.samples):
            try:
                found.append(inquiry.trace(finding))
            except Exception:
                _log.debug("Could not trace %s", finding.key, exc_info=True)
                found.append(Trace(finding, [FailingRow((), doubt=_untraced("the candidate could not be read"))]))
    return found


class _Inquiry:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.ws, self.tracer = comparison, comparison.ws, Tracer(comparison.new)

    def trace(self, finding: Finding) -> Trace:
        if finding.is_built_in(BuiltIn.DELIVERY):  # its message has the line and the command
            refused = [self._batches[int(sample["batch"])] for sample in finding.samples if "batch" in sample]
            return Trace(finding, remedies=[self._remedy(finding, batch, [], is_at_fault=True) for batch in refused])
        check = self.comparison.new.terms.checks.get(finding.check) if finding.can_be_waived else None
        followed: dict[tuple[int, ...], list[Makeup] | str] = {}
        for samples in self._alike(finding):
            try:
                rows = {tuple(row.items()): row for row in self._rows(finding, samples)}.values()
                followed[samples] = [one for row in rows for one in self._follow(finding, check, row)]
            except Untraceable as why:
                followed[samples] = str(why)
            except Exception:  # SQL that the parser or DuckDB does not take with one more column
                _log.debug("Could not follow a row of %s", finding.key, exc_info=True)
                followed[samples] = "the SQL could not be followed"
        failing = self._judge(finding, check, followed)
        suspects: dict[int, list[DeliveredRow]] = defaultdict(list)
        for one in (one for row in failing for one in row.made_of if one.is_suspect):
            suspects[one.batch.id].append(one)
        certain = {one.batch.id for row in failing if not row.doubt for one in row.made_of if one.is_suspect}
        remedies = [
            self._remedy(finding, own[0].batch, own, is_at_fault=id in certain)
            for id, own in sorted(suspects.items(), key=lambda item: (item[0] not in certain, item[0]))
        ]
        return Trace(finding, failing, remedies, self._narrowed(finding, check, failing))

    def _alike(self, finding: Finding) -> list[tuple[int, ...]]:
        """The samples that are one fault: those with the same values, or with the same key where that repeats."""
        groups = defaultdict(list)
        for n, sample in enumerate(finding.samples, 1):
            names = self._required(finding, "key") if self._is_repeated_key(finding, n) else sample
            groups[tuple(str(sample[name]) for name in names)].append(n)
        return [tuple(group) for group in groups.values()]

    def _rows(self, finding: Finding, samples: Sequence[int]) -> Sequence[TextRow]:
        """The samples may stop short of a repeated key's last rows, and any of those may be the one too many."""
        if not self._is_repeated_key(finding, samples[0]) or self._view(finding):
            return [finding.samples[n - 1] for n in samples]
        key = {name: finding.samples[samples[0] - 1][name] for name in self._required(finding, "key")}
        return self.tracer.stored(str(finding.table), key)

    def _follow(self, finding: Finding, check: Check | None, row: TextRow) -> list[Makeup]:
        table, days = str(finding.table), set(map(str, dated(finding.days)))
        # These checks take their samples from every day that they judge, even one that is within the limit.
        if isinstance(check, NullRate | Unmatched) and days and row.get("day", min(days)) not in days:
            raise Untraceable("it is on a day that does not fail")
        if isinstance(check, SqlCheck | DbtTest):
            return self.tracer.of_check(check, finding.days, row)
        question, logic = self._question(finding, check, row), self.comparison.new.graph.logic(table)
        if view := self._view(finding):
            return self.tracer.of_model(logic, logic.views[view], finding.days, row, question)
        if finding.check == "day_boundary" and not check:  # such a row is not stored
            return self.tracer.of_model(logic, logic.text, finding.days, row, question)
        found = self.tracer.of_table(table, row, question)
        if isinstance(check, Unmatched):
            for makeup in found:
                makeup.missed.add(self.comparison.new.graph.recipe.series.get(check.against, check.against))
        return found

    def _question(self, finding: Finding, check: Check | None, row: TextRow) -> Question:
        names: Iterable[str]
        if isinstance(check, NullRate):
            names = [check.column]
        elif isinstance(check, Unmatched):
            names = check.columns
        elif isinstance(check, KnownRecord):
            names = [token.text for token in tokenize(check.expect, finding.check)]
        elif check or finding.check not in {"not_null", "day_boundary", BuiltIn.KEY_UNIQUE}:
            raise Untraceable(AGGREGATE)
        elif finding.check == "day_boundary":
            names = [self.comparison.new.graph.logic(str(finding.table)).day or "day"]
        else:
            names = self._required(finding, "not_null" if finding.check == "not_null" else "key")
        columns = {name.lower() for name in names} & {name.lower() for name in row}
        nulls = {name.lower() for name, value in row.items() if value is None} & columns
        if not columns:
            raise Untraceable("the check has been edited since")
        return Question(frozenset(nulls or columns), frozenset(nulls))

    def _view(self, finding: Finding) -> str | None:
        """A view's findings count against the table that reads it, and only their message tells them apart."""
        views = self.comparison.new.graph.logic(str(finding.table)).views
        return next((view for view in views if finding.message.startswith(f"The view {view} has ")), None)

    def _required(self, finding: Finding, setting: str) -> tuple[str, ...]:
        logic, terms = self.comparison.new.graph.logic(str(finding.table)), self.comparison.new.terms
        if logic.reading and setting == "key":
            return logic.reading.identity
        wants = (
            terms.sources.get(logic.source)
            if logic.reading
            else terms.models.get(self._view(finding) or logic.declared_as)
        )
        return tuple(getattr(wants or self.ws.project.table(logic), setting))

    def _judge(
        self, finding: Finding, check: Check | None, followed: Mapping[tuple[int, ...], list[Makeup] | str]
    ) -> list[FailingRow]:
        cases: list[tuple[tuple[int, ...], Makeup | str]] = []
        for samples, found in followed.items():
            if isinstance(found, str):
                cases.append((samples, found))
            elif self._is_repeated_key(finding, samples[0]):
                cases.append((samples, _what_differs(found)))
            else:
                cases += [(samples, makeup) for makeup in found]
        origins = {origin for _, case in cases if isinstance(case, Makeup) for origin in case.origins}
        located, rows = self._locate(origins), []
        for samples, case in cases:
            if isinstance(case, str) or not any(origin.is_judged or case.missed for origin in case.origins):
                why = case if isinstance(case, str) else "no delivered value goes into what fails"
                rows.append(FailingRow(samples, doubt=_untraced(why)))
                continue
            # Where the null itself was delivered, nothing else that the row is made of matters.
            with_null = [origin for origin in case.origins if origin.has_the_null]
            shown = list(dict.fromkeys(sorted(with_null or case.origins, key=lambda origin: not origin.is_judged)))
            new = [origin for origin in shown if located[origin][1]]
            suspects = [origin for origin in new if origin.is_judged] or new
            doubt = self._doubt(finding, check, case, shown, suspects)
            if self._edited(finding, check) and not with_null:
                suspects = []
            made_of = (DeliveredRow(self._batches[one.batch], *located[one], one in suspects) for one in shown)
            is_known = (suspects or case.missed) and not (case.is_grouped or _may_show_sound_rows(finding, check))
            others = frozenset() if not doubt else frozenset(case.missed) if is_known else None
            rows.append(FailingRow(samples, tuple(made_of), doubt, others))
        return list({repr(row): row for row in rows}.values())

    def _is_repeated_key(self, finding: Finding, sample: int) -> bool:
        if finding.check != BuiltIn.KEY_UNIQUE or finding.can_be_waived:
            return False
        return all(finding.samples[sample - 1].get(name) is not None for name in self._required(finding, "key"))

    def _doubt(
        self, finding: Finding, check: Check | None, makeup: Makeup, shown: Sequence[Origin], suspects: Sequence[Origin]
    ) -> str:
        has_null = any(origin.has_the_null for origin in shown)
        missed = words.listed(sorted(makeup.missed)) if not has_null else ""
        if (edited := self._edited(finding, check)) and not (has_null and suspects):
            return f"The logic of {words.listed(edited)} changes too, which may be the cause."
        if missed and suspects:
            return f"It matches nothing in {missed}: either the row is wrong, or {missed} lacks one."
        if not suspects:
            now = f", and now matches nothing in {missed}" if missed else ""
            return f"That is published already{now}. The cause may lie elsewhere."
        if _may_show_sound_rows(finding, check):
            return "The check does not object to every such row, so others may be the cause."
        if len({origin.batch for origin in suspects}) > 1:
            return "More than one file brings a part of it, and which is wrong cannot be told."
        if makeup.is_grouped and not has_null:
            return "Several rows go into it, and which is wrong cannot be told."
        if not any(origin.is_judged for origin in suspects):
            return "The value comes from a published row, which the new one only refers to."
        if any(origin.is_judged and not (origin.is_main or origin in suspects) for origin in shown):
            return "It also has a value from the published row, so either may be wrong."
        is_modelled = not all(self.comparison.new.graph.logic(table).reading for table in self._read(finding, check))
        if is_modelled and not (has_null or self.comparison.old.release.number):
            return "The models have never been published, so they may be the cause too."
        is_all_new = all(origin in suspects for origin in shown if origin.is_main)
        if not (has_null or is_all_new) and check and self._objected_before(finding, check):
            return "The published rows may fail this check too."
        return ""

    def _edited(self, finding: Finding, check: Check | None) -> list[str]:
        """The tables behind a finding whose logic changes. In a first release, none does."""
        if not self.comparison.old.release.number:
            return []
        behind = {name for table in self._read(finding, check) for name in self.comparison.new.upstream(table)}
        return [
            name for name in self.comparison.tables_with_new_logic if name in behind and not name.startswith("raw.")
        ]

    def _objected_before(self, finding: Finding, check: Check) -> bool:
        """A check that is new, or was waived, may fail on a row whatever this backfill does to it."""
        old = self.comparison.old
        if old.terms.checks.get(finding.check) != check:
            return True
        if not isinstance(check, SqlCheck | DbtTest):
            return any(
                event.action == "waived" and event.subject == finding.check for event in events.log(self.ws.ledger)
            )
        Tracer(old).show(check, finding.days)
        with defined(db := self.ws.engine.db, check.macros, check.views):
            rows = f"({parse(check.sql, finding.check)[1].sql('duckdb')})"
            is_placed = dated(finding.days) and all(sample.get("day") for sample in finding.samples)
            where = f"day::DATE IN ({sql.members(finding.days, 'DATE')})" if is_placed else "true"
            return bool(sql.value(db, f"SELECT count(*) FROM {rows} WHERE {where}"))

    def _read(self, finding: Finding, check: Check | None) -> set[str]:
        recipe = self.comparison.new.graph.recipe
        names = {str(finding.table), getattr(check, "against", ""), *getattr(check, "reads", ())}
        return {recipe.series.get(name, name) for name in names} & recipe.logic.keys()

    def _narrowed(self, finding: Finding, check: Check | None, failing: Sequence[FailingRow]) -> list[BatchChange]:
        graph = self.comparison.new.graph
        wanted: dict[str, frozenset[date]] = {}
        if not failing or any(row.other_causes is None for row in failing):
            for table in self._read(finding, check):
                wanted[table] = (graph.days(table) & finding.days) or graph.days(table)
        # A partner that is missed may have been on any day.
        wanted |= {table: graph.days(table) for row in failing for table in row.other_causes or ()}
        staged = {re.sub(r"^raw\.", "staging.", table): days for table, days in wanted.items()}
        return causes.deliveries_into(self.comparison, staged)

    def _locate(self, origins: Iterable[Origin]) -> dict[Origin, tuple[Place | None, bool]]:
        """Each row's place in its file, and whether this backfill brings it."""
        by_batch: dict[tuple[str, int], dict[int, Origin]] = defaultdict(dict)
        for origin in origins:
            by_batch[origin.source, origin.batch][origin.row] = origin
        located, engine = {}, self.ws.engine
        for (source, id), own in by_batch.items():
            catalog = self._catalog(source)
            try:
                found = places(engine, catalog.batches[id], catalog.reading, own.keys())
            except Exception:  # the file is still known
                _log.debug("Could not read batch %s again", id, exc_info=True)
                found = {}
            rows = sql.parquet(engine.store.paths([str(catalog.contents[id].file)]))
            is_brought = parts.among_sql(catalog.own(self.comparison.slices[0]), parts.label_columns(catalog.reading))
            query = (
                f"SELECT _row, {is_brought} FROM {rows} WHERE _batch = {id} AND _row IN ({sql.members(own, 'BIGINT')})"
            )
            for row, is_new in engine.db.execute(query).fetchall():
                located[own[row]] = found.get(row), is_new
        return located

    def _remedy(self, finding: Finding, batch: Batch, rows: Sequence[DeliveredRow], *, is_at_fault: bool) -> Remedy:
        found = (row.place for row in rows if row.place)
        return remedy(self.ws, self._catalog(batch.source), batch, finding.check, found, is_at_fault=is_at_fault)

    def _catalog(self, source: str) -> Catalog:
        return self.ws.catalogs.as_read(self.comparison.new.graph.logic(f"raw.{source}"))

    @cached_property
    def _batches(self) -> Mapping[int, Batch]:
        return batches.all_batches(self.ws.ledger)


def _may_show_sound_rows(finding: Finding, check: Check | None) -> bool:
    """A check with an allowance shows the rows within it too, and a known record shows all that match it."""
    if isinstance(check, NullRate | Unmatched):
        return allowed(check.at_most, 100) > 0
    if isinstance(check, DbtTest):
        return check.error_if.replace(" ", "") not in {"!=0", ">0"}
    return isinstance(check, KnownRecord) and len(finding.samples) > 1


def _what_differs(repeats: Sequence[Makeup]) -> Makeup:
    """Rows with one key are several because of what they do not share."""
    shared = set.intersection(*(set(makeup.origins) for makeup in repeats))
    origins = [origin for makeup in repeats for origin in makeup.origins]
    differing = [origin for origin in origins if origin not in shared]
    if not differing and len({origin for origin in origins if origin.is_main}) < 2:
        return Makeup()
    differing = differing or origins
    chosen = [origin for origin in differing if origin.is_main] or differing
    return Makeup([Origin(one.source, one.batch, one.row, is_main=True, is_judged=True) for one in chosen])


def _untraced(why: str) -> str:
    return f"It cannot be traced to a line, as {why}."
