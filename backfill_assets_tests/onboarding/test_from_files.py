"""`init --from`: the project that it writes must load, and read the files with no edits."""

from datetime import date
from pathlib import Path

import pytest

from backfill_assets import sql
from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.landing import paths
from backfill_assets.landing.formats.reader import read
from backfill_assets.landing.formats.table import DeliveredFile
from backfill_assets.onboarding.project import from_files
from backfill_assets.project.loader import load

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is not beside the repository")


class Started:
    def __init__(self, project, given):
        self.said = " ".join(from_files(project, given, today=date(2025, 2, 1)))
        self.root = project
        self.settings = load(project).settings
        self.source = next(iter(self.settings.sources.values()))
        self.types = {name: column.type for name, column in self.source.columns.items()}

    def read(self, name=None):
        """Lands a source's files as a run would, into `incoming`."""
        source = self.settings.sources[name] if name else self.source
        pattern = (self.root / source.path).as_posix()
        top = Path(paths.prefix(pattern))
        found = paths.deliverable((p.as_posix() for p in (top, *top.rglob("*")) if p.is_file()), pattern)
        db = sql.connect()
        deliveries = [DeliveredFile(n, Path(path), path, paths.facts(path, pattern)) for n, path in enumerate(found)]
        assert read(db, deliveries, source.reading, "UTC") == {}
        return db

    def count(self, name=None):
        return sql.value(self.read(name), "SELECT count(*) FROM incoming")

    def model(self):
        db = self.read()
        name = next(iter(self.settings.sources))
        day = "" if self.source.day in (None, "day") else f", {sql.name(self.source.day)}::DATE AS day"
        db.execute(f"CREATE SCHEMA staging; CREATE TABLE staging.{sql.name(name)} AS SELECT *{day} FROM incoming")
        (file,) = (self.root / "models").rglob("*.sql")
        return db.sql(file.read_text())


@pytest.fixture
def start(tmp_path):
    def start(files, given=("",), project="project"):
        for name, content in files.items():
            (file := tmp_path / "sales" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content, encoding="utf-8")
        return Started(tmp_path / project, [tmp_path / "sales" / name for name in given])

    return start


def test_types_come_from_all_the_files(start):
    header = "OrderID,Zip,Ref,Customer,Total,Rate,Paid,Ordered On,Seen At,Note\n"
    project = start(
        {
            "1.csv": header + "1,10115,17,17850.0,12,0.5,true,2025-01-01,1735732800,\n",
            "2.csv": header + "2,80331,007,N/A,13,0.12345,false,2025-01-02,1735819200,\n",
            "README.md": "About these files",
        }
    )
    assert project.types == {
        "order_id": "bigint",
        "zip": "text",
        "ref": "text",
        "customer": "bigint",
        "total": "decimal(18,2)",
        "rate": "decimal(18,5)",
        "paid": "boolean",
        "ordered_on": "date",
        "seen_at": "timestamp",
        "note": "text",
    }
    assert (project.source.kind, project.source.day, project.source.key) == ("extracts", "ordered_on", ("order_id",))
    assert (project.settings.start, project.settings.end) == (date(2025, 1, 1), None)
    assert project.model().sum("total").fetchall() == [(25,)]


def test_local_habits_become_settings(start):
    project = start({"a.csv": "Report\n\nDatum;Betrag\n03/01/2024;1.200\n13/01/2024;0,5\n01/02/2024;2\n"})
    assert (project.source.format.decimal, project.source.format.date_order) == (",", "dmy")
    assert (project.settings.start, project.settings.end) == (date(2024, 1, 3), date(2024, 2, 1))
    assert project.model().sum("betrag").fetchall() == [(1202.5,)]


@pytest.mark.parametrize("spelt", ["{},{}", "{}.{} €", "({}.{})"])
def test_a_fraction_between_whole_numbers_is_seen_however_it_is_written(start, spelt):
    rows = "".join(f"2025-01-01;{spelt.format(*digits)}\n" for digits in ("10", "55", "90"))
    assert start({"a.csv": f"on;weight\n{rows}"}).types["weight"] == "decimal(18,2)"


def test_what_the_files_leave_open_is_not_guessed(start):
    project = start({"a.csv": "on,n\n03/04/2024,1\n"})
    assert project.source.format.date_order is None
    assert "Set `format.date_order` of sales to dmy or mdy first" in project.said


def test_awkward_headers_give_a_project_that_loads(start):
    project = start({"a.csv": 'Day,_id,no,2nd,"Price, $",Price %,名前,Order\n2025-01-01 10:00,1,2,3,4.5,6,x,y\n'})
    assert list(project.types) == ["source_day", "id", "no", "column_2nd", "price", "price_percent", "column", "order"]
    assert project.source.day == "source_day"
    assert project.read().execute("SELECT id, price_percent, _extra FROM incoming").fetchall() == [(1, 6, None)]
    assert project.model().count("*").fetchall() == [(1,)]


def test_other_headers_are_other_sources(start):
    project = start(
        {
            "orders_2025-01-01.csv": "order_id,at,amount\n1,2025-01-01,5\n",
            "orders_2025-01-02.csv": "order_id,at,amount,coupon\n2,2025-01-02,5,X\n",
            "regions.csv": "customer_id,region,valid_from\n1,EU,2020-01-01\n1,US,2021-01-01\n",
            "labels.json": '[{"status": "a", "label": "b"}]',
            "invoice.pdf": "%PDF-1.7",
        }
    )
    sources = project.settings.sources
    assert {name: project.count(name) for name in sources} == {"orders": 2, "regions": 2, "labels": 1}
    assert sources["orders"].columns["coupon"].optional
    assert (sources["regions"].kind, sources["labels"].day) == ("dimension", None)
    assert project.settings.start == date(2025, 1, 1)
    assert "invoice.pdf: it is a PDF document" in project.said


def test_versions_of_rows_are_changes(start):
    header = "event_id,order_id,updated_at,ordered_at\n"
    source = start(
        {
            "dt=2025-01-01/a.csv": header + "e1,o1,2025-01-01 10:00,2025-01-01 10:00\n",
            "dt=2025-01-02/a.csv": header + "e2,o1,2025-01-02 09:00,2025-01-01 10:00\n",
        }
    ).source
    assert (source.kind, source.key, source.authority) == ("changes", ("order_id",), ("updated_at",))
    assert source.day == "ordered_at"


@pytest.mark.parametrize(
    ("names", "scope"),
    [
        (["region=eu/a.csv", "region=us/a.csv"], "region"),
        (["2025-01-02.csv", "2025-01-03.csv"], "file_date"),
    ],
)
def test_files_that_add_rows_to_the_same_days_do_not_replace_each_other(start, names, scope):
    contents = ["on,n\n2025-01-01,1\n2025-01-02,2\n", "on,n\n2025-01-01,3\n2025-01-02,4\n"]
    project = start(dict(zip(names, contents, strict=True)))
    assert (project.source.scope, project.source.key, project.count()) == ((scope,), (), 4)


def test_rows_with_no_date_take_it_from_the_path(start):
    project = start({"stock_20250105.csv": "item,n\na,1\n", "stock_20250106.csv": "item,n\na,2\n"})
    assert project.model().order("day").fetchall() == [(date(2025, 1, 5), 1), (date(2025, 1, 6), 1)]


def test_a_table_with_no_date_at_all_is_unpartitioned(start):
    project = start({"map.csv": "a,b\nx,y\n"}, given=["map.csv"])
    assert (project.source.day, project.model().fetchall()) == (None, [(1,)])


def test_a_stray_date_does_not_move_the_start(start):
    project = start({"a.csv": "on,n\n1970-01-01,1\n2025-01-01,1\n"})
    assert project.settings.start == date(2025, 1, 1)
    assert "1970-01-01" in project.said


def test_a_project_inside_the_data_folder_does_not_read_itself(start):
    project = start({"2025-01-01.csv": "on,n\n2025-01-01,1\n"}, project="sales")
    assert (project.source.path, project.count()) == ("*.csv", 1)


def test_a_file_that_will_be_refused_is_named(start):
    project = start({"1.csv": "on,n\n2025-01-01,1\n", "2.csv": "on,n\n2025-01-02,1\n2025-01-03\n"})
    assert "1 file will be refused" in project.said
    assert "2.csv, line 3" in project.said


def test_an_existing_project_is_left_alone(start, tmp_path):
    start({"a.csv": "on,n\n2025-01-01,1\n"})
    before = (tmp_path / "project" / "backfill.yaml").read_text()
    with pytest.raises(UsageError, match="already exists"):
        start({"a.csv": "other\nx\n"})
    assert (tmp_path / "project" / "backfill.yaml").read_text() == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "does not exist"),
        ({"README.md": "x"}, "no table to read"),
        ({"a.csv": "2025-01-01,1\n"}, "no header"),
        ({"a.csv": "on,n\n"}, "no rows"),
    ],
)
def test_with_nothing_to_profile_nothing_is_written(start, tmp_path, files, cause):
    with pytest.raises(BackfillError, match=cause):
        start(files)
    assert not (tmp_path / "project").exists()


@pytest.mark.thorough
@needs_shared
def test_the_retail_files_need_no_edits(tmp_path):
    project = Started(tmp_path, [SHARED / "retail"])
    assert (project.source.kind, project.source.key, project.settings.end) == ("extracts", (), date(2011, 12, 9))
    totals = project.model().aggregate("sum(row_count), sum(amount)::VARCHAR").fetchall()
    assert totals == [(541_909, "9747747.934")]


@needs_shared
def test_the_nowcast_vintages_are_one_source(tmp_path):
    project = Started(tmp_path, [SHARED / "rki-nowcast"])
    assert project.source.columns["ps_covid_faelle"].aliases == ("Schätzer_Neuerkrankungen",)
    assert (project.source.kind, project.source.scope, project.count()) == ("extracts", (), sum(range(476, 506)))


def test_a_lookup_beside_a_daily_feed_has_no_day_and_does_not_set_the_start(start):
    meters = "Meter No,Installed\nm1,2019-03-04\nm2,2021-07-01\nm3,2023-01-09\n"
    readings = {f"readings/2025-01-0{day}.csv": f"Meter No,Read On,kWh\nm1,2025-01-0{day},5\n" for day in (1, 2)}
    project = start({"meters.csv": meters, **readings})
    sources = project.settings.sources
    assert (project.settings.start, sources["meters"].day) == (date(2025, 1, 1), None)
    assert (sources["readings"].path, list(sources["readings"].columns)[-1]) == ("../sales/readings", "kwh")
