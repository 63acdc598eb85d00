"""What a note, a report or a release says of a change is what happened."""

import subprocess

import pytest

from backfill_assets_tests.checks.test_formulas import CORRECT, rename_the_model

pytestmark = pytest.mark.thorough

ORDERS = {"model": "mart.orders", "value": "count(*)", "tolerance": "2%"}


@pytest.mark.parametrize("renamed", ["model", "column"])
def test_a_rename_is_no_new_definition(shop, renamed):
    shop.configure(metrics={"orders": ORDERS})
    shop.stock()
    if renamed == "model":
        rename_the_model(shop, "sum(usd)")
    else:
        shop.model("mart.daily", "SELECT day, region, sum(usd) AS net FROM mart.orders GROUP BY ALL")
        shop.configure(metrics={"revenue": {"value": "sum(net)"}})
    shop.run(*CORRECT)

    note = shop.cli("note").out

    assert "No reported figure changes" in note and "define" not in note and "records were updated" not in note


def test_a_new_definition_names_only_the_metrics_that_it_moves(shop):
    shop.configure(metrics={"rows": ORDERS | {"model": "mart.daily"}})
    shop.stock()
    shop.model("mart.daily", "SELECT day, region, sum(usd) AS net FROM mart.orders GROUP BY ALL")
    shop.configure(metrics={"revenue": {"value": "sum(net) * 2"}})
    shop.run_and_approve(*CORRECT)

    assert "We have changed how we define revenue. " in shop.cli("note").out


def test_a_dropped_table_is_said_to_be_removed(stocked):
    rename_the_model(stocked, "sum(usd)")

    lines = stocked.cli("run", *CORRECT).out.splitlines()

    assert ["mart.daily", "removed"] in [line.split() for line in lines]
    assert stocked.do("show", "b2")["removed"] == ["mart.daily"]


@pytest.mark.parametrize(("amount", "code"), [(900, 3), ("", 1)])
def test_the_note_of_an_unpublished_change_claims_nothing(stocked, amount, code):
    stocked.deliver(("eu1", 1, amount, "eu", 2))

    note = stocked.cli("note", stocked.run(code=code)["backfill"]).out

    assert "(not published)" in note and "It would restate revenue for 1 January 2025. Keep using" in note
    assert not any(claim in note for claim in ("We have", "We took", "Use the new", "Who approved"))


def test_a_figure_over_part_of_its_period_says_so(shop):
    shop.configure(metrics={"revenue": {"grain": "month"}})
    shop.stock()
    shop.deliver(("eu1", 1, 900, "eu", 2))

    [breach] = shop.run(code=3)["findings"]

    assert "2025-01 (settled days only) goes from 1,400.00 to 2,200.00" in breach["message"]


def test_a_scratch_run_with_no_release_claims_and_creates_nothing(shop):
    shop.deliver(("a", 1, 100))

    result = shop.cli("run", "--scratch")

    assert (result.code, result.out) == (2, "") and "no release here to try this against" in result.err
    assert not (shop.root / ".backfill").exists()
    shop.do("status")
    assert shop.cli("run", "--scratch").code == 2


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/mart/new.sql", "SELECT day FROM mart.daily"),
        ("models/mart/daily.yaml", "not_null: [revenue]"),
        ("macros/money.sql", "CREATE MACRO cents(x) AS x * 100;"),
    ],
)
def test_a_revision_that_lacks_a_file_of_the_project_is_dirty(shop, path, text):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments], cwd=shop.root, check=True
        )

    git("init", "-q")
    git("add", "backfill.yaml", "models")
    git("commit", "-qm", "Start")
    shop.stock()
    shop.write(path, text)
    shop.deliver(("late", 10, 1))
    shop.run()

    clean, dirty = (revision for (revision,) in shop.rows("SELECT git_revision FROM ops.releases ORDER BY release"))

    assert dirty == f"{clean}-dirty"


def test_a_file_that_was_only_copied_is_not_called_changed(stocked):
    file = stocked.root / "landing/orders/001.csv"
    text = file.read_text()
    file.write_text(text)
    assert stocked.do("status")["unlanded"] == {}

    file.write_text(text.replace(",100,", ",101,"))
    stocked.write("landing/orders/002.csv", text)
    assert stocked.do("status")["unlanded"] == {"orders": 2}
