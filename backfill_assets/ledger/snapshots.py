"""Copying a ledger that may only be read, in whatever format it has. Opening the copy then migrates the copy alone."""

import filecmp
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn

from backfill_assets.errors import BackfillError, UnavailableError, UsageError
from backfill_assets.ledger import postgres
from backfill_assets.ledger.database import FILE

_TRIES = 50
_LOG = f"{FILE}-wal"


def copy_embedded(source: Path, target: Path) -> None:
    """Copy the SQLite ledger of one folder to another, as bytes: even a reader of SQLite's makes files beside it.

    While its log has one header, the log only grows, and has every page that is being written to the main file.
    With no log, the main file is whole if it stayed the same.
    """
    for _ in range(_TRIES):
        header = _log_header(source)
        shutil.copyfile(source / FILE, target / FILE)
        try:
            shutil.copyfile(source / _LOG, target / _LOG)
        except FileNotFoundError:
            (target / _LOG).unlink(missing_ok=True)
        is_same_log = header == _log_header(target) == _log_header(source)
        if is_same_log and (header or filecmp.cmp(source / FILE, target / FILE, shallow=False)):
            return
        time.sleep(0.1)
    raise UnavailableError(f"{source / FILE} kept changing while it was read. Run the command again.")


def copy_shared(url: str, target: Path) -> None:
    """Copy one moment of a PostgreSQL ledger to SQLite, in a folder. It needs SELECT, and takes no lock of ours."""
    with ExitStack() as stack:
        source = postgres.engine(url, postgres.SCHEMA)
        copy = sa.create_engine(sa.URL.create("sqlite", database=str(target / FILE)), poolclass=sa.NullPool)
        stack.callback(source.dispose)
        writer = stack.enter_context(copy.begin())
        try:
            with source.connect() as reader:
                reader.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                _copy_tables(reader, writer)
        except sa.exc.DBAPIError as error:
            if error.orig.__class__.__module__ == "sqlite3":  # this machine's disk
                raise
            cause = " ".join(str(error.orig).split()).rstrip(".")
            raise BackfillError(
                f"Production's ledger cannot be read: {cause}. Check the URL, and that its role may SELECT from all "
                f"tables in the schema {postgres.SCHEMA}."
            ) from None


def _copy_tables(reader: sa.Connection, writer: sa.Connection) -> None:
    metadata = sa.MetaData()
    sa.event.listen(metadata, "column_reflect", _make_portable)
    metadata.reflect(reader)
    if "ledger_format" not in metadata.tables:
        raise UsageError(
            "That database has no ledger that this role can see. "
            f"Correct the URL, or grant the role USAGE on the schema {postgres.SCHEMA}."
        )
    metadata.create_all(writer)
    for table in metadata.sorted_tables:
        for rows in reader.execute(sa.select(table).execution_options(yield_per=5000)).mappings().partitions():
            writer.execute(table.insert(), [dict(row) for row in rows])


def _make_portable(_inspector: object, _table: object, column: ReflectedColumn) -> None:
    column["type"] = column["type"].as_generic()
    if "nextval" in (column["default"] or ""):  # SQLite numbers rows by itself
        column["default"] = None


def _log_header(folder: Path) -> bytes:
    try:
        with (folder / _LOG).open("rb") as log:
            return log.read(32)
    except FileNotFoundError:
        return b""
