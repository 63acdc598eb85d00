"""Sources pulled from a paging API and from a database."""

import json
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import sqlalchemy as sa

from backfill_assets.landing.formats import normalize
from backfill_assets.landing.pulls import window
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.slow

TOKEN = "s3cr3t/t0ken+value"
FUNCTION = """
    import os

    def sales(window):
        page = 0
        while page is not None:
            query = {"start": window.start, "end": window.end, "page": page, "token": os.environ["SHOP_TOKEN"]}
            body = window.get(os.environ["SHOP_API"], params=query).json()
            print("page", page)
            if "error" in body:
                raise RuntimeError(body["error"])
            yield from body["rows"]
            page = body["next"]
"""


class Api(BaseHTTPRequestHandler):
    """Serves `server.sales` two to a page, unless `server.trouble` gives another answer."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        page = int(query["page"])
        self.server.asked.append((query["start"], query["end"], page))
        rows = [row for row in self.server.sales.values() if query["start"] <= row["sold_on"] < query["end"]]
        body = {"rows": rows[2 * page : 2 * page + 2], "next": page + 1 if 2 * page + 2 < len(rows) else None}
        status, headers, body = self.server.trouble(query) or (200, {}, body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).replace('"<', "").replace('>"', "").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.asked, server.trouble = [], lambda query: None
        server.sales = {day: sale(day) for day in range(1, 12)}
        monkeypatch.setenv("SHOP_API", f"http://127.0.0.1:{server.server_port}/sales")
        monkeypatch.setenv("SHOP_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that pulls waited, on a clock that moves only then."""
    slept = []
    clock = SimpleNamespace(sleep=lambda seconds: seconds and slept.append(seconds), monotonic=lambda: sum(slept))
    monkeypatch.setattr(window, "time", clock)
    return slept


@pytest.fixture
def project(sandbox):
    """Pulls 1-4 and 5-8 January, and then the 9th and the 10th alone."""
    sandbox.write("pulls.py", FUNCTION)
    source = {
        "kind": "extracts",
        "day": "sold_on",
        "pull": {"function": "pulls.py:sales", "window_days": 4, "refresh_days": 2, "retries": 2},
        "columns": {"id": "text", "sold_on": "date", "amount": "decimal(24,2)"},
    }
    sandbox.configure(name="shop", start="2025-01-01", history={"settle_days": 30}, sources={"sales": source})
    return sandbox


def sale(day, amount="10.10"):
    return {"id": f"s{day}", "sold_on": january(day), "amount": f"<{amount}>"}


def windows(api):
    """The windows asked for since the last look, as first and last day of January."""
    asked, api.asked[:] = list(api.asked), []
    return list(dict.fromkeys((int(start[-2:]), int(end[-2:]) - 1) for start, end, _ in asked))


def days(project):
    return [day for (day,) in project.rows("SELECT day(day) FROM staging.sales ORDER BY 1")]


def everything_kept(project):
    files = [project.root / "warehouse.duckdb", *(project.root / ".backfill").rglob("*")]
    return b"".join(file.read_bytes() for file in files if file.is_file())


def test_the_daily_run_pulls_all_once_and_then_the_newest_days(project, api, monkeypatch):
    monkeypatch.delattr(normalize, "write_copy")  # so only the fast path can read what was pulled
    api.sales[3] = sale(3, "1234567890123456789.01")
    assert project.do("plan") and project.do("status") and not api.asked

    project.run()
    assert windows(api) == [(1, 4), (5, 8), (9, 9), (10, 10)]
    assert project.value("SELECT sum(amount) FROM staging.sales") == Decimal("1234567890123456879.91")

    assert project.run()["status"] == "unchanged"
    assert windows(api) == [(9, 9), (10, 10)]

    project.next_day()
    assert project.run()["changed"] == {"raw.sales": [january(11)], "staging.sales": [january(11)]}
    assert windows(api) == [(10, 10), (11, 11)]


def test_the_same_rows_in_another_order_add_nothing(project, api):
    project.run()
    api.sales = dict(reversed(api.sales.items()))
    assert project.run(january(1), january(10))["status"] == "unchanged"
    assert project.value("SELECT count(*) FROM ops.batches") == 4


def test_history_is_rebuilt_after_the_source_forgets_it(project, api):
    project.run()
    api.sales = {day: sale(day) for day in (9, 10)}
    project.configure(sources={"sales": {"columns": {"amount": "decimal(24,4)"}}})
    project.run("--kind", "correction")
    assert str(project.value("SELECT sum(amount) FROM staging.sales")) == "101.0000"


@pytest.mark.parametrize("kind", [{"kind": "extracts"}, {"kind": "changes", "key": "id"}], ids=["extracts", "changes"])
def test_a_source_that_goes_back_to_an_earlier_value_ends_there(project, api, kind):
    project.configure(sources={"sales": kind})
    for amount, first, last in [("1", 1, 4), ("2", 2, 2), ("1", 1, 4), ("2", 1, 4), ("1", 1, 4)]:
        api.sales[2] = sale(2, amount)
        project.run(january(first), january(last))
        assert project.rows("SELECT amount FROM staging.sales WHERE id = 's2'") == [(Decimal(amount),)]


@pytest.mark.parametrize("kind", [{"kind": "extracts"}, {"kind": "changes", "key": "id"}], ids=["extracts", "changes"])
def test_a_return_that_was_rolled_back_stays_out_of_the_next_pull(project, api, kind):
    def pull(day, amount):
        api.sales[day] = sale(day, amount)
        project.run(january(1), january(4))
        return project.rows("SELECT amount FROM staging.sales WHERE id IN ('s1', 's2') ORDER BY id")

    project.configure(sources={"sales": kind})
    for amount in ("1", "2", "1"):
        pull(1, amount)
    project.do("rollback", "--by", "ana", "--reason", "the source was restored from an old copy")

    assert pull(2, "3") == [(2,), (3,)]
    assert pull(2, "10.10") == [(2,), (Decimal("10.10"),)]


def test_an_empty_window_covers_exactly_its_days(project, api):
    project.run()
    api.sales = {}
    project.run(january(2), january(3), code=3)
    project.run_and_approve(january(2), january(3))
    assert days(project) == [1, *range(4, 11)]


def test_each_page_keeps_to_the_rate_limit_and_is_retried_as_the_server_asks(project, api, waits):
    project.configure(sources={"sales": {"pull": {"per_second": 4}}})
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=500))
    answers = iter([None, (429, {"Retry-After": "7"}, {}), (503, {}, {}), None, (429, {"Retry-After": later}, {})])
    api.trouble = lambda query: next(answers, None)

    project.run(january(1), january(8))

    assert [page for *_, page in api.asked] == [0, 1, 1, 1, 0, 0, 1]
    assert waits == [0.25, 7, 1, 0.25, pytest.approx(400, abs=100), 0.25]
    assert days(project) == list(range(1, 9))


def test_a_failed_window_keeps_the_others_and_only_it_is_pulled_again(project, api):
    api.trouble = lambda query: query["start"] == january(5) and query["page"] == "1" and (429, {}, {})
    failed = project.run(code=1)
    assert "failed for 2025-01-05..2025-01-08: pulls.py:7: HTTPError: 429" in str(failed["findings"])
    assert days(project) == [1, 2, 3, 4, 9, 10]
    assert project.value("SELECT count(*) FROM ops.partitions WHERE day = '2025-01-06'") == 0
    assert "429" in project.cli("status").text

    api.trouble, api.asked[:] = lambda query: None, []
    assert project.run()["status"] == "published"
    assert windows(api) == [(9, 9), (10, 10), (5, 8)]
    assert days(project) == list(range(1, 11))


def test_a_range_goes_live_whole_and_takes_up_where_it_stopped(project, api):
    api.trouble = lambda query: query["start"] == january(5) and (404, {}, {})
    assert project.run(january(1), january(9), code=1)["release"] is None
    assert windows(api) == [(1, 4), (5, 8), (9, 9)]

    api.trouble = lambda query: None
    project.run(january(1), january(9))
    assert windows(api) == [(5, 8)]
    assert days(project) == list(range(1, 10))


def test_a_backfill_pinned_before_its_rows_came_does_not_publish_empty_days(project, api):
    api.trouble = lambda query: query["start"] == january(5) and (404, {}, {})
    failed = project.run(january(1), january(8), code=1)
    api.trouble = lambda query: None
    project.run(january(5), january(8), "--select", "staging.sales")
    assert "after this backfill was planned" in str(project.do("resume", failed["backfill"], code=1)["findings"])


def test_a_failed_refresh_is_reported_and_leaves_readers_what_they_had(project, api, waits):
    project.run()
    api.trouble = lambda query: (429, {"Retry-After": "7200"}, {})
    assert "120 minutes" in str(project.run(code=1)["findings"])
    assert not waits and days(project) == list(range(1, 11))


def test_an_outage_is_given_up_on_and_hides_no_other_error(project, api):
    project.configure(
        sources={"stock": {"kind": "extracts", "path": "stock", "day": "at", "columns": {"at": "date", "n": "integer"}}}
    )
    project.write("stock/a.csv", "at,n\n2025-01-02,many\n")
    api.trouble = lambda query: (503, {}, {})
    said = project.cli("run")
    assert said.code == 1 and windows(api) == [(1, 4), (5, 8), (9, 9)]
    assert "503" in said.text and "'many' is not a number" in said.text
    assert "has not been pulled for 2025-01-10" in said.text


def test_unreadable_rows_hold_back_their_window_until_the_source_is_mended(project, api):
    api.sales[6] = sale(6, "1.005")
    assert "would be rounded" in str(project.run(code=1)["findings"])
    assert days(project) == [1, 2, 3, 4, 9, 10]
    api.sales[6] = sale(6)
    project.run()
    assert days(project) == list(range(1, 11))


def test_a_range_also_pulls_the_days_that_its_windows_read(project, api):
    project.model(
        "mart.recent",
        "SELECT d.day, count(*) AS n FROM days d JOIN staging.sales s ON d.day - s.day IN (0, 1, 2) GROUP BY 1",
    )
    project.configure(models={"mart.recent": {"lookback": 2}})
    project.run(january(7), january(7))
    assert windows(api) == [(7, 7), (5, 6)]
    assert project.rows("SELECT n FROM mart.recent") == [(3,)]


def test_a_source_added_to_a_published_project_waits_until_all_its_days_are_pulled(project, stocked, api):
    stocked.write("pulls.py", FUNCTION)
    with project.open() as ws:
        stocked.configure(sources={"sales": ws.settings.sources["sales"].model_dump(mode="json", exclude_unset=True)})
    api.trouble = lambda query: query["start"] == january(5) and (404, {}, {})
    stocked.run(code=1)
    assert stocked.value("SELECT count(*) FROM ops.partitions WHERE table_name = 'staging.sales'") == 0
    api.trouble = lambda query: None
    stocked.run()
    assert days(stocked) == list(range(1, 11))


@pytest.mark.parametrize("options", [(), ("--kind", "correction")])
def test_a_source_does_not_join_by_a_backfill_that_was_pinned_before_its_rows_came(project, stocked, api, options):
    stocked.write("pulls.py", FUNCTION)
    with project.open() as ws:
        stocked.configure(sources={"sales": ws.settings.sources["sales"].model_dump(mode="json", exclude_unset=True)})
    api.trouble = lambda query: query["start"] == january(5) and (404, {}, {})
    failed = stocked.run(*options, code=1)
    api.trouble = lambda query: None
    stocked.run("--select", "staging.sales")

    assert "after this backfill was planned" in str(stocked.do("resume", failed["backfill"], code=1)["findings"])
    stocked.run(*options)
    assert days(stocked) == list(range(1, 11))


def test_a_dimension_is_pulled_from_before_the_start(project, api):
    api.sales[0] = sale(-20)
    project.configure(sources={"sales": {"kind": "dimension", "key": "id", "valid_from": "sold_on", "day": None}})
    assert "pull.since" in project.do("run", code=2)["error"]
    project.configure(sources={"sales": {"pull": {"since": "2024-01-01"}}})
    project.run(january(3), january(3))
    assert project.rows("SELECT id FROM staging.sales ORDER BY valid_from") == [("s-20",), ("s1",), ("s2",), ("s3",)]


UNDATED = {"day": None, "pull": {"window_days": None, "refresh_days": None}}


def test_a_table_with_no_days_is_pulled_whole(project, api):
    project.configure(sources={"sales": UNDATED})
    project.run()
    assert project.run()["status"] == "unchanged"
    del api.sales[4]
    project.run()
    assert windows(api) == [(1, 10)]
    assert project.value("SELECT count(*) FROM staging.sales") == 9


def test_snapshots_are_dated_by_their_pull(project, api):
    dated = UNDATED | {"kind": "dimension", "snapshots": True, "key": "id", "valid_from": "seen"}
    project.configure(sources={"sales": dated | {"columns": {"seen": {"type": "date", "from_path": "date"}}}})
    project.run()
    project.next_day()
    del api.sales[4]
    project.run()
    assert project.rows("SELECT id, day(valid_from), day(valid_to) FROM staging.sales WHERE valid_to NOTNULL") == [
        ("s4", 10, 11)
    ]


def test_secrets_are_in_no_file_and_no_message(project, api):
    answers = {january(1): (401, {}, {}), january(5): (200, {}, {"error": f"The token {TOKEN} has expired"})}
    api.trouble = lambda query: answers.get(query["start"])
    said = "".join(project.cli(*command).text for command in (["run"], ["--json", "run"], ["status"], ["plan"]))
    assert "401" in said and "The token $SHOP_TOKEN has expired" in said
    assert "s3cr3t" not in said and b"s3cr3t" not in everything_kept(project)


def test_personal_values_are_hashed_before_a_pull_is_kept(project, api):
    project.configure(sources={"sales": {"columns": {"id": {"type": "text", "personal": "hash"}}}})
    api.sales[1]["id"] = "ada@example.org"
    api.trouble = lambda query: query["start"] == january(5) and (200, {}, {"error": "cannot list ada@example.org"})
    said = project.cli("run").text
    assert "RuntimeError" in said and "ada@" not in said and b"ada@" not in everything_kept(project)
    assert project.value("SELECT length(id) FROM staging.sales WHERE day = '2025-01-01'") == 64


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def other(window): ...", "has no function named sales"),
        ("def sales(window): ...", "returned NoneType"),
        ("def sales(window): yield (1, 2)", "gave tuple"),
        ("def sales(window):\n    yield 1 / 0", "pulls.py:2: ZeroDivisionError"),
        ("def sales(window): yield {'id': 1, 'sold_on': '2025-01-09', 'amount': 1}", "has rows dated 2025-01-09"),
    ],
)
def test_a_wrong_function_fails_with_its_cause(project, code, message):
    project.write("pulls.py", code)
    assert message in str(project.run(january(1), january(2), code=1)["findings"])


class TestPostgres:
    @pytest.fixture
    def database(self, postgres_url, project, monkeypatch):
        monkeypatch.setenv("SHOP_URL", postgres_url.replace("+psycopg2", ""))
        query = "SELECT * FROM sales WHERE sold_at >= :start AND sold_at < :end AND id NOT LIKE 'test%'"
        columns = {"sold_on": None, "sold_at": "timestamptz", "note": "text", "data": "json", "paid": "boolean"}
        pull = {"function": None, "url_env": "SHOP_URL", "query": query}
        project.configure(
            timezone="Pacific/Auckland", sources={"sales": {"day": "sold_at", "columns": columns, "pull": pull}}
        )
        engine = sa.create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql("""
                CREATE TABLE sales (id text, sold_at timestamptz, amount numeric, note text, data jsonb, paid boolean);
                INSERT INTO sales VALUES
                    ('007', '2025-01-04 10:59:59.999999Z', 1234567890123456789.01, '',
                        '{"x": 0.12345678901234567890}', true),
                    ('008', '2025-01-04 11:00:00Z', 0.10, E'a "b",\\nç', '"text"', false),
                    ('009', '2025-01-09 00:00:00Z', NULL, NULL, NULL, NULL)""")
            yield connection

    def test_values_arrive_exactly_and_days_begin_in_the_projects_zone(self, project, database):
        project.run()
        at = datetime(2025, 1, 4, 11, tzinfo=UTC)
        large, exact = Decimal("1234567890123456789.01"), '{"x":0.12345678901234567890}'
        assert project.rows("SELECT day(day), id, sold_at, amount, note, data, paid FROM staging.sales ORDER BY 1") == [
            (4, "007", at - timedelta.resolution, large, "", exact, True),
            (5, "008", at, Decimal("0.10"), 'a "b",\nç', '"text"', False),
            (9, "009", datetime(2025, 1, 9, tzinfo=UTC), None, None, None, None),
        ]  # fmt: skip

        database.exec_driver_sql("DELETE FROM sales WHERE id = '008'")
        project.run_and_approve(january(5), january(5))
        assert days(project) == [4, 9]

    def test_instants_bound_a_column_that_holds_another_zones_wall_clock(self, project, database):
        database.exec_driver_sql("ALTER TABLE sales ALTER sold_at TYPE timestamp USING sold_at AT TIME ZONE 'EST'")
        query = "SELECT * FROM sales WHERE sold_at >= :start_at AND sold_at < :end_at"
        project.configure(sources={"sales": {"timezone": "America/New_York", "pull": {"query": query}}})
        project.run()
        assert days(project) == [4, 5, 9]

    def test_a_bound_can_be_cast_and_another_name_is_refused(self, project, database):
        query = "SELECT * FROM sales WHERE sold_at::date >= :start::date AND sold_at < :{}::timestamptz"
        project.configure(sources={"sales": {"pull": {"query": query.format("end_at")}}})
        project.run()
        assert days(project) == [4, 5, 9]

        project.configure(sources={"sales": {"pull": {"query": "SELECT * FROM sales WHERE sold_at < :ends"}}})
        assert "uses :ends, which is no bound of the window. Did you mean :end?" in project.cli("run").text

    @pytest.mark.parametrize(
        ("value", "text"),
        [
            ("interval '1 year 1 month'", "1 year 1 mon"),
            ("interval '-1 month 3 days 04:05:06.5'", "-1 mons +3 days 04:05:06.5"),
            ("interval '1 day 2 hours'", "1 day, 2:00:00"),
            ("interval '3 days -0.000001 seconds'", "2 days, 23:59:59.999999"),
            ("interval '0'", "0:00:00"),
            ("NULL::interval", None),
            ("ARRAY[interval '1 month', NULL, interval '30 days']", '["1 mon",null,"30 days, 0:00:00"]'),
        ],
    )
    def test_an_interval_keeps_its_months(self, project, database, value, text):
        query = f"SELECT id, sold_at, amount, {value} AS note, data, paid FROM sales WHERE id = '009'"
        project.configure(sources={"sales": {"pull": {"query": query}}})
        project.run(january(9), january(9))
        assert project.value("SELECT note FROM staging.sales") == text

    def test_a_query_cannot_change_the_database(self, project, database):
        database.exec_driver_sql("CREATE SEQUENCE ids")
        project.configure(sources={"sales": {"pull": {"query": "SELECT nextval('ids')"}}})
        assert "read-only" in str(project.run(code=1)["findings"])

    def test_a_refused_login_shows_no_password(self, project, database, postgres_url, monkeypatch):
        project.run()
        url = sa.make_url(postgres_url).set(username="nobody", password="hunter2@home")
        monkeypatch.setenv("SHOP_URL", url.render_as_string(hide_password=False))
        said = project.cli("run").text + project.cli("status").text
        assert "OperationalError" in said and "hunter2" not in said and b"hunter2" not in everything_kept(project)

        monkeypatch.delenv("SHOP_URL")
        assert "SHOP_URL is not set" in project.cli("run").text
