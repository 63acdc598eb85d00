"""An outcome as Dagster events: the same ones whether a run or the command line did the work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from typing import Any

import dagster as dg

from backfill_assets.checks.tables import sizes
from backfill_assets.core.backfills import Backfill
from backfill_assets.core.days import UNPARTITIONED, describe
from backfill_assets.core.findings import Finding
from backfill_assets.core.versions import Tables, Version
from backfill_assets.defs import evaluations, wording
from backfill_assets.defs.published import day_findings
from backfill_assets.defs.recorder import AssetEvent, latest_materializations
from backfill_assets.defs.release_checks import open_backfills
from backfill_assets.defs.translator import Translator, partition
from backfill_assets.explain.brief import brief
from backfill_assets.explain.document import escaped
from backfill_assets.workflow.outcome import Outcome, Result
from backfill_assets.workspace import Workspace

Days = Callable[[dg.AssetKey, date], bool]

_DATA_VERSION = "dagster/data_version"
_ABSENT = "absent"
"""The data version of a day that was built, but is not in the live release. Dagster cannot forget a partition."""


@dataclass(frozen=True)
class EventBuilder:
    ws: Workspace
    translator: Translator
    instance: dg.DagsterInstance
    outcome: Outcome
    ends_launch: bool = False
    """Whether Dagster has seen most of the days already, and waits for `release`."""

    def day_events(self, wanted: Days | None = None) -> Iterator[AssetEvent]:
        """The tables' events. Those of built days can be limited to the `wanted` ones."""
        for result in self.outcome.results:
            if result.backfill.state == "rejected" or result.backfill.kind == "rollback":
                yield from self._restored_days(result.backfill)
            elif result.is_news and result.backfill.state != "preview":
                was_held = any(finding.cleared_by for finding in result.backfill.findings)
                yield from self.built_days(result, only_new=self.ends_launch or was_held, wanted=wanted)
            elif self.ends_launch and result.backfill.state in {"held", "failed"}:
                yield from self._declared_checks(result.backfill, wanted)

    def built_days(self, result: Result, *, only_new: bool = False, wanted: Days | None = None) -> Iterator[AssetEvent]:
        """A materialization for each day that was built and did not fail, and each day's checks."""
        findings: dict[tuple[str | None, str], list[Finding]] = defaultdict(list)
        for finding in result.backfill.findings:
            findings[finding.table, finding.check].append(finding)
        incomplete, remarked = self._incomplete(result.backfill), self._remarked(result.backfill)
        for table, failed in self._failed_days(result).items():
            key, built = self.translator.key(table), result.versions[table]
            versions = {day: version for day, version in built.items() if not wanted or wanted(key, day)}
            shown = self._shown_versions(table, versions) if only_new else {}
            new_days = {day for day, version in versions.items() if shown.get(day) != version.fingerprint}
            new_days |= remarked & versions.keys()
            good = [versions[day] for day in sorted(new_days - failed)]
            yield from self._materializations(
                table, good, result.versions, {"backfill": result.backfill.id}, incomplete
            )
            built_in = self.translator.built_in_checks(table)
            for name in self.translator.table_checks(table):
                fails = self._fails(table, name)
                for day, of_day in _by_day(findings[table, name], built).items():
                    if wanted and not wanted(key, day):
                        continue
                    if day in new_days or name not in built_in or any(finding.status != "pass" for finding in of_day):
                        others = self._waiting_on(table, name, day) if result.backfill.release else []
                        counted = sizes(name, built[day]) if day in built else {}
                        yield evaluations.of_day(key, name, [*of_day, *others], day, counted, fails_elsewhere=fails)

    def _declared_checks(self, backfill: Backfill, wanted: Days | None) -> Iterator[AssetEvent]:
        """For a launch that joined a waiting backfill. It materialized the days again, and Dagster forgot these."""
        for table in self.translator.tables:
            key = self.translator.key(table)
            for name in self.translator.declared_checks(table):
                findings = [each for each in backfill.findings if (each.table, each.check) == (table, name)]
                fails = self._fails(table, name)
                for day, of_day in _by_day(findings, ()).items():
                    if not wanted or wanted(key, day):
                        yield evaluations.of_day(key, name, of_day, day, {}, fails_elsewhere=fails)

    def observation(self, backfill: Backfill) -> dg.AssetObservation:
        metadata = {"backfill": backfill.id, "state": backfill.state} | wording.links(self.ws, backfill)
        return dg.AssetObservation(self.translator.release, self._report(backfill)[0], metadata)

    @cached_property
    def _waiting(self) -> dict[tuple[str | None, str], list[Finding]]:
        """By table and check, what stops the open backfills. Another's release or rejection must not turn it green."""
        waiting = defaultdict(list)
        for backfill in open_backfills(self.ws, self.outcome):
            for finding in backfill.blocking:
                waiting[finding.table, finding.check].append(evaluations.named(backfill, finding))
        return waiting

    def _waiting_on(self, table: str, check: str, day: date) -> list[Finding]:
        return [finding for finding in self._waiting.get((table, check), ()) if day in finding.days]

    def _fails(self, table: str, check: str) -> bool:
        return any(finding.status == "fail" for finding in self._waiting.get((table, check), ()))

    def _incomplete(self, backfill: Backfill) -> frozenset[date]:
        """A day keeps its mark until its ending is published."""
        if backfill.release and backfill.change:
            return backfill.change.outline.incomplete
        return self.outcome.incomplete | backfill.edit.incomplete

    def _remarked(self, backfill: Backfill) -> frozenset[date]:
        """The days whose mark a release sets or lifts. Dagster must hear of them, though their rows be the same."""
        if not (backfill.release and (change := backfill.change)):
            return frozenset()
        return self.ws.release(change.base).summary.outline.incomplete ^ change.outline.incomplete

    def _report(self, backfill: Backfill) -> tuple[str, str | None]:
        """The report, which goes in an event's description since the UI shows that unasked; and the note, if any."""
        try:
            report = brief(self.ws, backfill)
        except Exception as error:  # As when `gc` has removed the candidate since. Later history must not wait for it.
            return escaped(f"{wording.verdict(self.ws, self.translator, backfill)} It has no report: {error}"), None
        waits = backfill.state in {"held", "failed"}
        next_step = wording.next_step(self.ws, self.translator, backfill) if waits else ""
        return wording.linked(self.ws, backfill, report.markdown(next_step)), report.note

    def release_events(self) -> Iterator[AssetEvent]:
        for result in self.outcome.results:
            backfill = result.backfill
            is_live = backfill.state == "published" or (backfill.state == "unchanged" and self.ends_launch)
            if is_live and (result.is_news or self.ends_launch):
                # A launch that is repeated after later releases must not make an old number look live.
                number = backfill.release if result.is_news and backfill.release else self.outcome.release
                metadata: dict[str, Any] = {"backfill": backfill.id, "release": number}
                metadata |= wording.links(self.ws, backfill)
                if incomplete := self.ws.release(number).summary.outline.incomplete:
                    metadata["incomplete"] = describe(incomplete)
                report, note = self._report(backfill)
                if note:
                    metadata["note for finance"] = dg.MetadataValue.md(note)
                tags = self._release_tags(number)
                yield dg.AssetMaterialization(self.translator.release, report, metadata, tags=tags)
            elif result.is_news:
                yield self.observation(backfill)

    def _release_tags(self, number: int) -> dict[str, str]:
        """By these Dagster tells whether `release` is in step. Of its inputs, it looks only at the unpartitioned."""
        release = self.ws.release(number)
        code_version = self.translator.code_version_of(release.summary.outline)
        tags = {_DATA_VERSION: f"release-{number}", "dagster/code_version": code_version}
        for table in self.translator.leaves:
            if not self.translator.tables[table].is_partitioned:
                version, name = release.table(table).get(UNPARTITIONED), self.translator.key(table).to_user_string()
                tags[f"dagster/input_data_version/{name}"] = version.fingerprint if version else _ABSENT
                tags[f"dagster/input_event_pointer/{name}"] = "NULL"
        return tags

    def _restored_days(self, backfill: Backfill) -> Iterator[AssetEvent]:
        """The live versions again, on every day that a rejected or undone candidate may have shown its own."""
        live = self.ws.release(self.outcome.release)
        asked = backfill.request.days | backfill.edit.days | self._remarked(backfill) | {UNPARTITIONED}
        restored = {}
        for table, logic in self.translator.tables.items():
            touched = asked.union(backfill.change.versions.get(table, ()) if backfill.change else ())
            restored[table] = {day for day in touched if (day != UNPARTITIONED) == logic.is_partitioned}
        in_release = {table: live.table(table, days) for table, days in restored.items() if days}
        checked = {table: restored[table] & versions.keys() for table, versions in in_release.items()}
        judged = day_findings(self.ws.ledger, live.number, checked)
        for table, published in in_release.items():
            key, days = self.translator.key(table), sorted(restored[table])
            about = f"As published in release {live.number}."
            standing = [published[day] for day in days if day in published]
            yield from self._materializations(
                table, standing, {}, {"release": live.number}, self.outcome.incomplete, about
            )
            for name in self.translator.table_checks(table):
                fails = self._fails(table, name)
                for version in standing:
                    day = version.day
                    findings = [*judged.get((table, name, day), ()), *self._waiting_on(table, name, day)]
                    yield evaluations.of_day(
                        key, name, findings, day, sizes(name, version), about, fails_elsewhere=fails
                    )
            for day in sorted(self._shown_versions(table, [day for day in days if day not in published])):
                about = f"Not in release {live.number}: readers have no rows for it."
                yield dg.AssetMaterialization(key, about, _row_count(day, 0), partition(day), {_DATA_VERSION: _ABSENT})

    def _materializations(
        self,
        table: str,
        versions: Sequence[Version],
        built: Tables,
        about: dict[str, Any],
        incomplete: frozenset[date],
        text: str | None = None,
    ) -> Iterator[dg.AssetMaterialization]:
        """Their tags tell Dagster whether each day is in step with its code and inputs."""
        live, days = self.ws.release(self.outcome.release), [version.day for version in versions]
        inputs = {}
        for parent in self.translator.parents(table) if versions else ():
            published = live.table(parent, days if self.translator.tables[parent].is_partitioned else None)
            inputs[self.translator.key(parent).to_user_string()] = {**published, **built.get(parent, {})}
        for version in versions:
            tags = {_DATA_VERSION: version.fingerprint, "dagster/code_version": version.logic}
            for name, input_versions in inputs.items():
                read = input_versions.get(version.day) or input_versions.get(UNPARTITIONED)
                tags[f"dagster/input_data_version/{name}"] = read.fingerprint if read else "many"
                tags[f"dagster/input_event_pointer/{name}"] = "NULL"
            metadata = _row_count(version.day, version.rows) | about
            if version.day in incomplete:
                metadata["incomplete"] = True
            if version is versions[-1]:  # The UI takes a table's columns from its latest materialization.
                described = self.translator.project.table(self.translator.tables[table]).column_descriptions
                columns = [dg.TableColumn(name, kind, described.get(name)) for name, kind in version.shape.columns]
                metadata["dagster/column_schema"] = dg.TableSchema(columns)
            yield dg.AssetMaterialization(self.translator.key(table), text, metadata, partition(version.day), tags)

    def _failed_days(self, result: Result) -> dict[str, set[date]]:
        """For each table that was built and is an asset: the days that a failure names, in it or upstream of it."""

        @cache
        def failed_in(table: str) -> set[date]:
            days = set().union(*map(failed_in, self.translator.parents(table)))
            for finding in result.backfill.blocking:
                if finding.status == "fail" and finding.table == table:
                    days |= finding.days or {UNPARTITIONED}
            built = set(result.versions.get(table, ()))
            return days | built if UNPARTITIONED in days or (days and UNPARTITIONED in built) else days

        return {table: failed_in(table) for table in result.versions if table in self.translator.tables}

    def _shown_versions(self, table: str, days: Iterable[date]) -> dict[date, str | None]:
        """The data version that Dagster shows for each of these days that it has materialized."""
        by_partition = {partition(day): day for day in days}
        latest = latest_materializations(self.instance, self.translator.key(table), by_partition)
        events = filter(None, (record.asset_materialization for record in latest.values()))
        return {by_partition[event.partition]: (event.tags or {}).get(_DATA_VERSION) for event in events}


def went_well(outcome: Outcome, action: str) -> bool:
    """Whether the run is green. A hold makes it red when it leaves the run with nothing to show."""
    if outcome.status != "held":
        return outcome.status != "failed"
    if action == "approve" or any(result.backfill.state == "published" for result in outcome.results):
        return True
    # The daily run does not fail again each day over a hold that it has already reported.
    has_new_hold = any(result.is_news and result.backfill.state == "held" for result in outcome.results)
    return action == "daily_run" and not has_new_hold


def run_tags(outcome: Outcome) -> dict[str, str]:
    """By which to find a backfill's runs, and to tell them apart in the list."""
    tags = {"backfill/release": str(outcome.release)}
    if backfill := outcome.backfill:
        tags |= {"backfill/id": backfill.id, "backfill/kind": backfill.kind, "backfill/state": backfill.state}
    return tags


def _by_day(findings: Iterable[Finding], built: Iterable[date]) -> dict[date, list[Finding]]:
    by_day = defaultdict(list)
    for finding in findings:
        for day in finding.days or built:
            by_day[day].append(finding)
    return dict(sorted(by_day.items()))


def _row_count(day: date, rows: int) -> dict[str, Any]:
    return {"dagster/row_count" if day == UNPARTITIONED else "dagster/partition_row_count": rows}
