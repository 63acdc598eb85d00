from pathlib import Path

import pytest

from backfill_assets import sql
from backfill_assets.core.reading import Reading
from backfill_assets.landing import paths
from backfill_assets.landing.formats.reader import read
from backfill_assets.landing.formats.table import DeliveredFile


class Desk:
    """Stores files as landing does, with no suffix, and reads them."""

    def __init__(self, folder):
        self.folder = folder
        self.db = sql.connect()
        self.stored = 0

    def deliver(self, content, name="a.csv"):
        self.stored += 1
        file = self.folder / str(self.stored)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return DeliveredFile(self.stored, file, f"in/{name}", paths.facts(f"in/{name}", "in"))

    def read(self, deliveries, columns, zone="UTC", **settings):
        self.db.execute(f"SET GLOBAL TimeZone = '{zone}'")
        return read(self.db, deliveries, Reading(**{"kind": "extracts", "columns": columns, **settings}), zone)

    def rows(self, content, columns, name="a.csv", **settings):
        """The declared columns of a file that must be accepted, as text."""
        assert self.read([self.deliver(content, name)], columns, **settings) == {}
        return self.query("SELECT COLUMNS('^[^_]')::VARCHAR FROM incoming ORDER BY _row")

    def refusal(self, content, columns, name="a.csv", **settings):
        (message,) = self.read([self.deliver(content, name)], columns, **settings).values()
        assert self.query("SELECT _batch FROM incoming UNION ALL SELECT _batch FROM quarantine") == []
        return message

    def query(self, query):
        return self.db.execute(query).fetchall()


@pytest.fixture
def desk(tmp_path):
    folder = tmp_path / "it's [stored] *"
    folder.mkdir()
    return Desk(folder)


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[4] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is not beside the repository")
    return folder
