"""Commands against each other, in real processes. One is paused at its worst moment while its rival finishes."""

import pytest

from backfill_assets import sql
from backfill_assets_tests.promises.children import Child, paused
from backfill_assets_tests.promises.readers import ACROSS_TABLES, seen

pytestmark = pytest.mark.slow

PUBLISHING = "backfill_assets.workflow.advance.publish"
DECIDING = "backfill_assets.workflow.decisions._deciding"
ROLLING_BACK = "backfill_assets.workflow.rollback._to_decline"
UNDO = ("rollback", "--by", "ana", "--reason", "undo")


@pytest.fixture
def live(small):
    small.run()
    return small


def hold(shop, *order):
    """A correction of one day that waits for finance."""
    shop.deliver(order)
    day = f"2025-01-0{order[1]}"
    return shop.run(day, day, code=3)["backfill"]


def test_two_overlapping_backfills_both_land(small):
    first = paused(small, "run", "2025-01-01", "2025-01-02", before=PUBLISHING)
    small.run("2025-01-02", "2025-01-03")

    assert first.resume().json["changed"]["mart.daily"] == ["2025-01-01"]
    assert seen(small) == (2, 600)


@pytest.mark.parametrize("slower", ["backfill", "schedule"])
def test_an_older_candidate_does_not_undo_a_newer_correction(live, slower):
    commands = [("run", "2025-01-01", "2025-01-01"), ("run",)]
    older, newer = commands if slower == "backfill" else (commands[1], ("run", "2025-01-01", "2025-01-02"))
    live.deliver(("eu1", 1, 101, "eu", 2), ("us3", 3, 101, "us", 2))
    child = paused(live, *older, before=PUBLISHING)
    live.deliver(("eu1", 1, 102, "eu", 3))
    live.do(*newer)

    assert child.resume().code == 0

    assert [live.revenue(day) for day in (1, 2, 3)] == [202, 200, 201]
    assert seen(live)[1] == 603


def test_two_moves_that_each_fit_the_tolerance_cannot_slip_through_together(live):
    live.configure(metrics={"revenue": {"grain": "month"}})
    live.deliver(("eu1", 1, 110, "eu", 2), ("eu2", 2, 110, "eu", 2))
    first = paused(live, "run", "2025-01-01", "2025-01-01", before=PUBLISHING)
    live.run("2025-01-02", "2025-01-02")

    assert first.resume().json["status"] == "held"
    assert seen(live) == (2, 610)


def test_approvals_of_two_backfills_both_land(live):
    one, other = hold(live, "eu1", 1, 500, "eu", 2), hold(live, "eu2", 2, 700, "eu", 2)
    first = paused(live, "approve", one, "--by", "finance", before=PUBLISHING)
    live.do("approve", other, "--by", "finance")

    assert first.resume().json["status"] == "published"
    assert seen(live) == (3, 1600)


def test_two_approvals_of_one_backfill_make_one_release(live):
    approve = ("approve", hold(live, "eu1", 1, 500, "eu", 2), "--by", "finance")
    first = paused(live, *approve, before=PUBLISHING)
    second = paused(live, *approve, before=DECIDING)

    assert first.resume().json["status"] == second.resume().json["status"] == "published"
    assert seen(live) == (2, 1000)


def test_a_rejection_that_comes_first_stops_the_approval(live):
    held = hold(live, "eu1", 1, 500, "eu", 2)
    approval = paused(live, "approve", held, "--by", "finance", before=DECIDING)
    live.do("reject", held, "--by", "ana")

    result = approval.resume()

    assert result.code == 2 and "rejected" in result.err
    assert seen(live) == (1, 600)


def test_a_freeze_stops_a_run_that_had_passed_the_gate(live):
    live.deliver(("eu1", 1, 101, "eu", 2))
    run = paused(live, "run", before=PUBLISHING)
    live.do("freeze", "revenue", "--by", "ana", "--reason", "audit")

    assert run.resume().json["status"] == "held"
    assert seen(live) == (1, 600)


def test_an_approval_does_not_bring_back_what_a_rollback_undid(live):
    live.deliver(("us3", 3, 101, "us", 2))
    live.run()
    approval = paused(live, "approve", hold(live, "eu1", 1, 500, "eu", 2), "--by", "finance", before=PUBLISHING)
    live.do(*UNDO)

    assert approval.resume().json["status"] == "published"
    assert seen(live) == (4, 1000)


def test_a_rollback_does_not_undo_an_approval_that_it_has_not_seen(live):
    live.deliver(("us3", 3, 101, "us", 2))
    live.run()
    held = hold(live, "eu1", 1, 500, "eu", 2)
    rollback = paused(live, *UNDO, before=ROLLING_BACK)
    live.do("approve", held, "--by", "finance")

    result = rollback.resume()

    assert result.code == 1 and "Something was published" in result.err
    assert seen(live) == (3, 1001)


def test_a_slow_writer_of_the_warehouse_file_does_not_put_an_older_release_back(live):
    live.deliver(("eu1", 1, 101, "eu", 2), ("eu2", 2, 101, "eu", 2))
    first = paused(live, "run", "2025-01-01", "2025-01-01", before="backfill_assets.publish.duckdb_file.sync")
    second = Child(live, "run", "2025-01-02", "2025-01-02")
    second.ends_within(2)  # its chance to overtake

    assert first.resume().code == second.result().code == 0
    assert seen(live) == (3, 602)


def test_clean_up_waits_for_a_build_whose_files_the_ledger_does_not_protect_yet(live):
    live.deliver(("eu1", 1, 101, "eu", 2))
    run = paused(live, "run", before=PUBLISHING)
    gc = paused(live, "gc", "--apply", before="backfill_assets.workspace.time.sleep")

    assert run.resume().code == 0
    assert gc.resume().json["files"] == []
    assert seen(live) == (2, 601)


def test_a_file_that_grows_while_it_is_landed_waits_for_the_next_run(live):
    file = live.root / live.deliver(("eu1", 1, 101, "eu", 2))
    run = paused(live, "run", before="backfill_assets.landing.originals.Copy")  # it has just been copied
    with file.open("a") as delivery:
        delivery.write("eu2,2025-01-02,101,eu,2\n")

    assert "is still being written" in run.resume().out
    assert seen(live) == (1, 600)
    live.run()
    assert seen(live) == (2, 602)
    assert live.value(f"SELECT count(*) FROM ops.batches WHERE path LIKE '%{file.name}'") == 1


def test_a_reader_neither_blocks_a_release_nor_loses_its_own(live):
    with sql.connect(database=str(live.root / "warehouse.duckdb"), access_mode="read_only") as reader:
        live.deliver(("eu1", 1, 101, "eu", 2))
        assert Child(live, "run").result().code == Child(live, "gc", "--apply").result().code == 0

        assert reader.execute(ACROSS_TABLES).fetchall() == [(1, 600, 600, 600)]
    assert seen(live) == (2, 601)


def test_a_reader_who_opened_the_file_for_writing_is_not_damage_and_blocks_no_one(live):
    (live.root / "warehouse.duckdb").chmod(0o644)
    with sql.connect(database=str(live.root / "warehouse.duckdb")) as careless:
        careless.execute("CREATE TABLE mine AS SELECT 1")
        assert Child(live, "verify").result().code == 0
        live.deliver(("eu1", 1, 101, "eu", 2))
        assert Child(live, "run").result().code == 0
    assert seen(live) == (2, 601)


def test_a_reader_polling_through_a_free_for_all_sees_whole_releases_in_order(shop):
    shop.configure(end="2025-01-06")
    commands = [("run", f"2025-01-0{day}", f"2025-01-0{day + 1}") for day in range(1, 6)]
    shop.deliver(*((f"o{day}", day, 10**day) for day in range(1, 7)))
    shop.run("2025-01-01", "2025-01-01")

    children = [Child(shop, *command) for command in (*commands, ("gc", "--apply"), ("run",), ("verify",))]
    sightings = [seen(shop)]
    for child in children:
        while not child.ends_within(0.05):
            sightings.append(seen(shop))
        assert (result := child.result()).code == 0, result.text

    assert sightings == sorted(sightings) == sorted(sightings, key=lambda each: each[1])
    assert seen(shop)[1] == 1_111_110
    shop.do("verify", "--rebuild")
