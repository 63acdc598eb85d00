"""A renamed table keeps its old name for readers, and that is no way round the gate."""

import duckdb
import pytest

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough

CORRECTION = ("--kind", "correction")
TRIPLED = "SELECT day, region, count(*) AS orders, sum(usd) * 3 AS revenue FROM mart.orders GROUP BY ALL"


def rename(shop, old="daily", new="sales", **settings):
    models = shop.root / "models/mart"
    (models / f"{old}.sql").rename(models / f"{new}.sql")
    shop.configure(
        models={f"mart.{old}": None, f"mart.{new}": {"key": ["day", "region"], **settings}},
        metrics={"revenue": {"model": f"mart.{new}"}},
    )


def has_old_name(shop):
    try:
        shop.revenue()
    except duckdb.CatalogException:
        return False
    return True


def test_the_old_name_follows_the_new_table_until_its_date(stocked):
    rename(stocked, former_names={"mart.daily": "2025-01-12"})
    assert stocked.run(*CORRECTION)["removed"] == ["mart.daily"]
    stocked.next_day()
    stocked.deliver(("new", 11, 50))
    stocked.run()
    assert stocked.revenue() == 2050
    assert stocked.do("query", "SELECT sum(revenue) AS total FROM mart.daily") == [{"total": 2050}]
    stocked.do("verify")

    stocked.next_day()
    assert stocked.cli("query", "FROM mart.daily").code == 2
    assert not has_old_name(stocked)


def test_a_real_table_is_never_hidden(stocked):
    rename(stocked, former_names=["mart.daily"])
    stocked.model("mart.sales", TRIPLED)
    held = stocked.run(*CORRECTION, code=3)
    assert stocked.revenue() == 2000
    stocked.do("approve", held["backfill"], "--by", "finance")
    assert stocked.revenue() == 6000

    stocked.do("rollback", "--by", "ann", "--reason", "wrong")
    assert stocked.revenue() == 2000
    stocked.do("rollback", "--by", "ann", "--reason", "right after all")
    assert stocked.revenue() == 6000


def test_a_name_may_be_added_after_a_rename_and_last_through_another(stocked):
    rename(stocked)
    stocked.run(*CORRECTION)
    assert not has_old_name(stocked)
    stocked.configure(models={"mart.sales": {"former_names": "mart.daily"}})
    stocked.do("status")
    assert stocked.revenue() == 2000

    rename(stocked, "sales", "takings", former_names=["mart.daily", "mart.sales"])
    assert stocked.run(*CORRECTION)["notes"] == []
    assert stocked.revenue() == stocked.value("SELECT sum(revenue) FROM mart.sales") == 2000


def test_a_name_that_parts_from_its_metric_waits_for_the_owner(stocked):
    rename(stocked)
    stocked.model("mart.other", TRIPLED)
    stocked.configure(models={"mart.other": {"former_names": ["mart.daily"]}})

    held = stocked.run(*CORRECTION, code=3)

    assert (findings(held, "hold"), held["waits_for"], stocked.revenue()) == ({"former_name"}, ["finance"], 2000)
    stocked.do("approve", held["backfill"], "--by", "finance")
    assert stocked.revenue() == 6000


def test_an_edit_to_the_setting_cannot_point_the_name_at_other_rows(stocked):
    rename(stocked, former_names=["mart.daily"])
    stocked.model("mart.other", TRIPLED)
    stocked.run(*CORRECTION)
    stocked.configure(models={"mart.sales": {"former_names": None}, "mart.other": {"former_names": ["mart.daily"]}})

    assert "Readers do not get mart.daily" in stocked.run()["notes"][0]
    assert not has_old_name(stocked) and stocked.cli("query", "FROM mart.daily").code == 2


def test_closed_days_wait_and_a_late_name_needs_the_same_rows(stocked):
    stocked.model("mart.counts", "SELECT day, count(*) AS n FROM mart.orders GROUP BY ALL")
    stocked.run()
    stocked.do("close", "2025-01-01..2025-01-05", "--by", "finance")
    (stocked.root / "models/mart/counts.sql").rename(stocked.root / "models/mart/same.sql")
    stocked.model("mart.other", "SELECT day, 99 AS n FROM days")
    held = stocked.run(*CORRECTION, code=3)
    stocked.do("approve", held["backfill"], "--by", "ann")

    stocked.configure(models={"mart.other": {"former_names": ["mart.counts"]}})
    assert stocked.cli("query", "FROM mart.counts").code == 2
    stocked.configure(models={"mart.other": None, "mart.same": {"former_names": ["mart.counts"]}})
    assert stocked.do("query", "SELECT sum(n) AS n FROM mart.counts") == [{"n": 20}]


@pytest.mark.parametrize("is_late", [False, True])
def test_closed_rows_that_no_metric_reads_do_not_change_under_the_old_name(stocked, is_late):
    stocked.do("close", "2025-01-01..2025-01-05", "--by", "finance")
    rename(stocked)
    stocked.model("mart.sales", "SELECT day, region, 7 AS orders, sum(usd) AS revenue FROM mart.orders GROUP BY ALL")
    if is_late:
        stocked.run(*CORRECTION)
    stocked.configure(models={"mart.sales": {"former_names": ["mart.daily"]}})

    outcome = stocked.run(*CORRECTION, code=0 if is_late else 3)

    assert not has_old_name(stocked) if is_late else outcome["waits_for"] == ["finance"]


def test_a_name_that_was_never_published_is_pointed_out(stocked):
    stocked.configure(models={"mart.daily": {"former_names": ["mart.dialy"]}})
    assert "which no release has had" in stocked.run()["notes"][0]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"mart.daily": {"former_names": ["daily"]}}, "not a table's name"),
        ({"mart.daily": {"former_names": {"mart.old": "soon"}}}, "date"),
        ({"mart.daily": {"former_names": ["mart.old"]}, "mart.orders": {"former_names": ["mart.old"]}}, "Keep one"),
        ({"mart.orders": {"former_names": ["mart.old"], "build": "view"}}, "do not see the view"),
    ],
)
def test_a_wrong_setting_is_refused(shop, models, message):
    shop.configure(models=models)
    result = shop.cli("validate")
    assert result.code == 2 and message in result.err


def test_a_name_that_two_settings_files_claim_is_refused(shop):
    shop.write("models/mart/daily.yaml", "former_names: [mart.old]\n")
    shop.write("models/mart/orders.yaml", "former_names: [mart.old]\n")

    result = shop.cli("validate")

    assert result.code == 2
    assert "models/mart/daily.yaml:1: former_names: mart.old is a former name of both" in result.err
