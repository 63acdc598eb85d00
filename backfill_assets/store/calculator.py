"""Computing a metric's figures from stored versions."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from backfill_assets import sql
from backfill_assets.core.contracts import Metric
from backfill_assets.core.days import is_unpartitioned
from backfill_assets.core.figures import Figures, Where
from backfill_assets.core.periods import Period
from backfill_assets.core.versions import Versions
from backfill_assets.ledger import releases
from backfill_assets.ledger.database import Ledger
from backfill_assets.store import views
from backfill_assets.store.engine import QueryEngine
from backfill_assets.store.files import Store


class Calculator:
    def __init__(self, ledger: Ledger, engine: QueryEngine) -> None:
        self._ledger, self._engine = ledger, engine
        self._zones: dict[str, str] = {}

    def problem(self, metric: Metric, versions: Versions) -> str | None:
        """Why a metric cannot be computed from a table, if it cannot."""
        import duckdb

        mistakes = duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException, duckdb.NotSupportedError
        try:
            kind = self._engine.recall(f"DESCRIBE {_query(self._engine.store, metric, versions, {}, ())}")[-1][1]
        except mistakes as error:
            return sql.cause(error).rstrip(".!")
        is_number = "INT" in kind.replace("INTERVAL", "") or kind.startswith(("DECIMAL", "DOUBLE", "FLOAT"))
        return None if is_number else f"its value is a {kind}, not a number"

    def compute(self, metric: Metric, versions: Versions, periods: Mapping[date, Period], where: Where = ()) -> Figures:
        """The metric over the given days, each counted in its given period, in total and by segment."""
        figures: Figures = {period: {} for period in sorted(set(periods.values()))}
        if versions and periods:
            numbered = {period: n for n, period in enumerate(figures)}
            numbers = {day: numbered[period] for day, period in periods.items()}
            query, listed = _query(self._engine.store, metric, versions, numbers, where), list(figures.values())
            for n, is_total, *segment, value in self._engine.recall(query, self.zone_of(versions)):
                listed[n][() if is_total else tuple(segment)] = _exact(value)
        return figures

    def zone_of(self, versions: Versions) -> str:
        """The time zone that a table was built in, and so the one in which its metrics are computed."""
        logic = next(iter(versions.values())).logic
        if logic not in self._zones:
            self._zones[logic] = releases.load_logic(self._ledger, [logic])[logic].timezone
        return self._zones[logic]


def narrowed(versions: Versions, where: Where) -> str:
    """A condition for a preview's `--where`, on the columns that the table has."""
    columns = views.columns(versions)
    return " AND ".join(
        ["true", *(f"{sql.name(name)}::VARCHAR = {sql.literal(value)}" for name, value in where if name in columns)]
    )


def _query(store: Store, metric: Metric, versions: Versions, periods: Mapping[date, int], where: Where) -> str:
    if is_unpartitioned(versions):
        rows = f"(SELECT *, 0 AS _period FROM ({views.select(store, versions, periods)}))"
    else:
        columns = views.columns(versions)
        day = "day" if "day" in columns else "valid_from::DATE"
        calendar = f"FROM ({sql.members(periods, 'DATE')}) POSITIONAL JOIN ({sql.members(periods.values(), 'INTEGER')})"
        rows = f"({views.select(store, versions, periods)}) JOIN ({calendar}) _calendar(_on, _period) ON {day} = _on"
        if views.IS_ON_ITS_DAY in columns:
            rows += f" AND {views.IS_ON_ITS_DAY} IS NOT false"
    by = sql.names(metric.by)
    return f"""
        SELECT _period, {f"grouping({by}) > 0" if by else "true"},
               {"".join(f"{sql.name(name)}::VARCHAR, " for name in metric.by)} ({metric.value}
               )
        FROM {rows} WHERE {narrowed(versions, where)} AND ({metric.filter or "true"}
               )
        GROUP BY {f"GROUPING SETS ((_period), (_period, {by}))" if by else "_period"}"""


def _exact(value: Decimal | float | None) -> Decimal | None:
    """Floats keep 13 digits: the rest varies with the order in which they were added."""
    if value is None:
        return None
    exact = Decimal(f"{value:.13g}") if isinstance(value, float) else Decimal(value)
    return exact if exact.is_finite() else None
