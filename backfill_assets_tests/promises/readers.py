"""What a reader of the shop's `warehouse.duckdb` sees."""

ACROSS_TABLES = """
    SELECT (SELECT max(release) FROM ops.releases), (SELECT sum(amount) FROM staging.orders),
           (SELECT sum(usd) FROM mart.orders), (SELECT sum(revenue) FROM mart.daily)"""


def seen(box):
    """The release and its revenue, having checked that all its tables agree on it."""
    if not (box.root / "warehouse.duckdb").exists():
        return None
    [(release, *totals)] = box.rows(ACROSS_TABLES)
    assert len(set(totals)) == 1, f"the tables of release {release} disagree: {totals}"
    return release, totals[0]
