"""dbt itself, from the environment that `.ci/install-dbt` makes, and a project that it has built and compiled."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from backfill_assets import sql
from backfill_assets_tests.sandbox import Sandbox

DBT = Path(__file__).parents[2] / ".venv-dbt/bin/dbt"


def dbt(folder, *arguments):
    if not DBT.exists():
        pytest.skip("needs dbt: run .ci/install-dbt")
    environment = {**os.environ, "DO_NOT_TRACK": "1", "PYTHONPATH": ""}
    done = subprocess.run(
        [DBT, "--no-use-colors", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Imported(Sandbox):
    """A project in `gate`, beside the dbt project that it is made from."""

    def __init__(self, folder):
        super().__init__(folder.with_name("gate"))
        self.dbt = Sandbox(folder)
        self.manifest = folder / "target/manifest.json"

    def init(self, *arguments, code=0):
        return self.do("init", self.root, "--from-dbt", self.manifest, *arguments, code=code)

    def compile(self):
        dbt(self.dbt.root, "compile", "--full-refresh")

    def edit_manifest(self, edit):
        """What dbt would write after an edit to its YAML, without the seconds that dbt takes."""
        manifest = json.loads(self.manifest.read_text())
        edit({node["name"]: node for node in manifest["nodes"].values()})
        self.manifest.write_text(json.dumps(manifest))


def contents(database, table):
    """A table's columns with their types, and its rows."""
    with sql.connect() as db:
        sql.use_published(db, database, database.stem)
        columns = [column[:2] for column in db.execute(f"DESCRIBE {table}").fetchall()]
        return columns, db.execute(f"FROM {table} ORDER BY ALL").fetchall()


@pytest.fixture(scope="session")
def built_bakery(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("bakery"), tmp_path_factory.mktemp("dbt") / "bakery")
    dbt(folder, "build", "--exclude-resource-type", "unit_test")
    dbt(folder, "compile", "--full-refresh")
    return folder


@pytest.fixture
def bakery(built_bakery, tmp_path):
    return Imported(shutil.copytree(built_bakery, tmp_path / "bakery"))
