"""Each command is killed, or its disk fails, at every durable step in turn. Running it again must be all it takes."""

import os
import random
import resource
import shutil
import stat
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from backfill_assets.core.backfills import OPEN
from backfill_assets.ledger import backfills, inventory
from backfill_assets.ledger.database import Ledger
from backfill_assets.upkeep.verify import verify
from backfill_assets_tests.erasure.traces import traces
from backfill_assets_tests.promises.children import Child, Fault, Pause, Step
from backfill_assets_tests.promises.readers import seen
from backfill_assets_tests.sandbox import Sandbox, Shop
from backfill_assets_tests.upkeep.damage import stored

slow = pytest.mark.slow


@dataclass
class Scene:
    """A project on the brink of a command, to which it can be put back."""

    box: Shop
    command: tuple
    after: tuple

    def __post_init__(self):
        self.before = seen(self.box)
        self.saved = shutil.copytree(self.box.root, self.box.root.with_name("saved"))

    def reset(self):
        shutil.rmtree(self.box.root)
        shutil.copytree(self.saved, self.box.root)

    def recover(self, where):
        assert seen(self.box) in {self.before, self.after}, where
        self.box.do(*self.command)
        assert seen(self.box) == self.after, where
        with self.box.open() as ws:
            assert not [each for each in verify(ws) if each.blocks], where
            assert not backfills.in_state(ws.ledger, *OPEN), where
            builds = Counter(each.inputs for each in inventory.all_versions(ws.ledger))
            assert set(builds.values()) == {1}, f"a finished chunk was built again, {where}"


def first_run(shop):
    return Scene(shop, ("run",), (1, 600))


def backfill(shop):
    shop.configure(engine={"chunk_days": 1})
    shop.run("2025-01-01", "2025-01-01")
    shop.deliver(("eu1", 1, 101, "eu", 2))
    return Scene(shop, ("run", "2025-01-01", "2025-01-02"), (2, 401))


def scoped_run(shop):
    shop.configure(sources={"orders": {"scope": ["region"]}})
    shop.run()
    shop.deliver(("eu1", 1, 101, "eu", 2), ("us1", 1, 102, "us", 2))
    return Scene(shop, ("run", "2025-01-01", "2025-01-01", "--scope", "region=eu"), (2, 601))


def approval(shop):
    shop.run()
    shop.deliver(("eu1", 1, 500, "eu", 2))
    return Scene(shop, ("approve", shop.run(code=3)["backfill"], "--by", "finance"), (2, 1000))


def rollback(shop):
    shop.run()
    shop.deliver(("eu1", 1, 101, "eu", 2))
    shop.run()
    return Scene(shop, ("rollback", "--to", 1, "--by", "ana", "--reason", "undo"), (3, 600))


def clean_up(shop):
    shop.run()
    shop.deliver(("eu1", 1, 500, "eu", 2))
    shop.do("reject", shop.run(code=3)["backfill"], "--by", "ana")
    return Scene(shop, ("gc", "--apply"), (1, 600))


def erasure(shop):
    shop.deliver(("quillfeather", 2, 50))
    shop.run()
    held = shop.do(
        "erase", "orders", "--where", "id=quillfeather", "--by", "ana", "--reason", "asked", "--apply", code=3
    )
    return Scene(shop, ("approve", held["backfill"], "--by", "finance"), (2, 600))


def faults(scene, how):
    """Fail at each step in turn, until the command runs out of them. Yields each with what the command said."""
    n = 0
    while True:
        scene.reset()
        child = Child(scene.box, *scene.command, trouble=Fault(scene.box.root, n + 1, how))
        if not isinstance(step := child.heard(), Step):
            assert step.code == 0
            return
        yield f"{step.name} (step {(n := step.number)})", child.result()


@slow
@pytest.mark.parametrize("prepare", [first_run, backfill, scoped_run, approval, rollback, clean_up])
def test_killed_at_every_durable_step(small, prepare):
    scene, steps = prepare(small), []
    for step, result in faults(scene, "kill"):
        assert result is None
        scene.recover(step)
        steps.append(step)

    print(f"{prepare.__name__}: killed at {len(steps)} steps")
    last = "before unlink" if prepare is clean_up else "before replace of warehouse.duckdb"
    assert all(any(name in step for step in steps) for name in ("before a commit", "after a commit", last))


@slow
def test_an_erasure_that_is_killed_at_any_durable_step_is_finished_by_the_same_command(small):
    scene, steps = erasure(small), 0
    assert traces(small, "quillfeather")
    for step, _ in faults(scene, "kill"):
        assert seen(small) in {scene.before, scene.after}, step
        small.do(*scene.command)
        assert (seen(small), traces(small, "quillfeather")) == (scene.after, []), step
        small.do("verify")
        steps += 1
    assert steps > 10


@slow
@pytest.mark.parametrize(("prepare", "how"), [(approval, "error"), (approval, "errors"), (rollback, "error")])
def test_a_failing_disk_or_a_lost_commit_reply_at_every_step(small, prepare, how):
    scene, shown = prepare(small), set()
    for step, result in faults(scene, how):
        assert result.code == 1 and "run the command again" in result.err, step
        shown.add((step.startswith("after a commit"), seen(small)))
        scene.recover(step)

    if how == "error":
        assert (True, scene.after) in shown, "a commit whose reply was lost did not reach readers"


@slow
def test_killed_at_random_moments_and_again_while_recovering(small):
    """BACKFILL_KILLS sets how many."""
    scene, chance, kills = backfill(small), random.Random(0), 0
    assert Child(small, "status").result().code == 0  # the first child also pays for the imports
    began = time.monotonic()
    assert Child(small, *scene.command).result().code == 0
    duration = time.monotonic() - began

    while kills < int(os.environ.get("BACKFILL_KILLS", 12)):
        scene.reset()
        for _ in range(2):
            child = Child(small, *scene.command)
            has_ended = child.ends_within(chance.uniform(0, duration))
            child.kill()
            kills += not has_ended
            assert seen(small) in {scene.before, scene.after}
        scene.recover(f"kill {kills}")
    print(f"killed at {kills} random moments")


@slow
def test_a_repeat_with_nothing_to_do_that_is_killed_leaves_nothing_open(small):
    scene = backfill(small)
    small.do(*scene.command)
    child = Child(small, *scene.command, trouble=Pause("backfill_assets.workflow.gate.attempt", 1))
    child.heard()
    child.kill()
    assert [each["status"] for each in small.do("status")["waiting"]] == ["building"]
    scene.recover("after the repeat")


@slow
def test_a_repair_that_is_killed_at_any_step_can_be_run_again(small):
    small.configure(end="2025-01-01")
    small.run()
    scene = Scene(small, ("verify", "--repair"), (1, 200))
    for pattern in ("landed/rates/*", "tables/staging.rates/**/*"):
        stored(Sandbox(scene.saved), pattern)[0].unlink()

    for step, _ in faults(scene, "kill"):
        small.do(*scene.command)
        assert small.value("SELECT rate FROM staging.rates") == 1, step


@slow
def test_a_resume_days_later_keeps_its_range_and_its_inputs(small):
    small.configure(end=None, engine={"chunk_days": 1})
    child = Child(small, "run", "2025-01-01", "2025-01-02", trouble=Pause("backfill_assets.build.builder.write", 3))
    assert child.heard() == "paused"
    child.kill()
    small.next_day(5)
    small.deliver(("eu1", 1, 101, "eu", 2))
    small.model("mart.daily", "SELECT day, region, 0 AS revenue FROM mart.orders GROUP BY ALL")
    small.do("plan")  # lands it

    assert "b1" in small.cli("status").out
    small.do("resume", "b1")

    assert seen(small) == (1, 400)


@slow
def test_any_command_finishes_a_publish_that_died_before_readers_saw_it(small):
    scene = approval(small)
    child = Child(small, *scene.command, trouble=Pause("backfill_assets.publish.duckdb_file.sync"))
    assert child.heard() == "paused"
    child.kill()
    assert seen(small) == scene.before

    small.do("releases")

    assert seen(small) == scene.after


def test_files_and_their_folders_are_synced_before_the_ledger_names_them(small, monkeypatch):
    synced, checked, fsync, write = {}, set(), os.fsync, Ledger.write
    store = small.root / ".backfill/store"

    def noting_fsync(descriptor):
        status = os.fstat(descriptor)
        is_folder = stat.S_ISDIR(status.st_mode)
        synced[status.st_ino] = [each.name for each in os.scandir(descriptor)] if is_folder else status.st_size
        fsync(descriptor)

    def checking_write(ledger):
        with write(ledger) as transaction:
            yield transaction
        for name in inventory.stored_files(ledger):
            path = store / name
            assert synced.get(path.stat().st_ino) == path.stat().st_size, name
            for entry in (each for each in (path, *path.parents) if each.is_relative_to(store)):
                assert entry.name in synced.get(entry.parent.stat().st_ino, ()), name
            checked.add(path)

    small.do("status")
    monkeypatch.setattr(os, "fsync", noting_fsync)
    monkeypatch.setattr(Ledger, "write", contextmanager(checking_write))
    small.run()

    assert checked == set(stored(small)) != set()


@pytest.fixture
def disk(tmp_path):
    """A real file system of 8 MB."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@slow
def test_a_disk_that_fills_up_at_any_point(disk):
    shop = Shop(disk / "shop")
    shop.deliver(("eu1", 1, 100), ("us1", 1, 100, "us"), ("eu2", 2, 200))
    scene, ballast, errors = backfill(shop), disk / "ballast", []
    for room in (0, 32, 48, 64, 96, 128, 160, 192, 256, 384, 512, 1024, 4096):
        scene.reset()
        ballast.write_bytes(bytes(max(shutil.disk_usage(disk).free - room * 1024, 0)))
        result = Child(shop, *scene.command).result()
        assert result.code == 0 or "run the command again" in result.err, result.text
        errors.append(result.err)
        assert seen(shop) in {scene.before, scene.after}
        ballast.unlink()
        scene.recover(f"with {room} kB free")

    print(*errors)
    assert errors[0] and not errors[-1]


@dataclass
class SizeLimit:
    size: int

    def __call__(self, pipe):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.size, self.size))


@slow
def test_a_limit_on_the_size_of_files(small):
    """A full disk for those who may not mount one."""
    scene = backfill(small)
    for kilobytes in (0, 40, 100, 250):
        scene.reset()
        result = Child(small, *scene.command, trouble=SizeLimit(kilobytes * 1024)).result()
        assert result.code == 1 and "run the command again" in result.err, result.text
        scene.recover(f"at {kilobytes} kB")
