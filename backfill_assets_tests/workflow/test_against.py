"""A branch is tried against production, which is only read."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from backfill_assets import sql
from backfill_assets.store.files import sha256
from backfill_assets_tests.ledger.test_stores import STORES
from backfill_assets_tests.team.teams import another_machine

pytestmark = pytest.mark.thorough

DOUBLED = "SELECT day, region, count(*) AS orders, sum(usd) * 2 AS revenue FROM mart.orders GROUP BY ALL"
TRY = ("run", "--scratch")


def listing(folder):
    """A folder's time changes even for a file that came and went."""
    return {path: (path.stat().st_mtime_ns, path.is_file() and sha256(path)) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def branch(stocked):
    """A checkout with no state and no landing folders, some days after production's last run."""
    branch = another_machine(stocked, "branch")
    branch.next_day(3)
    return branch


@pytest.mark.quick
def test_an_edit_is_compared_and_can_be_queried_and_production_is_untouched(stocked, branch):
    branch.model("mart.daily", DOUBLED)
    before = listing(stocked.root)

    tried = branch.cli("--against", stocked.root, *TRY)

    assert tried.code == 3 and "against release 1" in tried.out and "dev.duckdb" in tried.err
    assert branch.revenue(file="dev.duckdb") == 4000
    assert branch.value("SELECT sum(usd) FROM mart.orders", "dev.duckdb") == 2000
    assert {path.parent.name for path in (branch.root / ".backfill/dev").rglob("*.parquet")} == {"mart.daily"}
    against = ("--against", stocked.root / ".backfill")
    assert branch.do(*against, "query", "SELECT sum(revenue) AS total FROM mart.daily") == [{"total": 2000}]
    assert branch.do("why", "revenue", *against)["value"] == 2000
    for command in ("status", "plan", "releases", "diff", "manifest"):
        branch.do(*against, command)
    assert listing(stocked.root) == before
    assert not (branch.root / "warehouse.duckdb").exists() and not (branch.root / ".backfill/ledger.sqlite").exists()


def test_only_the_branch_s_own_effect_is_shown(stocked, branch):
    stocked.deliver(("late", 2, 900))
    stocked.run(code=3)
    branch.deliver(("sample", 9, 5))

    tried = branch.cli("--against", stocked.root, *TRY)

    assert tried.code == 0 and tried.out.startswith("No table would change.") and "Left out: 1 row" in tried.out
    assert branch.revenue(file="dev.duckdb") == 2000
    branch.do("--against", stocked.root, *TRY, "2025-01-02", "2025-01-02", code=3)
    assert branch.revenue(file="dev.duckdb") == 2900


def test_a_pulled_source_needs_no_secret(shop, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as db:
        db.executescript("CREATE TABLE regions (code TEXT); INSERT INTO regions VALUES ('eu'), ('us')")
    monkeypatch.setenv("CRM_URL", f"sqlite:///{tmp_path}/crm.db")
    pull = {"url_env": "CRM_URL", "query": "SELECT code FROM regions"}
    shop.configure(sources={"regions": {"kind": "extracts", "pull": pull, "columns": {"code": "text"}}})
    shop.stock()
    monkeypatch.delenv("CRM_URL")
    branch = another_machine(shop, "branch")
    branch.model("mart.daily", DOUBLED)

    tried = branch.do("--against", shop.root, *TRY, code=3)

    assert {finding["check"] for finding in tried["findings"]} == {"tolerance"}
    assert branch.value("SELECT count(*) FROM staging.regions", "dev.duckdb") == 2


def test_a_new_source_is_landed_from_the_branch(stocked, branch):
    columns = {"id": "text", "paid_on": "date"}
    source = {"kind": "changes", "path": "landing/refunds", "key": ["id"], "day": "paid_on", "columns": columns}
    branch.configure(sources={"refunds": source})
    assert "refunds has no files" in branch.cli("--against", stocked.root, *TRY).out
    branch.write("landing/refunds/1.csv", "id,paid_on\na,2025-01-03\n")
    branch.do("--against", stocked.root, *TRY)
    assert branch.value("SELECT id FROM staging.refunds", "dev.duckdb") == "a"


def test_the_result_outlasts_production_s_releases_and_gc(stocked, branch):
    """Production has built the same edit, so its files are there to reuse, until it rejects them."""
    for project in (stocked, branch):
        project.model("mart.daily", DOUBLED)
    held = stocked.run("--kind", "correction", code=3)
    branch.do("--against", stocked.root, *TRY, code=3)

    stocked.do("reject", held["backfill"], "--by", "finance", "--reason", "no")
    stocked.deliver(("new", 10, 1))
    stocked.run()
    stocked.do("gc", "--apply")

    assert branch.revenue(file="dev.duckdb") == 4000


def test_a_release_that_is_still_in_production_s_log_is_seen(stocked, branch):
    with stocked.open():
        stocked.deliver(("new", 10, 1))
        stocked.run()
        assert (stocked.root / ".backfill/ledger.sqlite-wal").stat().st_size
        assert branch.do("--against", stocked.root, *TRY)["release"] == 2


def test_limits_on_when_and_how_much_to_build_do_not_hide_the_diff(stocked, branch):
    branch.configure(backfills={"approve_over_days": 2})
    branch.model("mart.daily", DOUBLED)
    tried = branch.do("--against", stocked.root, *TRY, code=3)
    assert {"size", "tolerance"} <= {finding["check"] for finding in tried["findings"]}


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_an_older_format_is_migrated_only_in_the_copy(sandbox, stored):
    shutil.unpack_archive(STORES / f"{stored}.zip", sandbox.root)
    branch, before = another_machine(sandbox, "branch"), listing(sandbox.root)
    branch.model("mart.extra", "SELECT day, sum(revenue) AS revenue FROM mart.daily GROUP BY ALL")

    branch.do("--against", sandbox.root, *TRY)

    assert listing(sandbox.root) == before
    [live] = sandbox.do("query", "SELECT sum(revenue) AS total FROM mart.daily_v2")  # the series that new models read
    assert branch.value("SELECT sum(revenue) FROM mart.extra", "dev.duckdb") == live["total"]


def test_the_next_scratch_run_replaces_the_result_and_shows_no_partial_table(stocked):
    stocked.model("mart.daily", DOUBLED)
    stocked.do(*TRY, code=3)
    assert (stocked.revenue(file="dev.duckdb"), stocked.revenue()) == (4000, 2000)

    stocked.model("mart.daily", DOUBLED.replace("* 2", "* max(region::INT)"))
    assert "leaves out mart.daily" in stocked.cli(*TRY).err
    assert ("daily",) not in stocked.rows("SELECT table_name FROM information_schema.tables", "dev.duckdb")
    assert not list((stocked.root / ".backfill/dev").rglob("*.parquet"))

    stocked.model("mart.daily", DOUBLED)
    for option in ("--no-dev", "--trial"):
        stocked.cli(*TRY, option)
        assert not (stocked.root / "dev.duckdb").exists()


def test_another_program_s_dev_file_is_kept(stocked):
    with sql.connect("UTC", str(stocked.root / "dev.duckdb")) as db:
        db.execute("CREATE TABLE mine AS SELECT 7")
    assert "another program's file" in stocked.cli(*TRY).err
    assert stocked.value("FROM mine", "dev.duckdb") == 7


def test_wrong_calls_are_refused_and_quote_no_password(stocked, branch):
    before = listing(stocked.root)
    for command in (["run"], ["gc", "--apply"], ["approve", "b1"], ["verify"], ["team", "sync"], ["rollback"], ["ui"]):
        for result in (
            branch.cli("--against", stocked.root, *command),
            branch.cli(*command, "--against", stocked.root),
        ):
            assert result.code == 2 and "only reads production" in result.err
    assert "own state" in stocked.cli("--against", stocked.root, *TRY).err
    assert "is empty" in branch.cli("--against", "", "run").err
    for wrong in (
        "mysql://u:hunter2@h/d",
        "postgresql://u:x@hunter2/y@h/d",
        "postgres:/u:hunter2@h",
        "postgres://u:hunter2",
    ):
        result = branch.cli("--json", "--against", wrong, *TRY)
        assert result.code == 2 and "hunter2" not in result.text
    assert listing(stocked.root) == before
