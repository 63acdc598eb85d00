"""Looking for a name in everything that a project keeps, however it is encoded."""

import base64
import gzip
import io
import re
import zipfile

from backfill_assets import sql


def traces(project, word, *folders):
    """The files, other than those that people deliver or write, that have the word in any case."""
    files = [*project.root.glob(".backfill/**/*"), *project.root.glob("*.duckdb*"), *project.root.glob("*.html")]
    files += [file for folder in folders for file in folder.rglob("*")]
    return sorted(str(file) for file in files if file.is_file() and has(file.read_bytes(), word, file))


def has(content, word, file=None):
    return any(word.lower().encode() in part.lower() for part in _decoded(content, file))


def _decoded(content, file):
    yield content
    for chart in re.findall(rb"base64,([\w+/=]+)", content):
        yield base64.b64decode(chart[: len(chart) // 4 * 4])
    if content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content)
    elif content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        yield from map(archive.read, archive.namelist())
    elif content.startswith(b"PAR1"):
        with sql.connect() as db:
            yield repr(db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {sql.parquet([file])}").fetchall()).encode()
    elif content[8:12] == b"DUCK":
        with sql.connect() as db:
            sql.use_published(db, file, "published")
            for schema, table in db.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall():
                yield repr(db.execute(f'SELECT COLUMNS(*)::VARCHAR FROM "{schema}"."{table}"').fetchall()).encode()


def every_row(project, tables):
    """Each release's rows, with the file and record that each came from."""
    releases = range(1, project.do("status")["release"] + 1)
    return {
        (number, table): project.do("query", f"FROM {table} ORDER BY ALL", "--release", number)
        for number in releases
        for table in tables
    }
