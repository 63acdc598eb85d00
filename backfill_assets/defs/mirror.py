"""An outcome as Dagster events: the same ones whether a run or the command line did the work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import UNPARTITIONED
from backfill_assets.core.findings import Finding
from backfill_assets.core.versions import Tables, Version
from backfill_assets.defs import wording
from backfill_assets.defs.layout import GATE, Layout, partition
from backfill_assets.defs.private.events import AssetEvent, shown_versions, version_tags
from backfill_assets.explain.brief import Brief, brief
from backfill_assets.explain.document import escaped
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workspace import Workspace

ABSENT = "absent"
"""The data version of a day that was built, but is not in the live release. Dagster cannot forget a partition."""


@dataclass(frozen=True)
class Mirror:
    ws: Workspace
    layout: Layout
    instance: dg.DagsterInstance
    written: Callable[[], Mapping[str, Brief]] = dict
    """The reports that were written elsewhere, by backfill. It is asked last, and writes any others itself."""

    def days(self, outcome: Outcome, *, ends_launch: bool = False) -> Iterator[AssetEvent]:
        """The days that an outcome changed. `ends_launch` says that Dagster has seen most of them already."""
        for step in outcome.results:
            if step.backfill.state == "rejected" or step.backfill.kind == "rollback":
                yield from self._restored(step.backfill)
            elif step.is_news and step.backfill.state != "preview":
                was_shown = ends_launch or any(each.cleared_by for each in step.backfill.findings)  # when it was held
                yield from self.tables(step, only_new=was_shown)

    def tables(self, step: Result, *, only_new: bool = False) -> Iterator[AssetEvent]:
        """A materialization for each day that was built and did not fail, and each day's checks."""
        backfill, failed = step.backfill, self._failed_days(step)
        findings: dict[tuple[str | None, str], list[Finding]] = defaultdict(list)
        for finding in backfill.findings:
            findings[finding.table, finding.check].append(finding)
        for table, versions in self._known(step.versions).items():
            shown = self._shown(table, versions) if only_new else {}
            new = {day: each for day, each in versions.items() if shown.get(day) != each.fingerprint}
            good = [each for day, each in sorted(new.items()) if day not in failed[table]]
            yield from self._materializations(table, good, step.versions, {"backfill": backfill.id})
            built_in = self.layout.built_in_checks(table)
            for name in (*built_in, *self.layout.declared_checks(table)):
                for day, found in _by_day(findings[table, name], versions).items():
                    if day in new or name not in built_in or any(each.status != "pass" for each in found):
                        yield _evaluation(self.layout.key(table), name, found, day)

    def stopped(self, backfill: Backfill) -> Iterator[AssetEvent]:
        """Says on `release` why a backfill will not reach it."""
        yield self._observation(backfill)
        yield self._gate(backfill)

    def _gate(self, backfill: Backfill, problems: Sequence[Finding] = ()) -> dg.AssetCheckEvaluation:
        said = [wording.verdict(self.layout, backfill), *map(wording.reason, problems)]
        return dg.AssetCheckEvaluation(
            self.layout.release,
            GATE,
            passed=backfill.state not in {"held", "failed"} and not problems,
            severity=_severity(backfill.state == "failed" or bool(problems)),
            description=escaped(" ".join(said)),
            metadata={"backfill": backfill.id},
        )

    def _observation(self, backfill: Backfill) -> dg.AssetObservation:
        return dg.AssetObservation(self.layout.release, self._texts(backfill)[0], {"backfill": backfill.id})

    def _texts(self, backfill: Backfill) -> tuple[str, str | None]:
        """The report, which goes in an event's description since the UI shows that unasked; and the note, if any."""
        short = self.written().get(backfill.id) or brief(self.ws, backfill)
        step = wording.next_step(self.layout, backfill) if backfill.state in {"held", "failed"} else ""
        return short.markdown(step), short.note

    def release(self, outcome: Outcome, *, ends_launch: bool = False) -> Iterator[AssetEvent]:
        """The events of `release`, and its checks. `ends_launch` says that Dagster waits for it."""
        key, backfills = self.layout.release, [step.backfill for step in outcome.results]
        for step in outcome.results:
            backfill = step.backfill
            is_live = backfill.state == "published" or (backfill.state == "unchanged" and ends_launch)
            if is_live and (step.is_news or ends_launch):
                # A launch that is repeated after later releases must not make an old number look live.
                number = backfill.release if step.is_news and backfill.release else outcome.release
                metadata: dict[str, Any] = {"backfill": backfill.id, "release": number}
                report, note = self._texts(backfill)
                if note:
                    metadata["note for finance"] = dg.MetadataValue.md(note)
                tags = {"dagster/data_version": f"release-{number}"}
                yield dg.AssetMaterialization(key, report, metadata, tags=tags)
            elif step.is_news:
                yield self._observation(backfill)
        # A run has one result for each check. It is that of the backfill that waits, if one does.
        if (judged := outcome.backfill) and judged.state != "preview":
            yield self._gate(judged, outcome.problems)
            for name in self.layout.release_checks[1:]:
                if judged.state == "rejected":
                    about = f"Backfill {judged.id} was rejected, so the published figures stand."
                    yield dg.AssetCheckEvaluation(key, name, passed=True, description=about)
                elif found := next(filter(None, (_about(each, name) for each in [judged, *backfills[::-1]])), None):
                    yield _evaluation(key, name, found, UNPARTITIONED, with_numbers=True)
        elif outcome.problems:
            yield _evaluation(key, GATE, outcome.problems, UNPARTITIONED)

    def _restored(self, backfill: Backfill) -> Iterator[AssetEvent]:
        """The live versions again, on every day that a rejected or undone candidate may have shown its own."""
        live = self.ws.release()
        asked = backfill.request.days | backfill.edit.days | {UNPARTITIONED}
        for table, logic in self.layout.tables.items():
            key, published = self.layout.key(table), live.table(table)
            touched = asked.union(backfill.change.versions.get(table, ()) if backfill.change else ())
            days = sorted(day for day in touched if (day != UNPARTITIONED) == logic.is_partitioned)
            about = f"As published in release {live.number}."
            standing = [published[day] for day in days if day in published]
            yield from self._materializations(table, standing, {}, {"release": live.number}, about)
            for name in (*self.layout.built_in_checks(table), *self.layout.declared_checks(table)):
                for version in standing:
                    yield dg.AssetCheckEvaluation(key, name, True, description=about, partition=partition(version.day))
            for day in self._shown(table, [day for day in days if day not in published]):
                about = f"Not in release {live.number}: readers have no rows for it."
                tags = {"dagster/data_version": ABSENT}
                yield dg.AssetMaterialization(key, about, {_row_count(day): 0}, partition(day), tags)

    def _materializations(
        self, table: str, versions: Sequence[Version], beside: Tables, about: dict[str, Any], text: str | None = None
    ) -> Iterator[dg.AssetMaterialization]:
        key, live, on = self.layout.key(table), self.ws.release(), [version.day for version in versions]
        parents = {
            self.layout.key(parent): {
                **live.table(parent, on if self.layout.tables[parent].is_partitioned else None),
                **beside.get(parent, {}),
            }
            for parent in (self.layout.parents(table) if versions else ())
        }
        for version in versions:
            read = {parent: days.get(version.day) or days.get(UNPARTITIONED) for parent, days in parents.items()}
            inputs = {parent: each.fingerprint if each else "many" for parent, each in read.items()}
            metadata = {_row_count(version.day): version.rows, **about}
            if version is versions[-1]:  # The UI takes a table's columns from its latest materialization.
                columns = [dg.TableColumn(name, kind) for name, kind in version.shape.columns]
                metadata["dagster/column_schema"] = dg.TableSchema(columns)
            tags = version_tags(version.fingerprint, version.logic, inputs)
            yield dg.AssetMaterialization(key, text, metadata, partition(version.day), tags)

    def _failed_days(self, step: Result) -> dict[str, set[date]]:
        """The days that a failure names, in its table and in all that are built from it."""
        failures = [each for each in step.backfill.blocking if each.status == "fail" and each.table]
        failed: dict[str, set[date]] = {}

        def of(table: str) -> set[date]:
            if table not in failed:
                own = set(step.versions.get(table, ()))
                days = {day for each in failures if each.table == table for day in each.days or {UNPARTITIONED}}
                days = days.union(*map(of, self.layout.parents(table)))
                failed[table] = days | own if UNPARTITIONED in days or (days and UNPARTITIONED in own) else days
            return failed[table]

        return {table: of(table) for table in self.layout.tables}

    def _known(self, tables: Tables) -> Tables:
        return {table: versions for table, versions in tables.items() if table in self.layout.tables}

    def _shown(self, table: str, days: Iterable[date]) -> dict[date, str]:
        names = {partition(day): day for day in days}
        found = shown_versions(self.instance, self.layout.key(table), set(names)) if names else {}
        return {names[name]: version for name, version in found.items()}


def went_well(outcome: Outcome, command: str) -> bool:
    """Whether the run is green. A hold makes it red when it leaves the run with nothing to show."""
    if outcome.status != "held":
        return outcome.status != "failed"
    if command == "approve" or any(step.backfill.state == "published" for step in outcome.results):
        return True
    # The daily run does not fail again each day over a hold that it has already reported.
    return command == "daily" and not any(step.is_news and step.backfill.state == "held" for step in outcome.results)


def run_tags(outcome: Outcome) -> dict[str, str]:
    """By which to find a backfill's runs, and to tell them apart in the list."""
    tags: dict[str, str] = {}
    if backfill := outcome.backfill:
        tags = {"backfill/id": backfill.id, "backfill/kind": backfill.kind, "backfill/state": backfill.state}
    return tags | {"backfill/release": str(outcome.release)}


def _about(backfill: Backfill, name: str) -> list[Finding]:
    """A backfill's findings on one metric, declared check or canary query."""
    return [each for each in backfill.findings if (each.metric or each.check) == name]


def _by_day(findings: Iterable[Finding], built: Iterable[date]) -> dict[date, list[Finding]]:
    found = defaultdict(list)
    for finding in findings:
        for day in finding.days or built:
            found[day].append(finding)
    return dict(sorted(found.items()))


def _evaluation(
    key: dg.AssetKey, name: str, findings: Sequence[Finding], day: date, with_numbers: bool = False
) -> dg.AssetCheckEvaluation:
    """A finding's numbers are of all its days together, so they are plotted on `release` and not on each day."""
    notable = [each for each in findings if each.status != "pass"]
    wrong = [each for each in notable if not each.cleared_by]
    told = notable or (findings[:1] if with_numbers else [])
    metadata: dict[str, Any] = {}
    if with_numbers:
        metadata |= {label: round(float(number), 6) for each in findings for label, number in each.numbers.items()}
    if samples := next((each.samples for each in notable if each.samples), None):
        metadata["samples"] = dg.MetadataValue.md(wording.table(samples))
    return dg.AssetCheckEvaluation(
        key,
        name,
        passed=not wrong,
        metadata=metadata,
        severity=_severity(not wrong or any(each.status == "fail" for each in wrong)),
        description=escaped(" ".join(map(wording.reason, told))) if told else None,
        partition=partition(day),
    )


def _severity(is_failure: bool) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.ERROR if is_failure else dg.AssetCheckSeverity.WARN


def _row_count(day: date) -> str:
    return "dagster/row_count" if day == UNPARTITIONED else "dagster/partition_row_count"
