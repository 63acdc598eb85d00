"""The `limits` block: the largest input that is accepted, and the longest wait for it."""

from pydantic import Field

from backfill_assets.core.values import Section

_WEEK = 7 * 24 * 3600


class FileLimits(Section):
    """Those under which a file is read. A batch keeps the ones that it landed under, so it always reads the same."""

    record_characters: int = Field(default=2_000_000, ge=1, le=200_000_000)
    """The longest record of CSV or JSON Lines, with any quoted line breaks."""
    columns: int = Field(default=2_000, ge=1)
    """The most columns in a file."""
    header_rows: int = Field(default=50, ge=1, le=10**6)
    """How far down a header is looked for, not counting empty lines."""
    json_depth: int = Field(default=64, ge=1, le=250)
    """How deep a JSON value may nest."""
    json_document_bytes: int = Field(default=256 * 2**20, ge=1)
    """The largest JSON file that is one document. JSON Lines has no such limit."""
    parquet_rows: int = Field(default=1_000_000_000, ge=1)
    """The most rows in a Parquet file."""
    unpacked_bytes: int = Field(default=8 * 2**30, ge=1)
    """The most bytes that a gzip or xlsx file may unpack to."""
    unpack_ratio: int = Field(default=500, ge=1)
    """How many times its size such a file may unpack to, once that is over 64 MiB."""

    def describe(self, setting: str) -> str:
        """A limit and the setting that changes it, for a refusal: "300 (`limits.pull_read_seconds`)"."""
        return f"{getattr(self, setting):,} (`limits.{setting}`)"

    def for_reading(self) -> dict[str, int]:
        """The file limits that are not the usual ones."""
        return self.model_dump(include=set(FileLimits.model_fields), exclude_defaults=True)


class Limits(FileLimits):
    file_bytes: int = Field(default=100_000_000_000, ge=1)
    """The largest delivered file."""
    files: int = Field(default=1_000_000, ge=1)
    """The most files and folders where a source's `path` points."""
    days: int = Field(default=30_000, ge=1)
    """The most days in the project, in a range or a period, and between `--today` and the real date."""
    models: int = Field(default=5_000, ge=1)
    """The most files in `models/`."""
    project_file_bytes: int = Field(default=1_000_000, ge=1)
    """The largest model, and the largest `backfill.yaml` with its aliases written out."""
    view_reads: int = Field(default=1_000, ge=1)
    """The most times that a model reads a view, directly or through other views."""
    query_rows: int = Field(default=1_000_000, ge=1, le=2**31)
    """The most rows that `query` prints. `--output` has no limit."""
    pull_connect_seconds: int = Field(default=30, ge=1, le=_WEEK)
    """How long a pull waits for a server to accept its connection."""
    pull_read_seconds: int = Field(default=300, ge=1, le=_WEEK)
    """How long a pull waits for a server's next answer."""
    pull_seconds: int = Field(default=3600, ge=1, le=_WEEK)
    """How long the pull of one window may take, with its retries."""
    pull_rows: int = Field(default=50_000_000, ge=1)
    """The most rows in one window of a pull."""
    pull_bytes: int = Field(default=10_000_000_000, ge=1)
    """The most bytes in one window of a pull, as text."""
    pull_response_bytes: int = Field(default=500_000_000, ge=1)
    """The most bytes in one HTTP answer to a pull, unless it is read with `stream=True`."""
