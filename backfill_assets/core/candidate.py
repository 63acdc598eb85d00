"""A candidate: the tables that an edit would publish, beside the release that it was built on."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from backfill_assets.core.findings import Finding
from backfill_assets.core.footprint import Stale
from backfill_assets.core.plans import Plan
from backfill_assets.core.portions import without
from backfill_assets.core.releases import Change, Outline, Snapshot
from backfill_assets.core.versions import Tables, Version


@dataclass
class Candidate(Plan):
    tables: dict[str, dict[date, Version]] = field(default_factory=dict)
    footprint: dict[str, Stale] = field(default_factory=dict)
    """The days that the edit reached, and why."""
    moved: dict[str, Stale] = field(default_factory=dict)
    """Those of them that downstream tables must follow."""
    reused: dict[str, set[date]] = field(default_factory=dict)
    """Those of them that an earlier attempt had built."""
    missing: dict[str, set[date]] = field(default_factory=dict)
    """Those of them that have no version: they or an input failed, or this is only a plan."""
    faults: list[Finding] = field(default_factory=list)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.recipe, self.tables)

    def built(self, table: str) -> set[date]:
        """The days that were computed for this candidate."""
        return self.footprint[table].keys() - self.reused[table] - self.missing[table]

    @cached_property
    def replaced(self) -> dict[str, set[date]]:
        """The days that have another version than the base's, even if with the same rows."""
        return {
            table: {
                day
                for day in stale
                if day in self.tables[table] and self.tables[table][day] is not self.published(table).get(day)
            }
            for table, stale in self.footprint.items()
        }

    @cached_property
    def change(self) -> Change:
        before, after = self.base.recipe, self.recipe
        versions: dict[str, dict[date, str | None]] = {}
        for table in after.logic.keys() | before.logic.keys():
            gone = self.published(table).keys() - self.tables.get(table, {}).keys()
            if days := dict.fromkeys(gone) | {day: self.tables[table][day].id for day in self.replaced.get(table, ())}:
                versions[table] = days
        changed = changed_days(self.base.tables, self.tables, {table: set(days) for table, days in versions.items()})
        return Change(
            base=self.base.number,
            outline=Outline.of(after),
            admitted=without(after.admitted, before.admitted),
            dropped=without(before.admitted, after.admitted),
            versions=versions,
            changed={table: days - self.missing.get(table, set()) for table, days in changed.items()},
        )


def changed_days(
    before: Tables, after: Tables, among: dict[str, set[date]] | None = None
) -> dict[str, frozenset[date]]:
    """The days whose rows differ between two sets of tables. A day with no rows equals an absent one."""
    changed = {}
    for table in dict.fromkeys([*after, *before]):
        old, new = before.get(table, {}), after.get(table, {})
        days = old.keys() | new.keys() if among is None else among.get(table, set())
        if differing := frozenset(day for day in days if _content(old.get(day)) != _content(new.get(day))):
            changed[table] = differing
    return changed


def _content(version: Version | None) -> tuple[str, ...]:
    """A dimension's key is part of it, since that decides each row's `valid_to`."""
    return (version.content, *version.shape.key) if version and (version.rows or "files" in version.detail) else ()
