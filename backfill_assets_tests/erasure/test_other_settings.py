"""An erasure in a project whose settings, headers and names change, before it or after it."""

import re
import shutil

import pytest
import yaml

from backfill_assets_tests.erasure.conftest import NAME, assert_gone, lose_and_repair
from backfill_assets_tests.erasure.traces import traces

pytestmark = pytest.mark.thorough

HASHED = {"type": "text", "personal": "hash"}


def declare(project, **columns):
    project.configure(sources={"orders": {"columns": columns}})


def with_another_header(project):
    file = project.deliver(("z2", 10, NAME, 5), ("a2", 10, "Ada", 1))
    file.write_text(file.read_text().replace("customer", "buyer"))
    return file


@pytest.mark.parametrize("optional", [False, True])
def test_a_later_file_that_has_her_under_another_header_waits_for_its_alias(store, optional):
    declare(store, customer={"type": "text", "optional": optional})
    store.stock(("z1", 9, NAME, 30))
    store.erase("--apply")
    with_another_header(store)
    said = store.cli("run").text
    assert traces(store, "quillfeather") == [] and "It was not kept" in said

    declare(store, customer={"aliases": ["buyer"]})
    store.run_and_approve("--kind", "correction")
    assert store.revenue() == 2001
    assert_gone(store)


def test_a_file_that_was_refused_for_its_header_is_dropped_and_can_be_delivered_again(store):
    store.stock(("z1", 9, NAME, 30))
    file = with_another_header(store)
    store.run(code=1)
    store.erase("--apply")
    assert traces(store, "quillfeather") == []

    declare(store, customer={"type": "text", "aliases": ["buyer"]})
    file.touch()
    store.run_and_approve("--kind", "correction")
    assert store.revenue() == 2001
    assert_gone(store)


def test_touching_a_dropped_file_does_not_stop_the_daily_run(with_her):
    damaged = with_her.root / "landing/damaged.csv.gz"
    damaged.write_bytes(b"\x1f\x8b\x08\x00 and no more")
    with_her.run(code=1)
    with_her.do("retract", damaged.name, "--by", "ana", "--reason", "damaged")
    with_her.erase_and_approve()
    damaged.touch()
    with_her.next_day()
    with_her.deliver(("n", 11, "Ada", 100))

    with_her.run()

    assert with_her.revenue() == 2100


def test_she_goes_from_the_releases_in_which_her_column_had_another_type(store):
    declare(store, account="integer")
    rows = f"z1,2025-01-09,{NAME},,30,1,007\na1,2025-01-09,Ada,,100,1,008\n"
    store.write("landing/a.csv", f"id,ordered_on,customer,email,amount,version,account\n{rows}")
    store.run()
    declare(store, account="text")
    store.run_and_approve("--kind", "correction")
    store.erase("--apply", where="account=007")
    assert (store.revenue(), store.revenue("--release", 1)) == (100, 100)
    assert_gone(store)


def test_she_goes_from_the_releases_before_her_column_became_personal(store):
    store.stock(("z1", 9, NAME, 30))
    declare(store, customer=HASHED)
    store.erase("--apply", "--columns", "customer", where=None)
    store.run_and_approve("--kind", "correction")
    store.erase("--apply")
    assert (store.revenue(), store.revenue("--release", 1)) == (2000, 2000)
    assert_gone(store)


def test_a_column_is_hashed_only_once(store):
    store.stock()
    hashes = "SELECT DISTINCT customer FROM staging.orders ORDER BY 1"
    declare(store, customer=HASHED)
    store.erase("--apply", "--columns", "customer", where=None)
    once = store.rows(hashes)
    declare(store, email=HASHED)
    store.erase("--apply", "--columns", "customer,email", where=None)
    assert store.rows(hashes) == once


def test_one_erasure_does_not_hide_a_new_row_from_another(store):
    store.erase("--apply", "--columns", "customer", where="customer=Someone Else")
    store.erase("--apply", "--columns", "email")
    store.erase("--apply", "--columns", "customer")
    store.stock(("z1", 9, NAME, 30))
    assert store.rows("SELECT customer, email FROM staging.orders WHERE id = 'z1'") == [(None, None)]


def test_a_file_that_landed_again_under_a_higher_limit_keeps_its_original(store):
    store.configure(limits={"columns": 6})
    store.deliver(("a1", 9, "Ada", 100))
    store.run(code=1)
    store.configure(limits=None)
    store.deliver(("z1", 9, NAME, 30))
    store.run()
    store.erase("--apply")
    lose_and_repair(store)
    assert store.revenue() == 100


def test_the_same_bytes_in_another_persons_folder_are_not_hers(store):
    declare(store, shop={"type": "text", "from_path": "shop"})
    store.configure(sources={"orders": {"key": ["shop", "id"]}}, models={"mart.orders": {"key": None}})
    file = store.deliver(("a", 9, "Ada", 100))

    def deliver_to(*shops):
        for shop in shops:
            shutil.copy(store.root / "same.csv", store.write(f"landing/shop={shop}/a.csv", ""))
        store.run()

    file.rename(store.root / "same.csv")
    deliver_to("hers", "other")
    store.erase("--apply", where="shop=hers")
    deliver_to("third")
    assert store.revenue() == 200
    lose_and_repair(store)
    assert store.revenue() == 200


def test_a_figure_of_an_earlier_release_waits_though_its_metric_was_renamed(with_her):
    with_her.deliver(("z1", 2, "Bo", 30, 2))
    with_her.run()
    sales = {"model": "mart.orders", "value": "sum(amount)", "tolerance": "50%", "owner": "finance"}
    with_her.configure(metrics={"revenue": None, "sales": sales})
    with_her.next_day()
    with_her.run_and_approve()
    assert with_her.erase("--apply", code=3)["waits_for"] == ["finance"]


def test_a_figure_of_an_unpartitioned_table_waits(store):
    total = {"model": "mart.customers", "value": "sum(amount)", "tolerance": "50%", "owner": "finance"}
    store.configure(metrics={"revenue": None, "total": total})
    store.stock(("z1", 2, NAME, 30))
    assert store.erase("--apply", code=3)["waits_for"] == ["finance"]


def rename_source(project):
    orders = yaml.safe_load((project.root / "backfill.yaml").read_text())["sources"]["orders"]
    project.configure(sources={"orders": None, "sales": orders}, retired=["raw.orders", "staging.orders"])
    for model in project.root.glob("models/mart/*.*"):
        model.write_text(re.sub(r"(staging[._])orders", r"\1sales", model.read_text()))
    project.run_and_approve("--kind", "correction")


def test_she_stays_erased_when_her_source_is_renamed(store):
    store.stock(("z1", 9, NAME, 30))
    store.erase("--apply")
    store.deliver(("z2", 10, NAME, 5))
    rename_source(store)
    assert store.revenue() == 2000
    assert_gone(store)


def test_it_names_a_source_that_only_earlier_releases_have(store):
    store.stock(("z1", 9, NAME, 30))
    rename_source(store)
    assert "The source orders, which" in str(store.erase("--apply", source="sales")["notes"])
    store.erase("--apply")
    assert_gone(store)


def test_an_erasure_does_not_pass_to_another_source_with_the_same_columns(store):
    orders = yaml.safe_load((store.root / "backfill.yaml").read_text())["sources"]["orders"]
    store.configure(sources={"orders": {"path": "landing/0*.csv"}, "others": orders | {"path": "landing/other*.csv"}})
    store.stock(("z1", 9, NAME, 30))
    store.erase("--apply", where="id=z1")
    store.deliver(("z1", 10, "Bo", 5)).rename(store.root / "landing/other.csv")
    rename_source(store)
    assert store.value("SELECT count(*) FROM staging.others") == 1


def test_she_goes_though_her_column_was_retyped_while_the_erasure_waited(store):
    declare(store, account="integer")
    rows = f"z1,2025-01-02,{NAME},,30,1,007\na1,2025-01-02,Ada,,100,1,008\n"
    store.write("landing/a.csv", f"id,ordered_on,customer,email,amount,version,account\n{rows}")
    store.run()
    held = store.erase("--apply", where="account=7", code=3)["backfill"]
    declare(store, account="text")
    store.run_and_approve("--kind", "correction")
    store.do("approve", held, "--by", "finance")
    assert (store.revenue(), store.revenue("--release", 1)) == (100, 100)
    assert_gone(store)
