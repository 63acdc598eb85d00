"""Scopes in each kind of source: extracts, children, several columns, and hashed values."""

import pytest

from backfill_assets_tests.sandbox import findings, january
from backfill_assets_tests.scopes.figures import assert_sound, scoped, waiting

pytestmark = pytest.mark.thorough


@pytest.fixture
def books(shop):
    columns = {"booked_on": "date", "entity": "integer", "amount": "integer"}
    source = {"kind": "extracts", "path": "landing/books", "day": "booked_on", "scope": "entity", "columns": columns}
    shop.configure(sources={"books": source})
    extract(shop, "2025-01-10", (9, 1, 10), (9, 2, 20), (9, 3, 30), (10, 1, 11), (10, 2, 21))
    shop.stock()
    return shop


def extract(shop, name, *rows):
    lines = (f"{january(day)},{entity},{amount}" for day, entity, amount in rows)
    shop.write(f"landing/books/{name}.csv", "\n".join(["booked_on,entity,amount", *lines, ""]))


def booked(shop):
    return sorted(amount for (amount,) in shop.rows("SELECT amount FROM staging.books"))


@pytest.mark.parametrize("name", ["2025-01-11", "2025-01-10"], ids=["a later extract", "new bytes at its path"])
def test_an_extract_replaces_only_the_entity_that_is_admitted(books, name):
    extract(books, name, (9, 1, 12), (9, 2, 22), (10, 2, 23))

    assert not findings(scoped(books, 9, 10, "entity=01"))
    assert booked(books) == [12, 20, 21, 30]  # it has no row for entity 1 on the 10th
    scoped(books, 9, 10, "entity=2")
    assert booked(books) == [12, 22, 23, 30]
    assert_sound(books)

    books.run()
    assert booked(books) == ([12, 22, 23, 30] if name == "2025-01-11" else [12, 22, 23])


def test_a_rejected_entity_stays_declined_in_later_extracts(books):
    extract(books, "2025-01-11", (9, 1, 12), (9, 2, 999))
    held = scoped(books, 9, 9, "entity=2", options=["--hold"], code=3)
    books.do("reject", held["backfill"], "--by", "ana")
    extract(books, "2025-01-12", (9, 1, 13), (9, 2, 999))
    books.run()
    assert booked(books) == [11, 13, 20, 21, 30]


def test_a_scope_may_name_one_of_several_columns_and_a_hashed_value(shop):
    columns = {"id": "text", "on": "date", "tenant": {"type": "text", "personal": "hash"}, "tier": "text", "n": "int"}
    source = {"kind": "changes", "path": "landing/uses", "key": "id", "day": "on", "columns": columns}
    shop.configure(sources={"uses": source | {"scope": ["tenant", "tier"]}})
    shop.stock()
    rows = ["a,Zofia,gold,1", "b,Zofia,free,2", "c,Yusuf,gold,4", "d,Yusuf,free,8", "e,Yusuf,,16"]
    shop.write("landing/uses/1.csv", "\n".join(["id,tenant,tier,n,on", *(f"{row},{january(9)}" for row in rows), ""]))

    backfill = scoped(shop, 9, 9, "tenant=Zofia")["backfill"]

    assert shop.value("SELECT sum(n) FROM staging.uses") == 3
    assert "Zofia" not in shop.cli("show", backfill).text
    scoped(shop, 9, 9, "tenant=Yusuf", "tier=free")
    assert shop.value("SELECT sum(n) FROM staging.uses") == 11
    scoped(shop, 9, 9, "tier=")
    assert (shop.value("SELECT sum(n) FROM staging.uses"), waiting(shop, "pending")) == (27, 1)


def test_a_child_is_admitted_by_its_own_scope(shop):
    columns = {"line": "text", "id": "text", "region": "text", "units": "integer"}
    lines = {"kind": "changes", "path": "landing/lines", "key": "line", "parent": "orders", "columns": columns}
    shop.configure(sources={"orders": {"scope": "region"}, "lines": lines | {"scope": "region"}})
    shop.write("landing/lines/1.csv", "line,id,region,units\na,eu9,eu,1\nb,us9,us,2\n")
    shop.stock()
    shop.write("landing/lines/2.csv", "line,id,region,units\na,eu9,eu,10\nb,us9,us,20\nc,none,us,5\nd,none,eu,7\n")

    scoped(shop, 9, 9, "region=eu")

    assert shop.rows("SELECT line, units FROM staging.lines ORDER BY 1") == [("a", 10), ("b", 2)]
    assert shop.rows("SELECT line FROM ops.lines_orphans") == [("d",)]
    assert_sound(shop)
    shop.run()
    assert shop.value("SELECT sum(units) FROM staging.lines") == 30


def test_readers_get_a_figure_for_each_segment_whatever_its_text(shop):
    shop.configure(metrics={"revenue": {"by": ["region", "orders"]}})
    shop.deliver(("a", 1, 1, '"Zoë ""[x]"", \\n\'"'), ("b", 1, 2, ""), ("c", 1, 4, "007"))
    shop.configure(models={"mart.daily": {"key": None}})
    shop.run()
    rows = shop.rows("SELECT segment, value, since_release, until_release FROM ops.figures WHERE value > 0 ORDER BY 2")
    segments = [('Zoë "[x]", \\n\', 1', 1), ("(null), 1", 2), ("007, 1", 4), (None, 7)]
    assert rows == [(*figure, 1, None) for figure in segments]
