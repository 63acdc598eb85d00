"""What the team tests share: pointing a project at servers, and reading what it publishes there."""

import shutil
import threading
from collections import Counter
from contextlib import closing, contextmanager
from copy import copy

import psycopg2

from backfill_assets import sql
from backfill_assets_tests.servers import connect, execute, until


def join(project, monkeypatch, **urls):
    """Give a project servers, such as `ledger=URL`."""
    for part, url in urls.items():
        monkeypatch.setenv(f"TEST_{part.upper()}_URL", url)
    project.configure(team={f"{part}_url_env": f"TEST_{part.upper()}_URL" for part in urls})


def another_machine(project, name="other", *, with_files=False):
    """A checkout of the same project, with no state."""
    other = copy(project)
    other.root = project.root.with_name(name)
    skipped = shutil.ignore_patterns(".backfill", "*.duckdb", *() if with_files else ["landing"])
    shutil.copytree(project.root, other.root, ignore=skipped)
    return other


def upload(seaweed, folder, url):
    """Deliver a folder's files to a bucket, under the folder's name."""
    files = [each for each in folder.rglob("*") if each.is_file()]
    seaweed.client().pipe({f"{url}/{each.relative_to(folder.parent)}": each.read_bytes() for each in files})


class Reader:
    """A BI tool."""

    def __init__(self, url):
        self.url = url

    def rows(self, statement):
        return execute(self.url, statement)

    def value(self, query):
        [(value,)] = self.rows(query)
        return value

    def revenue(self, schema="mart"):
        return self.value(f"SELECT sum(revenue) FROM {schema}.daily")

    def columns(self, table):
        return dict(
            self.rows(f"""SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                          WHERE attrelid = to_regclass('{table}') AND attnum > 0 AND NOT attisdropped
                          ORDER BY attnum""")
        )

    def differences(self, warehouse):
        """For each table of a warehouse file but the raw ones, how many rows only one side has."""
        with sql.connect() as db:
            db.execute(f"ATTACH {sql.literal(warehouse)} AS w (READ_ONLY); USE w")
            listed = "SELECT table_schema || '.' || table_name FROM information_schema.tables WHERE table_schema IN "
            found = {}
            for (table,) in db.execute(listed + "('staging', 'mart') ORDER BY 1").fetchall():
                query = f"SELECT {sql.names(set(db.table(table).columns) - {'_landed_at'})} FROM {table}"
                there, here = Counter(self.rows(query)), Counter(db.execute(query).fetchall())
                found[table] = (there - here).total() + (here - there).total()
            return found

    @contextmanager
    def holding(self, statement):
        """A transaction that stays open after a statement."""
        with closing(connect(self.url)) as connection, connection.cursor() as cursor:
            cursor.execute(f"BEGIN; {statement}")
            yield cursor

    def wait_for_blocked_writer(self, table, seconds=120):
        blocked = f"SELECT 1 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
        until(lambda: self.rows(blocked), f"a writer to reach {table}", seconds, pause=0.3)

    @contextmanager
    def polling(self, query, pause=0.005):
        """Yields the set of rows that the query has returned, however often the server goes away."""
        seen, done = set(), threading.Event()

        def poll():
            while not done.wait(pause):
                try:
                    seen.update(self.rows(query))
                except (psycopg2.OperationalError, psycopg2.InterfaceError):
                    continue

        thread = threading.Thread(target=poll)
        seen.update(self.rows(query))
        thread.start()
        try:
            yield seen
        finally:
            done.set()
            thread.join()
        seen.update(self.rows(query))
