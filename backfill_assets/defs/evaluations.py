"""The findings of one check as its result in Dagster."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg

from backfill_assets.core.backfills import Backfill
from backfill_assets.core.findings import Finding
from backfill_assets.defs import wording
from backfill_assets.defs.translator import partition
from backfill_assets.explain.document import escaped


def of_day(
    key: dg.AssetKey,
    name: str,
    findings: Sequence[Finding],
    day: date,
    sizes: Mapping[str, int],
    about: str = "",
    *,
    fails_elsewhere: bool,
) -> dg.AssetCheckEvaluation:
    """The graph colours a check by the severity of its newest result, so a day that passes has that of the others."""
    metadata: dict[str, Any] = dict(sizes)
    for finding in findings:
        metadata |= finding.measured_on(day)
    return _evaluation(key, name, findings, metadata, about, partition(day), pass_is_severe=fails_elsewhere)


def of_release(
    key: dg.AssetKey, name: str, findings: Sequence[Finding], metadata: dict[str, Any], lead: str = ""
) -> dg.AssetCheckEvaluation:
    """Its numbers are of all days together."""
    for finding in findings:
        metadata = metadata | {label: round(float(number), 6) for label, number in finding.numbers.items()}
    return _evaluation(key, name, findings, metadata, " ".join(map(wording.reason, findings[:1])), None, lead)


def named(backfill: Backfill, finding: Finding) -> Finding:
    """For a result that may speak of several backfills."""
    return finding if finding.status == "pass" else finding.but(message=f"{finding.message} ({backfill.id})")


def severity(is_failure: bool) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.ERROR if is_failure else dg.AssetCheckSeverity.WARN


def _evaluation(
    key: dg.AssetKey,
    name: str,
    findings: Sequence[Finding],
    metadata: dict[str, Any],
    if_all_pass: str,
    day: str | None,
    lead: str = "",
    *,
    pass_is_severe: bool = True,
) -> dg.AssetCheckEvaluation:
    notable = [finding for finding in findings if finding.status != "pass"]
    uncleared = [finding for finding in notable if not finding.cleared_by]
    if samples := next((finding.samples for finding in notable if finding.samples), None):
        metadata["samples"] = dg.MetadataValue.md(wording.table(samples))
    text = lead + (" ".join(map(wording.reason, notable)) or if_all_pass)
    return dg.AssetCheckEvaluation(
        key,
        name,
        passed=not uncleared,
        metadata=metadata,
        severity=severity(any(finding.status == "fail" for finding in uncleared) if uncleared else pass_is_severe),
        description=escaped(text) if text else None,
        partition=day,
    )
