"""Anchors: a settled figure is measured from the number last approved or first settled, so small steps add up.

While a metric's formula stays, the ledger keeps the versions that gave that number. That is exact for any formula, also
in a period that is still gaining days. A new formula must not be applied to those versions, or it would move its own
yardstick. So it turns them into a *drift*: how far each figure then stands from its anchor.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property

import sqlalchemy as sa

from backfill_assets.checks.baseline import baseline
from backfill_assets.checks.contracts import Contract
from backfill_assets.core import figures
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.figures import Figures, Segment
from backfill_assets.core.findings import Finding
from backfill_assets.core.periods import Period
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import releases, schema, versions


@dataclass
class Anchors:
    contract: Contract

    @cached_property
    def versions(self) -> Versions:
        """The anchoring versions of the days that have since moved within tolerance, if the formula can read them."""
        review, metric = self.contract.review, self.contract.as_published
        stored = versions.by_id(review.ledger, self._stored(schema.anchors).values()).values()
        shapes = {version.shape_json: version for version in stored}
        fit = {
            shape for shape, version in shapes.items() if not review.calculator.problem(metric, {version.day: version})
        }
        if shapes.keys() - fit:  # Days from before a column was added with `--from` are read with the later ones.
            fit |= {version.shape_json for version in self.contract.old.values()}
        return {version.day: version for version in stored if version.shape_json in fit}

    @cached_property
    def drifts(self) -> dict[str, str]:
        return self._stored(schema.drifts)

    @cached_property
    def baseline(self) -> Versions:
        contract = self.contract
        return baseline(
            contract.review, contract.as_published.model, contract.metric.model, contract.metric.settle_days
        )

    @cached_property
    def changed(self) -> frozenset[date]:
        """An unpartitioned table can be restated and still keep its rows, if new days make up for it."""
        contract = self.contract
        if contract.changed or not (is_unpartitioned(contract.old) and contract.settled):
            return contract.changed
        return frozenset(day for day in contract.settled if self.baseline[day].content != contract.old[day].content)

    @cached_property
    def protected(self) -> dict[date, Period]:
        contract = self.contract
        return contract.protected if self.changed == contract.changed else contract.settled_around(self.changed)

    def figures(self, periods: dict[date, Period]) -> Figures:
        """The anchor of each figure of these periods."""
        moved = {day: version for day, version in self.versions.items() if day in periods}
        # An older version of an unpartitioned table lacks the days that the baseline adds.
        anchored = {**self.baseline, **moved} if self.baseline is self.contract.old else self.baseline
        anchors = self.contract.before(periods, anchored)
        if self.contract.review.request.where:
            return anchors
        return less_drifts(anchors, self.drifts, self.contract.metric)

    def moved_before(self, periods: dict[date, Period]) -> set[Period]:
        """Those of these periods that have moved within tolerance already."""
        return {
            period
            for day, period in periods.items()
            if day in self.versions or _key(period, self.contract.metric) in self.drifts
        }

    def after_publishing(self, findings: Iterable[Finding]) -> tuple[dict[str, str], dict[str, str]]:
        """The anchoring version of each day, and each period's drift. A period that was signed for starts afresh."""
        contract = self.contract
        ids, drifts = {day: version.id for day, version in self.versions.items()}, dict(self.drifts)
        # A hold can also be for an owner whom the files only propose, and who must not move the anchor.
        owners = {contract.metric.owner, (contract.published or contract.metric).owner}
        approved = (finding for finding in findings if finding.cleared_by and finding.owner in owners)
        signed = [day for finding in approved if finding.metric == contract.name for day in finding.days]
        afresh = contract.around(signed, ids.keys() | {*signed})
        for day in self.changed:
            if day in self.protected:
                ids.setdefault(day, contract.old[day].id)
            else:
                ids.pop(day, None)
        if contract.is_redefined or is_unpartitioned(contract.old):
            periods = contract.settled_around(ids)
            drifts |= self._as_drifts(periods)
            ids = {}
        if self.drifts and not is_unpartitioned(contract.old):
            # Longer settling can set a period free again.
            protected = set(contract.around(contract.changed, contract.settled).values())
            afresh |= {
                day: period for day, period in contract.periods(contract.changed).items() if period not in protected
            }
        ended = {_key(period, self.contract.metric) for period in afresh.values()}
        return (
            {str(day): id for day, id in ids.items() if day not in afresh},
            {key: drift for key, drift in drifts.items() if drift and key not in ended},
        )

    def _as_drifts(self, periods: dict[date, Period]) -> dict[str, str]:
        """Empty for a period that is back at its anchor."""
        amounts: dict[Period, list[tuple[Segment, str]]] = {period: [] for period in periods.values()}
        for move in figures.moves(self.figures(periods), self.contract.after(periods)):
            amounts[move.period].append((move.segment, str(move.change)))
        by = self.contract.metric.by
        return {
            _key(period, self.contract.metric): json.dumps({"by": by, "amounts": listed}) if listed else ""
            for period, listed in amounts.items()
        }

    def _stored(self, table: sa.Table) -> dict[str, str]:
        review = self.contract.review
        entries = releases.entries_of(review.ledger, review.candidate.base.number, table)
        return {key: value for (name, key), value in entries.items() if name == self.contract.published_name}


def less_drifts(values: Figures, drifts: Mapping[str, str], metric: Metric) -> Figures:
    """These figures, taken back by a metric's stored drifts."""
    anchors = {period: dict(segments) for period, segments in values.items()}
    for period, segments in anchors.items():
        if not (text := drifts.get(_key(period, metric))):
            continue
        body = json.loads(text)
        for stored, drift in body["amounts"]:
            if stored and set(body["by"]) != set(metric.by):
                continue
            # No one signs for another order of the columns.
            segment = tuple(stored[body["by"].index(column)] for column in metric.by) if stored else ()
            if (value := segments.get(segment)) is not None:
                segments[segment] = value - Decimal(drift)
    return anchors


def _key(period: Period, metric: Metric) -> str:
    return "all" if period.is_all_time else f"{metric.grain} {period.first}"
