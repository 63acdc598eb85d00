"""A ledger in PostgreSQL can go away, and take its locks along."""

import re

import pytest

from backfill_assets.errors import UnavailableError
from backfill_assets.ledger import events
from backfill_assets_tests.promises.children import paused
from backfill_assets_tests.promises.conftest import no_child_is_left  # noqa: F401
from backfill_assets_tests.servers import execute
from backfill_assets_tests.team.teams import join

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(shop, postgres_url, monkeypatch):
    join(shop, monkeypatch, ledger=postgres_url)
    return shop


def test_a_process_that_lost_its_lock_writes_nothing_until_it_takes_it_again(shop, postgres):
    with shop.open() as ws, shop.open() as rival:
        with ws.ledger.lock("landing"):
            postgres.stop()
            postgres.start()
            assert not rival.ledger.is_locked("landing")
            for _ in range(2):  # The second try must not be let through by a new connection.
                with pytest.raises(UnavailableError, match="locks ended"), ws.ledger.write() as transaction:
                    events.record(transaction, "frozen", "ana", subject="revenue")
        assert events.log(rival.ledger) == []

        with ws.ledger.lock("landing"), ws.ledger.write() as transaction:
            events.record(transaction, "frozen", "ana", subject="revenue")
        assert len(events.log(rival.ledger)) == 1


def test_a_run_whose_files_were_collected_during_a_restart_does_not_name_them(shop, postgres):
    shop.stock()
    shop.deliver(("new", 10, 50))
    run = paused(shop, "run", before="backfill_assets.ledger.database.Ledger.write")  # The file is stored, and unnamed.
    postgres.stop()
    postgres.start()
    stored = set(shop.root.glob(".backfill/store/originals/*/*"))
    shop.do("gc", "--apply")
    assert not all(each.exists() for each in stored)

    result = run.resume()
    assert result.code == 1 and "Run it again" in result.text
    shop.run()
    assert shop.revenue() == 2050
    shop.do("verify")


def test_a_ledger_that_is_down_is_an_error_with_no_password_in_it(shop, postgres):
    shop.stock()
    postgres.stop()
    try:
        result = shop.cli("run")
    finally:
        postgres.start()
    assert result.code == 1 and "Connection refused" in result.text and postgres.password not in result.text
    assert shop.revenue() == 2000


def test_text_that_postgres_cannot_hold_does_not_stop_the_audit_log(shop):
    with shop.open() as ws:
        with ws.ledger.write() as transaction:
            events.record(transaction, "failed", "ana", note="The value a\0b is no date.")
        assert events.log(ws.ledger)[0].note == "The value a\ufffdb is no date."


def test_a_role_that_was_given_the_ledgers_schema_needs_no_other_right(shop, postgres_url, monkeypatch):
    execute(postgres_url, "CREATE ROLE modest LOGIN PASSWORD 'x'; CREATE SCHEMA backfill_ledger AUTHORIZATION modest")
    join(shop, monkeypatch, ledger=re.sub(r"//[^@]*@", "//modest:x@", postgres_url))
    assert shop.stock()["status"] == "published"
