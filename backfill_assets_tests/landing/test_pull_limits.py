"""A pull that would never end is stopped. Each runs as a command that is allowed 1 GB and 30 s."""

import json
import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backfill_assets_tests.servers import HOST, execute, until
from backfill_assets_tests.team.teams import Reader

pytestmark = pytest.mark.slow

FUNCTION = """
import itertools, os, time

def sales(window):
    row = {{"id": "a", "sold_on": window.start}}
    yield row
    if window.start.day == 2 and not os.path.exists({mended!r}):
        {trouble}
"""
QUERY = "SELECT 'a' AS id, :start AS sold_on"


@pytest.fixture
def project(sandbox):
    """Pulls 1, 2 and 3 January, one by one."""
    source = {
        "kind": "extracts",
        "day": "sold_on",
        "pull": {"function": "pulls.py:sales", "window_days": 1, "refresh_days": 0, "retries": 0},
        "columns": {"id": "text", "sold_on": "date"},
    }
    sandbox.configure(name="shop", start="2025-01-01", end="2025-01-03", sources={"sales": source})
    return sandbox


def pull_by_query(project, monkeypatch, url, query):
    monkeypatch.setenv("SHOP_URL", url)
    project.configure(sources={"sales": {"pull": {"function": None, "url_env": "SHOP_URL", "query": query}}})


def failure_of_a_capped_run(project):
    done = subprocess.run(
        [sys.executable, "-m", "backfill_assets.cli", "--project", project.root, "--json", "run"],
        capture_output=True,
        text=True,
        timeout=30,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return " ".join(finding["message"] for finding in json.loads(done.stdout)["findings"])


def days(project):
    return [day for (day,) in project.rows("SELECT day(day) FROM staging.sales ORDER BY 1")]


@pytest.fixture
def api(monkeypatch):
    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/silent":
                self.send_response(200)
                self.end_headers()
            with suppress(ConnectionError):
                while self.path == "/endless":
                    self.wfile.write(bytes(2**20))
            ended.wait()

        def log_message(self, *_):
            pass

    ended = threading.Event()
    with ThreadingHTTPServer((HOST, 0), Api) as server:
        monkeypatch.setenv("API", f"http://{HOST}:{server.server_port}")
        monkeypatch.setenv("no_proxy", HOST)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield
        ended.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("trouble", "setting", "limit"),
    [
        ("yield from itertools.repeat(row)", "pull_rows", 10_000),
        ("yield from itertools.repeat(row | {'id': 'a' * 10**6})", "pull_bytes", 20_000_000),
        ("while True: print(end='')", "pull_seconds", 2),
        ("time.sleep(10**6)", "pull_seconds", 2),
        ("window.get(os.environ['API'] + '/silent')", "pull_read_seconds", 1),
        ("window.get(os.environ['API'] + '/breaks-off')", "pull_read_seconds", 1),
        ("window.get(os.environ['API'] + '/endless')", "pull_response_bytes", 20_000_000),
    ],
)
def test_a_function_that_never_ends_is_stopped_and_loses_nothing(project, api, trouble, setting, limit):
    project.write("pulls.py", FUNCTION.format(trouble=trouble, mended=str(project.root / "mended")))
    project.configure(limits={setting: limit})
    assert f"{limit:,} (`limits.{setting}`)" in failure_of_a_capped_run(project)
    assert days(project) == ([1] if setting == "pull_seconds" else [1, 3])

    project.write("mended", "")
    project.run()
    assert days(project) == [1, 2, 3]


def test_a_window_that_hangs_every_time_holds_up_the_others_for_one_run(project):
    project.write("pulls.py", FUNCTION.format(trouble="while True: time.sleep(0.01)", mended=""))
    project.configure(limits={"pull_seconds": 1})
    project.run(code=1)
    project.run(code=1)
    assert days(project) == [1, 3]
    until(lambda: "pull" not in [thread.name for thread in threading.enumerate()], "the function to end", 30)


def test_a_function_may_keep_what_is_tied_to_its_thread(project):
    code = """
        import asyncio, sqlite3

        db = sqlite3.connect(":memory:")

        def sales(window):
            asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))
            yield {"id": db.execute("SELECT 'a'").fetchone()[0], "sold_on": window.start}
    """
    project.write("pulls.py", code)
    project.configure(limits={"pull_rows": 1})
    project.run()
    assert days(project) == [1, 2, 3]


def test_a_server_that_accepts_a_connection_and_says_nothing(project, monkeypatch):
    with socket.create_server((HOST, 0)) as server:
        pull_by_query(project, monkeypatch, f"postgresql://reader@{HOST}:{server.getsockname()[1]}/shop", QUERY)
        project.configure(limits={"pull_connect_seconds": 1})
        assert "1 (`limits.pull_connect_seconds`)" in failure_of_a_capped_run(project)


@pytest.mark.parametrize(
    ("rest", "setting", "limit"),
    [
        ("FROM pg_sleep(({}) * 1000)", "pull_read_seconds", 2),
        ("FROM pg_sleep(({}) * 1000)", "pull_seconds", 2),
        ("FROM (SELECT generate_series(0, ({}) * 10000000000)) AS numbers", "pull_rows", 30_000),
    ],
)
def test_a_query_that_never_ends_is_stopped_on_the_server_too(project, monkeypatch, postgres_url, rest, setting, limit):
    on_the_second = "(:start = DATE '2025-01-02')::int"
    pull_by_query(project, monkeypatch, postgres_url, f"{QUERY} {rest.format(on_the_second)}")
    project.configure(limits={setting: limit})
    assert f"{limit:,} (`limits.{setting}`)" in failure_of_a_capped_run(project)
    assert days(project) == ([1] if setting == "pull_seconds" else [1, 3])
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    until(lambda: execute(postgres_url, sessions) == [(1,)], "the query to end", 30)


def test_a_driver_without_timeouts_is_not_waited_for(project, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) AS id FROM n"
    pull_by_query(project, monkeypatch, "sqlite://", endless)
    project.configure(end="2025-01-01", limits={"pull_read_seconds": 1})
    assert "1 (`limits.pull_read_seconds`)" in failure_of_a_capped_run(project)


def test_a_query_that_timed_out_is_tried_again(project, monkeypatch, postgres_url):
    """The first try waits for a lock, which is given up once a second try waits too."""
    execute(postgres_url, "CREATE TABLE one AS SELECT 1")
    pull_by_query(project, monkeypatch, postgres_url, f"{QUERY} FROM one")
    project.configure(sources={"sales": {"pull": {"retries": 5}}}, limits={"pull_read_seconds": 1})
    tries = set()

    def has_tried_twice():
        tries.update(execute(postgres_url, "SELECT pid FROM pg_locks WHERE relation = 'one'::regclass AND NOT granted"))
        return len(tries) > 1

    with ThreadPoolExecutor() as pool:
        with Reader(postgres_url).holding("LOCK one"):
            run = pool.submit(project.run)
            until(has_tried_twice, "a second try")
        run.result()
    assert days(project) == [1, 2, 3]
