"""A branch against a team's production, with a role that may only SELECT; and former names in PostgreSQL."""

import secrets

import pytest
import sqlalchemy as sa

from backfill_assets_tests.publish.test_former_names import CORRECTION, rename
from backfill_assets_tests.servers import execute
from backfill_assets_tests.team.teams import another_machine, join
from backfill_assets_tests.workflow.test_against import DOUBLED, TRY, listing

pytestmark = pytest.mark.slow
PASSWORD = "hunter2"


def reader_url(url, *, may_select=True):
    role = f"ci_{secrets.token_hex(4)}"
    execute(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA backfill_ledger TO {role}")
    if may_select:
        execute(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA backfill_ledger TO {role}")
    return sa.make_url(url).set(username=role, password=PASSWORD).render_as_string(hide_password=False)


def test_a_url_and_a_bucket_are_only_read_even_in_an_older_format(shop, postgres_url, bucket, seaweed, monkeypatch):
    join(shop, monkeypatch, ledger=postgres_url, store=bucket)
    shop.stock()
    execute(
        postgres_url, "DROP TABLE backfill_ledger.commands; UPDATE backfill_ledger.ledger_format SET version_num = 2"
    )
    monkeypatch.delenv("TEST_LEDGER_URL")
    branch, files = another_machine(shop, "branch"), seaweed.client().find(bucket)
    branch.configure(team={"landing_url_env": "UNSET_LANDING_URL", "publish_url_env": "UNSET_PUBLISH_URL"})
    branch.model("mart.daily", DOUBLED)
    url = reader_url(postgres_url)

    tried = branch.cli("--against", url, *TRY)

    assert tried.code == 3 and PASSWORD not in tried.text, tried.text
    assert branch.revenue(file="dev.duckdb") == 4000
    assert branch.value("SELECT sum(amount) FROM staging.orders", "dev.duckdb") == 2000
    assert branch.do("--against", url, "query", "SELECT count(*) AS n FROM mart.orders") == [{"n": 20}]
    branch.do("--against", url, "status")
    seaweed.client().invalidate_cache()
    assert seaweed.client().find(bucket) == files
    for wrong in (reader_url(postgres_url, may_select=False), f"{url}_absent"):
        refused = branch.cli("--json", "--against", wrong, *TRY)
        assert refused.code == 1 and "cannot be read" in refused.err and PASSWORD not in refused.text


def test_a_team_with_its_files_on_a_disk_is_named_by_its_folder(shop, postgres_url, monkeypatch):
    join(shop, monkeypatch, ledger=postgres_url)
    shop.stock()
    shop.do("status")
    monkeypatch.setenv("TEST_LEDGER_URL", url := reader_url(postgres_url))
    branch, before = another_machine(shop, "branch"), listing(shop.root)
    assert "names no bucket" in branch.cli("--against", url, *TRY).err
    branch.do("--against", shop.root, *TRY)
    assert branch.revenue(file="dev.duckdb") == 2000 and listing(shop.root) == before


def test_a_former_name_keeps_the_views_on_it_and_goes_after_its_date(shop, bi):
    shop.stock()
    bi.rows("CREATE VIEW public.board AS SELECT sum(revenue) FROM mart.daily")
    rename(shop, former_names={"mart.daily": "2025-01-11"})
    shop.run(*CORRECTION)
    shop.deliver(("new", 10, 1))
    shop.run()
    assert bi.value("SELECT * FROM public.board") == bi.value("SELECT sum(revenue) FROM mart.sales") == 2001
    shop.do("rollback", "--to", "1", "--by", "ann", "--reason", "wrong")
    assert bi.revenue() == 2000
    shop.do("rollback", "--to", "3", "--by", "ann", "--reason", "right")
    assert bi.revenue() == 2001

    bi.rows("DROP VIEW public.board")
    shop.next_day()
    shop.do("status")
    assert bi.value("SELECT to_regclass('mart.daily')") is None
