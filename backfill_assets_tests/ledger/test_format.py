import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from backfill_assets.ledger import migrations, schema

MIGRATIONS = Path(migrations.__file__).parent
NEXT_FORMAT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{newest}"

def upgrade():
    op.add_column("head", sa.Column("colour", sa.Text))
    {then}
"""


def state(ledger):
    """The format, and whether the next one's column is there."""
    columns = ledger.read(sa.text("SELECT * FROM head"))[0]._fields
    return ledger.read(sa.text("SELECT version_num FROM ledger_format"))[0][0], "colour" in columns


@pytest.fixture
def upgrade_package(tmp_path, monkeypatch):
    """Act as a later version of the package, which has one more migration."""
    newest = schema.FORMAT

    def upgrade(then=""):
        folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations")
        (folder / "versions/format_next.py").write_text(NEXT_FORMAT.format(newest=newest, then=then))
        monkeypatch.setattr(ScriptDirectory, "from_config", lambda config: ScriptDirectory(folder))
        monkeypatch.setattr(schema, "FORMAT", "next")

    return upgrade


def test_new_ledgers_are_stamped_with_the_newest_migration():
    assert ScriptDirectory(MIGRATIONS).get_heads() == [schema.FORMAT]


def test_a_newer_format_is_refused_and_left_alone(shop):
    with shop.open() as ws:
        with ws.ledger.write() as transaction:
            transaction.exec_driver_sql("UPDATE ledger_format SET version_num = '99'")

        error = shop.run(code=1)["error"]

        assert "format 99" in error and "Upgrade backfill-assets" in error
        assert state(ws.ledger) == ("99", False) and not ws.ledger.read(sa.select(schema.batches))


def test_an_older_format_is_migrated_when_it_is_opened(shop, upgrade_package):
    shop.configure(end="2025-01-01")
    shop.stock(1)
    upgrade_package()

    assert shop.do("query", "SELECT sum(revenue) AS revenue FROM mart.daily") == [{"revenue": 200}]
    with shop.open() as ws:
        assert state(ws.ledger) == ("next", True)


def test_a_migration_that_fails_changes_nothing(shop, upgrade_package):
    with shop.open() as ws:
        before = state(ws.ledger)
        upgrade_package(then="raise OSError('the disk is full')")

        assert "the disk is full" in shop.do("status", code=1)["error"]
        assert state(ws.ledger) == before
