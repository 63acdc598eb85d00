"""Past a limit the refusal is quick and small, names the setting, and loses nothing."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import pytest

from backfill_assets import sql
from backfill_assets.project.limits import Limits
from backfill_assets_tests.landing.formats.test_files_as_saved import workbook

pytestmark = pytest.mark.thorough

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from backfill_assets.cli.main import main
main()
"""
HEADER = "on,n,note"
ROW = "2025-01-02,5,"
OBJECT = '{"on": "2025-01-02", "n": 5, "note": %s}'


def refusal(box, *arguments):
    """What a command says as it fails, in a process with 1 GB and 30 seconds of CPU."""
    command = [sys.executable, "-c", CAPPED, "--project", box.root, "--today", str(box.today), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode in {1, 2} and "Traceback" not in done.stderr, done.stderr[-2000:]
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture
def sales(sandbox):
    source = {"kind": "extracts", "path": "in", "day": "on", "columns": {"on": "date", "n": "integer", "note": "text"}}
    sandbox.configure(name="sales", start="2025-01-01", end="2025-01-03", sources={"sales": source})
    (sandbox.root / "in").mkdir()
    return sandbox


def total(box):
    return box.value("SELECT sum(n) FROM staging.sales")


def packed(megabytes):
    return gzip.compress(f"{HEADER}\n{ROW}\n".encode()) + gzip.compress(b"\n" * 2**20) * megabytes


PAST_THE_USUAL = {
    "a last line of 35 MB": ("record_characters", 40_000_000, lambda: f"{HEADER}\n{ROW}{'x' * 35_000_000}"),
    "a long JSON line": ("record_characters", 4_000_000, lambda: OBJECT % f'"{"x" * 3_000_000}"'),
    "a wide file": ("columns", 2_100, lambda: f"{HEADER}{',' * 2_001}\n{ROW}{',' * 2_001}\n"),
    "a long preamble": ("header_rows", 70, lambda: "About\n" * 60 + f"{HEADER}\n{ROW}\n"),
    "a sheet's long preamble": (
        "header_rows",
        70,
        lambda: workbook(A=[*[["About"]] * 60, HEADER.split(","), ROW.split(",")]),
    ),
    "deep JSON": ("json_depth", 250, lambda: OBJECT % ("[" * 240 + "]" * 240)),
}


@pytest.mark.parametrize("case", PAST_THE_USUAL)
def test_a_file_past_a_limit_is_read_once_that_is_raised(sales, case):
    setting, raised, make = PAST_THE_USUAL[case]
    content = make()
    file = sales.root / "in" / ("a.jsonl" if "JSON" in case else "a")
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    assert Limits().describe(setting) in refusal(sales, "run")

    sales.configure(limits={setting: raised})
    assert (sales.run()["release"], total(sales)) == (1, 5)


def test_a_file_that_has_landed_is_read_again_under_the_limits_that_it_had(sales):
    sales.write("in/a.csv", f"{HEADER}\n{ROW}\n")
    sales.run()
    sales.configure(limits={"columns": 2}, sources={"sales": {"bad_rows": 1}})
    sales.run("--kind", "correction")
    assert total(sales) == 5


@pytest.mark.parametrize(("setting", "size"), [("json_document_bytes", 2**29), ("file_bytes", 2 * 10**11)])
def test_a_huge_file_is_refused_by_its_size(sales, setting, size):
    with (sales.root / "in/a.json").open("wb") as file:
        if setting == "file_bytes":
            file.truncate(size)
        else:
            file.write(gzip.compress(b"[") + gzip.compress(b"{}," * 2**20) * (size // 2**22))
    sales.configure(limits={"unpack_ratio": 10_000})
    assert Limits().describe(setting) in refusal(sales, "run")


def test_a_file_that_unpacks_without_end(sales):
    (sales.root / "in/a.csv.gz").write_bytes(packed(150))
    assert Limits().describe("unpack_ratio") in refusal(sales, "run")


def test_limits_that_take_too_long_to_reach_are_tried_lower(sales):
    (sales.root / "in/a.csv.gz").write_bytes(packed(1))
    with sql.connect() as db:
        db.sql("SELECT '2025-01-03' AS on, 1 AS n, '' AS note FROM range(3)").write_parquet(f"{sales.root}/in/b")
    sales.configure(limits={"files": 1})
    assert "1 (`limits.files`)" in refusal(sales, "run")
    sales.configure(limits={"files": 2, "unpacked_bytes": 1000, "parquet_rows": 2})
    said = refusal(sales, "run")
    assert "1,000 (`limits.unpacked_bytes`)" in said and "2 (`limits.parquet_rows`)" in said

    sales.configure(limits=None)
    sales.run()
    assert total(sales) == 8


def test_links_that_lead_in_circles(sales):
    for name in "ab":
        (sales.root / "in" / name).symlink_to(".")
    sales.configure(limits={"files": 10_000})
    assert "(`limits.files`)" in refusal(sales, "run")


@pytest.mark.parametrize(("start", "command"), [("0225-01-01", "run"), ("1900-01-01", "validate")])
def test_a_start_that_is_centuries_out(sales, start, command):
    sales.configure(start=start)
    assert re.search(rf"backfill.yaml:2: start: {start}.*30,000 \(`limits.days`\)", refusal(sales, command))


@pytest.mark.parametrize(
    "command",
    [
        "plan 2025-01-01 9999-12-31",
        "run 0225-01-01 2025-01-02",
        "verify --rebuild 2025 9999",
        "close 0225-01-01..2024-12-31 --by ann",
        "why revenue 2025-01-01..9999-12-31",
        "run --today 9999-12-31",
        "status --today 0225-01-01",
    ],
)
def test_dates_that_are_centuries_out(stocked, command):
    assert Limits().describe("days") in refusal(stocked, *command.split())


def test_the_limit_on_days_can_be_raised(sales):
    sales.configure(start="1900-01-01", limits={"days": 50_000})
    assert sales.do("validate")["status"] == "ok"
    assert sales.run("1900-01-01", "2024-12-31", "--trial")["status"] == "preview"


def test_a_query_with_no_end(sales):
    assert Limits().describe("query_rows") in refusal(sales, "query", "FROM range(1_000_000_000_000)")
    sales.configure(limits={"query_rows": 2})
    assert len(sales.do("query", "FROM range(2)")) == 2
    assert sales.do("query", "FROM range(3)", "--output", sales.root / "all.csv")["rows"] == 3


def test_project_files(sales):
    settings = (sales.root / "backfill.yaml").read_text()
    aliases = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    sales.write("backfill.yaml", f"{settings}a0: &a0 x\n{aliases}")
    assert Limits().describe("project_file_bytes") in refusal(sales, "validate")
    sales.write("backfill.yaml", f"{settings}a: &a [*a]\n")
    assert "an alias is inside itself" in refusal(sales, "validate")

    padding = f"{'x' * 1_000_000}\n"
    sales.write("backfill.yaml", settings)
    sales.model("mart.a", f"SELECT day FROM staging.sales -- {padding}")
    sales.model("mart.b", "SELECT day FROM staging.sales")
    assert "models/mart/a.sql: the file has more bytes" in refusal(sales, "validate")
    sales.write("backfill.yaml", f"{settings}limits: {{project_file_bytes: 2000000, models: 1}}\n# {padding}")
    assert "1 (`limits.models`)" in refusal(sales, "validate")


def test_views_that_double_at_every_step(sales):
    for n in range(30):
        upstream = f"mart.v{n - 1}" if n else "staging.sales"
        sales.model(f"mart.v{n}", f"SELECT day FROM {upstream} UNION SELECT day FROM {upstream}")
    sales.configure(models={f"mart.v{n}": {"build": "view"} for n in range(29)})
    assert Limits().describe("view_reads") in refusal(sales, "validate")

    sales.configure(models={f"mart.v{n}": {"build": "daily"} for n in range(0, 29, 4)}, limits={"view_reads": 13})
    assert "models/mart/v4.sql" in refusal(sales, "validate")
    sales.configure(limits={"view_reads": 14})
    assert sales.do("validate")["status"] == "ok"


def test_settings_that_count_days_may_be_as_large_as_people_like(sales):
    sales.write("in/2025-01-03.csv", f"{HEADER}\n{ROW}\n")
    sales.configure(sources={"sales": {"covers": 10**9}})
    sales.run()
    assert total(sales) == 5


def test_the_manual_says_what_happens_past_every_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text()
    first_cells = "".join(re.findall(r"(?m)^\| ([^|]+)", page))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(Limits.model_fields)
