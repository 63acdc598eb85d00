"""The example that ships with the package, and the demo that tells its story."""

import json
import re

from backfill_assets.cli.main import invoke
from backfill_assets_tests.sandbox import Sandbox


def test_the_example_runs_as_copied_and_agrees_with_its_accounting_export(sandbox):
    sandbox.do("init", sandbox.root)
    sandbox.next_day(100)
    assert sandbox.do("validate")["status"] == "ok"
    assert sandbox.run()["findings"] == []
    assert sandbox.value("SELECT sum(revenue_usd) FROM mart.daily_revenue") == sandbox.value(
        "SELECT sum(revenue_usd) FROM staging.accounting"
    )
    metrics = sandbox.value("SELECT list(DISTINCT metric ORDER BY metric) FROM ops.metric_history")
    assert metrics == ["active_customers", "churn", "conversion", "refunds", "revenue"]
    assert "sources" in json.loads((sandbox.root / "backfill.schema.json").read_text())["properties"]
    assert "nothing is overwritten" in sandbox.cli("init", sandbox.root).err


def test_the_demo_tells_its_story(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "backfill-demo").mkdir()
    (tmp_path / "backfill-demo/mine.txt").write_text("keep me")
    assert invoke(["demo"]) == 0
    told = capsys.readouterr().out
    first, replayed, held, approved, earlier = map(float, re.findall(r"^ +31 +\d+ +([\d.]+)$", told, re.MULTILINE))
    assert first == replayed == held == earlier < approved
    assert "is held for the approval of finance" in told
    assert told.rstrip().endswith("--project backfill-demo-2 ui")
    assert (tmp_path / "backfill-demo-2/report.html").exists()
    assert (
        float(Sandbox(tmp_path / "backfill-demo-2").value("SELECT sum(revenue_usd) FROM mart.daily_revenue"))
        == approved
    )
    assert [file.name for file in (tmp_path / "backfill-demo").iterdir()] == ["mine.txt"]
