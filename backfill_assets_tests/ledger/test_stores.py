"""What any released version stored opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest

from backfill_assets.ledger.schema import FORMAT
from backfill_assets_tests.ledger.stores.write import rows_of

pytestmark = pytest.mark.thorough

STORES = Path(__file__).with_name("stores")


def test_the_present_format_has_its_archive():
    assert (STORES / f"format-{FORMAT}.zip").exists(), "run python -m backfill_assets_tests.ledger.stores.write"


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.zip")), ids=lambda path: path.stem)
def test_a_stored_project_reads_as_it_did_and_goes_on(sandbox, archive):
    shutil.unpack_archive(archive, sandbox.root)
    for release, rows in json.loads((sandbox.root / "rows.json").read_text()).items():
        assert rows_of(sandbox, release) == rows, release
    sandbox.do("verify", "--rebuild")
    assert sandbox.do("manifest", "first-close")["release"] == 1

    waiting = sandbox.run(code=3)
    assert (waiting["changed"], waiting["notes"], waiting["waits_for"]) == ({}, [], ["ops"])
    assert sandbox.do("approve", waiting["backfill"], "--by", "ops")["status"] == "published"
    assert sandbox.value("SELECT sum(revenue) FROM mart.daily") == 849
    assert sandbox.do("why", "revenue")["value"] == 849
