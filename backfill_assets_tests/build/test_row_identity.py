"""Different rows have different fingerprints, whatever their types, and the same rows have the same."""

import re
from itertools import product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backfill_assets import sql
from backfill_assets.build import fingerprints
from backfill_assets.build.compare import Noise, differing_days
from backfill_assets.core.versions import Shape
from backfill_assets_tests.build.values import SIMPLE, kinds, simple_values
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def db():
    with sql.connect() as connection:
        yield connection


def hashes(db, types, rows):
    shape = Shape(tuple((f"c{n}", kind) for n, kind in enumerate(types)))
    listed = " UNION ALL ".join(f"SELECT {n}, {', '.join(row)}" for n, row in enumerate(rows))
    query = f"SELECT {fingerprints.row_hash(shape)} FROM ({listed}) t(n, {sql.names(dict(shape.columns))}) ORDER BY n"
    return [value for (value,) in db.execute(query).fetchall()]


def test_the_values_tried_are_of_every_type_that_duckdb_has(db):
    known = {name for (name,) in db.execute("SELECT DISTINCT logical_type FROM duckdb_types()").fetchall()}
    nested = {"LIST", "ARRAY", "MAP", "STRUCT", "TUPLE", "UNION"}
    assert known - {re.sub(r"\(.*", "", name) for name in SIMPLE} == nested | {"NULL", "TYPE"}


@pytest.mark.parametrize("kind", SIMPLE)
def test_the_awkward_values_of_a_type_all_differ(db, kind):
    values = [f"({value})::{kind}" for value in [*simple_values(kind), "NULL"]]
    found = hashes(db, [kind], [[value] for value in values])
    assert len(set(found)) == len(values) and 0 not in found


@SEEDED
@given(st.data())
def test_rows_have_the_same_hash_only_if_they_are_the_same(db, data):
    types = data.draw(st.lists(kinds, min_size=1, max_size=2))
    rows = data.draw(st.lists(st.tuples(*(kind.values for kind in types)), min_size=6, max_size=6))
    found = hashes(db, [kind.name for kind in types], rows * 2)
    assert found[:6] == found[6:]
    assert len(set(found)) == len(set(rows))


@SEEDED
@given(st.data())
def test_the_drills_comparison_tells_any_two_values_apart(db, data):
    kind = data.draw(kinds)
    one, other = data.draw(kind.values), data.draw(kind.values)
    sides = (f"SELECT DATE '2025-01-01' AS _day, {value} AS c" for value in (one, other))
    found = differing_days(db, Shape((("c", kind.name),)), *sides, Noise(share=0, amount=0))
    assert bool(found) == (one != other)


def test_texts_that_differ_in_two_places_do_not_collide(db):
    texts = [[f"'ORD-000{a}ITM-000{b}'"] for a, b in product(range(10), repeat=2)]
    assert len(set(hashes(db, ["VARCHAR"], texts))) == 100


@pytest.mark.parametrize("kind", ["INTEGER", "DECIMAL(38,0)", "VARCHAR"])
def test_a_sum_of_hashes_shows_values_swapped_between_rows_or_columns_and_repeated_rows(db, kind):
    rows = list(product([f"({n})::{kind}" for n in (0, 1, -1, 2, "NULL")], repeat=2))
    found = hashes(db, [kind, kind], rows)
    pairs = [a + b for n, a in enumerate(found) for b in found[n:]]
    assert len({0, *found, *pairs}) == 1 + len(found) + len(pairs)


@pytest.mark.parametrize("wrap", ["{}", "[{}]", "{{total: {}}}", "MAP {{'k': [{}]}}"])
def test_the_last_digits_of_a_float_sum_do_not_count_at_any_depth(db, wrap):
    rows = [[wrap.format(f"{value}::DOUBLE")] for value in ("0.30000000000000004", "0.3", "0.31")]
    noisy, clean, other = hashes(db, [sql.value(db, f"SELECT typeof({rows[0][0]})")], rows)
    assert noisy == clean != other


CORRECTED = {
    "a sum of decimals": ("sum(amount) - 100", "0.00"),
    "an interval": ("CASE WHEN sum(amount) < 100 THEN INTERVAL 30 DAY ELSE INTERVAL 1 MONTH END", "1 month"),
    "a list": ("CASE WHEN sum(amount) < 100 THEN NULL ELSE []::INTEGER[] END", "[]"),
}


@pytest.mark.parametrize(("value", "shown"), CORRECTED.values(), ids=CORRECTED)
def test_a_correction_is_published_and_shown_in_the_diff(till, value, shown):
    till.declare("mart.gap", f"SELECT day, {value} AS gap FROM staging.sales GROUP BY day", key="day")
    till.sell({4: "99.99"})
    till.run()
    till.sell({4: "100.00"})

    outcome = till.run()

    assert outcome["changed"]["mart.gap"] == [january(4)]
    assert till.by_day("mart.gap", "gap::VARCHAR")[4] == shown
    assert till.do("diff", outcome["backfill"])["tables"]["mart.gap"]["changed"] == 1


def test_every_type_is_stored_as_it_was_computed_and_passes_the_drill(till):
    values = {kind: simple_values(kind) for kind in SIMPLE if "HUGEINT" not in kind}  # those are stored as BIGINT
    rows = []
    for n in range(max(map(len, values.values()))):
        cells = [f"({listed[n % len(listed)]})::{kind}" for kind, listed in values.items()]
        cells += [f"{{a: [{cell}]}}" for cell in cells if "VARIANT" not in cell]
        rows.append(f"SELECT {n} AS n, {', '.join(f'{cell} AS c{m}' for m, cell in enumerate(cells))}")
    text = " UNION ALL ".join(rows)
    till.declare("mart.types", text, build="unpartitioned")
    till.run()

    shown = "SELECT COLUMNS(*)::VARCHAR FROM ({}) ORDER BY n"
    assert till.rows(shown.format("FROM mart.types")) == till.rows(shown.format(text))
    till.do("verify", "--rebuild")


def test_the_drill_finds_what_a_useless_hash_has_missed(till, monkeypatch):
    till.model("mart.copy", "SELECT day, amount FROM staging.sales")
    with monkeypatch.context() as patch:
        patch.setattr(sql, "row_hash", lambda columns: "1")
        till.run()
        till.sell({4: 40})
        till.run()
        assert till.by_day("mart.copy")[4] == 4

        report = till.do("verify", "--rebuild", code=1)

    failed = [(found["table"], found["days"]) for found in report["findings"] if found["status"] == "fail"]
    assert failed == [("mart.copy", [january(4)])]
    till.run("--kind", "correction")
    assert till.by_day("mart.copy")[4] == 40
