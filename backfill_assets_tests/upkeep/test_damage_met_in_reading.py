"""A command that meets a damaged stored file says how to repair it."""

import pytest

from backfill_assets_tests.upkeep.damage import stored

HARM = {
    "cut short": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "overwritten": lambda content: content[:4] + b"\xff" * 60 + content[64:],
}
REPAIR = "Run `backfill verify --repair`."
ROWS = "SELECT sum(usd) AS usd, max(id) AS id FROM mart.orders"


def harm(box, pattern, how="cut short"):
    for file in stored(box, pattern):
        file.write_bytes(HARM[how](file.read_bytes()))


@pytest.mark.parametrize("how", HARM)
def test_a_query_points_to_the_repair_that_mends_it(published, how):
    harm(published, "tables/mart.orders/**/*", how)
    assert REPAIR in published.do("query", ROWS, code=1)["error"]
    published.do("verify", "--repair")
    assert published.do("query", ROWS) == [{"usd": 601, "id": "us3"}]


def test_so_does_every_other_command_that_reads_the_file(published):
    harm(published, "tables/mart.orders/**/*")
    published.deliver(("eu3", 3, 101, "eu", 2))
    for command in ("diff 1 2", "why revenue", "report b2", "run", "rollback --by ann --reason wrong"):
        assert REPAIR in published.do(*command.split(), code=1)["error"], command


def test_an_original_that_is_cut_short_is_not_read_as_fewer_rows(published):
    for file in stored(published, "originals/orders/*"):
        file.write_text(file.read_text().splitlines()[0])
    published.configure(sources={"orders": {"bad_rows": 1}})
    assert REPAIR in published.run("--kind", "correction", code=1)["error"]
    published.do("verify", "--repair")
    published.run("--kind", "correction")
    assert published.revenue() == 601


def test_a_mistake_in_a_query_is_not_blamed_on_the_store(published):
    assert "The query failed" in published.do("query", "SELECT error('a.parquet')", code=2)["error"]
