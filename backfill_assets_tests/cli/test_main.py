"""The command itself: help, global options, and what it imports."""

import json
import subprocess
import sys

import click
import pytest

from backfill_assets.cli import render
from backfill_assets.cli.main import cli, invoke
from backfill_assets.explain.document import CodeBlock

HEAVY = {"dagster", "duckdb", "pandas", "pydantic", "sqlalchemy", "sqlglot"}


def imported_by(*arguments):
    script = "import sys; from backfill_assets.cli.main import invoke; invoke(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return HEAVY.intersection(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert imported_by("--help") == set()


def test_a_run_with_nothing_to_do_imports_only_what_reads_the_project_and_the_ledger(stocked, monkeypatch):
    monkeypatch.delenv("BACKFILL_DAGSTER_HISTORY")
    stocked.run()  # The SQL is remembered once there is a .backfill to keep it in.
    assert imported_by("--project", stocked.root, "--today", stocked.today, "run") == {"pydantic", "sqlalchemy"}


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_and_option_has_help(name):
    command = cli.commands[name]
    assert command.help
    assert all(param.help for param in command.params if param.param_type_name == "option")


def test_global_options_come_from_the_environment_or_after_the_command(stocked, monkeypatch, capsys):
    monkeypatch.setenv("BACKFILL_PROJECT", str(stocked.root))
    monkeypatch.setenv("BACKFILL_TODAY", "2025-01-13")
    assert invoke(["status", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["uncovered"] == ["2025-01-11", "2025-01-12"]
    assert invoke(["status", "--json", "--today", "2025-01-12"]) == 0
    assert json.loads(capsys.readouterr().out)["uncovered"] == ["2025-01-11"]


def test_a_folder_with_no_project_says_how_to_get_one(sandbox):
    result = sandbox.cli("status")
    assert (result.code, "backfill init" in result.err) == (2, True)
    assert not sandbox.root.exists()


@pytest.mark.parametrize(
    ("given", "first", "last"),
    [
        (["2025-W02"], "2025-01-06", "2025-01-12"),
        (["2025-01-02..2025-01-03"], "2025-01-02", "2025-01-03"),
        (["20250102", "20250103"], "2025-01-02", "2025-01-03"),
        (["2025-03"], "2025-03-01", "2025-03-11"),
        (["2025-01-30", "2025-02"], "2025-01-30", "2025-02-28"),
    ],
)
def test_a_period_stands_for_its_days(shop, given, first, last):
    shop.next_day(60)
    shop.deliver(("a", 1, 5))
    days = shop.do("show", shop.run(*given)["backfill"])["days"]
    assert (days[0], days[-1]) == (first, last)


def test_a_patch_is_coloured_on_a_terminal(capsys):
    with click.Context(click.Command("any"), color=True):
        render.show_blocks([CodeBlock("+new\n-old", "diff")])
    assert capsys.readouterr().out.splitlines() == [click.style("  +new", "green"), click.style("  -old", "red")]
