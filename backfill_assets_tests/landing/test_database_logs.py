"""Debezium's events and AWS DMS's files, from `init --from` to the published rows."""

import json
from base64 import b64encode
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from backfill_assets import sql
from backfill_assets_tests.sandbox import Sandbox

pytestmark = pytest.mark.thorough

DAY, MOMENT = 20145, 1740560400123456  # 2025-02-26, and 09:00:00.123456 on it
WITHHELD = "__debezium_unavailable_value"
FIELDS = [
    {"field": "id", "type": "int32"},
    {"field": "created", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "paid_at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "note", "type": "string"},
]
SCHEMA = {"type": "struct", "fields": [{"field": side, "fields": FIELDS} for side in ("before", "after")]}


def row(id, cents, note="x"):
    amount = b64encode(cents.to_bytes(2, signed=True)).decode()
    return {"id": id, "created": DAY, "paid_at": MOMENT, "amount": amount, "note": note}


def event(op, lsn, fields, table="orders"):
    source = {"connector": "postgresql", "db": "shop", "table": table, "ts_ms": 1740560400000, "lsn": lsn}
    before, after = (fields, None) if op == "d" else (None, fields)
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1740560400500}


def lines(*events, schema=False):
    wrapped = [{"schema": item and SCHEMA, "payload": item} for item in events] if schema else events
    return "".join(json.dumps(item) + "\n" for item in wrapped)


class Started(Sandbox):
    def __init__(self, folder):
        super().__init__(folder / "project", "2025-03-01")

    def deliver(self, name, text):
        return self.write(f"../orders/{name}", text)

    def start(self):
        result = self.cli("init", self.root, "--from", self.root.parent / "orders")
        assert result.code == 0, result.text
        return " ".join(result.text.split())


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return Started(tmp_path)


@pytest.mark.parametrize("schema", [True, False], ids=["with a schema", "with none"])
def test_debezium_from_init_to_staging(project, schema):
    zeros = {"id": 2, "created": 0, "paid_at": 0, "amount": "AA==", "note": ""}
    first = [
        event("r", 1, row(1, 1050)),
        event("c", 2, row(2, 2000)),
        event("c", 3, row(3, 5)),
        event("c", 4, row(4, 7)),
    ]
    project.deliver("1.json", lines(*first, event("d", 5, zeros), None, schema=schema))
    project.deliver("2.json", lines(event("d", 6, {"id": 3}), None, schema=schema))
    said = project.start()
    assert "Debezium" in said and "Its key is id." in said
    if not schema:
        assert "format: base64" in said
        project.configure(sources={"orders": {"columns": {"amount": {"type": "decimal(18,2)", "format": "base64"}}}})
    project.run()
    project.deliver("3.json", lines(None, event("u", 9, row(1, -1199, WITHHELD)), schema=schema))
    project.deliver("4.json", lines(event("u", 8, row(1, 1, "long")), event("m", 10, None), schema=schema))
    project.deliver("5.json", lines(None, schema=schema))
    project.run_and_approve()

    paid = datetime(2025, 2, 26, 9, 0, 0, 123456)
    assert project.rows("SELECT id, day, paid_at, amount, note FROM staging.orders ORDER BY id") == [
        (1, date(2025, 2, 26), paid, Decimal("-11.99"), "long"),
        (4, date(2025, 2, 26), paid, Decimal("0.07"), "x"),
    ]
    project.do("verify", "--rebuild")


def declare(project, columns, **source):
    usual = {"kind": "changes", "path": "../orders", "key": ["id"], "authority": ["lsn"], "deleted_when": "op = 'd'"}
    columns = {"id": "integer", "op": "text", "lsn": "bigint", **columns}
    project.configure(name="shop", start="2025-02-26", sources={"orders": usual | source | {"columns": columns}})


def test_a_wall_clock_stays_and_the_time_of_the_commit_is_an_instant(project):
    declare(project, {"paid_at": "timestamp", "opens": "time", "price": "decimal(9,3)", "source_ts_ms": "timestamp"})
    project.configure(timezone="Europe/Berlin")
    fields = {"id": 1, "paid_at": MOMENT // 1000, "opens": 3_600_000_001, "price": {"scale": 3, "value": "BNI="}}
    project.deliver("1.jsonl", lines(event("c", 1, fields)))
    project.run()
    assert project.rows("SELECT paid_at, opens, price, source_ts_ms FROM staging.orders") == [
        (datetime(2025, 2, 26, 9, 0, 0, 123000), time(1, 0, 0, 1), Decimal("1.234"), datetime(2025, 2, 26, 10))
    ]


@pytest.mark.parametrize(
    ("columns", "events", "cause"),
    [
        ({"note": "text"}, [event("u", 1, row(1, 1, WITHHELD))], "partial_updates: true"),
        ({"amount": "decimal(9,2)"}, [event("c", 1, row(1, 1050))], "format: base64"),
        ({"paid_at": "timestamp"}, [event("c", 1, {"id": 1, "paid_at": 86_400_000})], "is not a timestamp"),
        ({}, [event("c", 1, row(1, 1)), event("t", 2, None)], "line 2: the table is truncated"),
        ({}, [event("c", 1, row(1, 1)), event("c", 2, row(1, 1), "refunds")], "both orders and refunds"),
        ({}, [event("c", 1, row(1, 1)), event("d", 2, None)], "has no row in `before`"),
        ({}, [event("d", 1, {"id": 1, "op": "own"})], "change_op"),
    ],
)
def test_events_that_cannot_be_read_exactly_are_refused(project, columns, events, cause):
    declare(project, columns)
    project.deliver("1.jsonl", lines(*events))
    assert cause in " ".join(project.cli("run").text.split())


@pytest.mark.parametrize(
    "placeholder",
    [
        "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
        WITHHELD.encode().hex(),
        [WITHHELD],
        ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        list(WITHHELD.encode()),
        list(map(float, WITHHELD.encode())),
    ],
    ids=["bytea", "bytea in hex", "text[]", "uuid[]", "integer[]", "double precision[]"],
)
def test_the_placeholder_is_known_in_the_type_of_its_column(project, placeholder):
    declare(project, {"large": "text"}, partial_updates=True)
    changes = event("c", 1, {"id": 1, "large": "kept"}), event("u", 2, {"id": 1, "large": placeholder})
    project.deliver("1.jsonl", lines(*changes))
    project.run()
    assert project.rows("SELECT large, lsn FROM staging.orders") == [("kept", 2)]


def test_a_source_that_declares_the_envelope_gets_it_whole(project):
    source = {"kind": "extracts", "path": "../orders", "columns": {"op": "text", "after": "json"}}
    project.configure(name="shop", start="2025-02-26", sources={"orders": source})
    project.deliver("1.jsonl", lines(event("c", 1, row(1, 1))))
    project.run()
    assert project.rows("SELECT op, after ->> 'created' FROM staging.orders") == [("c", "20145")]


LOAD = ["2025-02-26 08:00:00.000000,1,2025-02-25,10.50,a", "2025-02-26 08:00:00.000000,2,2025-02-25,20.00,NULL"]
CHANGES = [
    "I,2025-02-27 10:00:00.000001,3,2025-02-27,5.00,c",
    "U,2025-02-27 10:00:01.000000,2,2025-02-25,21.00,NULL",
    "U,2025-02-27 10:00:01.000000,2,2025-02-25,22.00,NULL",
    "U,2025-02-27 10:00:01.000000,2,2025-02-25,21.00,NULL",
    "D,2025-02-27 10:00:02.000000,1,,,",
]


@pytest.mark.parametrize("changes_first", [True, False], ids=["all files", "only the full load"])
@pytest.mark.parametrize("form", ["no header", "header", "parquet"])
def test_dms_from_init_to_staging(project, form, changes_first):
    def deliver(name, header, rows):
        file = project.deliver(f"{name}.csv", "\r\n".join([*([] if form == "no header" else [header]), *rows, ""]))
        if form == "parquet":
            table = f"read_csv('{file}', nullstr = ['NULL', ''], types = {{loaded: 'VARCHAR'}})"
            sql.connect().execute(f"COPY (FROM {table}) TO '{file.with_suffix('.parquet')}'")
            file.unlink()

    header = "loaded,id,created,amount,note"
    deliver("LOAD00000001", header, LOAD)
    if changes_first:
        deliver("2025/02/27/20250227-100500123", f"Op,{header}", CHANGES)
    assert "AWS DMS" in project.start()
    deliver("2025/02/27/20250227-100500123", f"Op,{header}", CHANGES)
    project.run()
    shown = "day, column_2, column_4, column_5" if form == "no header" else "day, id, amount, note"
    assert project.rows(f"SELECT {shown} FROM staging.orders ORDER BY 2") == [
        (date(2025, 2, 25), 2, Decimal("21.00"), None),
        (date(2025, 2, 27), 3, Decimal("5.00"), "c"),
    ]


def test_each_debezium_table_is_a_source_of_its_name(project):
    for table in ("orders", "refunds"):
        fields = {"customer_id": 7, f"{table[:-1]}_id": 1}
        project.deliver(f"db.shop.{table}/0.json", lines(event("c", 1, fields, table)))
    said = project.start()
    assert "Its key is order_id." in said and "Its key is refund_id." in said
    project.run()
    assert project.rows("SELECT order_id, refund_id FROM staging.orders, staging.refunds") == [(1, 1)]


def test_a_column_that_two_files_insert_is_not_the_whole_key(project):
    project.deliver("LOAD00000001.csv", "customer_id,n,created\n7,1,2025-02-25\n8,2,2025-02-25\n")
    project.deliver("20250227-100500123.csv", "Op,customer_id,n,created\nI,7,3,2025-02-26\n")
    project.start()
    project.run()
    assert project.rows("SELECT n FROM staging.orders ORDER BY n") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("name", ["20250227-100500123", "20250227-1005001230", "2025/02/27/20250227-100500123"])
def test_with_no_authority_the_full_load_still_comes_before_the_changes(project, name):
    project.deliver(f"{name}.csv", "U,1,2025-02-25,11\nD,2,2025-02-25,20\n")
    project.deliver("LOAD00000001.csv", "1,2025-02-25,10\n2,2025-02-25,20\n")
    project.start()
    project.run()
    assert project.rows("SELECT column_1, column_3 FROM staging.orders") == [(1, 11)]


def test_files_with_no_header_may_lack_a_column_that_the_table_gained_later(project):
    columns = {"op": {"type": "text", "optional": True}, "id": "integer", "note": {"type": "text", "optional": True}}
    source = {"kind": "changes", "path": "../orders", "key": ["id"], "format": {"header": False}, "columns": columns}
    project.configure(name="shop", start="2025-02-26", sources={"orders": source})
    for n, text in enumerate(["1\n", "I,2\n", "I,3,c\n", "4,d\n"]):
        project.deliver(f"{n}.csv", text)
    project.run()
    assert project.rows("SELECT op, id, note FROM staging.orders ORDER BY id") == [
        (None, 1, None),
        ("I", 2, None),
        ("I", 3, "c"),
        (None, 4, "d"),
    ]


def test_a_key_of_two_columns_is_found_and_a_missing_order_is_pointed_out(project):
    project.deliver("a.csv", "Op,order_id,line,created\nI,1,1,2025-02-26\nI,1,2,2025-02-26\nD,1,1,\n")
    said = project.start()
    assert "Its key is order_id, line." in said and "TimestampColumnName" in said
    project.run()
    assert project.rows("SELECT order_id, line FROM staging.orders") == [(1, 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,op,lsn\n1,I,1\n", "begins with a header"),
        ("1,I\n", "has 2 fields"),
        ("1,I,1\nx,I,2\n", "line 2: column id"),
        ('1,I,1\n2,"I,2\n', "line 2: a quote opens here"),
    ],
)
def test_a_file_with_no_header_must_have_the_declared_fields(project, text, cause):
    declare(project, {}, format={"header": False})
    project.deliver("1.csv", text)
    assert cause in " ".join(project.cli("run").text.split())


@pytest.mark.parametrize("text", ["a,1\nb,2", "\ufeffa,1\r\nb,2\r\n", '\n"a",1\n\nb,2\n', "a,1\nb, 2\n"])
def test_the_first_row_of_a_file_with_no_header_is_a_record(project, text):
    source = {"kind": "extracts", "path": "../orders", "format": {"header": False}}
    source["columns"] = {"word": "text", "n": "integer"}
    project.configure(name="shop", start="2025-02-26", sources={"orders": source})
    project.deliver("1.csv", text)
    project.run()
    assert project.rows("SELECT word, n FROM staging.orders ORDER BY n") == [("a", 1), ("b", 2)]
