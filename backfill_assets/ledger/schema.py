"""The ledger's tables. Days and times are ISO text, so that SQLite and PostgreSQL hold the same values."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, MetaData, Table, Text, false

FORMAT = "3"
"""The Alembic revision that these tables are."""
OPEN = 2**31 - 1
"""The `until` of an entry that the live release holds."""

metadata = MetaData()

head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("release", Integer, nullable=False),
    Column("rules", Integer, nullable=False),
    Column("salt", Text, nullable=False),
    comment="One row. Publishing compares and swaps it; `rules` counts the decisions that bind every backfill.",
)

batches = Table(
    "batches",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("source", Text, nullable=False, index=True),
    Column("path", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("file", Text, nullable=False),
    Column("file_sha256", Text, nullable=False),
    Column("facts", JSON, nullable=False),
    Column("landed_at", Text, nullable=False),
    Column("landed_on", Text, nullable=False),
    Column("repeats", Integer),
    Column("reasserts", Integer),
)

seen = Table(
    "seen",
    metadata,
    Column("source", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("batch", Integer, nullable=False),
    comment="The files now in each source's folder, so that an unchanged one is not read again.",
)

obstacles = Table(
    "obstacles",
    metadata,
    Column("source", Text, nullable=False),
    Column("message", Text, nullable=False),
    comment="What kept a source's files from landing, at the last try.",
)

pulls = Table(
    "pulls",
    metadata,
    Column("source", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("path", Text),
    Column("digest", Text),
    Column("error", Text),
    Column("owed_to", Text),
    comment="How each day of a pulled source was last fetched.",
)

readings = Table(
    "readings",
    metadata,
    Column("logic", Text, primary_key=True),
    Column("batch", Integer, primary_key=True),
    Column("file", Text),
    Column("sha256", Text),
    Column("slices", JSON, nullable=False),
    Column("quarantine", JSON, nullable=False),
    Column("refusal", JSON, nullable=False),
    Column("is_encoding_guessed", Boolean, nullable=False, server_default=false()),
    comment="What one batch holds when it is read with one version of its source's settings.",
)

logic = Table(
    "logic",
    metadata,
    Column("version", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

proofs = Table(
    "proofs",
    metadata,
    Column("logic", Text, primary_key=True),
    Column("days", Integer, nullable=False),
    comment="Over how many days some logic, or its join to a dimension, gave the same rows however they were cut.",
)

versions = Table(
    "versions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("day", Text, nullable=False),
    Column("logic", Text, nullable=False),
    Column("inputs", Text, nullable=False, index=True),
    Column("fingerprint", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("shape", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("built_at", Text, nullable=False),
)

suspects = Table(
    "suspects",
    metadata,
    Column("version", Text, primary_key=True),
    Column("state", Text, nullable=False),
    comment="Published versions that have yet to be built again and compared, or that then differed.",
)

misreadings = Table(
    "misreadings",
    metadata,
    Column("logic", Text, primary_key=True),
    Column("state", Text, nullable=False),
    comment="Whether today's rules give other rows for the batches that format 1 read with a source's settings.",
)

backfills = Table(
    "backfills",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("launch", Text, unique=True),
    Column("headline", Text, nullable=False),
    Column("body", Text, nullable=False),
)

releases = Table(
    "releases",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("backfill", Integer, nullable=False, unique=True),
    Column("published_at", Text, nullable=False),
    Column("body", Text, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Text, nullable=False),
    Column("action", Text, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("backfill", Integer, index=True),
    Column("release", Integer),
    Column("subject", Text),
    Column("note", Text),
    Column("data", JSON, nullable=False),
    comment="The audit log. Approvals, closed periods, freezes and what is declined are all read from it.",
)

commands = Table(
    "commands",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("command", Text, nullable=False, unique=True),
    Column("has_ended", Boolean, nullable=False),
    Column("body", Text, nullable=False),
    comment="What each command of the command line came to. Dagster's history catches up from it.",
)


def _by_release(name: str, comment: str) -> Table:
    """A map that each release edits: an entry holds from release `since` to just before `until`."""
    return Table(
        name,
        metadata,
        Column("name", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("since", Integer, primary_key=True),
        Column("until", Integer, nullable=False),
        Column("value", Text, nullable=False),
        Index(f"ix_{name}_until", "until"),
        comment=comment,
    )


admissions = _by_release("admissions", "('', batch) -> the batch's admitted slices.")
placements = _by_release("placements", "(table, day) -> version.")
anchors = _by_release("anchors", "(metric, day) -> the version last approved or first settled, if not the live one.")
drifts = _by_release("drifts", "(metric, period) -> how far its figures stand from their anchors, beyond that.")
figures = _by_release("figures", "(metric, period) -> the figures as reported.")
