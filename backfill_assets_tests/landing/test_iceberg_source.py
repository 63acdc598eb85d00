"""Sources pulled from an Iceberg table, in an embedded catalog that PyIceberg writes."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import UUID, uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import StringType

from backfill_assets.core.requests import Request
from backfill_assets.landing.pulls.land import pull_for
from backfill_assets.ledger import batches
from backfill_assets_tests.sandbox import Sandbox, findings, january

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Delete operation did not match")]

SALES = pa.schema({"id": pa.string(), "sold": pa.date32(), "amount": pa.int32()})


def day(n):
    return date.fromisoformat(january(n))


class Lake(Sandbox):
    """A project that reads shop.sales, and the catalog in which someone else writes that."""

    def __init__(self, root):
        super().__init__(root)
        (self.root / "lake").mkdir(parents=True)
        self.catalog = SqlCatalog("upstream", uri=f"sqlite:///{root}/lake/catalog.db", warehouse=f"file://{root}/lake")
        self.catalog.create_namespace("shop")
        self.seen = 0
        pull = {"iceberg": {"path": "lake", "name": "upstream", "table": "shop.sales"}, "retries": 0}
        columns = {"id": "text", "sold": "date", "amount": "integer"}
        sales = {"kind": "extracts", "day": "sold", "pull": pull, "columns": columns}
        self.configure(name="reader", start=day(1), sources={"sales": sales})

    def source(self, **settings):
        self.configure(sources={"sales": settings})

    def create(self, schema=SALES, by=None, **properties):
        self.schema, self.table = schema, self.catalog.create_table("shop.sales", schema, properties=properties)
        if by:
            with self.table.update_spec() as spec:
                spec.add_field("sold", by, "part")

    def arrow(self, rows):
        """Rows are tuples, in which a whole number for `sold` is that day of January."""
        dicts = [dict(zip(self.schema.names, row, strict=True)) for row in rows]
        dated = [row | {"sold": day(row["sold"])} if isinstance(row["sold"], int) else row for row in dicts]
        return pa.Table.from_pylist(dated, self.schema)

    def append(self, *rows):
        self.table.append(self.arrow(rows))

    def add_file(self, *rows):
        """PyIceberg can partition what it writes only by identity, unless pyiceberg-core is installed."""
        pq.write_table(self.arrow(rows), file := self.root / "lake" / f"{uuid4()}.parquet")
        self.table.add_files([f"file://{file}"])

    def commit_file(self, file, content=DataFileContent.DATA, format=FileFormat.PARQUET, partition=()):
        """Commit a file of one row with no statistics, as other engines can."""
        entry = DataFile.from_args(
            content=content,
            file_path=f"file://{file}",
            file_format=format,
            partition=Record(*partition),
            record_count=1,
            file_size_in_bytes=file.stat().st_size,
        )
        entry.spec_id = self.table.spec().spec_id
        with self.table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
            snapshot.append_data_file(entry)

    def stock(self, **options):
        self.create(**options)
        self.append(*((f"s{n}", n, 10) for n in range(1, 11)))
        self.run()
        return self.landed()

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow().sort_by([("id", "descending")]))

    def data_files(self):
        return {Path(task.file.file_path.removeprefix("file://")) for task in self.table.scan().plan_files()}

    def landed(self):
        """The names of the batches that have landed since the last call."""
        with self.open() as ws:
            paths = [Path(batch.path).stem for batch in batches.all_batches(ws.ledger, "sales").values()]
        new, self.seen = paths[self.seen :], len(paths)
        return [name.replace("2025-01-", "") for name in new]

    def amounts(self):
        return dict(self.rows("SELECT id, amount FROM staging.sales"))

    def agrees(self):
        upstream = self.table.scan().to_arrow().to_pylist()
        return sorted(self.rows("SELECT id, sold, amount FROM staging.sales")) == sorted(
            tuple(row.values()) for row in upstream
        )

    def fails(self, *arguments):
        result = self.cli("run", *arguments)
        assert result.code == 1, result.text
        return " ".join(result.text.split())


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path / "project")
    with lake.catalog:
        yield lake


@contextmanager
def hidden(files):
    """Whatever opens one of these files meanwhile fails."""
    for file in files:
        file.rename(f"{file}.away")
    yield
    for file in files:
        Path(f"{file}.away").rename(file)


@pytest.mark.parametrize(
    "layout",
    [{}, {"by": "identity"}, {"write.metadata.metrics.default": "none"}],
    ids=["none", "identity", "no bounds"],
)
def test_only_changed_days_land_and_a_compaction_changes_nothing(lake, layout):
    assert lake.stock(**layout) == ["01_07", "08_10"]
    with hidden(lake.data_files()):
        assert lake.run()["status"] == "unchanged"

    lake.append(("late", 2, 5), ("later", 9, 6))
    assert lake.run_and_approve()["changed"]["staging.sales"] == [january(2), january(9)]
    assert lake.landed() == ["02_02", "09_09"]

    files = lake.data_files()
    lake.compact()
    assert files.isdisjoint(lake.data_files())
    assert (lake.run()["status"], lake.landed()) == ("unchanged", [])
    with hidden(lake.data_files()):
        assert lake.run(january(1), january(10))["status"] == "unchanged"
    assert lake.agrees()


@pytest.mark.parametrize(("by", "part"), [("hour", 482_160), ("day", 20_090), ("month", 660), ("year", 55)])
def test_partition_values_spare_the_files_that_have_no_bounds(lake, by, part):
    lake.source(columns={"sold": "timestamp"})
    lake.configure(start=date(2024, 12, 31))
    lake.create(SALES.set(1, pa.field("sold", pa.timestamp("us"))), by)
    lake.add_file(("old", datetime(2024, 12, 31, 23), 1))
    lake.run()
    earlier = lake.data_files()

    pq.write_table(lake.arrow([("new", datetime(2025, 1, 2, 0, 30), 2)]), file := lake.root / "lake/bare.parquet")
    lake.commit_file(file, partition=[part])
    with hidden(earlier):
        assert lake.run_and_approve()["changed"]["staging.sales"] == [january(2)]
    lake.add_file(("older", datetime(2024, 12, 31, 1), 3))
    with hidden([file]):
        lake.run_and_approve()
    assert lake.agrees()


def test_deletes_rollbacks_expiry_and_a_new_table_are_followed(lake):
    lake.stock()
    first = lake.table.current_snapshot().snapshot_id
    lake.table.delete("id = 's3'")
    lake.table.overwrite(lake.arrow([("s5", 6, 50)]), "id = 's5'")
    lake.append(("other", 5, 1))
    assert lake.run(code=3)["status"] == "held", "emptying a day needs approval"
    lake.run_and_approve()
    assert (lake.landed(), lake.agrees()) == (["03_03", "05_06"], True)

    lake.table.manage_snapshots().rollback_to_snapshot(first).commit()
    lake.run_and_approve()
    assert (lake.landed(), lake.agrees()) == (["03_03", "05_06"], True)

    lake.append(("late", 1, 7))
    lake.table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    assert len(lake.table.refresh().snapshots()) == 1
    lake.run_and_approve()
    assert (lake.landed(), lake.agrees()) == (["01_01"], True)

    lake.catalog.drop_table("shop.sales")
    assert "has no table shop.sales. Create it" in lake.fails()
    lake.create(by="identity")
    lake.append(*((f"s{n}", n, 10) for n in range(1, 11)))
    lake.run_and_approve()
    assert (lake.landed(), lake.agrees()) == (["01_01"], True)


@pytest.mark.parametrize(
    ("stored", "declared", "zone", "moments"),
    [
        (pa.timestamp("us", "UTC"), "timestamptz", None, [datetime(2025, 1, 8, h, tzinfo=UTC) for h in (4, 5)]),
        (pa.timestamp("us"), "timestamp", "Asia/Tokyo", [datetime(2025, 1, 8, h) for h in (13, 14)]),
        (pa.string(), "timestamp", None, ["2025-01-08T04:59:59Z", "2025-01-08 00:00:00"]),
    ],
    ids=["instant", "wall clock", "text"],
)
def test_days_are_those_of_the_projects_zone(lake, stored, declared, zone, moments):
    lake.configure(timezone="America/New_York")
    lake.source(columns={"sold": declared}, timezone=zone)
    lake.create(SALES.set(1, pa.field("sold", stored)))
    lake.append(("after", moments[1], 1))
    lake.run()
    lake.landed()
    lake.append(("before", moments[0], 1))
    lake.run_and_approve()
    assert lake.landed() == ["07_07"]
    assert dict(lake.rows("SELECT id, day FROM staging.sales")) == {"before": day(7), "after": day(8)}


def test_values_arrive_exactly_and_undeclared_columns_are_not_read(lake):
    exact, instant = Decimal("12345678901234567890.123456789012345678"), datetime(2025, 1, 2, 3, 4, 5, 6, UTC)
    columns = {
        "money": (pa.decimal128(38, 18), "decimal(38,18)", exact, str(exact)),
        "big": (pa.int64(), "bigint", 2**63 - 1, "9223372036854775807"),
        "wide": (pa.float64(), "double", 0.1 + 0.2, "0.30000000000000004"),
        "narrow": (pa.float32(), "double", 0.1, "0.1"),
        "instant": (pa.timestamp("us", "UTC"), "timestamptz", instant, "2025-01-02 03:04:05.000006+00"),
        "wall": (pa.timestamp("us"), "timestamp", instant.replace(tzinfo=None), "2025-01-02 03:04:05.000006"),
        "clock": (pa.time64("us"), "time", time(23, 59, 59, 999_999), "23:59:59.999999"),
        "flag": (pa.bool_(), "boolean", False, "false"),
        "blank": (pa.string(), "text", "", ""),
        "words": (pa.string(), "text", 'NULL, "é"\n', 'NULL, "é"\n'),
        "bytes": (pa.binary(), "text", b"\x00\xff", "00ff"),
        "uuid": (pa.uuid(), "text", UUID(int=1).bytes, str(UUID(int=1))),
        "tags": (pa.map_(pa.string(), pa.decimal128(4, 2)), "json", {"a": Decimal("1.10")}, '{"a":1.10}'),
        "items": (pa.struct({"n": pa.list_(pa.int32())}), "json", {"n": [1, None]}, '{"n":[1,null]}'),
    }
    lake.source(columns={name: declared for name, (_, declared, _, _) in columns.items()})
    lake.create(pa.schema([*SALES, *((name, stored) for name, (stored, *_) in columns.items()), ("more", pa.string())]))
    lake.append(("a", 2, 1, *(value for _, _, value, _ in columns.values()), "x"), ("b", 2, *[None] * 16))
    lake.run()
    texts = ", ".join(f'"{name}"::VARCHAR' for name in columns)
    assert lake.rows(f"SELECT {texts} FROM staging.sales ORDER BY id") == [
        tuple(text for *_, text in columns.values()),
        (None,) * len(columns),
    ]
    with lake.table.update_schema() as schema:
        schema.delete_column("more")
    with hidden(lake.data_files()):
        assert lake.run()["status"] == "unchanged"


def test_a_column_that_is_renamed_or_replaced_is_noticed_without_a_snapshot(lake):
    lake.stock()
    with lake.table.update_schema() as schema:
        schema.rename_column("id", "code")
    assert "the table shop.sales lacks the column id. It has: code, sold, amount. Add a renamed" in lake.fails()
    with lake.table.update_schema() as schema:
        schema.add_column("id", StringType())
    lake.run_and_approve()
    assert lake.rows("SELECT count(*), count(id) FROM staging.sales") == [(10, 0)]


def test_position_deletes_apply_and_what_cannot_be_read_is_refused(lake):
    lake.stock()
    [data], file = lake.data_files(), lake.root / "lake/deletes.parquet"
    lake.append(("other", 4, 1))
    pq.write_table(pa.table({"file_path": [f"file://{data}"], "pos": [3]}), file)
    lake.commit_file(file, DataFileContent.POSITION_DELETES)
    lake.run_and_approve()
    assert lake.landed() == ["04_04"]
    assert lake.rows(f"SELECT id FROM staging.sales WHERE day = '{day(4)}'") == [("other",)]

    lake.commit_file(data, format=FileFormat.AVRO)
    assert "has Avro data files, which PyIceberg cannot read. Rewrite them" in lake.fails()
    lake.commit_file(file, DataFileContent.EQUALITY_DELETES)
    assert "has equality deletes, which PyIceberg cannot apply. Compact it" in lake.fails()
    assert lake.landed() == []


def test_a_null_list_of_structs_is_not_read_as_empty(lake):
    lake.source(columns={"lines": "json"})
    lake.create(SALES.append(pa.field("lines", pa.list_(pa.struct({"n": pa.int32()})))))
    lake.append(("a", 1, 1, [{"n": 1}]), ("b", 1, 1, []))
    lake.run()
    assert lake.rows("SELECT lines FROM staging.sales ORDER BY id") == [('[{"n":1}]',), ("[]",)]
    lake.add_file(("c", 2, 1, None))
    assert "lines has a list or map of structs that may be null" in lake.fails()


def test_rows_with_no_day_are_bad_rows_and_later_ones_land_on_their_day(lake):
    lake.stock()
    lake.append(("tomorrow", 11, 1), ("early", 0, 1), ("lost", None, 1))
    assert "pull/sales/no-day.csv" in lake.fails()
    lake.next_day()
    lake.fails()
    assert "tomorrow" not in lake.amounts()
    lake.table.delete("id = 'lost'")
    lake.run()
    assert lake.landed() == ["no-day", "11_11"]
    assert lake.amounts().keys() & {"tomorrow", "early"} == {"tomorrow"}

    lake.configure(start=day(0))
    lake.run_and_approve()
    assert lake.agrees()


def test_the_good_days_of_a_refused_window_land_once_it_is_mended(lake):
    lake.create(SALES.set(2, pa.field("amount", pa.string())))
    lake.append(*((f"s{n}", n, "many" if n == 3 else "1") for n in range(1, 11)))
    assert "is not a number" in lake.fails()
    with hidden(lake.data_files()):
        assert "is not a number" in lake.fails()
    lake.table.overwrite(lake.arrow([("s3", 3, "1")]), "id = 's3'")
    lake.run_and_approve()
    assert lake.landed() == ["01_07", "08_10", "01_07"]
    assert sum(lake.amounts().values()) == 10


def test_a_change_outside_the_projects_days_takes_its_key_off_its_day(lake):
    lake.source(kind="changes", key=["id"], authority=["amount"], deleted_when="amount = 99")
    lake.create()
    lake.append(*((id, 5, 1) for id in "abcdefghi"))
    lake.run()
    lake.append(("a", -400, 2), ("b", 12, 2), ("c", None, 99), ("d", 6, 2), ("e", date.max, 2))
    lake.run_and_approve()
    assert lake.amounts() == {"d": 2} | dict.fromkeys("fghi", 1)
    lake.landed()
    lake.next_day(2)
    lake.run_and_approve()
    assert (lake.amounts()["b"], lake.landed()) == (2, ["11_11"])


def test_a_dimension_needs_no_since(lake):
    lake.source(kind="dimension", day=None, key=["id"], valid_from="sold")
    lake.create()
    lake.append(("a", -4000, 1))
    lake.run()
    lake.append(("a", 4, 2))
    lake.run_and_approve()
    assert lake.rows("SELECT amount, valid_to FROM staging.sales ORDER BY 1") == [(1, day(4)), (2, None)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kind": "changes", "key": ["id"]},
        {
            "kind": "dimension",
            "key": ["id"],
            "snapshots": True,
            "valid_from": "listed",
            "columns": {"listed": {"type": "date", "from_path": "date"}},
        },
    ],
    ids=["extracts", "changes", "snapshots"],
)
def test_a_source_with_no_day_lands_whole_when_its_rows_change(lake, settings):
    lake.source(day=None, **settings)
    assert len(lake.stock()) == 1
    lake.next_day()
    lake.compact()
    lake.run()
    assert lake.landed() == []
    lake.table.overwrite(lake.arrow([("s1", 1, 11)]), "id = 's1'")
    lake.run_and_approve()
    assert len(lake.landed()) == 1
    assert lake.value("SELECT max(amount) FROM staging.sales") == 11


def test_the_open_day_ends_without_being_read_again(lake):
    lake.configure(end="today")
    lake.stock()
    lake.append(("now", 11, 1))
    assert (lake.run()["incomplete"], lake.landed()) == ([january(11)], ["11_11"])
    lake.next_day()
    with hidden(lake.data_files()):
        assert lake.run()["incomplete"] == [january(12)]
    assert (lake.landed(), lake.agrees()) == (["12_12"], True)


def test_a_failed_window_loses_nothing(lake):
    lake.stock(by="identity")
    before = lake.data_files()
    lake.append(("a", 2, 1), ("b", 9, 1))
    with hidden([file for file in lake.data_files() - before if "part=2025-01-02" in str(file)]):
        assert "The pull of sales failed for 2025-01-02: FileNotFoundError" in lake.fails()
    assert lake.landed() == ["09_09"]
    lake.configure(limits={"pull_rows": 1})
    assert "one window has too many rows" in lake.fails()
    lake.configure(limits=None)
    lake.run_and_approve()
    assert (lake.landed(), lake.agrees()) == (["02_02"], True)


def test_one_run_reads_one_snapshot_and_a_crash_loses_nothing(lake):
    def pull(after_a_window):
        with lake.open() as ws:
            landing = replace(ws.landing, progress=lambda what, *_: what.startswith("pulling") and after_a_window())
            pull_for(landing, Request(by="ana"))

    lake.stock()
    lake.append(("a", 2, 1), ("b", 9, 1))
    pull(lambda: lake.append((str(uuid4()), 9, 1)))
    with lake.open() as ws:
        landed = [ws.store.root / batch.file for batch in batches.all_batches(ws.ledger, "sales").values()]
    assert lake.landed() == ["02_02", "09_09"]
    assert len(landed[-1].read_text().splitlines()) == 3

    lake.append(("c", 3, 1))
    with pytest.raises(SystemExit):
        pull(sys.exit)
    assert "09_09" not in lake.landed()
    lake.run_and_approve()
    assert lake.agrees()


def test_personal_columns_and_erasures_hold(lake):
    lake.source(columns={"email": {"type": "text", "personal": "hash"}})
    lake.create(SALES.append(pa.field("email", pa.string())))
    lake.append(("ana", 9, 1, "ana@example.com"), ("bo", 9, 1, None), ("cy", 9, 1, None))
    lake.run()
    lake.do("erase", "sales", "--where", "id=bo", "--by", "me", "--reason", "asked", "--apply")
    lake.append(("di", 9, 1, None))
    lake.run_and_approve()
    assert lake.amounts().keys() == {"ana", "cy", "di"}
    kept = [file for file in (lake.root / ".backfill").rglob("*") if file.is_file()]
    assert kept
    assert not any(b"ana@example.com" in file.read_bytes() for file in kept)


def test_a_catalog_that_is_down_is_retried_and_then_fails_only_new_days(lake, monkeypatch):
    class Rest(BaseHTTPRequestHandler):
        def do_GET(self):
            status = statuses.pop() if statuses else 200
            body = {"metadata-location": table.metadata_location, "metadata": json.loads(metadata)}
            body = {"defaults": {}, "overrides": {}} if "/config" in self.path else body
            error = {"error": {"message": self.headers["Authorization"][7:], "type": "Down", "code": status}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body if status == 200 else error).encode())

        def log_message(self, *_):
            pass

    lake.stock()
    table, metadata = lake.table, lake.table.metadata.model_dump_json()
    monkeypatch.setenv("LAKE_TOKEN", "s3cr3t-t0ken")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Rest) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        catalog = {"type": "rest", "uri": f"http://127.0.0.1:{server.server_port}"}
        iceberg = {"path": None, "catalog": catalog, "catalog_env": {"token": "LAKE_TOKEN"}}
        lake.source(pull={"iceberg": iceberg, "retries": 1})
        lake.next_day()
        statuses = [503, 503]
        outcome = lake.run(code=1)
        assert (findings(outcome, "fail"), statuses) == ({"delivery"}, [])
        assert "The pull of sales failed for 2025-01-11: " in str(outcome)
        assert "s3cr3t" not in str(outcome)
        statuses = [503]
        assert lake.run()["status"] == "published"
        server.shutdown()
    assert lake.landed() == ["11_11"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pull": {"iceberg": {"path": "nowhere"}}}, "no Iceberg catalog at"),
        ({"pull": {"iceberg": {"name": None}}}, "The catalog upstream has it: set `name: upstream`"),
        ({"pull": {"iceberg": {"table": "shop.sale"}}}, "Did you mean shop.sales?"),
        ({"day": "amount", "columns": {"amount": "date"}}, "must be a date, a timestamp or ISO text"),
        ({"day": "id", "columns": {"id": "date"}}, "id has a value that is not an ISO date"),
    ],
)
def test_a_mistake_is_named_with_the_next_step(lake, settings, message):
    lake.create()
    lake.append(("a", 1, 1))
    lake.source(**settings)
    assert message in lake.fails()
    assert not (lake.root / "nowhere").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pull": {"iceberg": {"table": "sales"}}}, "Write it as shop.orders"),
        ({"pull": {"refresh_days": 5}}, "Remove `refresh_days`"),
        ({"pull": {"function": "pulls.py:sales"}}, "give either"),
        ({"columns": {"sold": {"type": "date", "from_path": "date"}}}, "Remove `from_path`"),
    ],
)
def test_settings_that_cannot_work_are_refused(lake, settings, message):
    lake.source(**settings)
    result = lake.cli("validate")
    assert (result.code, message in result.text) == (2, True), result.text


def test_without_the_extra_other_pulls_work_and_this_one_says_what_to_install(lake):
    lake.write("pulls.py", "def others(window):\n    yield {'id': 1}\n")
    others = {"kind": "extracts", "pull": {"function": "pulls.py:others"}, "columns": {"id": "text"}}
    lake.configure(sources={"others": others})
    script = "import sys; sys.modules.update(pyiceberg=None, pyarrow=None); from backfill_assets.cli.main import invoke"
    arguments = ["--project", str(lake.root), "--today", str(lake.today), "run"]
    command = [sys.executable, "-c", f"{script}; sys.exit(invoke({arguments}))"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "pip install 'backfill-assets[iceberg]'" in " ".join((result.stdout + result.stderr).split())
    with lake.open() as ws:
        assert len(batches.all_batches(ws.ledger, "others")) == 1
