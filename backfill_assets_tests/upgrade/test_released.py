"""A project, a script and a `dagster.yaml` that a released version ran go on, unedited, with this one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from backfill_assets.cli import history
from backfill_assets.review.server import serving
from backfill_assets_tests.review.people import Person
from backfill_assets_tests.sandbox import january
from backfill_assets_tests.team.teams import Reader, join

pytestmark = pytest.mark.slow

RELEASE = "c4d2f59"
ROOT = Path(__file__).parents[2]
SCRIPT = """
    import json
    import sys

    import dagster as dg
    from backfill_assets import Warehouse, definitions

    @dg.asset(deps=[["shop", "release"]])
    def revenue(shop_warehouse: Warehouse):
        with shop_warehouse.get_connection() as db:
            print(db.sql("SELECT sum(revenue) FROM mart.daily").fetchall()[0][0])

    mine = dg.Definitions(assets=[revenue], jobs=[dg.define_asset_job("export", [revenue])])
    defs = dg.Definitions.merge(mine, definitions(".", key_prefix="shop"))
    with dg.DagsterInstance.get() as instance:
        defs.resolve_job_def(sys.argv[1]).execute_in_process(json.loads(sys.argv[2]), instance=instance)
        defs.resolve_job_def("export").execute_in_process(instance=instance)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    if subprocess.run(["git", "archive", "--output", folder / "source.zip", RELEASE], cwd=ROOT).returncode:
        pytest.skip(f"needs {RELEASE} in the git history")
    shutil.unpack_archive(folder / "source.zip", folder)
    return folder


class Installed:
    """One version of the package, run in a project's folder."""

    def __init__(self, source, shop):
        self.source, self.shop = source, shop
        assert self.python("-c", "import backfill_assets as it; print(it.__file__)").startswith(str(source))

    def python(self, *arguments, code=0):
        environment = os.environ | {"PYTHONPATH": str(self.source), "BACKFILL_TODAY": str(self.shop.today)}
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.shop.root, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def do(self, *arguments, code=0):
        return json.loads(self.python("-m", "backfill_assets.cli", "--json", *arguments, code=code))

    def script(self, job, **config):
        """Run a job, and return the revenue that the script's own asset then reads."""
        run_config = {"ops": {job: {"config": config}}} if config else {}
        return self.python("script.py", f"shop_{job}", json.dumps(run_config)).strip()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_what_a_release_began_is_finished_with_the_same_files(shop, released, database, request, monkeypatch):
    settings = yaml.safe_load((released / "dagster.yaml").read_text())
    if database == "postgresql":
        postgres = request.getfixturevalue("postgres")
        published = postgres.new_database()
        join(shop, monkeypatch, ledger=postgres.new_database(), publish=published)
        settings["storage"] = {"postgres": {"postgres_url": postgres.new_database()}}
    home = shop.write("../home/dagster.yaml", yaml.safe_dump(settings)).parent
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    shop.write("script.py", SCRIPT)
    shop.configure(dagster={"key_prefix": "shop"})
    shop.deliver(*((f"eu{day}", day, 100) for day in range(1, 11)))
    old, new = Installed(released, shop), Installed(ROOT, shop)

    assert old.script("daily_run") == "1000.00"
    shop.deliver(("late", 2, 50))
    held = old.do("run", january(2), january(2), code=3)["backfill"]
    asked = [("status",), ("show", held), ("releases",), ("diff", held), ("why", "revenue"), ("manifest",)]
    before = {command: old.do(*command) for command in asked}
    with dg.DagsterInstance.get() as instance:
        runs = set(instance.get_run_ids())

    assert [path for command in asked for path in differences(before[command], new.do(*command), command)] == []
    assert new.script("approve", backfill=held, by="finance") == "1050.00"
    shop.next_day()
    shop.deliver(("eu11", 11, 100))
    assert new.script("daily_run") == "1150.00"
    assert new.do("rollback", "--to", "1", "--by", "ana", "--reason", "a test")["release"] == 4
    new.do("verify", "--rebuild")
    assert (Reader(published) if database == "postgresql" else shop).revenue() == 1000
    with dg.DagsterInstance.get() as instance:
        assert runs < set(instance.get_run_ids())
        assert len(instance.fetch_materializations(dg.AssetKey(["shop", "release"]), limit=10).records) == 4


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_projects_own_dagster_instance_keeps_its_history(shop, released, database, request, monkeypatch):
    if database == "postgresql":
        url = request.getfixturevalue("postgres_url")
        for name in ("HISTORY_URL", "BACKFILL_DAGSTER_POSTGRES_URL"):
            monkeypatch.setenv(name, url)
        shop.configure(dagster={"postgres_url_env": "HISTORY_URL"})
    monkeypatch.setenv("BACKFILL_DAGSTER_HISTORY", "wait")
    for day, source in enumerate([released, ROOT], start=9):
        shop.deliver((f"eu{day}", day, 100))
        Installed(source, shop).do("run")
    with dg.DagsterInstance.from_config(str(shop.root / ".backfill/dagster")) as instance:
        assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [("cli_run", True)] * 2
        assert len(instance.fetch_materializations(dg.AssetKey("release"), limit=10).records) == 2


def test_a_check_that_failed_under_a_release_can_be_waived_in_the_review_app(shop, released):
    shop.configure(
        checks={"no_refunds": {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd < 0"}}
    )
    shop.deliver(("refund", 10, -5))
    failed = Installed(released, shop).do("run", january(1), january(10), code=1)["backfill"]
    with serving(shop.root, shop.today, history.recorded, port=0) as url:
        someone = Person(url)
        someone.press(someone.open(f"/backfills/{failed}"), "Waive no_refunds", by="ana", note="a real refund")
    assert shop.revenue() == -5


def differences(old, new, path):
    """Where a JSON value no longer has what it had. It may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key, "<missing>"), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, (*path, index))
    elif old != new:
        yield path, old, new
