"""Staging that goes on from the published days equals staging from the landed rows alone."""

import json
import os
import random

import pytest

from backfill_assets import sql
from backfill_assets.build import restaging, staging
from backfill_assets.workflow.replay import replay
from backfill_assets_tests.sandbox import january

SEEDS = range(int(os.environ.get("BACKFILL_RESTAGING_SEEDS", "1")))
COLUMNS = {"id": "text", "at": "timestamp", "version": "integer", "amount": "decimal(9,2)", "gone": "boolean"}
CHANGES = {"kind": "changes", "key": ["id"], "authority": ["version"], "deleted_when": "gone"}
DIMENSION = {"kind": "dimension", "key": ["id"], "valid_from": "at", "deleted_when": "gone"}
SOURCES = {
    "moving": CHANGES | {"day": "at"},
    "opening": CHANGES | {"day": "at", "key": ["id", "at"], "before_start": "opening"},
    "partial": CHANGES | {"day": "at", "partial_updates": True},
    "undated": CHANGES,
    "dimension": DIMENSION,
    "corrected": DIMENSION | {"key": ["id", "amount"], "row_id": ["id"]},
}


@pytest.fixture
def restaged(monkeypatch):
    """Small days are staged as large ones are. Has an entry for each chunk that was."""
    chunks = []
    monkeypatch.setattr(restaging, "is_quicker", lambda *rows: not chunks.append(rows))
    return chunks


def rows(chance, count, is_partial):
    """Few keys and versions, so that rows move, tie and repeat."""
    for _ in range(count):
        row = {
            "id": f"k{chance.randrange(14)}",
            "at": f"{january(chance.randint(0, 7))} 0{chance.randint(0, 1)}:30:00",
            "version": chance.randint(1, 3),
            "amount": chance.choice([1, 2.5]),
            "gone": chance.random() < 0.15,
        }
        for name in ("at", "amount") if is_partial else ():
            if chance.random() < 0.2:
                del row[name]
        yield json.dumps(row)


def substance(versions):
    """`replayed` is left out, as it depends on which days are built together."""
    return {
        day: (version.fingerprint, version.content, version.rows, version.detail | {"files": 0, "replayed": 0})
        for day, version in versions.items()
    }


@pytest.mark.thorough
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", SOURCES)
def test_each_day_has_the_rows_and_the_account_of_a_full_build(sandbox, restaged, kind, seed):
    chance, sandbox.today = random.Random(f"{kind} {seed}"), sandbox.today.replace(day=6)
    source = SOURCES[kind] | {"path": "in", "columns": COLUMNS}
    sandbox.configure(name="feed", start="2025-01-01", timezone="Europe/Berlin", sources={"feed": source})
    sandbox.configure(engine={"chunk_days": 4})
    for n in range(6):
        sandbox.write(f"in/{n}.jsonl", "\n".join(rows(chance, 4 if n else 40, kind == "partial")))
        sandbox.run_and_approve()
        if n == 4:
            outcome = sandbox.cli("--json", "retract", "in/2.jsonl", "--by", "ana", "--reason", "wrong").json
            if outcome["status"] == "held":
                sandbox.do("approve", outcome["backfill"], "--by", "ana")
        with sandbox.open() as ws, ws.scratch() as copy:
            live = ws.release()
            again = replay(copy, live.recipe, live.tables)
            assert substance(live.tables["staging.feed"]) == substance(again.tables["staging.feed"])
        sandbox.next_day(n % 2)

    assert bool(restaged) == (source["kind"] == "changes")


def test_a_few_late_changes_to_large_days_are_judged_alone(shop, monkeypatch):
    chunks, stage = [], restaging.stage
    monkeypatch.setattr(restaging, "stage", lambda *parts: chunks.append(stage(*parts)) or chunks[-1])
    shop.deliver(*((f"o{n}", 9 + n % 2, 1) for n in range(30_000)))
    shop.run()
    shop.deliver(("o0", 9, 5, "eu", 2), ("o1", 9, 7, "eu", 2), ("o2", 9, 0, "deleted", 2), ("o3", 10, 99, "eu", 0))

    shop.run()

    assert chunks[0] is None and chunks[-1] is not None
    assert (shop.revenue(9), shop.revenue(10)) == (15_000 + 4 + 7 - 1, 15_000 - 1)


@pytest.mark.thorough
@pytest.mark.parametrize("is_lost", [False, True])
def test_the_rows_of_a_damaged_file_are_not_carried_into_a_new_version(shop, restaged, is_lost):
    shop.stock()
    shop.deliver(("first", 9, 1))
    shop.run()
    with shop.open() as ws, sql.connect() as db:
        [path] = map(ws.store.path, ws.release().tables["staging.orders"][shop.today.replace(day=9)].detail["files"])
        db.execute(f"CREATE TABLE rows AS FROM {sql.parquet([str(path)])}; UPDATE rows SET amount = 7 WHERE id = 'eu9'")
        path.unlink()
        if not is_lost:
            db.execute(f"COPY rows TO {sql.literal(path)} (FORMAT parquet)")
    shop.deliver(("second", 9, 1))

    shop.run()

    assert shop.revenue(9) == 202


def test_a_day_that_is_known_to_be_stale_is_staged_from_the_landed_rows(shop, restaged, monkeypatch):
    with monkeypatch.context() as faulty:
        faulty.setattr(staging, "winners", lambda source: "SELECT * REPLACE (amount - 1 AS amount) FROM judged")
        shop.stock()
    assert shop.cli("verify", "--rebuild").code
    shop.deliver(("late", 9, 1))

    shop.run_and_approve()

    assert shop.revenue(9) == 201


def test_a_dimension_does_not_go_on_from_a_damaged_file(shop):
    shop.stock()
    with shop.open() as ws, sql.connect() as db:
        [path] = map(ws.store.path, ws.release().tables["staging.rates"][shop.today.replace(day=1)].detail["files"])
        db.execute(f"CREATE TABLE rows AS FROM {sql.parquet([str(path)])}; UPDATE rows SET rate = 7")
        db.execute(f"COPY rows TO {sql.literal(path)} (FORMAT parquet)")
    shop.next_day()
    shop.deliver(("new", 11, 100))

    shop.run()

    assert shop.revenue(11) == 100
