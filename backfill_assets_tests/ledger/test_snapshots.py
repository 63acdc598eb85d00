"""A ledger is copied whole while another process writes to it."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from backfill_assets.ledger.database import FILE
from backfill_assets.ledger.snapshots import copy_embedded

WRITER = """
import sqlite3, sys, time
while True:
    db = sqlite3.connect(sys.argv[1], isolation_level=None)
    db.execute("PRAGMA wal_autocheckpoint = 300")
    for _ in range(5):
        db.execute("UPDATE pages SET turn = turn + 1")
        time.sleep(0.005)
    db.close()
    time.sleep(0.005)
"""


@pytest.mark.slow
def test_every_copy_is_of_one_moment(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE)) as db, db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE pages (turn INTEGER, filler BLOB)")
        db.executemany("INSERT INTO pages VALUES (0, zeroblob(3000))", [()] * 200)
    (copy := tmp_path / "copy").mkdir()
    turns = [0]
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / FILE]) as writer:
        try:
            while turns[-1] < 300 and writer.poll() is None:
                copy_embedded(tmp_path, copy)
                with closing(sqlite3.connect(copy / FILE)) as db:
                    [(turn, rows)] = db.execute("SELECT turn, count(*) FROM pages GROUP BY turn")
                assert rows == 200 and turn >= turns[-1]
                turns.append(turn)
        finally:
            writer.kill()
    assert turns[-1] >= 300
