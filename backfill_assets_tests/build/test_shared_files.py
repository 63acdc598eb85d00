"""Small days that are built together share a file, and each release still reads only its own rows."""

import pytest

from backfill_assets_tests.sandbox import january
from backfill_assets_tests.upkeep.damage import everything, stored

pytestmark = pytest.mark.thorough


def test_a_large_day_has_its_own_file_and_the_small_ones_share_one(shop):
    shop.deliver(*((f"big{n}", 2, 1) for n in range(5000)), *((f"small{day}", day, 1) for day in (1, 3, 4)))
    shop.run()

    assert len(stored(shop, "tables/mart.orders/**/*")) == 2
    assert shop.rows("SELECT day(day), count(*) FROM mart.orders GROUP BY 1 ORDER BY 1") == [
        (1, 1),
        (2, 5000),
        (3, 1),
        (4, 1),
    ]


def test_a_day_that_is_in_two_shared_files_is_read_once(stocked):
    stocked.deliver(("eu8", 8, 1, "eu", 2), ("eu9", 9, 2, "eu", 2))
    stocked.run()
    stocked.deliver(("eu9", 9, 3, "eu", 3), ("eu10", 10, 4, "eu", 2))
    stocked.run()

    query = f"SELECT list(usd ORDER BY day) AS usd FROM mart.orders WHERE region = 'eu' AND day >= '{january(7)}'"
    assert [stocked.do("query", query, "--release", number)[0]["usd"] for number in (1, 2, 3)] == [
        [100, 100, 100, 100],
        [100, 1, 2, 100],
        [100, 1, 3, 4],
    ]


def test_a_lost_file_is_repaired_though_its_days_belong_to_different_releases(stocked):
    stocked.deliver(("eu1", 1, 900, "eu", 2), ("eu9", 9, 1, "eu", 2))
    stocked.do("reject", stocked.run(code=3)["backfill"], "--by", "ana")
    before = [everything(stocked, "--release", number) for number in (1, 2)]
    for file in stored(stocked, "tables/**/*"):
        file.unlink()

    stocked.do("verify", "--repair")

    assert [everything(stocked, "--release", number) for number in (1, 2)] == before


def test_a_replaced_row_that_stays_in_a_shared_file_cannot_break_a_query(shop):
    shop.today = shop.today.replace(month=4)
    shop.configure(engine={"chunk_days": 365})
    shop.deliver(*((f"o{day}", day, 1, "abc" if day == 50 else "1") for day in range(1, 100)))
    shop.run()
    shop.deliver(("o50", 50, 1, "1", 2))
    shop.run_and_approve()

    shop.model("mart.coded", "SELECT day, id FROM staging.orders WHERE region::INTEGER > 0")
    shop.run()

    assert shop.value("SELECT count(*) FROM mart.coded") == 99
    assert shop.value("SELECT count(*) FROM staging.orders WHERE region::INTEGER > 0") == 99
