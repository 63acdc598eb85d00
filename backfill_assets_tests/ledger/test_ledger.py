"""The ledger's own guarantees. Each test opens the project's ledger, so it runs on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import sqlalchemy as sa

from backfill_assets.errors import ConflictError
from backfill_assets.ledger import events, releases, schema
from backfill_assets.ledger.releases import StoredRelease


@pytest.fixture
def ledger(shop):
    with shop.open() as ws:
        yield ws.ledger


@pytest.fixture
def rival(shop):
    """The same ledger, as another process would have it."""
    with shop.open() as ws:
        yield ws.ledger


def test_of_two_publishers_on_one_base_only_the_first_succeeds(ledger, rival):
    head = ledger.head()
    with rival.write() as transaction:
        assert releases.swap_head(transaction, *head) == 1

    with pytest.raises(ConflictError), ledger.write() as transaction:
        releases.swap_head(transaction, *head)
    assert ledger.head() == (1, 0)


def test_a_binding_decision_fails_the_swap_of_whatever_was_gated_before_it(ledger, rival):
    head = ledger.head()
    with rival.write() as transaction:
        events.record(transaction, "frozen", "ana", subject="revenue")

    with pytest.raises(ConflictError), ledger.write() as transaction:
        releases.swap_head(transaction, *head)
    assert ledger.head() == (0, 1)


def test_a_transaction_is_unseen_until_it_commits_and_leaves_nothing_if_it_fails(ledger, rival):
    with pytest.raises(KeyboardInterrupt), ledger.write() as transaction:
        releases.swap_head(transaction, 0, 0)
        events.record(transaction, "published", "ana")
        assert rival.head() == (0, 0)
        raise KeyboardInterrupt

    assert (ledger.head(), events.log(ledger)) == ((0, 0), [])


def test_writers_take_turns_so_no_update_is_lost(ledger, rival):
    def add_one(each):
        with each.write() as transaction:
            found = transaction.scalar(sa.select(schema.head.c.rules))
            transaction.execute(schema.head.update().values(rules=found + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, [ledger, rival] * 20))

    assert ledger.head() == (0, 40)


@pytest.mark.parametrize(("held", "wanted"), [(True, True), (True, False), (False, True), (False, False)])
def test_only_shared_locks_go_together(ledger, rival, held, wanted):
    with ledger.lock("store", shared=held), rival.lock("store", shared=wanted, wait=False) as is_free:
        assert is_free == (held and wanted)
    with rival.lock("store", wait=False) as is_free:
        assert is_free


def test_a_release_read_by_its_difference_from_another_is_the_same_release(stocked):
    stocked.model("mart.extra", "SELECT DISTINCT day FROM mart.daily")
    stocked.deliver(("eu9", 9, 101, "eu", 2), ("eu11", 11, 5))
    stocked.next_day()
    stocked.run()
    stocked.do("rollback", "--by", "ana", "--reason", "test")
    with stocked.open() as ws:
        alone = [StoredRelease(ws.ledger, number) for number in range(4)]
        assert len({str(each.tables) for each in alone}) >= 3
        for near, wanted in product(alone, repeat=2):
            assert StoredRelease(ws.ledger, wanted.number, [near]).tables == wanted.tables
