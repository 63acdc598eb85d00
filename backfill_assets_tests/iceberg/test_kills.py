"""A publish is killed at each of its steps in turn."""

import os
import signal
from dataclasses import dataclass
from itertools import count

import pytest

from backfill_assets_tests.iceberg.lake import DAILY
from backfill_assets_tests.promises.children import Child

pytestmark = pytest.mark.slow


@dataclass
class Kill:
    """After the nth commit, even within a transaction, or before the nth manifest list, whose files are then litter."""

    n: int

    def __call__(self, pipe):
        from pyiceberg.catalog.rest import RestCatalog
        from pyiceberg.catalog.sql import SqlCatalog
        from pyiceberg.manifest import ManifestListWriter

        steps = count(1)

        def then_step(real):
            def call(*arguments, **named):
                result = real(*arguments, **named)
                if next(steps) == self.n:
                    os.kill(os.getpid(), signal.SIGKILL)
                return result

            return call

        for catalog in (SqlCatalog, RestCatalog):
            catalog.commit_table, catalog.create_table = map(then_step, (catalog.commit_table, catalog.create_table))
        ManifestListWriter.__enter__ = then_step(ManifestListWriter.__enter__)


def brink(shop):
    """Release 2 changes rows and columns, and adds a table. It is in the ledger, and not yet in Iceberg."""
    shop.configure(end="2025-01-03", publish={"iceberg": {"tables": ["mart.*"]}})
    shop.stock(3)
    settings = (shop.root / "backfill.yaml").read_text()
    shop.configure(publish=None)
    shop.deliver(("eu1", 1, 101, "eu", 2))
    shop.model("mart.daily", DAILY.format(", 1 AS note"))
    shop.model("mart.more", "FROM mart.daily")
    shop.run_and_approve("2025-01-01", "2025-01-03", "--kind", "correction")
    shop.write("backfill.yaml", settings)


def plainly(lake):
    return lake.live(), lake.revenue(), lake.rows("mart.orders", "sum(usd)")[0][0]


BEFORE, AFTER = (1, 600, 600), (2, 601, 601)


def kills(shop, lake):
    """Each try is killed one step further on than the last, and so is also the recovery from that."""

    def committed():
        with lake.catalog() as catalog:
            return {catalog.load_table(name).metadata_location for name in lake.names()}

    n, before = 1, committed()
    while not Child(shop, "team", "sync", trouble=Kill(n)).result():
        yield lake.whole_release()
        n, before = (n + 1, before) if (now := committed()) == before else (1, now)
    assert lake.whole_release() == plainly(lake) == AFTER and lake.revenue(1) == 600
    assert shop.do("verify")["status"] == "ok"


def test_with_transactions_even_a_plain_reader_never_sees_a_mix(shop, lake):
    brink(shop)
    seen = []
    for whole in kills(shop, lake):
        assert whole in {BEFORE, AFTER} and plainly(lake) == whole
        assert ("note" in lake.arrow("mart.daily").column_names) == (whole == AFTER)
        seen.append(whole)
    assert len(seen) > 25


def test_without_transactions_the_documented_query_never_sees_a_mix(shop, rest_lake):
    brink(shop)
    plain = set()
    for whole in kills(shop, rest_lake):
        assert whole in {BEFORE, AFTER}
        plain.add(plainly(rest_lake))
    assert plain - {BEFORE, AFTER}, "no kill came between two tables' moves"
