"""The checks of `release`. They speak of the whole project, so one backfill's good news never hides another's hold."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import dagster as dg

from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.catalog import Sources, raw_logic
from backfill_assets.core.findings import Finding
from backfill_assets.core.recipes import Timeline
from backfill_assets.defs import evaluations, wording
from backfill_assets.defs.published import releases_behind
from backfill_assets.defs.translator import GATE, Translator
from backfill_assets.errors import UsageError
from backfill_assets.explain.document import Facts, escaped, markdown
from backfill_assets.explain.status import Status, is_stopped, status, status_lines
from backfill_assets.ledger import backfills
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

DROPPED = {"rejected", "superseded"}
_RELEASES_SEARCHED = 30
"""For a check's last published result. Some, such as canary queries, judge few releases."""


def open_backfills(ws: Workspace, outcome: Outcome | None) -> list[Backfill]:
    """Those that are open now, but the outcome's own as it left them."""
    known = {backfill.number: backfill for backfill in backfills.in_state(ws.ledger, *OPEN)}
    known |= {result.backfill.number: result.backfill for result in outcome.results} if outcome else {}
    return [backfill for _, backfill in sorted(known.items()) if backfill.state in OPEN]


@dataclass
class ReleaseChecks:
    ws: Workspace
    translator: Translator
    instance: dg.DagsterInstance
    outcome: Outcome | None = None
    """What has just happened, if anything has."""
    with_status: bool = True
    """False for a command that is recorded late and has others after it: today's files say nothing of it."""
    _unread: list[str] = field(default_factory=list)

    @cached_property
    def results(self) -> list[dg.AssetCheckEvaluation]:
        """A check that has nothing new to say is left out."""
        judged = filter(None, map(self._judged, self.translator.own_release_checks))
        return [self.gate, *([self._up_to_date()] if self.with_status else []), *judged]

    @cached_property
    def gate(self) -> dg.AssetCheckEvaluation:
        """Its description is the news, if any, and then how things stand."""
        latest, refused = self.outcome.backfill if self.outcome else None, self._refused()
        waiting = [backfill for backfill in self._open if backfill.state != "building" or is_stopped(self.ws, backfill)]
        lines = [*map(self._verdict, self._open), *(escaped(wording.reason(finding)) for finding in refused)]
        readers = wording.readers(self._live)
        paragraphs = ["\n".join(f"- {line}" for line in lines), readers] if lines else [f"Nothing waits. {readers}"]
        if latest and latest.state not in OPEN:
            paragraphs = [self._verdict(latest), *(["Still open:"] if lines else []), *paragraphs]
        subject = latest if latest in waiting or not waiting else waiting[-1]
        states = Counter(backfill.state for backfill in waiting)
        counts = {"held": states["held"], "failed": states["failed"], "unfinished": states["building"]}
        return dg.AssetCheckEvaluation(
            self.translator.release,
            GATE,
            passed=not (waiting or refused),
            severity=evaluations.severity(bool(states["failed"] or refused)),
            description="\n\n".join(paragraphs),
            metadata=self._about(subject) | counts | {"refused deliveries": len(refused)},
        )

    @cached_property
    def _open(self) -> list[Backfill]:
        return open_backfills(self.ws, self.outcome)

    @cached_property
    def _live(self) -> int:
        return self.outcome.release if self.outcome else self.ws.ledger.head()[0]

    @cached_property
    def _status(self) -> Status | Exception:
        try:
            return status(self.ws, self._sources_as_read)
        except Exception as error:  # As when a bucket is away. That must not fail a run which has published.
            return error

    def _sources_as_read(self, timelines: Mapping[str, Timeline]) -> Sources:
        """Reading new batches may take minutes, so a sensor leaves that to the next run."""
        sources = {logic.source: self.ws.catalogs.as_read(logic) for logic in raw_logic(timelines)}
        self._unread = [name for name, source in sources.items() if source.has_unread]
        return sources

    def _refused(self) -> list[Finding]:
        found = list(self.outcome.problems) if self.outcome else []
        if self.with_status and isinstance(self._status, Status):
            found = self._status.refused + found
        told = {finding.message for backfill in self._open for finding in backfill.blocking[:3]}
        return list({finding.message: finding for finding in found if finding.message not in told}.values())

    def _up_to_date(self) -> dg.AssetCheckEvaluation:
        if isinstance(current := self._status, Exception):
            return unknown_status(self.translator, current)
        lines = [*status_lines(current), *(("Not read", f"landed files of {name}") for name in self._unread)]
        if self._open:
            lines.insert(0, ("Open", f"{', '.join(backfill.id for backfill in self._open)}. See the gate check."))
        unreleased = {
            "open backfills": len(self._open),
            "edits": len(current.edits),
            "pending rows": sum(rows.rows for rows in current.pending),
            "files not landed": sum(current.unlanded.values()) + len(current.unmarked),
            "days not covered": len(current.uncovered),
        }
        # What is declined, frozen or closed is listed, but someone has decided it.
        lacks = any(unreleased.values()) or any([current.pending, current.refused, current.behind, self._unread])
        declined = sum(entry.what.rows for entry in current.declined if not isinstance(entry.what, str))
        headline = f"{wording.readers(current.live.number)} {'More is' if lacks else 'Nothing is'} pending."
        return dg.AssetCheckEvaluation(
            self.translator.release,
            self.translator.up_to_date,
            passed=not lacks,
            severity=dg.AssetCheckSeverity.WARN,
            description=f"{headline}\n\n{markdown([Facts(lines)])}".strip(),
            metadata=unreleased | {"declined rows": declined} | wording.links(self.ws, None),
        )

    def _judged(self, name: str) -> dg.AssetCheckEvaluation | None:
        """For a metric, a declared check or a canary query: every backfill that it stops, or else its last result."""
        if stopped := [backfill for backfill in self._open if any(found.blocks for found in _of(backfill, name))]:
            findings = [evaluations.named(backfill, found) for backfill in stopped for found in _of(backfill, name)]
            return evaluations.of_release(self.translator.release, name, findings, self._about(stopped[-1]))
        if self.outcome and self.outcome.backfill:
            for backfill in [self.outcome.backfill, *(result.backfill for result in reversed(self.outcome.results))]:
                if backfill.state not in {*DROPPED, "preview"} and _of(backfill, name):
                    return self._result(backfill, name)
        return self._if_outdated(name)

    def _if_outdated(self, name: str) -> dg.AssetCheckEvaluation | None:
        """What replaces the result that Dagster shows, if that is of a backfill which has been decided since."""
        record = self.instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(self.translator.release, name))
        if not (record and isinstance(shown := record.evaluation, dg.AssetCheckEvaluation)):  # It may be only planned.
            return None
        backfill = self.backfill(str(shown.metadata["backfill"].value)) if "backfill" in shown.metadata else None
        if backfill and backfill.state not in DROPPED and _of(backfill, name):
            result = self._result(backfill, name)
            return result if result.passed != shown.passed else None
        return self._as_published(name) if backfill or not shown.passed else None

    def _as_published(self, name: str) -> dg.AssetCheckEvaluation:
        for summary in islice(releases_behind(self.ws.ledger, self._live), _RELEASES_SEARCHED):
            if (backfill := self.backfill(f"b{summary.backfill}")) and _of(backfill, name):
                return self._result(backfill, name, f"As published in release {backfill.release}. ")
        about = "No open backfill is stopped by it. It has judged no recent release."
        return dg.AssetCheckEvaluation(self.translator.release, name, passed=True, description=about)

    @cached_property
    def _loaded(self) -> dict[str, Backfill | None]:
        return {backfill.id: backfill for backfill in self._open}

    def backfill(self, id: str) -> Backfill | None:
        if id not in self._loaded:
            try:
                self._loaded[id] = backfills.get(self.ws.ledger, id)
            except UsageError:  # The ledger was restored from a backup that is older than Dagster's history.
                self._loaded[id] = None
        return self._loaded[id]

    def _result(self, backfill: Backfill, name: str, lead: str = "") -> dg.AssetCheckEvaluation:
        return evaluations.of_release(self.translator.release, name, _of(backfill, name), self._about(backfill), lead)

    def _about(self, backfill: Backfill | None) -> dict[str, Any]:
        return ({"backfill": backfill.id} if backfill else {}) | wording.links(self.ws, backfill)

    def _verdict(self, backfill: Backfill) -> str:
        return wording.linked(self.ws, backfill, escaped(wording.verdict(self.ws, self.translator, backfill)))


def unknown_status(translator: Translator, error: Exception) -> dg.AssetCheckEvaluation:
    about = escaped(f"What is pending cannot be worked out: {error}")
    warn = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckEvaluation(translator.release, translator.up_to_date, False, severity=warn, description=about)


def _of(backfill: Backfill, name: str) -> list[Finding]:
    return [finding for finding in backfill.findings if (finding.metric or finding.check) == name]
